//! Runs the program and its receiver as the README does.

use std::process::Stdio;

use sendoff_testkit::{FakeSqs, Moto, SqsMessage, in_time};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const FILES: [&str; 2] = ["분기 보고서.txt", "계약서 (최종).pdf"];

#[tokio::test]
async fn korean_names_reach_the_strict_fake_and_the_webhook() {
    let sqs = FakeSqs::start().await;
    let posted = upload(&sqs.queue_url("files")).await;
    check(sqs.accepted(), posted);
}

#[tokio::test]
#[ignore = "needs moto; run scripts/test"]
async fn korean_names_reach_moto_and_the_webhook() {
    let moto = Moto::from_env();
    let queue_url = moto.create_queue("files.fifo").await;
    let posted = upload(&queue_url).await;
    check(moto.receive_all(&queue_url).await, posted);
}

/// Uploads each file in two runs, and gives the bodies that the receiver verified.
async fn upload(queue_url: &str) -> Vec<String> {
    let mut receiver = Command::new(env!("CARGO_BIN_EXE_uploads-receiver"));
    receiver
        .env("LISTEN", "127.0.0.1:0")
        .env("WEBHOOK_SECRET", SECRET);
    let mut receiver = receiver
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(receiver.stdout.take().unwrap()).lines();
    let greeting = in_time("the receiver", lines.next_line())
        .await
        .unwrap()
        .unwrap();

    let dir = TempDir::new().unwrap();
    for name in FILES {
        std::fs::write(dir.path().join(name), "안녕하세요").unwrap();
    }
    let mut uploads = Command::new(env!("CARGO_BIN_EXE_uploads"));
    uploads
        .args(FILES)
        .current_dir(&dir)
        .kill_on_drop(true)
        .envs([
            ("QUEUE_URL", queue_url),
            ("WEBHOOK_URL", greeting.trim_start_matches("listening on ")),
            ("WEBHOOK_SECRET", SECRET),
            ("AWS_REGION", Moto::REGION),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("NO_PROXY", "*"),
        ]);
    for when in ["saved now", "saved earlier"] {
        let output = in_time("the uploads", uploads.output()).await.unwrap();
        assert!(output.status.success(), "{output:?}");
        let stdout = String::from_utf8(output.stdout).unwrap();
        assert_eq!(stdout.matches(when).count(), 2, "{stdout}");
        assert!(
            stdout.ends_with("2 delivered and 0 failed in all\n"),
            "{stdout}"
        );
    }

    receiver.kill().await.unwrap();
    let mut posted = Vec::new();
    while let Some(line) = lines.next_line().await.unwrap() {
        posted.push(line);
    }
    posted
}

fn check(mut queued: Vec<SqsMessage>, mut posted: Vec<String>) {
    queued.sort_by(|a, b| a.body.cmp(&b.body));
    posted.sort();
    assert_eq!(
        queued
            .iter()
            .map(|message| &*message.body)
            .collect::<Vec<_>>(),
        posted
    );
    assert_eq!(posted.len(), 2);
    assert!(
        posted[1].contains(r#""fileName":"계약서 (최종).pdf""#),
        "{}",
        posted[1]
    );
    assert_eq!(queued[0].attributes["event_type"], "FILE_UPLOADED");
    assert_eq!(queued[0].attributes["idempotency_key"], "uploaded-1");

    let payload: Value = serde_json::from_str(&posted[0]).unwrap();
    let timestamp: jiff::Timestamp = payload["timestamp"].as_str().unwrap().parse().unwrap();
    let expected = json!({
        "eventType": "FILE_UPLOADED",
        "fileId": 1,
        "fileName": "분기 보고서.txt",
        "fileSize": 15,
        "mimeType": "text/plain",
        "s3Key": "tenants/1/분기 보고서.txt",
        "s3Bucket": "example-uploads",
        "uploaderId": 42,
        "uploaderType": "CUSTOMER",
        "tenantId": 1,
        "timestamp": timestamp.to_string(),
    });
    assert_eq!(payload, expected);
}
