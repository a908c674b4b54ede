//! `sendoff destination`

use sendoff_testkit::Backend;

use super::{Shop, accepted};
use crate::support::{column, insert};

async fn names(shop: &Shop) -> Vec<String> {
    let list = shop.ok("destination list --json").await.json();
    let all = list["destinations"].as_array().unwrap().iter();
    all.map(|one| one["name"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn a_paused_destination_gets_its_messages_in_order_once_resumed() {
    let shop = Shop::open(Backend::Sqlite, "").await;
    shop.ok("destination pause billing")
        .await
        .prints("Paused billing");
    assert_eq!(
        shop.ok("destination pause billing --json").await.json()["changed"],
        false
    );
    for payload in ["1", "2"] {
        insert(&shop.db, "outbox", "42", payload).await;
    }
    shop.drain().await;
    assert!(shop.billing.requests().is_empty());
    assert_eq!(accepted(&shop.mail, "42"), ["1", "2"]);

    shop.ok("destination list")
        .await
        .prints("billing      2 ")
        .prints("  paused\n");
    for command in ["status", "doctor", "list --aggregate-id 42"] {
        shop.ok(command)
            .await
            .prints("sendoff destination resume billing\n");
    }
    shop.paste(&shop.ok("show 2").await, "sendoff destination resume")
        .await;
    shop.drain().await;
    assert_eq!(accepted(&shop.billing, "42"), ["1", "2"]);
}

#[tokio::test]
async fn a_renamed_destination_keeps_its_undelivered_messages() {
    let shop = Shop::with_order_42_stuck(Backend::Sqlite).await;
    let renamed = shop.ok("destination rename billing invoicing").await;
    renamed.prints("billing is still in the configuration");
    let toml = std::fs::read_to_string(shop.project.path("sendoff.toml")).unwrap();
    shop.project
        .write("sendoff.toml", toml.replace("billing", "invoicing"));

    shop.fix();
    shop.run("retry --destination invoicing --yes").await;
    shop.drain().await;
    assert_eq!(accepted(&shop.billing, "42"), [r#""bad""#, "2", "3"]);
    assert_eq!(names(&shop).await, ["invoicing", "mail"]);
}

#[tokio::test]
async fn a_destination_is_removed_once_no_relay_has_it() {
    let shop = Shop::with_order_42_stuck(Backend::Sqlite).await;
    let mut relay = shop.project.start("run");
    relay.logged(r#""sending":"billing"#).await;
    let refused = shop.project.run("destination remove billing --yes").await;
    refused
        .exits(1)
        .says("a running relay is configured with billing");
    relay.terminate().await.succeeds();

    shop.project
        .write("sendoff.toml", "destinations.mail.type = 'discard'");
    shop.ok("status")
        .await
        .prints("sendoff destination remove billing\n");
    shop.ok("destination remove billing --dry-run")
        .await
        .prints("skip its 3 undelivered messages");
    assert_eq!(names(&shop).await, ["billing", "mail"]);
    shop.ok("destination remove billing --yes")
        .await
        .prints("skipped 3 messages.");

    insert(&shop.db, "outbox", "42", "5").await;
    shop.drain().await;
    assert_eq!(names(&shop).await, ["mail"]);
    assert_eq!(
        column(&shop.db, "SELECT DISTINCT status FROM outbox").await,
        ["COMPLETED"]
    );
}
