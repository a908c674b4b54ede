//! Relays and the application's writers must not wait for each other.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sendoff::{Database, Message, Outbox};
use sendoff_testkit::{Backend, Reply, Workload, in_time, on_every_database, on_every_server};
use sqlx::Pool;
use tokio::time::sleep;

use crate::rig::{Gate, LONG_LEASE, Rig, Row, aggregate_of, measured, sized, with_pool};

on_every_server!(
    slow_writers_never_wait_for_relays,
    small_tables_are_delivered_and_cleaned_around_an_open_insert,
    reusing_keys_during_clean_up_gives_no_lock_error,
);
on_every_database!(a_hanging_receiver_keeps_no_transaction_open);

async fn slow_writers_never_wait_for_relays(backend: Backend) {
    let rig = Rig::new(
        backend,
        &format!("{LONG_LEASE}\nretention.completed = '0s'"),
    )
    .await;
    let _relays = rig.relays(4).await;
    // MariaDB can make every wait an error. The others are watched.
    let session = match backend {
        Backend::Postgres => "SET default_transaction_isolation = 'repeatable read'",
        Backend::MySql => "SET transaction_isolation = 'REPEATABLE-READ'",
        _ => "SET tx_isolation = 'REPEATABLE-READ', innodb_lock_wait_timeout = 0",
    };
    let workload = Workload::new(sized(1000, 50_000), 64, 32).session(session);
    let workload = workload.holding(Duration::from_millis(200));
    tokio::select! {
        _ = workload.run(&rig.db, &rig.checker) => {}
        () = a_writer_waits_for_a_relay(&rig) => panic!("a writer waited for a relay's lock"),
    }
    rig.judge_exactly_once().await;
}

async fn a_writer_waits_for_a_relay(rig: &Rig) {
    let user = rig.db.user();
    let waits = match rig.db.backend() {
        // Whoever adds a page to a table holds the `extend` lock for that moment only.
        Backend::Postgres => format!(
            "pg_stat_activity w JOIN pg_stat_activity b ON b.pid = ANY(pg_blocking_pids(w.pid)) \
             WHERE w.datname = current_database() AND w.wait_event_type = 'Lock' \
             AND w.wait_event <> 'extend' AND w.usename <> '{user}' AND b.usename = '{user}'"
        ),
        Backend::MySql => format!(
            "performance_schema.data_lock_waits \
             JOIN performance_schema.threads w ON w.thread_id = requesting_thread_id \
             JOIN performance_schema.threads b ON b.thread_id = blocking_thread_id \
             WHERE w.processlist_user <> '{user}' AND b.processlist_user = '{user}'"
        ),
        _ => return std::future::pending().await,
    };
    while rig.db.count(format!("SELECT COUNT(*) FROM {waits}")).await == 0 {
        sleep(Duration::from_millis(10)).await;
    }
}

async fn small_tables_are_delivered_and_cleaned_around_an_open_insert(backend: Backend) {
    let mut rig = Rig::new(backend, LONG_LEASE).await;
    let mut writer = rig.db.connect().await;
    // Deleting on delivery and cleaning up later are different statements.
    for retention in ["0s", "1ms"] {
        rig.project.set("SENDOFF_RETENTION__COMPLETED", retention);
        for size in [3, 30, 300] {
            rig.commit_all((0..size).map(Row::new)).await;
            rig.pin_statistics().await;
            let open = Row::new("open");
            writer.execute(format!("BEGIN; {}", open.insert())).await;
            rig.commit("after").await;

            let relay = rig.relay().await;
            rig.until_none("1 = 1").await;
            relay.stop().await;
            writer.execute("COMMIT").await;
            open.committed(&rig.checker);
        }
    }
    let _relay = rig.relay().await;
    rig.judge_exactly_once().await;
}

