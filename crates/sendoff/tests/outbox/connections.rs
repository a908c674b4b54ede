//! A database that refuses Sendoff's connections, or keeps them waiting for a lock.

use sendoff::{ErrorKind, Inbox, RelaySettings};
use sendoff_testkit::{Backend, TestDatabase, eventually, on_every_server};

use crate::rig::{Rig, Running, SECOND, messages};
use crate::sink::Sink;

on_every_server!(
    a_refused_connection_reports_its_cause,
    a_long_lock_does_not_pile_up_connections
);

async fn a_refused_connection_reports_its_cause(backend: Backend) {
    let db = TestDatabase::create(backend).await;
    let (url, user) = (db.create_user().await, db.user());
    let error = match backend {
        Backend::Postgres => {
            db.execute(format!("ALTER USER {user} CONNECTION LIMIT 0"))
                .await;
            Inbox::new(sqlx::PgPool::connect_lazy(&url).unwrap())
                .migrate()
                .await
        }
        _ => {
            db.execute(format!("ALTER USER '{user}' ACCOUNT LOCK"))
                .await;
            Inbox::new(sqlx::MySqlPool::connect_lazy(&url).unwrap())
                .migrate()
                .await
        }
    }
    .unwrap_err();
    let (kind, remedy) = match backend {
        Backend::Postgres => (ErrorKind::Unreachable, "limit of connections"),
        _ => (ErrorKind::AccessDenied, "unlock the account"),
    };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(remedy), "{error}");
}

async fn a_long_lock_does_not_pile_up_connections(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::accepting());
    let relay = rig
        .relay()
        .with_settings(RelaySettings::default().lease(2 * SECOND));
    let running = Running::start(relay.destination("sink", sink.clone())).await;
    let (lock, unlock, waiting) = match backend {
        Backend::Postgres => (
            "BEGIN; LOCK TABLE outbox_relays",
            "COMMIT",
            "SELECT pid, query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
        ),
        _ => (
            "LOCK TABLES outbox_relays WRITE",
            "UNLOCK TABLES",
            "SELECT id, info FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table%'",
        ),
    };
    let mut holder = rig.database.connect().await;
    holder.execute(lock).await;

    let mut seen = Vec::new();
    eventually("a read and a renewal to wait", async || {
        seen.extend(rig.database.rows(waiting).await);
        let has = |verb| {
            seen.iter()
                .any(|row| row[1].as_deref().unwrap_or("").contains(verb))
        };
        has("SELECT") && has("UPDATE")
    })
    .await;
    eventually("the server to end the waiting statements", async || {
        !rig.database
            .rows(waiting)
            .await
            .iter()
            .any(|row| seen.contains(row))
    })
    .await;

    holder.execute(unlock).await;
    rig.save(messages("a1")).await;
    sink.wait_for(1).await;
    running.stop().await;
}
