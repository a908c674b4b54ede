//! What makes a healthy message wait.

use sendoff::Status::{Completed, Pending, Processing};
use sendoff::{Clock, DestinationSettings, RelaySettings};
use sendoff_testkit::{Backend, eventually, on_every_database};

use crate::rig::{DAY, Rig, Running, SECOND, drain, message, messages, one_each};
use crate::sink::{Act, Sink};

on_every_database!(
    a_scheduled_message_waits_and_then_joins_the_end,
    the_minimum_age_counts_from_the_first_sight,
    a_full_destination_leaves_the_rest_pending,
    a_rate_limit_holds_messages_back,
);

async fn a_scheduled_message_waits_and_then_joins_the_end(backend: Backend) {
    let ((rig, clock), sink) = (Rig::with_clock(backend).await, Sink::accepting());
    let at = |label, time| message(label).with_scheduled_at(time);
    rig.save([
        at("a1", clock.now() + 2 * SECOND),
        at("a2", clock.now() + SECOND),
        at("a3", clock.now() - DAY),
        message("a4"),
    ])
    .await;
    drain(rig.relay().destination("sink", sink.clone())).await;
    rig.wait_for(
        "a",
        &[
            (Processing, 0),
            (Processing, 0),
            (Completed, 0),
            (Completed, 0),
        ],
    )
    .await;
    let overview = rig.overview().await;
    assert_eq!((overview.scheduled, overview.lag), (2, None));

    clock.advance(2 * SECOND);
    drain(rig.relay().destination("sink", sink.clone())).await;
    assert_eq!(sink.accepted(""), "a3 a4 a2 a1");
    assert_eq!(rig.count("outbox_scheduled").await, 0);
}

async fn the_minimum_age_counts_from_the_first_sight(backend: Backend) {
    let ((rig, clock), sink) = (Rig::with_clock(backend).await, Sink::accepting());
    rig.save(messages("a1")).await;
    // The message's creation time is old, as it is after a long transaction.
    clock.advance(DAY);
    let settings = RelaySettings::default().min_age(5 * SECOND);
    let running = Running::start(
        rig.relay()
            .with_settings(settings)
            .destination("sink", sink.clone()),
    )
    .await;
    rig.wait_for("a", &[(Pending, 0)]).await;
    let first_sight = clock.now();

    let passes = async || {
        clock.advance(SECOND);
        rig.count("outbox WHERE status = 'COMPLETED'").await == 1
    };
    eventually("the message to be old enough", passes).await;
    running.stop().await;
    assert!(rig.records("a").await[0].processed_at >= Some(first_sight + 5 * SECOND));
}

async fn a_full_destination_leaves_the_rest_pending(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::new(|_, _| Act::Wait));
    rig.save(one_each(500)).await;
    let relay = rig
        .relay()
        .with_settings(RelaySettings::default().batch_size(10))
        .destination("sink", sink.clone());
    let running =
        Running::start(relay.configure("sink", DestinationSettings::default().concurrency(5)))
            .await;
    sink.wait_until("five sends", |seen| seen.tried.len() == 5)
        .await;
    assert_eq!(rig.overview().await.pending, 500);

    sink.open();
    sink.wait_for(500).await;
    running.stop().await;
    assert_eq!(sink.seen().most_in_flight, 5);
}

async fn a_rate_limit_holds_messages_back(backend: Backend) {
    let (rig, limited, free) = (
        Rig::new(backend).await,
        Sink::accepting(),
        Sink::accepting(),
    );
    rig.save(one_each(50)).await;
    let relay = rig
        .relay()
        .destination("limited", limited.clone().with_batches(10))
        .destination("free", free.clone());
    let running = Running::start(
        relay.configure("limited", DestinationSettings::default().rate_limit(1, DAY)),
    )
    .await;
    free.wait_for(50).await;
    limited.wait_for(1).await;
    running.stop().await;
    assert_eq!(limited.seen().tried.len(), 1);
}
