//! The connection to the database breaks, and the relay must recover without a restart.

use std::time::{Duration, Instant};

use sendoff_testkit::{
    Backend, PgBouncer, PrivateServer, Reply, TestDatabase, Workload, eventually,
    on_every_database, on_every_server,
};
use tokio::time::sleep;

use crate::rig::{Gate, LONG_LEASE, Relay, Rig, Row, admit_relays, aggregate_of, measured, sized};
use crate::support::column;

/// sqlx sends this parameter unless told otherwise, and PgBouncer refuses those it does not know.
const ADMIT_SQLX: &str = "ignore_startup_parameters = extra_float_digits";

on_every_database!(an_outcome_outlasts_the_database_going_away);
on_every_server!(
    every_loop_outlives_killed_connections,
    every_loop_outlives_a_revoked_right,
    a_failover_charges_nothing,
    swallowed_connections_are_replaced_and_their_locks_end,
);

async fn an_outcome_outlasts_the_database_going_away(backend: Backend) {
    let gate = Gate::default();
    let held = gate.clone();
    // The lease is shorter than the outage, which must not matter if no other relay has taken over.
    let toml = "relay.lease = '2s'\ndestinations.hook.timeout = '1h'";
    let mut rig = Rig::replying(backend, toml, move |_| Reply::ok().after(held.opened())).await;
    let proxy = match backend {
        Backend::Sqlite => None,
        _ => Some(rig.proxy().await),
    };
    let relay = rig.relay().await;
    rig.commit("1").await;
    rig.receiver.wait_for_requests(1).await;

    let mut lock = rig.db.connect().await;
    match &proxy {
        Some(proxy) => {
            proxy.refuse(true);
            proxy.cut();
        }
        None => drop(lock.execute("BEGIN EXCLUSIVE").await),
    }
    gate.open();
    relay.becomes("/readyz", 503).await;
    sleep(Duration::from_secs(sized(2, 5))).await;
    assert_eq!(rig.count("status = 'COMPLETED'").await, 0);

    drop(lock);
    proxy.iter().for_each(|proxy| proxy.refuse(false));
    rig.drained().await;
    relay.stop().await;
    rig.judge_exactly_once().await;
}

async fn every_loop_outlives_killed_connections(backend: Backend) {
    let rig = Rig::new(backend, "relay.lease = '5s'\nretention.completed = '1ms'").await;
    let relays = rig.relays(2).await;
    let mut random = fastrand::Rng::with_seed(0);
    let workload = Workload::new(40, 20, 2).holding(Duration::from_millis(10));
    rig.writing_during(workload, async {
        for _ in 0..sized(30, 600) {
            let sessions = rig.relay_sessions().await;
            for id in sessions.iter().filter(|_| random.bool()) {
                kill(&rig, id).await;
            }
            sleep(Duration::from_millis(random.u64(..150))).await;
        }
        for id in rig.relay_sessions().await {
            kill(&rig, &id).await;
        }
    })
    .await;

    // Check that delivery, the clean-up and lease renewal all work again.
    rig.deliver("last").await;
    rig.until_none("1 = 1").await;
    let latest = rig
        .db
        .count("SELECT MAX(expires_at) FROM outbox_relays")
        .await;
    let renewed = format!("SELECT COUNT(*) FROM outbox_relays WHERE expires_at > {latest}");
    eventually("renewals", async || rig.db.count(&renewed).await == 2).await;
    assert!(relays.iter().any(|r| r.log().contains("keeps trying")));
    for relay in relays {
        relay.becomes("/readyz", 200).await;
        relay.stop().await;
    }
    rig.judge_no_retries().await;
}

async fn kill(rig: &Rig, session: &str) {
    let sql = match rig.db.backend() {
        Backend::Postgres => format!("SELECT pg_terminate_backend({session})"),
        _ => format!("KILL {session}"),
    };
    // The session may have ended by now.
    let _ = rig.db.try_execute(sql).await;
}

async fn every_loop_outlives_a_revoked_right(backend: Backend) {
    let rig = Rig::new(
        backend,
        &format!("{LONG_LEASE}\nretention.completed = '1ms'"),
    )
    .await;
    let (relay, user) = (rig.relay().await, rig.db.user());
    for (right, table) in [
        ("SELECT", "outbox"),
        ("UPDATE", "outbox"),
        ("UPDATE", "outbox_relays"),
    ] {
        rig.db
            .execute(format!("REVOKE {right} ON {table} FROM {user}"))
            .await;
        rig.write(20).await;
        relay.becomes("/readyz", 503).await;
        sleep(Duration::from_millis(sized(300, 10_000))).await;
        assert_eq!(
            relay.health("/readyz").await,
            Some(503),
            "{right} on {table}"
        );
        assert_eq!(relay.health("/healthz").await, Some(200));

        rig.db
            .execute(format!("GRANT {right} ON {table} TO {user}"))
            .await;
        rig.drained().await;
        relay.becomes("/readyz", 200).await;
    }
    assert!(relay.log().contains("--print-grants"));

    // Only the clean-up needs this one, so delivery goes on.
    rig.db
        .execute(format!("REVOKE DELETE ON outbox FROM {user}"))
        .await;
    rig.deliver("1").await;
    relay.logged("the clean-up got a database error").await;
    rig.deliver("1").await;
    rig.db
        .execute(format!("GRANT DELETE ON outbox TO {user}"))
        .await;
    rig.until_none("1 = 1").await;
    rig.judge_exactly_once().await;
}

