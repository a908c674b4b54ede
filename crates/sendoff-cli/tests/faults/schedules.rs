//! Schedules under relays that are killed at random.

use std::collections::BTreeMap;

use sendoff::Outbox;
use sendoff::schedules::{NewSchedule, ScheduleSettings, ScheduleUpdate, Schedules};
use sendoff_testkit::{
    Backend, MotoRules, TestDatabase, eventually, on_every_database, on_every_server,
};
use serde_json::{Value, json};

use crate::rig::{Relay, admit_relays, measured, sized, with_pool};
use crate::support::{Project, column};

on_every_database!(each_tick_gives_one_message);
on_every_server!(rules_end_equal_to_the_database);

/// Expressions that AWS also accepts.
const EXPRESSIONS: [&str; 3] = [
    "cron(0 3 * * ? *)",
    "cron(15 10 ? * 6L *)",
    "rate(5 minutes)",
];

struct Fleet {
    project: Project,
    relays: Vec<Relay>,
    random: fastrand::Rng,
    kills: usize,
    schedules: Schedules,
    db: TestDatabase,
}

impl Fleet {
    /// Three relays, with only the printed grants.
    async fn start(backend: Backend, toml: &str, settings: ScheduleSettings) -> Self {
        let toml = format!("relay.lease = '2s'\ndestinations.all.type = 'discard'\n{toml}");
        let (mut project, db) = Project::migrated(backend, &toml).await;
        let url = admit_relays(&project, &db).await;
        project.set("SENDOFF_DATABASE", &url);
        Self {
            relays: Vec::from_iter((0..3).map(|_| Relay::spawn(project.command("run")))),
            random: fastrand::Rng::with_seed(6),
            kills: 0,
            schedules: with_pool!(backend, &url, 1, |pool| Outbox::new(pool)
                .with_schedules(settings)
                .schedules()),
            project,
            db,
        }
    }

    /// Kills one, two or all of them, and starts as many.
    fn kill_some(&mut self) {
        self.random.shuffle(&mut self.relays);
        for relay in &mut self.relays[..self.random.usize(1..=3)] {
            *relay = Relay::spawn(self.project.command("run"));
            self.kills += 1;
        }
    }

    /// Waits until a count of rows is zero. The deadline starts again whenever it falls.
    async fn until_none(&self, rows: &str) {
        let count = async || self.db.count(format!("SELECT COUNT(*) FROM {rows}")).await;
        while let before @ 1.. = count().await {
            eventually(rows, async || count().await < before).await;
        }
    }

    async fn until_more(&self, rows: &str) {
        let count = async || self.db.count(format!("SELECT COUNT(*) FROM {rows}")).await;
        eventually(rows, async || count().await > 0).await;
    }
}

/// Each round makes one hour of the year 2020 due, whose 60 ticks the relays must all make up for.
async fn each_tick_gives_one_message(backend: Backend) {
    let (count, hours) = sized((3, 2), (20, 24));
    let mut fleet = Fleet::start(
        backend,
        "schedules.missed = 'all'",
        ScheduleSettings::default(),
    )
    .await;
    let new = |n: i64| NewSchedule::new("7", n.to_string(), "0 0 1 1 ? 2199", "TICK");
    fleet
        .schedules
        .add_all(&Vec::from_iter((0..count).map(new)))
        .await
        .unwrap();
    for hour in 0..hours {
        let due_at = (1_577_836_800 + 3600 * hour) * 1_000_000_i64;
        let arm =
            format!("UPDATE outbox_schedules SET cron = '* {hour} 1 1 ? 2020', due_at = {due_at}");
        fleet.db.execute(arm).await;
        fleet
            .until_more(&format!(
                "outbox_schedules WHERE due_at > {due_at} OR due_at IS NULL"
            ))
            .await;
        fleet.kill_some();
        fleet
            .until_none("outbox_schedules WHERE due_at IS NOT NULL")
            .await;
    }

    let mut ticks = BTreeMap::<_, Vec<_>>::new();
    for row in fleet
        .db
        .rows("SELECT aggregate_id, headers FROM outbox ORDER BY id")
        .await
    {
        let headers: Value = row[1].as_ref().unwrap().parse().unwrap();
        ticks
            .entry(row[0].clone())
            .or_default()
            .push(headers["schedule-time"].clone());
    }
    let minute = |n: i64| json!(format!("2020-01-01T{:02}:{:02}:00Z", n / 60, n % 60));
    let wanted = Vec::from_iter((0..hours * 60).map(minute));
    assert_eq!(ticks.len() as i64, count);
    assert!(ticks.values().all(|times| *times == wanted), "{ticks:?}");
    measured(format!(
        "{} ticks, each once, with {} kills",
        count * hours * 60,
        fleet.kills
    ));
}

