//! The program in docs/guides/write-a-receiver.md, behind a real webhook.

use std::process::Stdio;
use std::time::SystemTime;

use sendoff::{Delivery, Destination, FailureKind, Message, MessageId, SavedMessage};
use sendoff_destinations::Webhook;
use sendoff_testkit::{Backend, TestDatabase, in_time};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const OTHER: &str = "whsec_ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8=";
const SALE: &str = r#"{"sku": "TEA-1", "quantity": 2}"#;

async fn send(webhook: &Webhook, id: u128, payload: &str) -> Result<(), FailureKind> {
    let message = Message::new("ORDER", "42", "ORDER_CREATED", payload);
    let saved = SavedMessage::new(MessageId::from_u128(id), SystemTime::now(), message);
    let mut results = in_time("an answer", webhook.send(&[Delivery::new(saved, 1)])).await;
    results.remove(0).map_err(|failure| failure.kind())
}

#[test]
fn the_guide_shows_this_program() {
    assert!(
        include_str!("../../../docs/guides/write-a-receiver.md")
            .contains(include_str!("../src/main.rs"))
    );
}

#[tokio::test]
async fn a_sale_counts_once_and_only_if_it_is_signed() {
    let db = TestDatabase::create(Backend::Sqlite).await;
    let mut receiver = Command::new(env!("CARGO_BIN_EXE_receiver"))
        .envs([("WEBHOOK_SECRET", SECRET), ("DATABASE_URL", db.url())])
        .env("LISTEN", "127.0.0.1:0")
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(receiver.stdout.take().unwrap()).lines();
    let line = in_time("an address", lines.next_line())
        .await
        .unwrap()
        .unwrap();
    let builder = Webhook::builder(line.strip_prefix("listening on ").unwrap());
    let unsigned = builder.unwrap().no_proxy().build().unwrap();
    let [signed, missigned] =
        [SECRET, OTHER].map(|s| unsigned.clone().with_secret(s.parse().unwrap()));

    for webhook in [&unsigned, &missigned] {
        assert_eq!(send(webhook, 1, SALE).await, Err(FailureKind::Unavailable));
    }
    assert_eq!(send(&signed, 2, "{}").await, Err(FailureKind::Rejected));

    // Work that fails takes its id with it.
    db.execute("ALTER TABLE sales RENAME TO elsewhere").await;
    assert_eq!(send(&signed, 3, SALE).await, Err(FailureKind::Unavailable));
    db.execute("ALTER TABLE elsewhere RENAME TO sales").await;
    for id in [3, 3, 4, 3] {
        assert_eq!(send(&signed, id, SALE).await, Ok(()));
    }
    assert_eq!(db.count("SELECT SUM(quantity) FROM sales").await, 4);
}
