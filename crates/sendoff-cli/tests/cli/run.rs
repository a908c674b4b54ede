//! How `sendoff run` starts and stops.

use std::sync::Arc;

use rustix::process::Signal;
use sendoff_testkit::{Backend, Receiver, Reply, on_every_database};
use tokio::sync::Notify;

use crate::support::{CONSOLE, Project, column, insert, webhook};

on_every_database!(
    one_process_relays_several_tables,
    a_signal_lets_the_send_in_flight_finish
);

async fn one_process_relays_several_tables(backend: Backend) {
    let toml = format!("table = ['orders', 'payments']\n{CONSOLE}");
    let (project, db) = Project::migrated(backend, &toml).await;
    insert(&db, "orders", "1", "1").await;
    insert(&db, "payments", "1", "2").await;

    let printed = project.run("run --until-empty").await.succeeds().messages();
    let mut payloads: Vec<_> = printed
        .iter()
        .map(|m| m["payload"].as_u64().unwrap())
        .collect();
    payloads.sort();
    assert_eq!(payloads, [1, 2]);
    assert_eq!(project.run("run --until-empty").await.succeeds().stdout, "");
}

async fn a_signal_lets_the_send_in_flight_finish(backend: Backend) {
    let release = Arc::new(Notify::new());
    let released = release.clone();
    let receiver =
        Receiver::start(move |_| Reply::ok().after(released.clone().notified_owned())).await;
    let (project, db) = Project::migrated(backend, &webhook(&receiver.url())).await;

    for (sent, signal) in [(1, Signal::TERM), (2, Signal::INT)] {
        insert(&db, "outbox", "1", "{}").await;
        let mut relay = project.start("run");
        receiver.wait_for_requests(sent).await;
        relay.signal(signal);
        relay.logged("a second signal").await;
        release.notify_one();
        relay.finish().await.succeeds();
        assert_eq!(
            column(&db, "SELECT status FROM outbox").await,
            vec!["COMPLETED"; sent]
        );
    }
    assert_eq!(receiver.requests().len(), 2);
}

#[tokio::test]
async fn a_second_signal_exits_at_once() {
    let receiver = Receiver::start(|_| Reply::hang()).await;
    let toml = format!(
        "relay.shutdown_timeout = '1h'\n{}timeout = '1h'",
        webhook(&receiver.url())
    );
    let (project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    insert(&db, "outbox", "1", "{}").await;

    let mut relay = project.start("run");
    receiver.wait_for_requests(1).await;
    relay.signal(Signal::TERM);
    relay.logged("a second signal").await;
    relay.terminate().await.exits(1).says("exiting at once");
}

#[tokio::test]
async fn a_signal_during_start_up_is_a_clean_stop() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let database = format!(
        "database = 'mysql://app@{}/shop'",
        silent.local_addr().unwrap()
    );
    let project = Project::with_config(format!("{database}\n{CONSOLE}"));
    let relay = project.start("run");
    let _connection = sendoff_testkit::in_time("a connection", silent.accept())
        .await
        .unwrap();
    relay.terminate().await.succeeds();
}

#[tokio::test]
async fn until_empty_does_not_report_success_when_it_is_stopped() {
    let receiver = Receiver::start(|_| Reply::status(503)).await;
    let (project, db) = Project::migrated(Backend::Sqlite, &webhook(&receiver.url())).await;
    insert(&db, "outbox", "1", "{}").await;

    let relay = project.start("run --until-empty");
    receiver.wait_for_requests(1).await;
    relay
        .terminate()
        .await
        .exits(1)
        .says("stopped before the outbox was empty");
}

#[tokio::test]
async fn a_table_that_can_no_longer_be_relayed_stops_the_process() {
    let toml = format!("table = ['orders', 'payments']\nrelay.lease = '1s'\n{CONSOLE}");
    let (project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    let mut relay = project.start("run");
    insert(&db, "payments", "1", "{}").await;
    relay.printed("ORDER_CREATED").await;

    // A relay that has lost its lease checks the schema when it joins again.
    db.execute("INSERT INTO payments_migrations VALUES (99, 99, 0); DELETE FROM payments_relays")
        .await;
    relay.finish().await.exits(1).says("payments").says("99");
}

#[tokio::test]
async fn a_relay_needs_a_destination() {
    let (project, _db) = Project::migrated(Backend::Sqlite, "").await;
    project
        .run("run")
        .await
        .exits(2)
        .says("no destination is configured");
}

#[tokio::test]
async fn a_disabled_relay_stays_up_and_delivers_nothing() {
    let toml = format!("relay.enabled = '${{SCHEDULER_ENABLED:-false}}'\n{CONSOLE}");
    let (mut project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    insert(&db, "outbox", "1", "{}").await;

    let mut relay = project.start("run");
    relay.logged("delivers nothing").await;
    assert_eq!(project.status().await["pending"], 1);
    assert_eq!(relay.terminate().await.succeeds().stdout, "");
    project
        .run("run --until-empty")
        .await
        .exits(2)
        .says("relay.enabled is false");

    project.set("SCHEDULER_ENABLED", "true");
    assert_eq!(
        project
            .run("run --until-empty")
            .await
            .succeeds()
            .messages()
            .len(),
        1
    );
}

#[tokio::test]
async fn a_destination_that_left_the_file_is_warned_of_and_can_be_retired() {
    let (project, _db) =
        Project::migrated(Backend::Sqlite, "destinations.old.type = 'stdout'").await;
    let send = "send --aggregate-type ORDER --aggregate-id 1 --event-type E --payload {}";
    let current = "destinations.new.type = 'stdout'\n";
    project.write("sendoff.toml", current);
    project.run(send).await.succeeds();
    let mut relay = project.start("run");
    assert_eq!(relay.logged("no running relay").await["destination"], "old");
    let stopped = relay.terminate().await;
    stopped.succeeds().says("`sendoff destination remove`");

    let remove = "destination remove old --yes";
    project.run(remove).await.succeeds();
    project.run(send).await.succeeds();
    let drained = project.run("run --until-empty").await;
    drained.succeeds().hides("no running relay");
    assert_eq!(project.status().await["completed"], 2);
}
