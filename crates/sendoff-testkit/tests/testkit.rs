//! The tools that need I/O. The destinations' tests cover the rest of the receivers.

use std::sync::Arc;

use sendoff_testkit::{Backend, Checker, ODD_PAYLOADS, Receiver, Reply, TestDatabase, Workload};
use sendoff_testkit::{eventually, on_every_database, on_every_server};
use tokio::sync::Notify;

on_every_database!(values_come_back_as_text, the_workload_tells_what_it_commits);
on_every_server!(a_database_goes_despite_an_open_transaction);

async fn values_come_back_as_text(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    db.execute("CREATE TABLE t (n BIGINT, s TEXT)").await;
    let text = r"it's \ \' ? $1 한 😀";
    let insert = format!("INSERT INTO t VALUES (-7, {}), (8, NULL)", db.literal(text));
    assert_eq!(db.execute(insert).await, 2);
    assert!(db.try_execute("SELECT * FROM missing").await.is_err());
    assert_eq!(db.count("SELECT COUNT(*) FROM t").await, 2);
    assert_eq!(
        db.rows("SELECT n, s FROM t ORDER BY n").await,
        [
            [Some("-7".to_owned()), Some(text.to_owned())],
            [Some("8".to_owned()), None]
        ]
    );
}

async fn the_workload_tells_what_it_commits(backend: Backend) {
    let db = Arc::new(TestDatabase::create(backend).await);
    let id = match backend {
        Backend::Sqlite => "INTEGER PRIMARY KEY",
        _ => "SERIAL",
    };
    db.execute(format!(
        "CREATE TABLE outbox (id {id}, message_id TEXT, aggregate_type TEXT, aggregate_id TEXT, \
         event_type TEXT, payload TEXT)"
    ))
    .await;

    let checker = Checker::new();
    let shared = (db.clone(), checker.clone());
    let writers = async move { Workload::new(301, 10, 3).run(&shared.0, &shared.1).await };
    let written = tokio::spawn(writers).await.unwrap();

    let sql = "SELECT message_id, payload FROM outbox ORDER BY id";
    let rows = db.rows(sql).await;
    for row in &rows {
        let [id, payload] = [0, 1].map(|n| row[n].as_deref().unwrap());
        checker.accepted(id.parse().unwrap(), payload);
    }
    let report = checker.report();
    assert!(report.is_clean(), "{report}");
    assert_eq!((written.committed, report.committed), (301, 301));
    assert!((10..70).contains(&report.rolled_back), "{report}");
    for odd in ODD_PAYLOADS {
        assert!(rows.iter().any(|row| row[1].as_deref() == Some(odd)));
    }
}

async fn a_database_goes_despite_an_open_transaction(backend: Backend) {
    let (db, other) = tokio::join!(TestDatabase::create(backend), TestDatabase::create(backend));
    let (current, databases) = match backend {
        Backend::Postgres => ("current_database()", "pg_database WHERE datname"),
        _ => (
            "DATABASE()",
            "information_schema.schemata WHERE schema_name",
        ),
    };
    let name = db.rows(format!("SELECT {current}")).await[0][0].clone();
    let exists = format!("SELECT COUNT(*) FROM {databases} = '{}'", name.unwrap());
    db.execute("CREATE TABLE t (n INT)").await;
    let mut open = db.connect().await;
    open.execute("BEGIN; INSERT INTO t VALUES (1)").await;
    assert_eq!(open.count("SELECT COUNT(*) FROM t").await, 1);
    assert_eq!(db.count("SELECT COUNT(*) FROM t").await, 0);

    assert_eq!(other.count(&exists).await, 1);
    drop(db);
    assert_eq!(other.count(&exists).await, 0);
}

#[tokio::test]
async fn a_request_is_accepted_when_its_reply_is_due_even_if_the_sender_left() {
    let release = Arc::new(Notify::new());
    let released = release.clone();
    let receiver = Receiver::start(move |request| match request.text() {
        "slow" => Reply::ok().after(released.clone().notified_owned()),
        "bad" => Reply::status(500),
        _ => Reply::ok(),
    })
    .await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let post = |body| client.post(receiver.url()).body(body).send();

    let slow = tokio::spawn(post("slow"));
    receiver.wait_for_requests(1).await;
    slow.abort();
    assert_eq!(post("bad").await.unwrap().status(), 500);
    assert_eq!(post("quick").await.unwrap().status(), 200);
    release.notify_one();
    eventually("the slow one", async || receiver.accepted().len() == 2).await;

    let accepted = receiver.accepted();
    assert_eq!([accepted[0].text(), accepted[1].text()], ["quick", "slow"]);
    let statuses: Vec<_> = receiver.requests().iter().map(|r| r.status).collect();
    assert_eq!(statuses, [Some(200), Some(500), Some(200)]);
}
