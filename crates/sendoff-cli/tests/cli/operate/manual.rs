//! The manual's commands for operators, and its SQL queries, work as written.

use sendoff_testkit::{Backend, Receiver, on_every_database, on_every_server};

use super::{REFUSAL, Shop, accepted};
use crate::support::{CONSOLE, Project, insert};

const TROUBLESHOOTING: &str = include_str!("../../../../../docs/guides/troubleshoot.md");
const UPGRADING: &str = include_str!("../../../../../docs/guides/upgrade.md");
const REPLIES: &str = include_str!("../../../../../docs/guides/see-what-a-receiver-said.md");
const AUDIT: &str = include_str!("../../../../../docs/guides/see-who-changed-what.md");
const BACKFILL: &str = include_str!("../../../../../docs/guides/backfill-a-new-consumer.md");
const EDIT: &str = include_str!("../../../../../docs/guides/correct-a-payload.md");
const ARCHIVE: &str = include_str!("../../../../../docs/guides/find-a-dead-letter.md");
const METRICS: &str = include_str!("../../../../../docs/reference/metrics.md");

on_every_database!(the_four_figures);
on_every_server!(the_guide_repairs_a_dropped_table);

fn blocks(page: &'static str, language: &str) -> Vec<&'static str> {
    let fence = format!("```{language}\n");
    let starts = page.split(&fence).skip(1);
    starts.filter_map(|rest| rest.split("```").next()).collect()
}

/// Runs every command of a page, which must succeed, and returns all that they printed.
async fn follow(shop: &Shop, page: &'static str) -> String {
    let mut printed = String::new();
    for line in blocks(page, "sh").into_iter().flat_map(str::lines) {
        let command = line.split(" #").next().unwrap();
        let mut outcome = shop.project.shell(command).await;
        if outcome.stderr.contains("no terminal to ask on") {
            outcome = shop.project.shell(&format!("{command} --yes")).await;
        }
        printed += &outcome.succeeds().stdout;
    }
    assert!(!printed.is_empty());
    printed
}

#[tokio::test]
async fn every_command_of_the_runbooks_succeeds() {
    let shop = Shop::with_order_42_stuck(Backend::Sqlite).await;
    follow(&shop, TROUBLESHOOTING).await;
    follow(&shop, UPGRADING).await;
}

async fn the_guide_repairs_a_dropped_table(backend: Backend) {
    let shop = Shop::with_order_42_stuck(backend).await;
    shop.db.execute("DROP TABLE outbox_deliveries").await;
    let refusal = shop.project.run("migrate").await;
    refusal.exits(1).says("A table has been dropped");

    let script = shop.project.run("migrate --print").await;
    shop.db.execute(&script.succeeds().stdout).await;
    shop.db.execute(blocks(TROUBLESHOOTING, "sql")[0]).await;
    shop.project.run("migrate").await.succeeds();
    shop.fix();
    shop.drain().await;
    assert_eq!(accepted(&shop.billing, "42"), [r#""bad""#, "2", "3"]);
    assert_eq!(accepted(&shop.billing, "43"), ["4"]);
}

#[tokio::test]
async fn the_guide_shows_what_a_receiver_said() {
    let shop = Shop::with_order_42_stuck(Backend::Sqlite).await;
    shop.fix();
    shop.run("retry 1").await;
    shop.drain().await;
    let printed = follow(&shop, REPLIES).await;
    assert!(
        printed.contains(&format!("HTTP 400: {REFUSAL}")),
        "{printed}"
    );
}

#[tokio::test]
async fn the_guide_shows_who_skipped_a_message() {
    let mut shop = Shop::with_order_42_stuck(Backend::Sqlite).await;
    shop.project.set("SENDOFF_ACTOR", "support");
    let printed = follow(&shop, AUDIT).await;
    let answers = printed
        .lines()
        .filter(|line| line.contains("support") && line.contains("ticket 4711"));
    assert_eq!(answers.count(), 2, "{printed}");
}

#[tokio::test]
async fn the_guide_gives_a_new_consumer_everything_in_order() {
    let shop = Shop::with_order_42_stuck(Backend::Sqlite).await;
    let search = Receiver::accepting().await;
    let toml = blocks(BACKFILL, "toml")[0];
    shop.configure(&toml.replace("https://search.example.com/events", &search.url()));
    insert(&shop.db, "outbox", "42", "5").await;
    shop.drain().await;
    follow(&shop, BACKFILL).await;
    shop.drain().await;
    assert_eq!(accepted(&search, "42"), [r#""bad""#, "2", "3", "5"]);
}

#[tokio::test]
async fn the_guide_corrects_a_payload() {
    let shop = Shop::with_order_42_stuck(Backend::Sqlite).await;
    let printed = follow(&shop, EDIT).await;
    assert!(printed.contains(r#"Old payload  "bad""#), "{printed}");
    shop.drain().await;
    let corrected = r#"{"order_id": 42, "currency": "KRW"}"#;
    assert_eq!(accepted(&shop.billing, "42"), [corrected, "2", "3"]);
}

#[tokio::test]
async fn the_guide_finds_and_restores_a_dead_letter() {
    let shop = Shop::with_order_42_archived(Backend::Sqlite).await;
    shop.fix();
    follow(&shop, ARCHIVE).await;
    shop.drain().await;
    assert_eq!(accepted(&shop.billing, "42"), [r#""bad""#]);
}

async fn the_four_figures(backend: Backend) {
    let (project, db) = Project::migrated(backend, CONSOLE).await;
    let now = jiff::Timestamp::now();
    let ago = |seconds: i64| {
        let time = now - jiff::SignedDuration::from_secs(seconds);
        let zone = if backend == Backend::Postgres {
            "+00"
        } else {
            ""
        };
        format!("'{}{zone}'", time.strftime("%F %T.000"))
    };
    let or_null = |seconds: Option<i64>| seconds.map_or("NULL".to_owned(), ago);
    for (order, event, status, created, scheduled, processed) in [
        ("new", "A", "PENDING", 0, None, None),
        ("stuck", "A", "PENDING", 7200, None, None),
        ("held", "A", "PROCESSING", 3600, None, None),
        ("later", "A", "PROCESSING", 7200, Some(-3600), None),
        ("quick", "A", "COMPLETED", 102, None, Some(100)),
        ("slow", "A", "COMPLETED", 110, None, Some(100)),
        ("third", "A", "COMPLETED", 106, None, Some(100)),
        ("failed", "A", "FAILED", 200, None, Some(100)),
        ("failed", "B", "FAILED", 200, None, Some(100)),
        ("long ago", "B", "COMPLETED", 9000, None, Some(7200)),
    ] {
        db.execute(format!(
            "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, status, created_at, scheduled_at, processed_at) \
             VALUES ('ORDER', '{order}', '{event}', '1', '{status}', {}, {}, {})",
            ago(created),
            or_null(scheduled),
            or_null(processed),
        ))
        .await;
    }

    let (name, zone) = match backend {
        Backend::MySql | Backend::MariaDb => ("MySQL and MariaDB", "SET time_zone = '+09:00'"),
        Backend::Postgres => ("PostgreSQL", "SET TIME ZONE 'Asia/Seoul'"),
        Backend::Sqlite => ("SQLite", "SELECT 1"),
    };
    let sql = blocks(METRICS, "sql")
        .into_iter()
        .find(|sql| sql.starts_with(&format!("-- {name}\n")));
    let mut connection = db.connect().await;
    connection.execute(zone).await;
    let mut results = Vec::new();
    for statement in sql.unwrap().split_terminator(";\n") {
        results.push(connection.rows(statement).await);
    }
    let texts = |figure: usize, column: usize| -> Vec<&str> {
        results[figure]
            .iter()
            .map(|row| row[column].as_deref().unwrap())
            .collect()
    };
    let numbers = |figure, column| -> Vec<f64> {
        let number = |text: &str| text.parse::<f64>().unwrap().round();
        texts(figure, column).into_iter().map(number).collect()
    };
    assert_eq!(results.len(), 4);
    assert_eq!((numbers(0, 0), numbers(1, 0)), (vec![3.0], vec![6.0]));
    assert_eq!(
        (texts(2, 0), numbers(2, 1)),
        (vec!["A", "B"], vec![25.0, 100.0])
    );
    assert_eq!(texts(3, 2), ["stuck", "held"]);

    // The commands report the same figures.
    let status = project.run("status").await;
    status.prints("completion took 6s on average; 100.0 % of B failed; 25.0 % of A failed");
    let stuck = project.run("list --status processing --until 10m").await;
    stuck.succeeds().prints("ORDER held").hides("ORDER new");
}
