//! Large tables, large rows and long backlogs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use sendoff_testkit::{
    Backend, PrivateServer, Reply, Request, TestConnection, TestDatabase, Workload, eventually,
    on_every_database,
};

use crate::rig::{LONG_LEASE, Rig, Row, aggregate_of, measured, sized};
use crate::support::{Process, closed_port};

on_every_database!(
    the_relay_keeps_up_under_an_old_snapshot,
    clean_up_outruns_writers_and_spares_unfinished_rows,
    memory_stays_bounded_with_large_rows_and_endless_replies,
    memory_stays_bounded_through_an_outage,
    a_long_queue_behind_a_failing_message_is_not_reread,
    many_failing_aggregates_are_not_reread,
    reads_follow_the_batch_size_despite_statistics_of_an_empty_table,
);

async fn the_relay_keeps_up_under_an_old_snapshot(backend: Backend) {
    let rig = Rig::new(
        backend,
        &format!("{LONG_LEASE}\nretention.completed = '1s'"),
    )
    .await;
    let relay = rig.relay().await;
    let mut snapshot = rig.db.connect().await;
    let begin = match backend {
        Backend::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ",
        Backend::Sqlite => "BEGIN",
        _ => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN",
    };
    snapshot.execute(begin).await;
    assert_eq!(snapshot.count("SELECT COUNT(*) FROM outbox").await, 0);

    let (started, messages) = (Instant::now(), sized(2000, 500_000));
    // Each thousand is written while the one before is delivered.
    for written in (0..messages).step_by(1000) {
        rig.commit_all((0..1000).map(Row::new)).await;
        rig.receiver.wait_for_distinct(written).await;
    }
    rig.drained().await;
    let took = started.elapsed();

    let (idle_from, used) = (Instant::now(), relay.processor_time());
    tokio::time::sleep(Duration::from_secs(sized(0, 10))).await;
    rig.deliver("last").await;
    let share = (relay.processor_time() - used).div_duration_f64(idle_from.elapsed());
    measured(format!(
        "{messages} messages in {took:.1?}; afterwards the relay used {:.0} % of a core",
        100.0 * share
    ));
    assert_eq!(snapshot.count("SELECT COUNT(*) FROM outbox").await, 0);
    doctor_names(&rig, &mut snapshot).await;
    rig.judge_exactly_once().await;
}

async fn doctor_names(rig: &Rig, transaction: &mut TestConnection) {
    let session = match rig.db.backend() {
        // SQLite cannot list its readers.
        Backend::Sqlite => return,
        Backend::Postgres => transaction.count("SELECT pg_backend_pid()").await,
        _ => transaction.count("SELECT CONNECTION_ID()").await,
    };
    let mut doctor = rig.project.command("doctor --old-after 0s");
    // The relay's user may not see the sessions of others.
    doctor.env("SENDOFF_DATABASE", rig.db.url());
    // InnoDB renews its list only after a tenth of a second in which nobody has read it.
    eventually("doctor to name the old transaction", async || {
        let outcome = Process::start(&mut doctor).finish().await;
        outcome
            .succeeds()
            .stdout
            .contains(&format!("session {session} of "))
    })
    .await;
}

async fn clean_up_outruns_writers_and_spares_unfinished_rows(backend: Backend) {
    let toml = format!("{LONG_LEASE}\nretention.completed = '1s'\nretry.initial_backoff = '1h'");
    let rig = Rig::replying(backend, &toml, refuse_the_failing).await;
    let (expired, long_ago) = (sized(10_000, 1_000_000), rig.time(-30 * 24 * 3600));
    let old = ("created_at", long_ago.as_str());
    let rows: Vec<_> = (0..expired).map(|_| Row::new("expired")).collect();
    let completed = [old, ("status", "'COMPLETED'"), ("processed_at", &long_ago)];
    rig.plant(&rows, &completed).await;
    // These rows are just as old, but one is scheduled, one waits for a retry, and one waits behind
    // that.
    let scheduled = [old, ("scheduled_at", &rig.time(24 * 3600))];
    rig.plant(&[Row::new("scheduled")], &scheduled).await;
    let failing = [Row::new("failing"), Row::new("failing")];
    rig.plant(&failing, &[old]).await;

    let (started, mut relays) = (Instant::now(), Vec::new());
    let workload = Workload::new(40, 20, 4).holding(Duration::from_millis(50));
    let workload = match backend {
        // A writer that holds SQLite's one lock keeps out everyone.
        Backend::Sqlite => Workload::new(10, 20, 1).holding(Duration::from_millis(1)),
        _ => workload,
    };
    let work = async {
        relays = rig.relays(6).await;
        rig.until_none("aggregate_id = 'expired'").await;
    };
    let written = rig.writing_during(workload, work).await;
    let took = started.elapsed();
    measured(format!(
        "{expired} rows went in {took:.1?}, while {written} came"
    ));

    assert!(written < expired, "{written} came while {expired} went");

    let unfinished = "aggregate_id IN ('scheduled', 'failing')";
    rig.until_none(&format!("NOT {unfinished}")).await;
    assert_eq!(rig.count(unfinished).await, 3);
    let report = rig.checker.report();
    assert!(report.is_clean() && report.duplicated == 0, "{report}");
}

