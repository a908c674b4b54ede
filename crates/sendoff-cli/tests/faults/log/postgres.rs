//! PostgreSQL's replication slot.

use std::process::Stdio;
use std::sync::Arc;

use sendoff_testkit::{Backend, PrivateServer, Reply, TestDatabase, eventually};
use tokio::process::Command;
use url::Url;

use super::{LogRig, QUICK, assert_has, shared_server};
use crate::rig::create_log_table;
use crate::support::column;

const OWN_SLOT: &str = "pg_replication_slots WHERE database = current_database()";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn an_idle_outbox_does_not_keep_the_log_of_a_busy_server() {
    let rig = LogRig::new(Backend::Postgres, QUICK).await;
    let _relay = rig.relay().await;
    let server = shared_server(Backend::Postgres).await;
    let busy = TestDatabase::create_on(&server).await;
    busy.execute("CREATE TABLE numbers AS SELECT generate_series(1, 100000)")
        .await;

    let end = column(&busy, "SELECT pg_current_wal_insert_lsn()")
        .await
        .concat();
    let has_passed = format!("SELECT COUNT(*) FROM {OWN_SLOT} AND confirmed_flush_lsn >= '{end}'");
    eventually("the slot to pass it", async || {
        rig.db.count(&has_passed).await == 1
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_slot_that_was_moved_stops_the_relay() {
    let rig = LogRig::new(Backend::Postgres, QUICK).await;
    rig.commit("a").await;
    let sql = format!(
        "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM {OWN_SLOT}"
    );
    rig.db.execute(sql).await;
    assert_has(&rig.failing_relay().await, "has been moved past it");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_table_that_was_created_again_stops_the_relay() {
    let rig = LogRig::new(Backend::Postgres, QUICK).await;
    let relay = rig.relay().await;
    rig.db.execute("DROP TABLE outbox").await;
    create_log_table(&rig.db).await;
    assert_has(
        &relay.fails().await,
        "is no longer in Sendoff's publication",
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn removing_the_position_drops_the_slot_but_not_under_a_relay() {
    let rig = LogRig::new(Backend::Postgres, QUICK).await;
    let objects =
        format!("SELECT (SELECT COUNT(*) FROM {OWN_SLOT}) + (SELECT COUNT(*) FROM pg_publication)");
    let relay = rig.relay().await;
    rig.as_owner("log remove --yes")
        .await
        .says("stop the relays first");
    assert_eq!(rig.db.count(&objects).await, 3);

    relay.stop().await;
    rig.as_owner("log remove --yes").await.succeeds();
    assert_eq!(rig.db.count(&objects).await, 0);
    assert_has(
        &rig.failing_relay().await,
        "has no position in the database's log",
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn doctor_tells_a_standby_from_a_reader_of_the_log() {
    // Its own server, because a standby is visible from every database.
    let server = Arc::new(PrivateServer::for_log(Backend::Postgres).await);
    let db = TestDatabase::create_on(&server).await;
    create_log_table(&db).await;
    let rig = LogRig::on(server, db, QUICK, |_| Reply::ok()).await;
    let senders = "SELECT COUNT(*) FROM pg_stat_replication";
    let mut clients = Vec::new();
    for (replication, is_standby) in [("database", false), ("true", true)] {
        let mut url = Url::parse(rig.db.url()).unwrap();
        url.query_pairs_mut()
            .append_pair("replication", replication);
        let mut psql = Command::new("psql");
        psql.args(["--no-psqlrc", url.as_str()])
            .stdin(Stdio::piped());
        clients.push(psql.kill_on_drop(true).spawn().unwrap());
        let is_connected = async || rig.db.count(senders).await == clients.len() as i64;
        eventually("psql to connect", is_connected).await;

        let doctor = rig.project.run("doctor").await;
        assert_eq!(
            doctor.stdout.contains("the server has a standby"),
            is_standby
        );
    }
}
