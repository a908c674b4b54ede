//! Work passes from one relay to another.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use sendoff_testkit::{Backend, Reply, Workload, on_every_database};

use crate::rig::{Gate, LONG_LEASE, Rig, Row, measured, sized};

on_every_database!(
    a_thawed_relay_changes_nothing_and_starts_nothing,
    repeated_sigterm_repeats_nothing_and_charges_nothing,
);

async fn a_thawed_relay_changes_nothing_and_starts_nothing(backend: Backend) {
    let gate = Gate::default();
    let late = gate.clone();
    let toml = "relay.lease = '3s'\nretry.max_retries = 1\n\
                destinations.hook = { concurrency = 1, timeout = '1h' }";
    let mut rig = Rig::replying(backend, toml, move |request| match &*request.target {
        "/hook" => Reply::status(400).after(late.opened()),
        _ => Reply::ok(),
    })
    .await;
    // The first is in flight at the freeze, and the others wait in that relay's memory.
    rig.commit_all(["a", "a", "b", "c"].map(Row::new)).await;
    let frozen = rig.relay().await;
    rig.receiver.wait_for_requests(1).await;
    // A frozen process would keep SQLite's only lock for ever, so hold that lock while freezing it.
    let mut lock = rig.db.connect().await;
    if backend == Backend::Sqlite {
        lock.execute("BEGIN IMMEDIATE").await;
    }
    frozen.freeze().await;
    drop(lock);

    let started = Instant::now();
    let url = format!("{}/second", rig.receiver.url());
    rig.project.set("SENDOFF_DESTINATIONS__HOOK__URL", url);
    let second = rig.relay().await;
    rig.drained().await;
    measured(format!(
        "takeover in {:.1?}, with a lease of 3 s",
        started.elapsed()
    ));
    let outcomes =
        "SELECT status, retry_count, processed_at, error_message FROM outbox ORDER BY id";
    let before = rig.db.rows(outcomes).await;

    gate.open();
    frozen.signal(Signal::CONT);
    frozen.logged("another relay took over").await;
    second.stop().await;
    frozen.stop().await;
    assert_eq!(rig.db.rows(outcomes).await, before);
    let requests = rig.receiver.requests();
    assert_eq!(requests.iter().filter(|r| r.target == "/hook").count(), 1);
    assert_eq!(rig.db.count("SELECT COUNT(*) FROM outbox_lines").await, 0);
    rig.judge_no_retries().await;
}

async fn repeated_sigterm_repeats_nothing_and_charges_nothing(backend: Backend) {
    // The delay keeps sends in flight, and with this lease only a handover can pass the work on.
    let slowly = |_: &_| Reply::ok().delay(Duration::from_millis(20));
    let rig = Rig::replying(backend, LONG_LEASE, slowly).await;
    let mut relays = VecDeque::from(rig.relays(2).await);
    let mut slowest = Duration::ZERO;
    let workload = Workload::new(20, 20, 1).holding(Duration::from_millis(10));
    rig.writing_during(workload, async {
        for _ in 0..sized(6, 100) {
            let started = Instant::now();
            relays.pop_front().unwrap().stop().await;
            let so_far = rig.receiver.requests().len();
            rig.receiver.wait_for_requests(so_far + 1).await;
            slowest = slowest.max(started.elapsed());
            relays.push_back(rig.relay().await);
        }
    })
    .await;
    measured(format!("the slowest takeover took {slowest:.1?}"));
    rig.judge_exactly_once().await;
}