async fn memory_stays_bounded_with_large_rows_and_endless_replies(backend: Backend) {
    memory_stays_bounded(backend, false).await;
}

async fn memory_stays_bounded_through_an_outage(backend: Backend) {
    memory_stays_bounded(backend, true).await;
}

async fn memory_stays_bounded(backend: Backend, has_outage: bool) {
    const MOST_GROWTH: usize = 120;
    let is_down = Arc::new(AtomicBool::new(false));
    let refuses = is_down.clone();
    let reply = move |_: &_| match refuses.load(Relaxed) {
        true => Reply::status(429),
        false => Reply::ok().endless_body(),
    };
    let toml = format!("{LONG_LEASE}\ndestinations.hook.timeout = '1h'");
    let rig = Rig::replying(backend, &toml, reply).await;
    let idle = rig.relay().await;
    rig.deliver("first").await;
    let usual = idle.peak_megabytes();
    idle.stop().await;

    // Small rows come first, so that a relay which sizes its reads by them is caught out.
    let text = |bytes| format!("\"{}\"", "x".repeat(bytes));
    let (small, large, megabytes) = (text(10_000), text(5_000_000), sized(160, 2080));
    for _ in 0..megabytes / 160 {
        rig.commit_all((0..500).map(|n| Row::with_payload(n, &small)))
            .await;
        for n in 0..31 {
            rig.commit_all([Row::with_payload(n, &large)]).await;
        }
    }
    let started = Instant::now();
    is_down.store(has_outage, Relaxed);
    let relay = rig.relay().await;
    rig.until_none("status = 'PENDING'").await;
    is_down.store(false, Relaxed);
    // A new message gets a prompt probe.
    rig.commit_all([Row::new("last")]).await;
    rig.drained().await;
    let (peak, took) = (relay.peak_megabytes(), started.elapsed());
    measured(format!(
        "{megabytes} MB in {took:.1?}, with at most {peak} MB resident ({usual} MB when idle)"
    ));
    assert!(peak < usual + MOST_GROWTH, "from {usual} MB to {peak} MB");
    rig.judge_exactly_once().await;
}

#[tokio::test]
async fn memory_stays_within_its_limit_with_200_destinations_that_are_down() {
    let (limit, messages, (_socket, address)) = (sized(64, 256), sized(400, 5000), closed_port());
    let mut toml = format!("{LONG_LEASE}\nlog.level = 'info,sendoff::relay=error'\n");
    toml += &format!("relay.memory_limit = '{limit}MiB'\n");
    for n in 0..200 {
        toml += &format!("destinations.d{n} = {{ type = 'webhook', url = 'http://{address}' }}\n");
    }
    let rig = Rig::new(Backend::Sqlite, &toml).await;
    let relay = rig.relay().await;
    // The code of a debug build alone is about as large as the smallest limit, and is loaded as it
    // runs. So the small size bounds the growth, with room for that.
    let most = sized(relay.peak_megabytes() + limit + 32, limit);

    let payload = format!("\"{}\"", "x".repeat(400));
    (rig.commit_all((0..messages).map(|n| Row::with_payload(n, &payload)))).await;
    rig.until_none("status = 'PENDING'").await;
    rig.receiver.wait_for_distinct(messages).await;
    let peak = relay.peak_megabytes();
    measured(format!(
        "{messages} messages, with at most {peak} MB resident"
    ));
    assert!(peak < most, "{peak} MB is not below {most} MB");
}

async fn a_long_queue_behind_a_failing_message_is_not_reread(backend: Backend) {
    let rows = (0..sized(3000, 500_000)).map(|_| Row::new("failing"));
    a_backlog_costs_nothing(backend, rows.collect()).await;
}

async fn many_failing_aggregates_are_not_reread(backend: Backend) {
    let rows = (0..sized(1000, 50_000)).map(|n| Row::new(format!("failing-{n}")));
    a_backlog_costs_nothing(backend, rows.collect()).await;
}

async fn a_backlog_costs_nothing(backend: Backend, backlog: Vec<Row>) {
    let (_server, db) = counting_reads(backend).await;
    let toml = format!(
        "{LONG_LEASE}\nlog.level = 'info,sendoff::relay=error'\nretry.initial_backoff = '1h'"
    );
    let mut rig = Rig::on(db, &toml, refuse_the_failing).await;
    rig.plant(&backlog, &[]).await;
    let started = Instant::now();
    let relay = rig.relay().await;
    rig.until_none("status = 'PENDING'").await;
    let caught_up = started.elapsed();
    let started = Instant::now();
    rig.deliver("healthy").await;
    measured(format!(
        "caught up with {} in {caught_up:.1?}; a healthy message then took {:.1?}",
        backlog.len(),
        started.elapsed()
    ));
    relay.stop().await;

    if backend != Backend::Sqlite {
        let (proxy, before) = (rig.proxy().await, rig.rows_read().await);
        let relay = relay_without_charts(&rig);
        proxy.wait_for_requests(200).await;
        relay.terminate().await.succeeds();
        let per_request = (rig.rows_read().await - before) / proxy.requests();
        measured(format!("{per_request} rows read per idle statement"));
        // Reading it at every poll would be about half the backlog for each statement.
        assert!(per_request < 100, "{per_request} rows per statement");
    }
    assert_eq!(rig.count("status = 'PROCESSING'").await, backlog.len());
    let report = rig.checker.report();
    assert!(report.is_clean() && report.duplicated == 0, "{report}");
}

