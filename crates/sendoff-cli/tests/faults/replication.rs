//! A database with a real replica that is behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sendoff_testkit::{Backend, Cluster, Reply, SplittingProxy, eventually};

use crate::rig::{Gate, Relay, Rig, Row, aggregate_of, measured};

/// Like `on_every_server!`, for the servers that can have a replica.
macro_rules! with_a_replica {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            sendoff_testkit::backend_test!($name, mysql, MySql, "needs MySQL; run scripts/test");
            sendoff_testkit::backend_test!($name, postgres, Postgres, "needs PostgreSQL; run scripts/test");
        }
    )+};
}

with_a_replica!(
    the_backlog_ends_after_a_failover_that_loses_completions,
    row_numbers_that_a_failover_gives_out_again_keep_their_order,
);

async fn the_backlog_ends_after_a_failover_that_loses_completions(backend: Backend) {
    const MESSAGES: usize = 300;
    const FORGOTTEN: usize = 100;
    // The lease and the sends outlast the failover, so that the relay still has its queues in
    // memory.
    let toml = "relay.lease = '30s'
        destinations.hook.timeout = '1h'
        retry = { max_retries = 'unlimited', initial_backoff = '20ms', max_backoff = '1s' }";
    let mut cluster = Cluster::start(backend).await;
    cluster.add_replica().await;
    let (is_down, promoted) = (Arc::new(AtomicBool::new(true)), Gate::default());
    let (is_refusing, gate, mut accepted) = (is_down.clone(), promoted.clone(), 0);
    let reply = move |_: &_| {
        if is_refusing.load(Ordering::Relaxed) {
            return Reply::status(503);
        }
        accepted += 1;
        match accepted <= FORGOTTEN {
            true => Reply::ok(),
            false => Reply::ok().after(gate.opened()),
        }
    };
    let rig = Rig::on(cluster.create_database().await, toml, reply).await;
    let mut relay = rig.relay().await;
    rig.commit_all((0..MESSAGES).map(|n| Row::new(n % 5))).await;
    rig.until_none("status = 'PENDING'").await;
    cluster.wait_for_replica().await;
    cluster.stop_replication().await;

    is_down.store(false, Ordering::Relaxed);
    eventually("some to be completed", async || {
        rig.count("status = 'COMPLETED'").await == FORGOTTEN
    })
    .await;
    cluster.fail_over().await;
    assert_eq!(rig.count("status = 'COMPLETED'").await, 0);

    promoted.open();
    eventually("the backlog to end", async || {
        let completed = rig.count("status = 'COMPLETED'").await;
        let report = rig.checker.report();
        assert!(
            report.duplicated <= MESSAGES,
            "{completed} completed; {report}"
        );
        completed == MESSAGES
    })
    .await;
    measured(rig.judge().await);
    assert!(relay.log().contains("the database went back"));
    assert!(!relay.has_ended());
}

/// The relay has written nothing about the lost rows, so none of its own writes is missing.
async fn row_numbers_that_a_failover_gives_out_again_keep_their_order(backend: Backend) {
    const LOST: usize = 5;
    let toml = "relay.lease = '30s'\ndestinations.hook.timeout = '1h'";
    let mut cluster = Cluster::start(backend).await;
    cluster.add_replica().await;
    let gate = Gate::default();
    let held = gate.clone();
    let reply = move |request: &_| match aggregate_of(request) {
        "new" => Reply::ok(),
        _ => Reply::ok().after(held.opened()),
    };
    let rig = Rig::on(cluster.create_database().await, toml, reply).await;
    let mut relay = rig.relay().await;
    cluster.wait_for_replica().await;
    cluster.stop_replication().await;
    let lost: Vec<_> = (0..LOST).map(Row::new).collect();
    for row in &lost {
        rig.checker.lost_by_database(row.id);
    }
    rig.commit_all(lost).await;
    rig.receiver.wait_for_requests(LOST).await;

    cluster.fail_over().await;
    rig.commit_all((0..2 * LOST).map(|_| Row::new("new"))).await;
    // A relay is free to wait for its sends before it reads on, so nothing need come yet.
    let next = rig.receiver.wait_for_requests(LOST + 1);
    drop(tokio::time::timeout(Duration::from_secs(5), next).await);
    gate.open();
    measured(rig.judge().await);
    assert!(!relay.has_ended());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL; run scripts/test"]
async fn reads_from_a_lagging_replica_repeat_nothing() {
    let mut cluster = Cluster::start(Backend::MySql).await;
    cluster.add_replica().await;
    let mut rig = Rig::on(cluster.create_database().await, "", |_| Reply::ok()).await;
    // A password that is merely emptied would reach the replica as an expired one.
    let user = rig.db.user();
    let grants = rig
        .project
        .run(&format!("migrate --print-grants {user}"))
        .await;
    let grants = &grants.succeeds().stdout;
    rig.db
        .execute(format!(
            "DROP USER '{user}'; CREATE USER '{user}';\n{grants}"
        ))
        .await;
    let mut url = url::Url::parse(&rig.relay_url).unwrap();
    url.set_password(None).unwrap();
    cluster.wait_for_replica().await;
    cluster.delay_replication(2).await;
    let proxy = SplittingProxy::to(url.as_str(), &cluster.on_replica(url.as_str())).await;
    rig.project.set("SENDOFF_DATABASE", proxy.url());

    let mut relay = Relay::spawn(rig.project.command("run"));
    rig.commit_all((0..3).map(Row::new)).await;
    let is_refused = |relay: &Relay| relay.log().contains("connect to the writer");
    eventually("delivery or a refusal", async || {
        let has_ended = relay.has_ended();
        assert!(
            is_refused(&relay) || !has_ended,
            "it ended without a reason"
        );
        is_refused(&relay) || rig.count("status = 'COMPLETED'").await == 3
    })
    .await;
    // Until then the replica shows the messages as pending.
    cluster.wait_for_replica().await;

    let report = rig.checker.report();
    assert!(proxy.replica_reads() > 0);
    assert_eq!(report.duplicated, 0, "{report}");
    assert!(is_refused(&relay) || report.is_clean(), "{report}");
}
