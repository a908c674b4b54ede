//! What any session can do to MySQL's binary log.

use sendoff_testkit::{Backend, Workload};

use super::{LogRig, QUICK, assert_has};
use crate::rig::{LONG_LEASE, Row};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL; run scripts/test"]
async fn compressed_transactions_and_minimal_rows_are_read() {
    let rig = LogRig::new(Backend::MySql, LONG_LEASE).await;
    let _relay = rig.relay().await;
    for setting in [
        "binlog_transaction_compression = ON",
        "binlog_row_image = MINIMAL",
        "binlog_row_image = NOBLOB",
        "binlog_rows_query_log_events = ON",
    ] {
        let workload = Workload::new(30, 5, 1).session(&format!("SET SESSION {setting}"));
        workload.run(&rig.db, &rig.checker).await;
        rig.db.execute("FLUSH BINARY LOGS").await;
    }
    rig.judge_exactly_once().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL; run scripts/test"]
async fn a_minimal_row_gets_the_defaults_of_its_columns() {
    let rig = LogRig::new(Backend::MySql, LONG_LEASE).await;
    let sql = "ALTER TABLE outbox ALTER event_type SET DEFAULT 'USUAL'; SET SESSION binlog_row_image = MINIMAL; \
        INSERT INTO outbox (message_id, aggregate_type, aggregate_id, payload) VALUES ('', 'ORDER', 'a', '{}')";
    rig.db.connect().await.execute(sql).await;
    let _relay = rig.relay().await;
    rig.receiver.wait_for_accepted(1).await;
    assert_eq!(
        rig.receiver.accepted()[0].header("sendoff-event-type"),
        Some("USUAL")
    );
}

/// No reader can see such a row, so the manual lists it as a limit.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL; run scripts/test"]
async fn a_row_that_is_kept_out_of_the_log_does_not_hold_up_its_aggregate() {
    let rig = LogRig::new(Backend::MySql, LONG_LEASE).await;
    let _relay = rig.relay().await;
    let unlogged = format!("SET SESSION sql_log_bin = 0; {}", Row::new("a").insert());
    rig.db.connect().await.execute(&unlogged).await;
    let logged = rig.commit("a").await;
    rig.judge_exactly_once().await;
    let arrived = Vec::from_iter(rig.receiver.requests().iter().map(|it| it.message_id()));
    assert_eq!(arrived, [logged]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL; run scripts/test"]
async fn what_cannot_be_read_stops_the_relay_until_it_is_skipped() {
    let rig = LogRig::new(Backend::MySql, QUICK).await;
    let xid = format!("'{}'", rig.db.name());
    for (before, after, cause) in [
        (
            "SET SESSION binlog_format = STATEMENT".to_owned(),
            "DO 0".to_owned(),
            "keep binlog_format = ROW",
        ),
        (
            format!("XA START {xid}"),
            format!("XA END {xid}; XA PREPARE {xid}; XA ROLLBACK {xid}"),
            "XA transaction",
        ),
    ] {
        rig.commit("a").await;
        let sql = format!("{before}; {}; {after}", Row::new("a").insert());
        rig.db.connect().await.execute(sql).await;
        let behind = rig.commit("a").await;

        let log = rig.failing_relay().await;
        assert_has(&log, cause);
        assert!(
            rig.receiver
                .requests()
                .iter()
                .all(|it| it.message_id() != behind)
        );
        let (_, advice) = log.split_once("up with `sendoff ").unwrap();
        rig.project
            .run(advice.split('`').next().unwrap())
            .await
            .succeeds();
        let relay = rig.relay().await;
        rig.judge_no_retries().await;
        relay.stop().await;
    }
}