async fn reads_follow_the_batch_size_despite_statistics_of_an_empty_table(backend: Backend) {
    const BATCH: usize = 25;
    let (_server, db) = counting_reads(backend).await;
    let toml = format!("{LONG_LEASE}\nrelay.batch_size = {BATCH}");
    let mut rig = Rig::on(db, &toml, |_| Reply::ok()).await;
    rig.pin_statistics().await;
    let messages = sized(2000, 100_000);
    rig.commit_all((0..messages).map(Row::new)).await;

    let counters = match backend {
        Backend::Sqlite => None,
        _ => Some((rig.proxy().await, rig.rows_read().await)),
    };
    let started = Instant::now();
    let relay = relay_without_charts(&rig);
    // Wait on the receiver, because polling the database would add the test's own reads to the
    // count.
    rig.receiver.wait_for_distinct(messages).await;
    measured(format!("{messages} messages in {:.1?}", started.elapsed()));
    relay.terminate().await.succeeds();
    if let Some((proxy, before)) = counters {
        let read = rig.rows_read().await - before;
        let per_request = read / proxy.requests();
        measured(format!("{read} rows read, {per_request} per statement"));
        assert!(read >= messages, "the server does not count: {read}");
        assert!(per_request < 3 * BATCH, "{per_request} rows per statement");
    }
    rig.judge_exactly_once().await;
}

/// Autovacuum often finds an outbox nearly empty. PostgreSQL's planner then prefers the index with the
/// fewest pages, even if it has to read all of that index for each row number.
#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn rows_are_found_by_their_key_despite_statistics_of_an_emptied_table() {
    const MESSAGES: usize = 600;
    // With a step of 3, the row numbers are too far apart to be read as a range.
    for (retention, step) in [("0s", 1), ("0s", 3), ("1s", 1), ("1s", 3)] {
        let toml = format!("{LONG_LEASE}\nretention.completed = '{retention}'");
        let rig = Rig::new(Backend::Postgres, &toml).await;
        rig.db
            .execute(format!(
                "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) \
                 SELECT 'ORDER', 'old', 'PAID', '1' FROM generate_series(1, 10000); \
                 DELETE FROM outbox; \
                 ALTER TABLE outbox ALTER id SET INCREMENT BY {step}"
            ))
            .await;
        rig.db.execute("REINDEX INDEX outbox_by_aggregate").await;
        rig.pin_statistics().await;
        rig.commit_all((0..MESSAGES).map(Row::new)).await;

        let relay = relay_without_charts(&rig);
        rig.receiver.wait_for_distinct(MESSAGES).await;
        rig.until_none("status <> 'FAILED'").await;
        relay.terminate().await.succeeds();
        // This also waits for the sessions to report their counts.
        assert!(rig.rows_read().await >= MESSAGES);
        let passes = "SELECT idx_scan FROM pg_stat_user_indexes \
                      WHERE indexrelname = 'outbox_by_aggregate'";
        let passes = rig.db.count(passes).await;
        assert!(passes < 100, "{passes} passes with {retention} and {step}");
        rig.judge_exactly_once().await;
    }
}

/// The samples for the charts count the backlog every few seconds. How many of them fell into a
/// count of rows read would depend on the machine's speed.
fn relay_without_charts(rig: &Rig) -> Process {
    let mut command = rig.project.command("run");
    Process::start(command.env("SENDOFF_ADMIN__LISTEN", "off"))
}

fn refuse_the_failing(request: &Request) -> Reply {
    let fails = aggregate_of(request).starts_with("failing");
    Reply::status(if fails { 400 } else { 200 })
}

/// MariaDB counts a table's reads only with a global setting. PostgreSQL reads dead index entries
/// again while a writer in any database is open. So each gets a server of its own.
async fn counting_reads(backend: Backend) -> (Option<PrivateServer>, TestDatabase) {
    if !matches!(backend, Backend::MariaDb | Backend::Postgres) {
        return (None, TestDatabase::create(backend).await);
    }
    let server = PrivateServer::start(backend).await;
    let db = TestDatabase::create_on(&server).await;
    if backend == Backend::MariaDb {
        db.execute("SET GLOBAL userstat = ON").await;
    }
    (Some(server), db)
}
