//! A position that the server no longer has.

use std::sync::Arc;

use sendoff_testkit::{
    Backend, PrivateServer, Reply, TestDatabase, Workload, eventually, on_every_log,
};

use super::{LogRig, QUICK, assert_has};
use crate::rig::{LONG_LEASE, create_log_table};
use crate::support::column;

on_every_log!(a_lost_position_stops_the_relay_until_an_operator_gives_it_up);

async fn a_lost_position_stops_the_relay_until_an_operator_gives_it_up(backend: Backend) {
    let server = Arc::new(PrivateServer::for_log(backend).await);
    let db = TestDatabase::create_on(&server).await;
    create_log_table(&db).await;
    let rig = LogRig::on(server, db, QUICK, |_| Reply::ok()).await;
    let losses: &[_] = match backend {
        Backend::Postgres => &["slot is gone", "max_slot_wal_keep_size"],
        _ => &["the server says"],
    };
    for &cause in losses {
        let unread = rig.commit("a").await;
        rig.checker.lost_by_database(unread);
        lose_position(&rig.db, cause).await;
        let log = rig.failing_relay().await;
        assert_has(&log, cause);
        assert_has(&log, "run `sendoff log remove` and `sendoff migrate`");
        rig.project.run("doctor").await.exits(1).prints(cause);
        // Migrating, which a deployment may do at each start, must not hide the loss.
        drop(rig.as_owner("migrate").await);
        assert_has(&rig.failing_relay().await, cause);

        rig.as_owner("log remove --yes").await.succeeds();
        rig.as_owner("migrate").await.succeeds();
        let relay = rig.relay().await;
        rig.commit("a").await;
        rig.judge_no_retries().await;
        relay.stop().await;
    }
}

async fn set_modes(db: &TestDatabase, modes: [&str; 3]) {
    for mode in modes {
        db.execute(format!("SET GLOBAL gtid_mode = {mode}")).await;
    }
}

async fn rig_with_gtids() -> LogRig {
    let server = Arc::new(PrivateServer::for_log(Backend::MySql).await);
    let db = TestDatabase::create_on(&server).await;
    db.execute("SET GLOBAL enforce_gtid_consistency = ON").await;
    set_modes(&db, ["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"]).await;
    create_log_table(&db).await;
    LogRig::on(server, db, LONG_LEASE, |_| Reply::ok()).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL 8.3 or later; run scripts/test"]
async fn a_position_with_tagged_gtids_outlives_a_restart() {
    let rig = rig_with_gtids().await;
    for (seed, tag) in [(1, "etl"), (2, "etl"), (3, "Other_2")] {
        let tagged = format!("SET SESSION gtid_next = 'AUTOMATIC:{tag}'");
        let workload = Workload::new(20, 5, seed).session(&tagged);
        workload.run(&rig.db, &rig.checker).await;
        rig.commit("a").await;
        rig.db.execute("FLUSH BINARY LOGS").await;
        let relay = rig.relay().await;
        rig.judge_exactly_once().await;
        relay.stop().await;
    }
    let doctor = rig.project.run("doctor").await;
    doctor.succeeds().prints(":etl:1-").prints(":other_2:1-");
}

#[tokio::test]
#[ignore = "needs MySQL; run scripts/test"]
async fn a_server_without_gtids_is_not_taken_for_a_lost_position() {
    let rig = rig_with_gtids().await;
    set_modes(&rig.db, ["ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"]).await;
    let log = rig.failing_relay().await;
    assert_has(&log, "set gtid_mode = ON again");
    assert!(!log.contains("log remove"), "{log}");
}

async fn lose_position(db: &TestDatabase, cause: &str) {
    match cause {
        "slot is gone" => {
            db.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
                .await;
        }
        "max_slot_wal_keep_size" => {
            db.execute("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'")
                .await;
            // The tests' servers keep 256 MB for replicas, whatever the slots need.
            let lost = "SELECT COUNT(*) FROM pg_replication_slots WHERE wal_status = 'lost'";
            eventually("the slot to be given up", async || {
                for sql in [
                    "SELECT pg_reload_conf()",
                    "SELECT pg_switch_wal()",
                    "CHECKPOINT",
                ] {
                    db.execute(sql).await;
                }
                db.count(lost).await == 1
            })
            .await;
        }
        _ => {
            db.execute("FLUSH BINARY LOGS").await;
            let newest = column(db, "SHOW BINARY LOG STATUS").await.concat();
            db.execute(format!("PURGE BINARY LOGS TO '{newest}'")).await;
        }
    }
}