async fn a_hanging_receiver_keeps_no_transaction_open(backend: Backend) {
    let gate = Gate::default();
    let hang = gate.clone();
    let toml = format!("{LONG_LEASE}\ndestinations.hook.timeout = '1h'");
    let rig = Rig::replying(backend, &toml, move |request| match aggregate_of(request) {
        "hangs" => Reply::ok().after(hang.opened()),
        _ => Reply::ok(),
    })
    .await;
    let _relay = rig.relay().await;
    rig.commit_all([Row::new("hangs"), Row::new("hangs")]).await;
    rig.receiver.wait_for_requests(1).await;

    let (started, mut oldest) = (Instant::now(), 0.0_f64);
    let workload = Workload::new(50, 20, 2);
    rig.writing_during(workload, async {
        while started.elapsed() < Duration::from_secs(sized(1, 60)) {
            if backend != Backend::Sqlite {
                oldest = rig
                    .relay_transactions()
                    .await
                    .into_iter()
                    .fold(oldest, f64::max);
            }
            sleep(Duration::from_millis(150)).await;
        }
    })
    .await;
    let others = "aggregate_id <> 'hangs' AND status <> 'COMPLETED'";
    rig.until_none(others).await;
    // One moment without a transaction shows that none lasts as long as the send.
    in_time("a moment without a transaction of the relay", async {
        while has_open_transaction(&rig).await {
            sleep(Duration::from_millis(150)).await;
        }
    })
    .await;
    assert_eq!(rig.count("status <> 'COMPLETED'").await, 2);
    if backend != Backend::Sqlite {
        measured(format!(
            "the oldest relay transaction seen was {oldest:.3} s"
        ));
    }
    gate.open();
    rig.judge_exactly_once().await;
}

async fn has_open_transaction(rig: &Rig) -> bool {
    match rig.db.backend() {
        // This cannot finish past a reader or a writer.
        Backend::Sqlite => {
            let busy = rig.db.rows("PRAGMA wal_checkpoint(TRUNCATE)").await;
            busy[0][0].as_deref() != Some("0")
        }
        _ => !rig.relay_transactions().await.is_empty(),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn eight_writers_and_a_relay_share_sqlite_without_a_lock_error() {
    let toml = format!("{LONG_LEASE}\nretention.completed = '1ms'");
    let rig = Rig::new(Backend::Sqlite, &toml).await;
    let _relay = rig.relay().await;
    let workload = Workload::new(sized(1000, 100_000), 64, 8);
    workload.run(&rig.db, &rig.checker).await;
    rig.until_none("1 = 1").await;
    rig.judge_exactly_once().await;
}

async fn reusing_keys_during_clean_up_gives_no_lock_error(backend: Backend) {
    let mut rig = Rig::new(backend, LONG_LEASE).await;
    for retention in ["0s", "1ms"] {
        rig.project.set("SENDOFF_RETENTION__COMPLETED", retention);
        let relay = rig.relay().await;
        with_pool!(backend, &rig.relay_url, 8, |pool| {
            let writers = (0..8).map(|writer| reuse_keys(&rig, &pool, writer));
            join_all(writers).await;
        });
        rig.until_none("1 = 1").await;
        relay.stop().await;
    }
    rig.judge_exactly_once().await;
}

/// Cycles through its own idempotency keys, each of which is free again only after the clean-up.
async fn reuse_keys<DB: Database>(rig: &Rig, pool: &Pool<DB>, writer: usize) {
    let (outbox, aggregate) = (Outbox::new(pool.clone()), writer.to_string());
    let mut keys = (0..25).cycle();
    for _ in 0..sized(50, 2500) {
        let enqueued = in_time("a free key", async {
            loop {
                let key = format!("{}-{writer}", keys.next().unwrap());
                let message = Message::new("ORDER", &aggregate, "ORDER_UPDATED", "{}");
                let mut tx = pool.begin().await.unwrap();
                let enqueued = outbox.enqueue(&mut tx, message.with_idempotency_key(key));
                let enqueued = enqueued.await.unwrap();
                tx.commit().await.unwrap();
                if !enqueued.is_duplicate() {
                    return enqueued;
                }
            }
        });
        rig.checker.committed(enqueued.await.id(), &aggregate, "{}");
    }
}
