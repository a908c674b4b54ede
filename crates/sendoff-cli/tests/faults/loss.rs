//! Ways in which a relay could miss a committed message.

use std::collections::HashSet;
use std::time::Duration;

use sendoff_testkit::{Backend, PrivateServer, TestDatabase, on_every_database, on_every_server};

use crate::rig::{LONG_LEASE, Rig, Row, admit_relays, sized};
use crate::support::{column, insert};

on_every_server!(a_late_commit_arrives_before_its_aggregates_next_message);
on_every_database!(delivery_goes_on_after_a_restore_and_after_emptying_the_table);

async fn a_late_commit_arrives_before_its_aggregates_next_message(backend: Backend) {
    let toml = "relay = { lease = '2s', shutdown_timeout = '2s' }\nretention.completed = '1s'";
    let rig = Rig::new(backend, toml).await;
    let _relay = rig.relay().await;
    let (late, abandoned) = (Row::new("late"), Row::new("late"));
    let (mut first, mut second) = (rig.db.connect().await, rig.db.connect().await);
    first.execute(format!("BEGIN; {}", late.insert())).await;
    second
        .execute(format!("BEGIN; {}", abandoned.insert()))
        .await;

    rig.write(100).await;
    rig.receiver.wait_for_distinct(100).await;
    tokio::time::sleep(Duration::from_secs(sized(2, 70))).await;
    rig.write(100).await;
    rig.receiver.wait_for_distinct(200).await;

    second.execute("ROLLBACK").await;
    rig.checker.rolled_back(abandoned.id);
    // In one request, to leave the relay no time between the two.
    let next = Row::new("late");
    first.execute(format!("COMMIT; {}", next.insert())).await;
    late.committed(&rig.checker);
    next.committed(&rig.checker);
    assert_eq!(rig.judge_no_retries().await.committed, 202);
}

async fn delivery_goes_on_after_a_restore_and_after_emptying_the_table(backend: Backend) {
    let server = match backend {
        Backend::Sqlite => None,
        _ => Some(PrivateServer::start(backend).await),
    };
    let mut rig = Rig::new(backend, LONG_LEASE).await;
    let mut ids = HashSet::new();
    write_with_default_ids(&rig, &mut ids).await;
    rig.project.run("run --until-empty").await.succeeds();
    // These are still pending in the dump.
    rig.write(50).await;

    let restored = match &server {
        Some(server) => TestDatabase::create_on(server).await,
        None => TestDatabase::create(backend).await,
    };
    rig.db.restore_into(&restored).await;
    rig.db = restored;
    let url = admit_relays(&rig.project, &rig.db).await;
    rig.project.set("SENDOFF_DATABASE", url);
    let relay = rig.relay().await;
    write_with_default_ids(&rig, &mut ids).await;
    rig.drained().await;

    // Row numbers start again, under a relay that has seen them all.
    let empty = match backend {
        Backend::Postgres => "TRUNCATE outbox RESTART IDENTITY",
        Backend::Sqlite => "DELETE FROM outbox; DELETE FROM sqlite_sequence WHERE name = 'outbox'",
        _ => "TRUNCATE outbox",
    };
    rig.db.execute(empty).await;
    if let Some(server) = &server {
        server.restart().await;
    }
    write_with_default_ids(&rig, &mut ids).await;
    assert_eq!(rig.count("id = 1").await, 1);
    rig.judge_exactly_once().await;
    relay.stop().await;
}

/// Lets the database choose the message ids, and demands that each is new.
async fn write_with_default_ids(rig: &Rig, seen: &mut HashSet<String>) {
    let aggregate = format!("from-{}", seen.len());
    for _ in 0..20 {
        insert(&rig.db, "outbox", &aggregate, "{}").await;
    }
    let sql =
        format!("SELECT message_id FROM outbox WHERE aggregate_id = '{aggregate}' ORDER BY id");
    for id in column(&rig.db, &sql).await {
        rig.checker.committed(id.parse().unwrap(), &aggregate, "{}");
        assert!(seen.insert(id), "a message id was used twice");
    }
}
