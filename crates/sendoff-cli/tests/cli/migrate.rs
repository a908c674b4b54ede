use sendoff_testkit::{Backend, TestDatabase, on_every_database};

use crate::support::{CONSOLE, Process, Project, closed_port, insert};

on_every_database!(every_table_is_made_once, the_printed_sql_does_the_same);

async fn every_table_is_made_once(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let mut project = Project::with_config(format!("table = ['orders', 'payments']\n{CONSOLE}"));
    project.set("SENDOFF_DATABASE", db.url());

    let first = project.run("migrate").await;
    first
        .succeeds()
        .prints("orders: applied")
        .prints("payments: applied");
    insert(&db, "payments", "1", "{}").await;
    let second = project.run("migrate").await;
    second
        .succeeds()
        .prints("orders: up to date")
        .prints("payments: up to date");

    let status = project.status().await;
    assert_eq!(status["pending"], 1);
    for table in [0, 1] {
        assert_eq!(
            status["tables"][table]["destinations"][0]["name"],
            "console"
        );
    }
}

async fn the_printed_sql_does_the_same(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let mut project = Project::with_config(CONSOLE);
    project.set("SENDOFF_DATABASE", db.url());

    db.execute(&project.run("migrate --print").await.succeeds().stdout)
        .await;
    insert(&db, "outbox", "1", "{}").await;
    assert_eq!(
        project
            .run("run --until-empty")
            .await
            .succeeds()
            .messages()
            .len(),
        1
    );
    project
        .run("migrate")
        .await
        .succeeds()
        .prints("outbox: up to date");
}

#[tokio::test]
async fn printing_needs_no_database() {
    let (_reserved, address) = closed_port();
    let mut project = Project::new();
    project.set(
        "SENDOFF_DATABASE",
        format!("mysql://app:hunter2@{address}/shop"),
    );
    project
        .run("migrate --print")
        .await
        .succeeds()
        .prints("CREATE TABLE")
        .hides("GRANT");
    let grants = project.run("migrate --print-grants").await;
    grants
        .succeeds()
        .prints("GRANT")
        .prints("app")
        .hides("CREATE TABLE")
        .hides("hunter2");
    project
        .run("migrate --print-grants courier")
        .await
        .succeeds()
        .prints("courier");

    project.set("SENDOFF_DATABASE", "sqlite://shop.db");
    project
        .run("migrate --print")
        .await
        .succeeds()
        .prints("CREATE TABLE");
    assert!(!project.path("shop.db").exists());
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let project = Project::with_config("database = 'sqlite://shop.db'");
    for arguments in ["migrate --print", "migrate", "status", "demo"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome = Process::start(project.command(arguments).stdout(writer))
            .finish()
            .await;
        assert_eq!(outcome.succeeds().stderr, "");
    }
}
