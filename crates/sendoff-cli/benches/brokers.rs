//! Each real broker's rate behind the program, beside a bare client's. See docs/reference/performance.md.

use std::fmt::Write;
use std::path::Path;
use std::time::Instant;

use sendoff_testkit::{Backend, Broker, TestDatabase, TestStream};
use serde_json::Value;
use tokio::process::Command;

const MESSAGES: usize = 50_000;
const AGGREGATES: usize = 10_000;
const ROUNDS: usize = 3;

/// Runs the program, and gives what it prints.
async fn sendoff(dir: &Path, db: &TestDatabase, arguments: &str) -> Vec<u8> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sendoff"));
    command.args(arguments.split(' ')).current_dir(dir);
    command.envs([
        ("SENDOFF_DATABASE", db.url()),
        ("SENDOFF_ADMIN__LISTEN", "off"),
    ]);
    let output = command.output().await.expect("the program");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

async fn rate_of<T>(work: impl Future<Output = T>) -> f64 {
    let started = Instant::now();
    work.await;
    MESSAGES as f64 / started.elapsed().as_secs_f64()
}

/// Sendoff's rate, and the bare client's.
async fn round(dir: &Path, broker: Broker, payload: &str) -> (f64, f64) {
    let (db, stream) = (
        TestDatabase::create(Backend::MySql).await,
        TestStream::create(broker).await,
    );
    std::fs::write(
        dir.join("sendoff.toml"),
        format!("[destinations.d]\n{}", stream.toml()),
    )
    .expect("a file");
    sendoff(dir, &db, "migrate").await;
    sendoff(dir, &db, "send --file messages.jsonl").await;
    let ours = rate_of(sendoff(dir, &db, "run --until-empty")).await;
    assert_eq!(stream.consume().await.len(), MESSAGES);

    let stream = TestStream::create(broker).await;
    let bare = rate_of(stream.publish_bare(MESSAGES, payload)).await;
    assert_eq!(stream.consume().await.len(), MESSAGES);
    (ours, bare)
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut all = Vec::from_iter(figures);
    all.sort_by(f64::total_cmp);
    all[all.len() / 2]
}

#[tokio::main]
async fn main() {
    let dir = tempfile::tempdir().expect("a temporary directory");
    let (dir, payload) = (dir.path(), format!(r#"{{"note":"{}"}}"#, "x".repeat(414)));
    let mut lines = String::new();
    for id in (0..AGGREGATES).cycle().take(MESSAGES) {
        let keys = format!(r#""aggregate_type":"ORDER","aggregate_id":"{id}","event_type":"PAID""#);
        writeln!(lines, r#"{{{keys},"payload":{payload}}}"#).expect("a line");
    }
    std::fs::write(dir.join("messages.jsonl"), lines).expect("a file");

    let (db, bench) = (
        TestDatabase::create(Backend::MySql).await,
        format!("bench --json --messages {MESSAGES}"),
    );
    let figures: Value = serde_json::from_slice(&sendoff(dir, &db, &bench).await).expect("JSON");
    let floor = figures["drain"]["floor"]["per_second"]
        .as_f64()
        .expect("the floor");
    println!("messages a second; MySQL's floor is {floor:.0}");
    for broker in Broker::ALL {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push(round(dir, broker, &payload).await);
        }
        println!(
            "{broker:?}: Sendoff {:.0}, bare client {:.0}; {:.2} of the lower of that and the floor",
            median(rounds.iter().map(|round| round.0)),
            median(rounds.iter().map(|round| round.1)),
            median(rounds.iter().map(|(ours, bare)| ours / bare.min(floor))),
        );
    }
}
