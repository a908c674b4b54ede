use sendoff_testkit::{Backend, FakeSqs, Receiver, Reply, on_every_database};

use crate::support::{CONSOLE, Process, Project, SECRET, closed_port, insert, webhook};

on_every_database!(no_level_shows_a_secret_a_path_or_a_payload);

/// A project whose only message fails twice, and then becomes FAILED.
async fn failing(aggregate_id: &str) -> (Project, impl Sized + use<>) {
    let receiver = Receiver::start(|_| Reply::status(400)).await;
    let retry = "retry = { max_retries = 2, initial_backoff = '1ms' }";
    let toml = format!("{retry}\n{}", webhook(&receiver.url()));
    let (project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    insert(&db, "outbox", aggregate_id, "{}").await;
    (project, (db, receiver))
}

#[tokio::test]
async fn off_a_terminal_each_line_is_flat_json() {
    let (mut project, _kept) = failing("1").await;
    project.set("SENDOFF_LOG__LEVEL", "warn");
    let outcome = project.run("run --until-empty").await;
    assert_eq!(outcome.succeeds().stdout, "");

    let logs = outcome.logs();
    let levels: Vec<_> = logs.iter().map(|line| &line["level"]).collect();
    assert_eq!(levels, ["WARN", "ERROR"]);
    for line in &logs {
        line["time"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap();
        assert!(line["source"].as_str().unwrap().starts_with("sendoff::"));
        assert!(line["message"].is_string());
        assert_eq!(
            (&line["table"], &line["destination"]),
            (&"outbox".into(), &"hook".into())
        );
        assert!(
            line.as_object()
                .unwrap()
                .values()
                .all(|value| !value.is_object())
        );
    }
}

#[tokio::test]
async fn text_escapes_what_users_wrote() {
    let (mut project, _kept) = failing("주문\x1b[2J\nforged").await;
    project.set("SENDOFF_LOG__FORMAT", "text");
    let outcome = project.run("run --until-empty").await;
    outcome
        .succeeds()
        .says("Z WARN  ")
        .says("destination=\"hook\"")
        .says("주문");
    outcome.hides("\x1b").hides("\nforged");
}

#[tokio::test]
async fn a_module_can_have_its_own_level() {
    let (mut project, _kept) = failing("1").await;
    project.set("SENDOFF_ADMIN__LISTEN", "127.0.0.1:0");
    project.set("SENDOFF_LOG__LEVEL", "error, sendoff::admin=info");
    let logs = project.run("run --until-empty").await.succeeds().logs();
    let levels: Vec<_> = logs.iter().map(|line| &line["level"]).collect();
    assert_eq!(levels, ["INFO", "ERROR"]);
    assert_eq!(logs[0]["source"], "sendoff::admin");
}

#[tokio::test]
async fn a_failure_to_start_is_a_log_line_too() {
    let project = Project::with_config(format!("database = 'sqlite://absent.db'\n{CONSOLE}"));
    let [line] = project.run("run").await.exits(1).logs().try_into().unwrap();
    assert_eq!(line["level"], "ERROR");
}

#[tokio::test]
async fn the_relay_outlives_the_reader_of_its_logs() {
    let (project, _kept) = failing("1").await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let relay = Process::start(project.command("run --until-empty").stderr(writer));
    relay.finish().await.succeeds();
    assert_eq!(project.status().await["failed"], 1);
}

async fn no_level_shows_a_secret_a_path_or_a_payload(backend: Backend) {
    let echo = Receiver::start(|request| Reply::status(400).body(request.body.clone())).await;
    let (sqs, (_reserved, nobody)) = (FakeSqs::start().await, closed_port());
    let toml = format!(
        "log.level = 'trace,sqlx=trace,hyper_util=trace,aws_smithy_runtime=trace'
         [destinations]
         echo = {{ type = 'webhook', url = '{}/hunter2?key=hunter2', secret = '{SECRET}' }}
         down = {{ type = 'webhook', url = 'http://{nobody}/hunter2' }}
         queue = {{ type = 'sqs', queue_url = '{}', endpoint = '{}', region = 'us-east-1' }}",
        echo.url(),
        sqs.queue_url("q"),
        sqs.url()
    );
    let (project, db) = Project::migrated(backend, &toml).await;
    let send = r#"send --aggregate-type A --aggregate-id 1 --event-type E --payload "hunter2""#;
    project.run(send).await.succeeds().hides("hunter2");

    let mut relay = project.start("run");
    relay.logged("400").await;
    relay.logged(&nobody.to_string()).await;
    sqs.wait_for_accepted(1).await;
    let outcome = relay.terminate().await;
    outcome
        .succeeds()
        .hides("hunter2")
        .hides(&SECRET[6..])
        .hides("fake-aws-key");
    if let Some(password) = url::Url::parse(db.url()).unwrap().password() {
        outcome.hides(&format!(":{password}@"));
    }
    let ours = |line: &serde_json::Value| line["source"].as_str().unwrap().starts_with("sendoff");
    assert!(outcome.logs().iter().all(ours));
}
