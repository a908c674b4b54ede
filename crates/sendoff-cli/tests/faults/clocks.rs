//! Time zones that differ, and relays whose clocks are wrong.

use std::path::PathBuf;

use sendoff_testkit::{
    Backend, PrivateServer, Reply, TestDatabase, Workload, eventually, on_every_database,
};
use tokio::process::Command;

use crate::rig::{Relay, Rig, Row};
use crate::support::Process;

on_every_database!(nothing_is_early_late_or_doubled_across_zones_and_wrong_clocks);

/// Shorter than the ten minutes by which the clocks are off.
const TOML: &str = "relay.lease = '5m'\nretention.completed = '5m'";

async fn nothing_is_early_late_or_doubled_across_zones_and_wrong_clocks(backend: Backend) {
    // A private server is in Seoul's zone.
    let server = match backend {
        Backend::Sqlite => None,
        _ => Some(PrivateServer::start(backend).await),
    };
    let db = match &server {
        Some(server) => TestDatabase::create_on(server).await,
        None => TestDatabase::create(backend).await,
    };
    let rig = Rig::on(db, TOML, |_| Reply::ok()).await;
    let workload = match backend {
        Backend::Postgres => Workload::new(50, 20, 2).session("SET TIME ZONE 'Asia/Kolkata'"),
        Backend::Sqlite => Workload::new(50, 20, 2),
        _ => Workload::new(50, 20, 2).session("SET time_zone = '+05:30'"),
    };
    if backend != Backend::Sqlite {
        doctor_sees_the_wrong_clock_and_not_the_zones(&rig).await;
    }
    let started = rig.time(-1);
    let far = [("scheduled_at", &*rig.time(300))];
    rig.plant(&[Row::new("far")], &far).await;

    // Each relay has the work alone once, and each sees the other's lease.
    let mut working = relay_off_by(&rig, -10).await;
    for (minutes, next) in [(-10, 10), (10, -10)] {
        // Otherwise the new relay could find the work unclaimed, and take it first.
        working.logged(r#""sending":"hook""#).await;
        let waiting = relay_off_by(&rig, next).await;
        let soon = [Row::new("soon")];
        rig.plant(&soon, &[("scheduled_at", &rig.time(1))]).await;
        soon[0].committed(&rig.checker);
        workload.run(&rig.db, &rig.checker).await;
        rig.until_none("aggregate_id <> 'far' AND status <> 'COMPLETED'")
            .await;
        if backend != Backend::Sqlite {
            assert_eq!(last_senders_minutes_off(&rig), minutes);
        }
        assert!(!working.log().contains("took over"));
        std::mem::replace(&mut working, waiting).stop().await;
    }

    let ended = rig.time(1);
    let on_time = format!(
        "created_at BETWEEN {started} AND {ended} AND processed_at BETWEEN {started} AND {ended} \
         AND (scheduled_at IS NULL OR scheduled_at <= processed_at)"
    );
    assert_eq!(rig.count(&on_time).await, 102);
    assert_eq!(
        rig.db
            .execute("DELETE FROM outbox WHERE status = 'PROCESSING'")
            .await,
        1
    );
    rig.judge_exactly_once().await;
}

/// The server's zone does not make a new transaction look old either.
async fn doctor_sees_the_wrong_clock_and_not_the_zones(rig: &Rig) {
    let mut open = rig.db.connect().await;
    open.execute("BEGIN; UPDATE outbox_control SET version = version + 1")
        .await;
    for (old_after, is_old) in [("0s", true), ("1h", false)] {
        let mut doctor = off_by(rig, &format!("doctor --old-after {old_after}"), -10);
        doctor.env("SENDOFF_DATABASE", rig.db.url());
        eventually("doctor's findings", async || {
            let outcome = Process::start(&mut doctor).finish().await;
            outcome.prints(" s ahead of this machine's");
            outcome.stdout.contains("has had a transaction open") == is_old
        })
        .await;
    }
    open.execute("ROLLBACK").await;
}

async fn relay_off_by(rig: &Rig, minutes: i64) -> Relay {
    Relay::start(off_by(rig, "run", minutes)).await
}

fn off_by(rig: &Rig, arguments: &str, minutes: i64) -> Command {
    let mut command = rig.project.command(arguments);
    command.env("TZ", "America/Los_Angeles");
    let zone = match rig.db.backend() {
        // SQLite has no clock but that of the process.
        Backend::Sqlite => return command,
        Backend::Postgres => "options=-c%20TimeZone%3DAmerica/Los_Angeles",
        _ => "timezone=-08:00",
    };
    command.env("SENDOFF_DATABASE", format!("{}?{zone}", rig.relay_url));
    command.env("LD_PRELOAD", libfaketime());
    command.env("FAKETIME", format!("{minutes:+}m"));
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    command
}

fn libfaketime() -> PathBuf {
    let folders = std::fs::read_dir("/usr/lib").unwrap().flatten();
    let mut paths = folders.map(|folder| folder.path().join("faketime/libfaketimeMT.so.1"));
    let found = paths.find(|path| path.exists());
    found.expect("libfaketime; run scripts/servers tools")
}

/// A webhook carries its sender's time, which shows that the clock really is wrong.
fn last_senders_minutes_off(rig: &Rig) -> i64 {
    let request = rig.receiver.requests().pop().unwrap();
    let sent: i64 = request
        .header("webhook-timestamp")
        .unwrap()
        .parse()
        .unwrap();
    let received = jiff::Timestamp::now() - request.received_at.elapsed();
    (sent - received.as_second() + 30).div_euclid(60)
}
