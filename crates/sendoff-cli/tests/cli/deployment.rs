//! The commands of the first steps, and the settings of the files in `deploy`.

use sendoff_testkit::{Backend, Receiver, TestDatabase};

use crate::support::{Project, SECRET, insert};

const GETTING_STARTED: &str = include_str!("../../../../docs/getting-started.md");
const KUBERNETES: &str = include_str!("../../../../deploy/kubernetes/sendoff.toml");

#[tokio::test]
async fn the_first_steps_deliver_a_message() {
    let (_, steps) = GETTING_STARTED.split_once("## A first message").unwrap();
    let (_, commands) = steps.split_once("```sh\n").unwrap();
    let (commands, _) = commands.split_once("```").unwrap();
    let outcome = Project::new().shell(&format!("set -e\n{commands}")).await;
    outcome
        .succeeds()
        .prints(r#""payload":{"orderId": 42}"#)
        .prints("COMPLETED");
}

#[tokio::test]
async fn the_pod_migrates_without_the_relays_secret_and_then_delivers() {
    let db = TestDatabase::create(Backend::Sqlite).await;
    let receiver = Receiver::accepting().await;
    let mut project = Project::with_config(KUBERNETES);
    project.set("SENDOFF_DATABASE", db.url());
    project.set("SENDOFF_DESTINATIONS__BILLING__URL", receiver.url());
    project.run("migrate").await.succeeds();

    insert(&db, "outbox", "42", "{}").await;
    project.set("BILLING_SECRET", SECRET);
    project.run("run --until-empty").await.succeeds();
    assert_eq!(receiver.accepted().len(), 1);
}
