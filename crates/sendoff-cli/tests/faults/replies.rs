//! Replies that would mislead a relay, or that a database could not store.

use sendoff_testkit::{Backend, Broker, FakeBus, Reply, TestStream, eventually, on_every_database};

use crate::rig::{LONG_LEASE, Relay, Rig, Row};
use crate::support::{Project, column};

on_every_database!(a_long_broken_reply_is_stored_short_and_readable);

async fn a_long_broken_reply_is_stored_short_and_readable(backend: Backend) {
    // The second body is larger than the most that the relay reads.
    let mut sizes = [10_000, 1_000_000].into_iter();
    let reply = move |_: &_| {
        let rest = "😀".repeat(sizes.next().unwrap() / 4);
        Reply::status(500).body([b"sorry\0\xff", rest.as_bytes()].concat())
    };
    let rig = Rig::replying(backend, "retry.max_retries = 1", reply).await;
    for aggregate in ["a", "b"] {
        rig.commit(aggregate).await;
        rig.project.run("run --until-empty").await.succeeds();
    }
    let failed = "SELECT error_message FROM outbox WHERE status = 'FAILED' ORDER BY id";
    let errors = column(&rig.db, failed).await;
    assert_eq!(errors.len(), 2);
    assert!(errors[0].contains("sorry \u{fffd}😀"), "{}", errors[0]);
    for error in errors {
        assert!(error.contains("HTTP 500") && error.len() < 700, "{error}");
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ; run scripts/test"]
async fn a_missing_bus_and_an_unbound_exchange_show_as_down() {
    let (bus, stream) = (
        FakeBus::start().await,
        TestStream::create(Broker::Amqp).await,
    );
    let toml = format!(
        "{LONG_LEASE}\n[destinations.bus]\ntype = 'eventbridge'\nbus = 'missing'\nregion = 'us-east-1'\n\
         endpoint = '{}'\n[destinations.exchange]\n{}",
        bus.url(),
        stream.toml().replace(&stream.route(), "unbound"),
    );
    let (project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    db.execute(Row::new(1).insert()).await;
    let relay = Relay::start(project.command("run")).await;
    eventually("both to be down, with the message waiting", async || {
        let list = project.run("destination list --json").await.json();
        let all = list["destinations"].as_array().unwrap().iter();
        all.filter(|one| one["state"] == "down" && one["waiting"] == 1)
            .count()
            == 2
    })
    .await;
    relay.stop().await;
    let waiting = "SELECT COUNT(*) FROM outbox WHERE status = 'PROCESSING' AND retry_count = 0";
    assert_eq!(db.count(waiting).await, 1);
}
