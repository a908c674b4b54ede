//! A row that cannot be updated holds up no other, and nothing that is stuck goes unreported.

use sendoff_testkit::{Backend, Reply, eventually, on_every_database, on_every_server};

use crate::rig::{Relay, Rig, Row, aggregate_of};

on_every_database!(
    a_row_that_refuses_its_status_is_named_and_holds_up_nothing,
    a_row_that_refuses_its_status_can_be_skipped,
);
on_every_server!(
    a_locked_row_holds_up_neither_delivery_nor_a_retry,
    a_lock_on_the_relays_own_table_is_a_stall_with_its_cause,
);

/// Waits until the stall is reported everywhere that an operator would check.
async fn reported(rig: &Rig, relay: &Relay, kind: &str, cause: &str) {
    eventually(cause, async || {
        rig.project.run("status").await.stdout.contains(cause)
    })
    .await;
    assert_eq!(
        rig.project.status().await["tables"][0]["stalls"][0]["kind"],
        kind
    );
    rig.project.run("doctor").await.exits(1).prints(cause);
    relay.logged(cause).await;
    relay.shows("/readyz", "reports a stall").await;
    let metric = format!(r#"sendoff_relay_stalls{{table="outbox",kind="{kind}"}} 1"#);
    relay.shows("/metrics", &metric).await;
}

async fn no_longer_reported(rig: &Rig) {
    let is_clear = async || rig.project.status().await["tables"][0]["stalls"][0].is_null();
    eventually("no stall", is_clear).await;
}

/// Returns the statement that allows them again.
async fn refuse_updates_of_row_1(rig: &Rig) -> &'static str {
    let trigger = "CREATE TRIGGER ours BEFORE UPDATE ON outbox FOR EACH ROW";
    let (refuse, allow) = match rig.db.backend() {
        Backend::Postgres => (
            "ALTER TABLE outbox ADD CONSTRAINT house_rule CHECK (id > 1) NOT VALID".to_owned(),
            "ALTER TABLE outbox DROP CONSTRAINT house_rule",
        ),
        Backend::Sqlite => (
            format!("{trigger} WHEN OLD.id = 1 BEGIN SELECT RAISE(ABORT, 'house_rule'); END"),
            "DROP TRIGGER ours",
        ),
        _ => (
            format!(
                "{trigger} IF OLD.id = 1 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'house_rule'; END IF"
            ),
            "DROP TRIGGER ours",
        ),
    };
    rig.db.execute(refuse).await;
    allow
}

async fn a_row_that_refuses_its_status_can_be_skipped(backend: Backend) {
    let rig = Rig::new(backend, "").await;
    rig.commit_all(["old", "a"].map(Row::new)).await;
    let allow = refuse_updates_of_row_1(&rig).await;
    rig.project.run("skip 1 --yes").await.succeeds();
    rig.project.run("show 1").await.prints("skipped");
    let _relay = rig.relay().await;
    rig.until_none("id > 1 AND status <> 'COMPLETED'").await;
    rig.db.execute(allow).await;
    rig.until_none("status <> 'COMPLETED'").await;
    let requests = rig.receiver.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().map(|r| aggregate_of(r))),
        ["a"]
    );
}

