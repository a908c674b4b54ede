//! What holds for messages from the log of either database.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use sendoff_testkit::{Backend, Reply, Workload, eventually, on_every_log};

use super::{LogRig, QUICK, assert_has};
use crate::rig::{LONG_LEASE, Row, aggregate_of, measured, sized};

on_every_log!(
    healthy_messages_arrive_once_and_are_never_stored,
    a_row_that_its_own_transaction_deletes_arrives,
    order_is_the_order_of_commits,
    what_a_savepoint_undoes_never_arrives,
    a_failed_message_is_stored_and_can_be_shown_and_retried,
    an_outage_does_not_hold_the_position_back,
    a_restart_or_a_crash_loses_nothing,
    a_transaction_can_be_larger_than_memory,
    the_lag_shows_while_no_relay_reads,
);

async fn healthy_messages_arrive_once_and_are_never_stored(backend: Backend) {
    let rig = LogRig::new(backend, LONG_LEASE).await;
    let relay = rig.relay().await;
    // A message that is still on its way after three seconds is stored, so these go in small steps.
    for seed in 0..10 {
        let workload = Workload::new(20, 20, 2).seed(seed);
        workload.run(&rig.db, &rig.checker).await;
        rig.drained().await;
    }
    relay.stop().await;
    let _relay = rig.relay().await;
    rig.commit("after the restart").await;
    rig.judge_exactly_once().await;
    assert_eq!(rig.count("1 = 1").await, 0);
}

async fn a_row_that_its_own_transaction_deletes_arrives(backend: Backend) {
    let rig = LogRig::new(backend, LONG_LEASE).await;
    let (_relay, row) = (rig.relay().await, Row::new("a"));
    let sql = format!(
        "BEGIN; {}; UPDATE outbox SET payload = '1'; DELETE FROM outbox; COMMIT",
        row.insert()
    );
    rig.db.execute(sql).await;
    row.committed(&rig.checker);
    rig.db.execute("TRUNCATE TABLE outbox").await;
    rig.commit("a").await;
    rig.judge_exactly_once().await;
}

async fn order_is_the_order_of_commits(backend: Backend) {
    let rig = LogRig::new(backend, LONG_LEASE).await;
    let (early, late) = (Row::new("a"), Row::new("a"));
    let mut slow = rig.db.connect().await;
    slow.execute(format!("BEGIN; {}", early.insert())).await;
    let late_id = late.id;
    rig.commit_all([late]).await;
    slow.execute("COMMIT").await;
    early.committed(&rig.checker);

    let _relay = rig.relay().await;
    rig.judge_exactly_once().await;
    assert_eq!(rig.receiver.accepted()[0].message_id(), late_id);
}

async fn what_a_savepoint_undoes_never_arrives(backend: Backend) {
    let rig = LogRig::new(backend, LONG_LEASE).await;
    // MySQL logs what was undone if the transaction has also changed a table without transactions.
    let engine = if backend == Backend::MySql {
        "ENGINE = MyISAM"
    } else {
        ""
    };
    rig.db
        .execute(format!("CREATE TABLE notes (n INT) {engine}"))
        .await;
    let [before, undone, after, rolled_back] = ["a"; 4].map(Row::new);
    let note = "INSERT INTO notes VALUES (1)";
    let sql = format!(
        "BEGIN; {}; SAVEPOINT s; {}; {note}; ROLLBACK TO SAVEPOINT s; {}; COMMIT; BEGIN; {}; {note}; ROLLBACK",
        before.insert(),
        undone.insert(),
        after.insert(),
        rolled_back.insert(),
    );
    rig.db.execute(sql).await;
    before.committed(&rig.checker);
    after.committed(&rig.checker);
    rig.commit("a").await;

    let _relay = rig.relay().await;
    rig.judge_exactly_once().await;
}

async fn a_failed_message_is_stored_and_can_be_shown_and_retried(backend: Backend) {
    let is_fixed = Arc::new(AtomicBool::new(false));
    let fixed = is_fixed.clone();
    let toml = format!("{QUICK}\nsource.on_failure = 'hold'");
    let rig = LogRig::replying(backend, &toml, move |request| {
        match aggregate_of(request) == "bad" && !fixed.load(Ordering::SeqCst) {
            true => Reply::status(422).body("no such order"),
            false => Reply::ok(),
        }
    })
    .await;
    let relay = rig.relay().await;
    let failed = rig.commit("bad").await;
    let held = rig.commit("bad").await;
    rig.commit("good").await;
    rig.until_stored("status = 'FAILED'", 1).await;
    rig.receiver.wait_for_accepted(1).await;
    let shown = rig.project.run(&format!("show {failed}")).await;
    shown.succeeds().prints("no such order");

    // The hold outlives the relay, and also holds what the log brings later.
    relay.stop().await;
    let _relay = rig.relay().await;
    rig.commit("bad").await;
    rig.commit("good").await;
    rig.receiver.wait_for_distinct(2).await;
    rig.until_stored("aggregate_id = 'bad'", 3).await;
    assert!(
        rig.receiver
            .requests()
            .iter()
            .all(|it| it.message_id() != held)
    );

    is_fixed.store(true, Ordering::SeqCst);
    rig.project.run(&format!("retry {failed}")).await.succeeds();
    assert_eq!(rig.judge().await.failed, 0);
}

