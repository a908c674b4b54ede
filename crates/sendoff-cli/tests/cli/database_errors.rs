//! Each command says what to do when the database is not as it should be.

use sendoff_testkit::{Backend, TestDatabase, on_every_database, on_every_server};

use crate::support::{CONSOLE, Project, closed_port};

on_every_database!(a_missing_migration, a_schema_that_is_too_new);
on_every_server!(a_wrong_password);

const SEND: &str = "send --aggregate-type A --aggregate-id 1 --event-type E --payload {}";
const NEED_TABLES: [&str; 5] = ["status", "run", SEND, "list", "retry 1"];
const NEED_A_DATABASE: [&str; 6] = ["migrate", "status", "run", SEND, "list", "retry 1"];

#[tokio::test]
async fn an_unreachable_database() {
    let (_reserved, address) = closed_port();
    let mut project = Project::with_config(CONSOLE);
    for scheme in ["mysql", "mariadb", "postgres"] {
        project.set(
            "SENDOFF_DATABASE",
            format!("{scheme}://app:hunter2@{address}/shop"),
        );
        for command in NEED_A_DATABASE {
            let outcome = project.run(command).await;
            outcome
                .exits(1)
                .says(&address.to_string())
                .says("check that it is running")
                .hides("hunter2");
        }
    }
}

#[tokio::test]
async fn a_missing_sqlite_file_is_not_created_by_accident() {
    let project = Project::with_config(format!("database = 'sqlite://typo.db'\n{CONSOLE}"));
    for command in NEED_TABLES {
        project
            .run(command)
            .await
            .exits(1)
            .says("typo.db")
            .says("sendoff migrate");
    }
    assert!(!project.path("typo.db").exists());
}

async fn a_wrong_password(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let mut url = url::Url::parse(db.url()).unwrap();
    url.set_password(Some("hunter2")).unwrap();
    let mut project = Project::with_config(CONSOLE);
    project.set("SENDOFF_DATABASE", url);
    for command in NEED_A_DATABASE {
        project
            .run(command)
            .await
            .exits(1)
            .says("check the user name and the password")
            .hides("hunter2");
    }
}

async fn a_missing_migration(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let mut project = Project::with_config(CONSOLE);
    project.set("SENDOFF_DATABASE", db.url());
    for command in NEED_TABLES {
        project.run(command).await.exits(1).says("sendoff migrate");
    }
    assert!(db.try_execute("SELECT 1 FROM outbox").await.is_err());
}

async fn a_schema_that_is_too_new(backend: Backend) {
    let (project, db) = Project::migrated(backend, CONSOLE).await;
    let row = "(version, oldest_reader, applied_at) VALUES (99, 99, 0)";
    db.execute(format!("INSERT INTO outbox_migrations {row}"))
        .await;
    for command in NEED_A_DATABASE {
        project
            .run(command)
            .await
            .exits(1)
            .says("99")
            .says("upgrade Sendoff");
    }
    assert_eq!(db.count("SELECT COUNT(*) FROM outbox").await, 0);
}
