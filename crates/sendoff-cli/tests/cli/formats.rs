//! A database written by an earlier release still opens, and its undelivered messages are
//! delivered. `scripts/format-dumps` made the dumps.

use sendoff_testkit::{Backend, TestDatabase, on_every_database};
use serde_json::{Value, json};

use crate::support::{Project, column};

on_every_database!(
    the_first_format_opens_and_delivers_what_is_left,
    the_second_format_opens_and_delivers_what_is_left
);

/// The dumps only get older, so nothing may expire.
const CONFIG: &str = "
    retention = { completed = 'forever', failed = 'forever' }
    destinations.orders = { type = 'stdout', events = 'ORDER' }
    destinations.audit = { type = 'stdout', events = 'AUDIT' }
    destinations.billing = { type = 'stdout', events = 'INVOICE' }
";

/// Each payload in a dump says what state its message was in.
async fn deliver(project: &Project) -> Vec<Value> {
    let messages = project.run("run --until-empty").await.succeeds().messages();
    let was = |message: &Value| message["payload"]["was"].clone();
    messages.iter().map(was).collect()
}

async fn the_first_format_opens_and_delivers_what_is_left(backend: Backend) {
    let dump = match backend {
        Backend::MySql => include_str!("../formats/1/mysql.sql"),
        Backend::MariaDb => include_str!("../formats/1/mariadb.sql"),
        Backend::Postgres => include_str!("../formats/1/postgres.sql"),
        Backend::Sqlite => include_str!("../formats/1/sqlite.sql"),
    };
    opens_and_delivers(backend, dump).await;
}

async fn the_second_format_opens_and_delivers_what_is_left(backend: Backend) {
    let dump = match backend {
        Backend::MySql => include_str!("../formats/2/mysql.sql"),
        Backend::MariaDb => include_str!("../formats/2/mariadb.sql"),
        Backend::Postgres => include_str!("../formats/2/postgres.sql"),
        Backend::Sqlite => include_str!("../formats/2/sqlite.sql"),
    };
    opens_and_delivers(backend, dump).await;
}

async fn opens_and_delivers(backend: Backend, dump: &str) {
    let db = TestDatabase::create(backend).await;
    db.connect().await.execute(dump).await;
    let mut project = Project::with_config(CONFIG);
    project.set("SENDOFF_DATABASE", db.url());
    let run = async |arguments: &str| project.run(arguments).await.succeeds().stdout.clone();
    run("migrate").await;

    let status = project.status().await;
    let keys = [
        "pending",
        "processing",
        "completed",
        "failed",
        "held",
        "scheduled",
    ];
    assert_eq!(keys.map(|key| status[key].clone()), [1, 3, 2, 1, 1, 1]);
    let archived = column(&db, "SELECT aggregate_id FROM outbox_archive").await;
    assert_eq!(archived, ["1"]);
    assert!(run("show 3").await.contains("needs {payload.absent}"));
    assert!(run("list --aggregate-id 4").await.contains("skipped"));

    // A new message must find its aggregate's stored queue, and wait in it.
    let send = r#"send --aggregate-type SHOP --payload {"was":"new"} --event-type"#;
    run(&format!("{send} INVOICE --aggregate-id 3")).await;
    run(&format!(
        "{send} ORDER --aggregate-id 2 --idempotency-key once"
    ))
    .await;
    assert_eq!(deliver(&project).await, ["pending"]);
    run("destination resume audit").await;
    assert_eq!(deliver(&project).await, ["paused"]);
    run("retry 3").await;
    assert_eq!(deliver(&project).await, ["failed", "held", "new"]);
    run("replay 2").await;
    assert_eq!(deliver(&project).await, ["completed"]);
    assert_eq!(project.status().await["scheduled"], 1);

    let read = async |arguments: &str| project.run(arguments).await.succeeds().json();
    let schedule = read("schedule show 1 --json").await;
    assert_eq!(schedule["next"][0], "2099-12-31T18:00:00Z");
    run("schedule resume 2").await;
    let history = &read("schedule history 2 --limit 3 --json").await["history"];
    let changes = history.as_array().unwrap().iter();
    let statuses = Value::from_iter(changes.map(|change| change["new_value"].clone()));
    assert_eq!(statuses, json!(["ACTIVE", "INACTIVE", "ACTIVE"]));
}
