//! The keys of a destination reach the relay.

use sendoff_testkit::{Backend, FakeSqs, Receiver, Reply, on_every_database};

use crate::support::{Project, SECRET, column, insert, webhook};

on_every_database!(an_illegal_message_fails_alone_and_visibly);

async fn an_illegal_message_fails_alone_and_visibly(backend: Backend) {
    let sqs = FakeSqs::start().await;
    let (queue_url, endpoint) = (sqs.queue_url("orders"), sqs.url());
    let toml = format!(
        "[destinations.queue]\ntype = 'sqs'\nregion = 'us-east-1'\n\
         queue_url = '{queue_url}'\nendpoint = '{endpoint}'"
    );
    let (project, db) = Project::migrated(backend, &toml).await;
    insert(&db, "outbox", "1", "1").await;
    insert(
        &db,
        "outbox",
        "large",
        &format!("\"{}\"", "x".repeat(1024 * 1024)),
    )
    .await;
    insert(&db, "outbox", "illegal", "\"\u{ffff}\"").await;
    insert(&db, "outbox", "1", "2").await;

    let logs = project.run("run --until-empty").await.succeeds().logs();
    assert_eq!(
        logs.iter().filter(|line| line["level"] == "ERROR").count(),
        2
    );
    let bodies: Vec<_> = sqs
        .accepted()
        .into_iter()
        .map(|message| message.body)
        .collect();
    assert_eq!(bodies, ["1", "2"]);
    let failed = "SELECT aggregate_id FROM outbox \
                  WHERE status = 'FAILED' AND error_message <> '' ORDER BY id";
    assert_eq!(column(&db, failed).await, ["large", "illegal"]);
}

#[tokio::test]
async fn a_destinations_retry_table_overrides_key_by_key() {
    let receiver = Receiver::start(|_| Reply::status(400)).await;
    let url = receiver.url();
    // Without the inherited `max_backoff`, the first retry would be an hour away.
    let toml = format!(
        "retry = {{ max_retries = 2, initial_backoff = '1h', max_backoff = '1ms' }}
         [destinations]
         inherits = {{ type = 'webhook', url = '{url}/inherits' }}
         own = {{ type = 'webhook', url = '{url}/own', retry.max_retries = 4 }}
         timed = {{ type = 'webhook', url = '{url}/timed', retry.give_up_after = '0s' }}"
    );
    let (project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    insert(&db, "outbox", "1", "{}").await;
    project.run("run --until-empty").await.succeeds();

    let requests = receiver.requests();
    let attempts = |name| requests.iter().filter(|r| r.target.ends_with(name)).count();
    assert_eq!(["inherits", "own", "timed"].map(attempts), [2, 4, 1]);
}

#[tokio::test]
async fn filters_rotation_and_continue_take_effect() {
    const OLD_SECRET: &str = "whsec_ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8=";
    let receiver = Receiver::start(|request| match request.text() {
        "1" => Reply::hang(),
        _ => Reply::ok(),
    })
    .await;
    let toml = format!(
        "retention.completed = '0s'
         {}secret = ['{SECRET}', '{OLD_SECRET}']
         events = ['ORDER_*']
         on_failure = 'continue'
         timeout = '8s'
         retry.max_retries = 1
         [destinations.other]
         type = 'stdout'
         aggregates = 'PAYMENT'",
        webhook(&receiver.url())
    );
    let (project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    insert(&db, "outbox", "1", "1").await;
    insert(&db, "outbox", "1", "2").await;
    let send = "send --aggregate-type PAYMENT --aggregate-id 1 --event-type PAID --payload 3";
    project.run(send).await.succeeds();

    let [printed] = project
        .run("run --until-empty")
        .await
        .succeeds()
        .messages()
        .try_into()
        .unwrap();
    assert_eq!(printed["payload"], 3);
    let [accepted] = receiver.accepted().try_into().unwrap();
    assert_eq!(accepted.text(), "2");
    assert!(accepted.is_signed_with(SECRET) && accepted.is_signed_with(OLD_SECRET));
    assert_eq!(column(&db, "SELECT status FROM outbox").await, ["FAILED"]);
}
