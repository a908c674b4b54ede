use std::process::Stdio;

use sendoff::limits::PAYLOAD_BYTES;
use sendoff_testkit::{Backend, ODD_PAYLOADS, in_time, on_every_database};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::{Process, Project, column};

on_every_database!(
    flags_fill_every_column,
    a_file_keeps_its_order_and_its_payloads,
    a_late_bad_line_saves_nothing,
    a_taken_message_id_names_its_line,
);

const ID: &str = "0198c5f2-7c3e-7d41-9a5b-3f6e2d1c0b4a";
const KEYS: &str = "--aggregate-type ORDER --aggregate-id 42 --event-type PAID";

/// A line with the three keys and `rest`.
fn line(rest: &str) -> String {
    format!(r#"{{"aggregate_type": "ORDER", "aggregate_id": "42", "event_type": "PAID", {rest}}}"#)
}

fn good_lines(count: usize) -> String {
    (line(r#""payload": {}"#) + "\n").repeat(count)
}

async fn flags_fill_every_column(backend: Backend) {
    let (project, db) = Project::migrated(backend, "").await;
    let outcome = project
        .run(&format!(
            r#"send {KEYS} --payload [1.10] --message-id {ID} --idempotency-key k --max-retries 7
               --headers {{"tenant":"acme"}} --scheduled-at 2100-01-31T09:00:00+09:00"#
        ))
        .await;
    assert_eq!(outcome.succeeds().stdout, format!("{ID}\n"));

    let again = project
        .run(&format!(
            "send {KEYS} --payload 2 --idempotency-key k --json"
        ))
        .await;
    assert_eq!(
        again.succeeds().json(),
        json!({"message_id": ID, "duplicate": true})
    );

    let sql = "SELECT message_id, aggregate_type, aggregate_id, event_type, payload, \
               idempotency_key, max_retries, headers, scheduled_at FROM outbox";
    let [row] = db.rows(sql).await.try_into().unwrap();
    let row: Vec<_> = row.into_iter().flatten().collect();
    let expected = [
        ID,
        "ORDER",
        "42",
        "PAID",
        "[1.10]",
        "k",
        "7",
        r#"{"tenant":"acme"}"#,
    ];
    assert_eq!(row[..8], expected);
    assert!(row[8].starts_with("2100-01-31"), "{}", row[8]);
}

#[tokio::test]
async fn bad_flags_are_bad_usage() {
    let (project, db) = Project::migrated(Backend::Sqlite, "").await;
    for (flags, said) in [
        ("", "--payload"),
        ("--payload {a:1}", "payload is not JSON"),
        (
            "--payload 1 --message-id 7",
            "message_id \"7\" is not a UUID",
        ),
        ("--payload 1 --idempotency-key=", "idempotency_key is blank"),
        (
            "--payload 1 --headers a=b",
            "headers must be a JSON object of strings",
        ),
        (
            "--payload 1 --scheduled-at 2030-01-31T09:00",
            "a time with its offset",
        ),
        ("--payload 1 --max-retries many", "max_retries is \"many\""),
        ("--payload 1 --file x", "cannot be used with"),
    ] {
        project
            .run(&format!("send {KEYS} {flags}"))
            .await
            .exits(2)
            .says(said);
    }
    assert_eq!(db.count("SELECT COUNT(*) FROM outbox").await, 0);
}

#[tokio::test]
async fn several_tables_need_a_choice() {
    let (project, db) = Project::migrated(Backend::Sqlite, "table = ['orders', 'payments']").await;
    let send = format!("send {KEYS} --payload 1");
    project
        .run(&send)
        .await
        .exits(2)
        .says("--table: orders, payments");
    project
        .run(&format!("{send} --table refunds"))
        .await
        .exits(2)
        .says("orders, payments");
    project
        .run(&format!("{send} --table payments"))
        .await
        .succeeds();
    assert_eq!(db.count("SELECT COUNT(*) FROM orders").await, 0);
    assert_eq!(db.count("SELECT COUNT(*) FROM payments").await, 1);
}

async fn a_file_keeps_its_order_and_its_payloads(backend: Backend) {
    let (project, db) = Project::migrated(backend, "").await;
    // In a line, the space around a value is no part of it.
    let odd = ODD_PAYLOADS
        .iter()
        .filter(|p| !p.contains('\n'))
        .map(|p| p.trim().to_owned());
    let numbers = (0..2500).map(|n| n.to_string());
    let payloads: Vec<_> = odd.chain(["null".to_owned()]).chain(numbers).collect();
    let lines: Vec<_> = payloads
        .iter()
        .map(|p| line(&format!(r#""payload": {p}"#)))
        .collect();
    project.write("in.jsonl", format!("\u{feff}{}", lines.join("\r\n \r\n")));

    let saved = format!("Saved {} messages.\n", payloads.len());
    project
        .run("send --file in.jsonl")
        .await
        .succeeds()
        .prints(&saved);
    assert_eq!(
        column(&db, "SELECT payload FROM outbox ORDER BY id").await,
        payloads
    );
}

#[tokio::test]
async fn stdin_accepts_integer_ids_nulls_and_repeated_keys() {
    let (project, db) = Project::migrated(Backend::Sqlite, "").await;
    let message = json!({
        "aggregate_type": "파일", "aggregate_id": 9_007_199_254_740_993_u64, "event_type": "E",
        "payload": "text", "idempotency_key": "k", "headers": null, "max_retries": 2,
    });
    let mut send = Process::start(
        project
            .command("send --file - --json")
            .stdin(Stdio::piped()),
    );
    send.stdin()
        .write_all(format!("{message}\n{message}\n").as_bytes())
        .await
        .unwrap();

    assert_eq!(
        send.finish().await.succeeds().json(),
        json!({"saved": 1, "duplicates": 1})
    );
    let sql = "SELECT aggregate_type || ' ' || aggregate_id || ' ' || payload FROM outbox";
    assert_eq!(column(&db, sql).await, [r#"파일 9007199254740993 "text""#]);
}

async fn a_late_bad_line_saves_nothing(backend: Backend) {
    let (project, db) = Project::migrated(backend, "").await;
    project.write("in.jsonl", good_lines(2100) + "\n{oops\n" + &good_lines(1));
    let outcome = project.run("send --file in.jsonl").await;
    outcome
        .exits(1)
        .says("in.jsonl, line 2102: the line is not JSON")
        .says("Nothing was saved");
    assert_eq!(db.count("SELECT COUNT(*) FROM outbox").await, 0);
}

async fn a_taken_message_id_names_its_line(backend: Backend) {
    let (project, db) = Project::migrated(backend, "").await;
    let with_id = line(&format!(r#""payload": 1, "message_id": "{ID}""#)) + "\n";
    project.write(
        "in.jsonl",
        [&with_id, &good_lines(2), &with_id, &good_lines(1)]
            .map(String::as_str)
            .concat(),
    );
    project
        .run("send --file in.jsonl")
        .await
        .exits(1)
        .says("in.jsonl, line 4: ");
    assert_eq!(db.count("SELECT COUNT(*) FROM outbox").await, 0);
}

#[tokio::test]
async fn each_kind_of_bad_line_is_explained() {
    let (project, db) = Project::migrated(Backend::Sqlite, "").await;
    let deep = "[".repeat(101) + &"]".repeat(101);
    for (bad, said) in [
        (
            line(r#""payload": 1, "status": "X""#),
            "unknown field `status`",
        ),
        (
            line(r#""payload": 1, "payload": 2"#),
            "duplicate field `payload`",
        ),
        (line(r#""headers": {}"#), "missing field `payload`"),
        (r#"{"payload": 1}"#.to_owned(), "aggregate_type is missing"),
        (
            line(r#""payload": 1, "idempotency_key": 1.0"#),
            "idempotency_key must be",
        ),
        (
            line(r#""payload": 1, "idempotency_key": " ""#),
            "idempotency_key is blank",
        ),
        (
            line(r#""payload": 1, "headers": {"a": 1}"#),
            "headers must be",
        ),
        (
            line(&format!(r#""payload": {deep}"#)),
            "payload has 101 levels",
        ),
        (
            line(r#""payload": 1"#).repeat(2),
            "the line is not JSON: trailing characters",
        ),
        (
            r#"["ORDER", "42", "PAID", {}]"#.to_owned(),
            "the line does not start with {",
        ),
    ] {
        project.write("in.jsonl", good_lines(1) + &bad);
        let outcome = project.run("send --file in.jsonl").await;
        outcome
            .exits(1)
            .says(&format!("in.jsonl, line 2: {said}"))
            .hides("line 1");
    }
    project.write("in.jsonl", b"\xff\xfe{\0");
    project
        .run("send --file in.jsonl")
        .await
        .exits(1)
        .says("line 1: the line is not UTF-8");
    project
        .run("send --file absent")
        .await
        .exits(1)
        .says("cannot open absent");
    assert_eq!(db.count("SELECT COUNT(*) FROM outbox").await, 0);
}

#[tokio::test]
async fn the_largest_payload_fits_a_line() {
    let (project, db) = Project::migrated(Backend::Sqlite, "").await;
    let sized = |bytes: usize| line(&format!(r#""payload": "{}""#, "x".repeat(bytes - 2)));
    project.write("in.jsonl", sized(PAYLOAD_BYTES + 1));
    project
        .run("send --file in.jsonl")
        .await
        .exits(1)
        .says("line 1: payload has 16777217 bytes");
    project.write("in.jsonl", sized(PAYLOAD_BYTES));
    project.run("send --file in.jsonl").await.succeeds();
    assert_eq!(
        db.count("SELECT LENGTH(payload) FROM outbox").await,
        PAYLOAD_BYTES as i64
    );
}

#[tokio::test]
async fn an_endless_line_is_refused_before_its_end() {
    let (project, _db) = Project::migrated(Backend::Sqlite, "").await;
    let mut send = Process::start(project.command("send --file -").stdin(Stdio::piped()));
    let (mut stdin, line) = (send.stdin(), vec![b'x'; 2 * PAYLOAD_BYTES]);
    assert!(
        in_time("the pipe to close", stdin.write_all(&line))
            .await
            .is_err()
    );
    send.finish()
        .await
        .exits(1)
        .says("stdin, line 1: the line is longer than");
}