async fn a_row_that_refuses_its_status_is_named_and_holds_up_nothing(backend: Backend) {
    let rig = Rig::new(backend, "").await;
    rig.commit_all(["old", "a", "old", "b"].map(Row::new)).await;
    let allow = refuse_updates_of_row_1(&rig).await;
    let relay = rig.relay().await;
    rig.until_none("id > 1 AND status <> 'COMPLETED'").await;
    reported(&rig, &relay, "stuck_row", "house_rule").await;
    rig.project.run("status").await.prints("row 1 (message ");
    let shown = rig.project.run("show 1").await;
    shown
        .prints("COMPLETED")
        .prints("delivered")
        .prints("house_rule");
    assert_eq!(relay.health("/readyz").await, Some(200));

    // Another relay does not send it again either.
    relay.stop().await;
    rig.project
        .run("run --until-empty")
        .await
        .succeeds()
        .says("house_rule");
    let _relay = rig.relay().await;
    rig.db.execute(allow).await;
    rig.judge_exactly_once().await;
    no_longer_reported(&rig).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn updates_that_have_no_effect_cause_no_loop() {
    let trigger = |result| {
        format!(
            "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN {result}; END $$; \
             CREATE TRIGGER keep BEFORE UPDATE ON outbox FOR EACH ROW EXECUTE FUNCTION keep()"
        )
    };
    let policy = "CREATE POLICY reading ON outbox FOR SELECT USING (true); \
                  ALTER TABLE outbox ENABLE ROW LEVEL SECURITY";
    let untrigger = "DROP TRIGGER keep ON outbox";
    // An update that is undone shows only when its row is seen again.
    for (ignore, allow, most_requests) in [
        (
            policy.to_owned(),
            "ALTER TABLE outbox DISABLE ROW LEVEL SECURITY",
            5,
        ),
        (trigger("NULL"), untrigger, 5),
        (trigger("OLD"), untrigger, 10),
    ] {
        let rig = Rig::new(Backend::Postgres, "").await;
        let relay = rig.relay().await;
        rig.db.execute(ignore).await;
        rig.commit_all((0..5).map(Row::new)).await;
        relay.logged("cannot be marked COMPLETED").await;
        relay.shows("/metrics", r#"kind="stuck_row"} 5"#).await;
        rig.db.execute(allow).await;
        rig.judge_no_retries().await;
        assert!(rig.receiver.requests().len() <= most_requests);
    }
}

async fn a_locked_row_holds_up_neither_delivery_nor_a_retry(backend: Backend) {
    let mut refusals = 0..1;
    let rig = Rig::replying(backend, "retry.max_retries = 1", move |request| {
        match aggregate_of(request) == "failed" && refusals.next().is_some() {
            true => Reply::status(400),
            false => Reply::ok(),
        }
    })
    .await;
    rig.commit_all(["failed", "failed"].map(Row::new)).await;
    rig.project
        .run("run --until-empty")
        .await
        .says("failed for good");
    rig.commit("unsent").await;
    let mut application = rig.db.connect().await;
    let locks = "BEGIN; UPDATE outbox SET error_message = 'seen' WHERE id = 1; \
                 UPDATE outbox SET error_message = 'seen' WHERE id = 3";
    application.execute(locks).await;

    let relay = rig.relay().await;
    rig.project.run("retry 1").await.succeeds();
    rig.write(110).await;
    rig.until_none("id NOT IN (1, 3) AND status <> 'COMPLETED'")
        .await;
    rig.receiver.wait_for_distinct(113).await;
    rig.project
        .run("status")
        .await
        .prints("row 1 (")
        .prints("row 3 (")
        .prints("has locked it");
    relay.logged("has locked it").await;

    application.execute("COMMIT").await;
    rig.until_none("status <> 'COMPLETED'").await;
    rig.judge_exactly_once().await;
    no_longer_reported(&rig).await;
}

async fn a_lock_on_the_relays_own_table_is_a_stall_with_its_cause(backend: Backend) {
    let rig = Rig::new(
        backend,
        "relay.lease = '2s'\ndestinations.hook.timeout = '1s'",
    )
    .await;
    let relay = rig.relay().await;
    let mut someone = rig.db.connect().await;
    someone
        .execute("BEGIN; SELECT id FROM outbox_control FOR UPDATE")
        .await;
    // Only a message that must wait needs that lock.
    let row = Row::new("a");
    rig.plant(
        std::slice::from_ref(&row),
        &[("scheduled_at", &rig.time(3))],
    )
    .await;
    row.committed(&rig.checker);
    reported(
        &rig,
        &relay,
        "database_error",
        "new messages are due and none has moved: ",
    )
    .await;
    assert_eq!(relay.health("/readyz").await, Some(503));

    someone.execute("COMMIT").await;
    rig.judge_no_retries().await;
    no_longer_reported(&rig).await;
    relay.becomes("/readyz", 200).await;
}

#[tokio::test]
#[ignore = "needs MySQL; run scripts/test"]
async fn a_lock_on_a_range_of_the_status_index_holds_up_no_delivery() {
    let rig = Rig::new(Backend::MySql, "").await;
    let _relay = rig.relay().await;
    rig.deliver("first").await;
    let mut application = rig.db.connect().await;
    // This locks the gap in which completed rows' index entries go, and no row.
    let range = "BEGIN; SELECT id FROM outbox FORCE INDEX (by_status) \
                 WHERE status = 'COMPLETED' AND processed_at > '2200-01-01' FOR SHARE";
    rig.commit_all((0..20).map(Row::new)).await;
    rig.drained().await;
    rig.project.run("destination pause hook").await.succeeds();
    rig.commit_all((0..20).map(|n| Row::new(n % 2))).await;
    rig.until_none("status = 'PENDING'").await;
    application.execute(range).await;
    rig.project.run("destination resume hook").await.succeeds();
    rig.receiver.wait_for_distinct(41).await;
    eventually("a deferred status", async || {
        rig.project
            .run("status")
            .await
            .stdout
            .contains("Lock wait timeout")
    })
    .await;
    application.execute("COMMIT").await;
    rig.judge_exactly_once().await;
}
