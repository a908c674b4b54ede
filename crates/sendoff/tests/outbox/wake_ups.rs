//! A producer wakes the relay before its next poll. These relays poll once an hour.

use sendoff::{ErrorKind, RelaySettings};
use sendoff_testkit::{Backend, on_every_database};

use crate::rig::{Rig, Running, SECOND, message};
use crate::sink::Sink;

on_every_database!(
    the_embedding_process_wakes_its_relay,
    notify_wakes_a_relay_or_is_refused
);

fn hourly() -> RelaySettings {
    RelaySettings::default().poll_interval(3600 * SECOND)
}

/// More than the first scan can find.
const MESSAGES: usize = 3;

async fn the_embedding_process_wakes_its_relay(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::accepting());
    let relay = rig.relay().with_settings(hourly());
    let running = Running::start(relay.destination("sink", sink.clone())).await;
    for n in 1..=MESSAGES {
        rig.save([message(&format!("a{n}"))]).await;
        rig.wake();
        sink.wait_for(n).await;
    }
    running.stop().await;
}

async fn notify_wakes_a_relay_or_is_refused(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::accepting());
    let relay = rig.relay().with_settings(hourly().notify(true));
    let running = Running::start(relay.destination("sink", sink.clone())).await;
    if backend != Backend::Postgres {
        let error = running.error().await;
        assert_eq!(error.kind(), ErrorKind::Settings);
        assert!(error.to_string().contains("only PostgreSQL"), "{error}");
        return;
    }
    let manual = include_str!("../../../../docs/reference/performance.md");
    let trigger = manual.split("```sql").nth(1).unwrap().split("```").next();
    rig.database.execute(trigger.unwrap()).await;

    let listeners = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'";
    for n in 1..=MESSAGES {
        rig.wait_for_count(listeners, 1).await;
        if n == MESSAGES {
            let kill = format!("SELECT pg_terminate_backend(pid) FROM {listeners}");
            rig.database.execute(kill).await;
        }
        rig.save([message(&format!("a{n}"))]).await;
        sink.wait_for(n).await;
    }
    running.stop().await;
}