async fn rules_end_equal_to_the_database(backend: Backend) {
    let region = match backend {
        Backend::MySql => "us-east-2",
        Backend::MariaDb => "us-west-1",
        _ => "us-west-2",
    };
    change_at_random(backend, "eventbridge", region).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs moto; run scripts/test"]
async fn the_scheduler_ends_equal_to_the_database() {
    change_at_random(Backend::Sqlite, "eventbridge-scheduler", "ap-northeast-2").await;
}

async fn change_at_random(backend: Backend, runner: &'static str, region: &'static str) {
    let (rounds, per_round) = sized((2, 20), (10, 100));
    let moto = MotoRules::new(runner, region);
    let settings = ScheduleSettings::default().runner(runner.parse().unwrap());
    let mut fleet = Fleet::start(backend, &moto.toml(), settings).await;
    for round in 0..rounds {
        for n in 0..per_round {
            change(&mut fleet, round * per_round + n, runner != "eventbridge").await;
        }
        // The relay that writes the rules is then at work.
        let completed = "SELECT COUNT(*) FROM outbox WHERE status = 'COMPLETED'";
        let (before, all) = (
            fleet.db.count(completed).await,
            fleet.db.count("SELECT COUNT(*) FROM outbox").await,
        );
        eventually("progress", async || {
            fleet.db.count(completed).await >= all.min(before + 1)
        })
        .await;
        fleet.kill_some();
    }
    fleet.until_none("outbox WHERE status <> 'COMPLETED'").await;

    let mut wanted = BTreeMap::new();
    for row in fleet
        .db
        .rows("SELECT rule_name, cron, time_zone, status, payload FROM outbox_schedules")
        .await
    {
        let [name, cron, zone, status, payload] =
            [0, 1, 2, 3, 4].map(|at| row[at].clone().unwrap());
        assert_ne!(status, "PENDING");
        let state = if status == "ACTIVE" {
            "ENABLED"
        } else {
            "DISABLED"
        };
        let targets = json!([[moto.target_arn(), payload, name]]);
        wanted.insert(
            name,
            json!({"expression": cron, "time_zone": zone, "state": state, "targets": targets}),
        );
    }
    let prefix = column(&fleet.db, "SELECT prefix FROM outbox_schedule_prefix").await;
    assert!(!wanted.is_empty());
    assert_eq!(moto.all(&prefix[0]).await, wanted);
    measured(format!(
        "{} rules after {} changes and {} kills",
        wanted.len(),
        rounds * per_round,
        fleet.kills
    ));
}

/// Makes one real change. `number` makes its values new.
async fn change(fleet: &mut Fleet, number: usize, has_zones: bool) {
    let rows = fleet
        .db
        .rows("SELECT id, status FROM outbox_schedules ORDER BY id")
        .await;
    let (schedules, random) = (&fleet.schedules, &mut fleet.random);
    let (cron, payload) = (
        random.choice(EXPRESSIONS).unwrap(),
        format!("{{\"n\": {number}}}"),
    );
    let zone = if has_zones && random.bool() {
        "Asia/Seoul"
    } else {
        "UTC"
    };
    let Some(row) = random.choice(&rows).filter(|_| random.u8(..10) >= 3) else {
        let new = NewSchedule::new(
            random.u8(..5).to_string(),
            format!("수집 {number}"),
            cron,
            "E",
        );
        schedules
            .add(&new.time_zone(zone).payload(payload))
            .await
            .unwrap();
        return;
    };
    let id = row[0].as_ref().unwrap().parse().unwrap();
    let outcome = match (random.u8(..10), row[1].as_deref().unwrap()) {
        (0..2, _) => schedules.delete(id).await,
        (2..6, "ACTIVE") => schedules.pause(id).await.map(drop),
        (2..6, "INACTIVE") => schedules.resume(id).await.map(drop),
        _ => {
            let update = ScheduleUpdate::default().cron(cron).time_zone(zone);
            schedules
                .update(id, &update.payload(payload))
                .await
                .map(drop)
        }
    };
    outcome.unwrap();
}
