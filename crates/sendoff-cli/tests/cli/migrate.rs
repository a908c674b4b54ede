use sendoff_testkit::{Backend, TestDatabase, on_every_database, on_every_server};

use crate::support::{CONSOLE, Process, Project, closed_port, insert};

on_every_database!(
    every_table_is_made_once,
    a_dropped_table_is_named,
    the_printed_sql_does_the_same,
    the_written_files_do_the_same
);

on_every_server!(a_user_who_cannot_create_tables_is_told_so);

async fn a_user_who_cannot_create_tables_is_told_so(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let mut project = Project::with_config(CONSOLE);
    project.set("SENDOFF_DATABASE", db.create_user().await);
    if backend == Backend::Postgres {
        // Before version 15, everyone has this right.
        db.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
            .await;
    }
    let refusal = project.run("migrate").await;
    refusal
        .exits(1)
        .says("as a user who can create and change tables");
}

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

async fn a_dropped_table_is_named(backend: Backend) {
    let (project, db) = Project::migrated(backend, CONSOLE).await;
    for table in ["outbox_archive", "outbox"] {
        db.execute(format!("DROP TABLE {table}")).await;
        let refusal = project.run("migrate").await;
        refusal
            .exits(1)
            .says(&format!("the table {table} has been dropped"))
            .says("restore it from a backup");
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

async fn the_written_files_do_the_same(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let mut project = Project::with_config(CONSOLE);
    project.set("SENDOFF_DATABASE", db.url());
    let written = project.run("migrate --write sql").await;
    for line in written.succeeds().stdout.lines() {
        let path = project.path(line.strip_prefix("wrote ").unwrap());
        db.execute(std::fs::read_to_string(path).unwrap()).await;
    }
    let after = project.run("migrate").await;
    after.succeeds().prints("outbox: up to date");
}

#[tokio::test]
async fn written_files_follow_the_applications_own_and_are_added_once() {
    let project = Project::with_config("database = 'postgres://localhost/unused'");
    let flyway = [
        "V9__orders.sql",
        "V10.2__sendoff_outbox_format_1.sql",
        "R__views.sql",
    ];
    std::fs::create_dir_all(project.path("prisma/99990101000000_init")).unwrap();
    std::fs::create_dir(project.path("flyway")).unwrap();
    for file in flyway {
        project.write(&format!("flyway/{file}"), "");
    }
    for (tool, first, count) in [
        ("flyway", "flyway/V11__sendoff_outbox_format_2.sql", 2),
        (
            "prisma",
            "prisma/99990101000001_sendoff_outbox_format_1/migration.sql",
            3,
        ),
    ] {
        let command = format!("migrate --write {tool} --tool {tool}");
        let written = project.run(&command).await.succeeds().stdout.clone();
        assert!(
            written.starts_with(&format!("wrote {first}\n")),
            "{written}"
        );
        assert_eq!(written.lines().count(), count, "{written}");
        let again = project.run(&command).await;
        again.succeeds().prints("already has every migration");
    }
}
