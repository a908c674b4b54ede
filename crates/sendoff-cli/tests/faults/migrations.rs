//! Migrations that run beside the application's own, run concurrently, or are killed.

use futures_util::future::join_all;
use rustix::process::Signal;
use sendoff_testkit::{
    Backend, FaultProxy, Reply, TestDatabase, on_every_database, on_every_server,
};
use sqlx::migrate::Migrator;

use crate::rig::{LONG_LEASE, Rig, with_pool};
use crate::support::{Project, column};

on_every_database!(
    the_applications_migrations_and_ours_go_in_either_order,
    eight_processes_migrate_once,
);
on_every_server!(a_killed_migration_is_finished_by_the_next);

async fn the_applications_migrations_and_ours_go_in_either_order(backend: Backend) {
    for ours_first in [true, false] {
        let db = TestDatabase::create(backend).await;
        let project = project_for(db.url());
        if ours_first {
            project.run("migrate").await.succeeds();
        }
        // sqlx refuses to go on if its table has a version that the application does not know.
        for (version, table) in [(1, "orders"), (2, "payments")] {
            let create = format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY)");
            project.write(&format!("{version}_{table}.sql"), create);
            let theirs = Migrator::new(project.path("")).await.unwrap();
            with_pool!(backend, db.url(), 1, |pool| theirs
                .run(&pool)
                .await
                .unwrap());
            project.run("migrate").await.succeeds();
        }
        let versions = column(&db, "SELECT version FROM _sqlx_migrations ORDER BY version").await;
        assert_eq!(versions, ["1", "2"]);
        assert_delivers(db).await;
    }
}

async fn eight_processes_migrate_once(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let project = project_for(db.url());
    let outcomes = join_all((0..8).map(|_| project.run("migrate"))).await;
    let outcomes = outcomes.iter().map(|outcome| &outcome.succeeds().stdout);
    assert_eq!(outcomes.filter(|text| text.contains("applied")).count(), 1);
    assert_delivers(db).await;
}

async fn a_killed_migration_is_finished_by_the_next(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let proxy = FaultProxy::to(db.url()).await;
    let project = project_for(proxy.url());
    // Each run gets further than the last, and dies waiting for the answer to this statement.
    for statement in [
        "outbox_archive",
        "VALUES (1, 0)",
        "outbox_lines",
        "SET version",
    ] {
        proxy.swallow_after(statement);
        let migrate = project.start("migrate");
        proxy.wait_for_swallow().await;
        migrate.signal(Signal::KILL);
        assert_eq!(migrate.finish().await.status, None);
        proxy.cut();
        project.run("status").await.exits(1).says("sendoff migrate");
    }
    project.run("migrate").await.succeeds().prints("applied");
    assert_delivers(db).await;
}

fn project_for(database_url: &str) -> Project {
    let mut project = Project::new();
    project.set("SENDOFF_DATABASE", database_url);
    project
}

async fn assert_delivers(db: TestDatabase) {
    let again = project_for(db.url()).run("migrate").await;
    again.succeeds().prints("up to date");
    let rig = Rig::on(db, LONG_LEASE, |_| Reply::ok()).await;
    rig.write(20).await;
    rig.project.run("run --until-empty").await.succeeds();
    rig.judge_exactly_once().await;
}