async fn an_outage_does_not_hold_the_position_back(backend: Backend) {
    let rig = LogRig::new(backend, QUICK).await;
    rig.receiver.stop_listening().await;
    let relay = rig.relay().await;
    rig.write(300).await;
    rig.until_stored("status <> 'COMPLETED'", 300).await;
    relay.signal(Signal::KILL);
    drop(relay);

    // Without any of the log, the stored messages are all that is left.
    eventually("the relay's lease to end", async || {
        rig.as_owner("log remove --yes")
            .await
            .stdout
            .contains("no longer follows")
    })
    .await;
    rig.as_owner("migrate").await.succeeds();
    rig.receiver.listen_again().await;
    let _relay = rig.relay().await;
    rig.write(50).await;
    rig.judge_no_retries().await;
}

async fn a_restart_or_a_crash_loses_nothing(backend: Backend) {
    let rig = LogRig::new(backend, &format!("{QUICK}\ndestinations.hook.shards = 2")).await;
    let mut relays = rig.relays(2).await;
    let replacing = async {
        for crashes in [true, false, true] {
            let accepted = rig.receiver.accepted().len();
            rig.receiver.wait_for_accepted(accepted + 50).await;
            let relay = relays.remove(0);
            if crashes {
                relay.signal(Signal::KILL);
            } else {
                relay.stop().await;
            }
            relays.push(rig.relay().await);
        }
    };
    let workload = Workload::new(20, 20, 1).holding(std::time::Duration::from_millis(40));
    rig.writing_during(workload, replacing).await;
    rig.judge_no_retries().await;
}

async fn a_transaction_can_be_larger_than_memory(backend: Backend) {
    let rig = LogRig::new(
        backend,
        &format!("{LONG_LEASE}\ndestinations.hook.events = ['LAST']"),
    )
    .await;
    let (megabytes, most) = (sized(200, 2000), sized(160, 128));
    let mut writer = rig.db.connect().await;
    writer.execute("BEGIN").await;
    let row = "('', 'ORDER', 'a', 'FILLER', CONCAT('\"', REPEAT('x', 100000), '\"'))";
    let sql = format!("INSERT INTO outbox VALUES {}", [row; 100].join(", "));
    for _ in 0..megabytes / 10 {
        writer.execute(&sql).await;
    }
    writer
        .execute("INSERT INTO outbox VALUES ('', 'ORDER', 'a', 'LAST', '{}'); COMMIT")
        .await;

    let relay = rig.relay().await;
    // No destination takes the fillers, so all are stored. At full size that outlasts a single wait.
    // Those that are stored as pending are still ahead of the last message, so they do not count.
    for rows in (0..10 * megabytes).step_by(1000) {
        let sql = "SELECT COALESCE(MAX(id), 0) FROM outbox_stored WHERE status <> 'PENDING'";
        let has_them = async || rig.db.count(sql).await >= rows as i64;
        eventually("more fillers to be routed", has_them).await;
    }
    rig.receiver.wait_for_accepted(1).await;
    let peak = relay.peak_megabytes();
    measured(format!("{peak} MiB for a transaction of {megabytes} MB"));
    assert!(peak < most, "{peak} MiB");
}

async fn the_lag_shows_while_no_relay_reads(backend: Backend) {
    let rig = LogRig::new(backend, QUICK).await;
    rig.commit("a").await;
    let status = async || rig.project.run("status").await.stdout;
    eventually("a lag", async || {
        status().await.contains("of the log have not been read")
    })
    .await;
    let relay = rig.relay().await;
    eventually("no lag", async || {
        status().await.contains("read up to a few seconds ago")
    })
    .await;
    relay.shows("/metrics", "sendoff_log_lag_seconds").await;
    let unknown = "show 0199f3a2-7c1e-7b7a-9d55-2f0c6a1e4b10";
    for command in ["list --aggregate-id unknown", unknown] {
        let ran = rig.project.run(command).await;
        assert_has(
            &(ran.stdout + &ran.stderr),
            "keeps only the messages that had to wait",
        );
    }
    rig.judge().await;
}