async fn a_failover_charges_nothing(backend: Backend) {
    let server = PrivateServer::start(backend).await;
    let gate = Gate::default();
    let held = gate.clone();
    let reply = move |request: &_| match aggregate_of(request) {
        "in-flight" => Reply::ok().after(held.opened()),
        _ => Reply::ok(),
    };
    let toml = "relay.lease = '4s'\ndestinations.hook.timeout = '1h'";
    let mut rig = Rig::on(TestDatabase::create_on(&server).await, toml, reply).await;
    let proxy = rig.proxy().await;
    let relay = rig.relay().await;
    rig.write(50).await;
    rig.drained().await;
    rig.commit_all(["in-flight"; 2].map(Row::new)).await;
    rig.receiver.wait_for_requests(51).await;

    // The relay's reads still succeed on the old server, where nothing new will ever come.
    if backend == Backend::Postgres {
        rig.db
            .execute("ALTER SYSTEM SET default_transaction_read_only = on")
            .await;
        rig.db.execute("SELECT pg_reload_conf()").await;
    } else {
        rig.db.execute("SET GLOBAL read_only = ON").await;
    }
    let promoted = rig.db.create_namesake().await;
    rig.db.restore_into(&promoted).await;
    proxy.switch_to(&admit_relays(&rig.project, &promoted).await);
    let old = std::mem::replace(&mut rig.db, promoted);

    // With no outcome to record, no failed write tells the relay to move.
    let started = Instant::now();
    rig.deliver("new").await;
    measured(format!(
        "recovered in {:.1?}, with a lease of 4 s",
        started.elapsed()
    ));
    gate.open();
    rig.write(50).await;
    rig.judge_exactly_once().await;
    relay.stop().await;
    if backend == Backend::Postgres {
        old.execute("ALTER SYSTEM RESET ALL").await;
        old.execute("SELECT pg_reload_conf()").await;
    }
}

async fn swallowed_connections_are_replaced_and_their_locks_end(backend: Backend) {
    let mut rig = Rig::new(backend, "relay.lease = '4s'").await;
    let proxy = rig.proxy().await;
    let relay = rig.relay().await;
    rig.deliver("first").await;

    // The server runs the UPDATE, and then waits for a COMMIT with the rows locked.
    proxy.swallow_after("SET status = 'COMPLETED'");
    rig.commit("locked").await;
    proxy.wait_for_swallow().await;
    let (started, connections) = (Instant::now(), proxy.connections());
    rig.write(50).await;
    rig.drained().await;
    measured(format!(
        "recovered in {:.1?}, with a lease of 4 s",
        started.elapsed()
    ));
    assert!(proxy.connections() > connections);
    relay.stop().await;
    rig.judge_exactly_once().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MySQL; run scripts/test"]
async fn a_password_login_without_tls_works_after_mysql_restarts() {
    let server = PrivateServer::start(Backend::MySql).await;
    let db = TestDatabase::create_on(&server).await;
    let mut rig = Rig::on(db, LONG_LEASE, |_| Reply::ok()).await;
    let plain = format!("{}?ssl-mode=disabled", rig.relay_url);
    rig.project.set("SENDOFF_DATABASE", plain);
    let relay = rig.relay().await;
    rig.deliver("1").await;

    // The restart empties the cache of logins, so the next one must send the password itself.
    server.restart().await;
    rig.deliver("1").await;
    relay.stop().await;
    rig.judge_exactly_once().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
async fn relays_work_behind_pgbouncer() {
    // Failures exercise the statements that have parameters.
    let toml = format!("{LONG_LEASE}\nretry.initial_backoff = '10ms'\nretention.completed = '1ms'");
    let mut rig = Rig::replying(Backend::Postgres, &toml, |request| {
        let fails = aggregate_of(request) == "7" && request.header("sendoff-attempt") == Some("1");
        Reply::status(if fails { 400 } else { 200 })
    })
    .await;
    let pooler = PgBouncer::to(&rig.relay_url, ADMIT_SQLX).await;
    rig.project.set("SENDOFF_DATABASE", pooler.url());
    rig.project.run("migrate").await.succeeds();
    let relays = rig.relays(2).await;
    rig.write(300).await;
    rig.until_none("1 = 1").await;
    assert_eq!(rig.project.status().await["pending"], 0);
    for relay in relays {
        assert!(!relay.log().contains("database error"));
        relay.stop().await;
    }
    assert!(rig.receiver.requests().len() > 300);
    rig.judge_exactly_once().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
async fn sending_works_behind_pgbouncer() {
    let mut rig = Rig::new(Backend::Postgres, LONG_LEASE).await;
    let pooler = PgBouncer::to(&rig.relay_url, ADMIT_SQLX).await;
    rig.project.set("SENDOFF_DATABASE", pooler.url());
    // Each command is a new client, which inherits whatever the last one left on the pooled
    // connections.
    let send = "send --aggregate-type A --aggregate-id 1 --event-type E --payload 1";
    for key in 0..4 {
        let send = format!("{send} --idempotency-key {key}");
        rig.project.run(&send).await.succeeds();
    }
    for id in column(&rig.db, "SELECT message_id FROM outbox ORDER BY id").await {
        rig.checker.committed(id.parse().unwrap(), "1", "1");
    }
    rig.project.run("run --until-empty").await.succeeds();
    assert_eq!(rig.judge().await.committed, 4);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
async fn pgbouncers_defaults_work_or_start_up_says_what_to_change() {
    let mut rig = Rig::new(Backend::Postgres, LONG_LEASE).await;
    let pooler = PgBouncer::to(&rig.relay_url, "").await;
    rig.project.set("SENDOFF_DATABASE", pooler.url());
    rig.write(20).await;
    let mut relay = Relay::spawn(rig.project.command("run --until-empty"));
    eventually("the relay to end", async || relay.has_ended()).await;
    if !relay.log().contains("ignore_startup_parameters") {
        assert_eq!(rig.count("status = 'COMPLETED'").await, 20);
        rig.judge_exactly_once().await;
    }
}
