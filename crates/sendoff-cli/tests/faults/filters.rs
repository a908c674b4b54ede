//! Relays of several versions, whose filters differ.

use sendoff_testkit::{Backend, Receiver, eventually, on_every_database};

use crate::support::{Project, column};

on_every_database!(
    a_filter_narrows_only_when_an_operator_says_so,
    a_message_from_before_its_destination_took_it_goes_first,
);

const EVENTS: &str = "SENDOFF_DESTINATIONS__BILLING__EVENTS";

async fn send(project: &Project, event_type: &str, payload: u32) {
    let send = format!(
        "send --aggregate-type ORDER --aggregate-id 1 --event-type {event_type} --payload {payload}"
    );
    project.run(&send).await.succeeds();
}

fn billing(receiver: &Receiver) -> String {
    let url = receiver.url();
    format!("destinations.billing = {{ type = 'webhook', url = '{url}', events = ['OLD'] }}")
}

fn payloads(receiver: &Receiver) -> String {
    let accepted = receiver.accepted();
    accepted.iter().map(|request| request.text()).collect()
}

async fn a_filter_narrows_only_when_an_operator_says_so(backend: Backend) {
    let receiver = Receiver::accepting().await;
    let toml = billing(&receiver) + "\ndestinations.audit.type = 'discard'";
    let (mut project, db) = Project::migrated(backend, &toml).await;
    let mut old = project.start("run");
    old.logged("share of the work").await;
    project.set(EVENTS, "['OLD', 'NEW']");
    project.run("run --until-empty").await.succeeds();

    send(&project, "NEW", 1).await;
    send(&project, "OLD", 2).await;
    let remedy = "sendoff destination narrow billing";
    eventually(remedy, async || {
        project.run("doctor").await.stdout.contains(remedy)
    })
    .await;
    assert_eq!(
        column(&db, "SELECT status FROM outbox").await,
        ["PROCESSING"; 2]
    );
    project.run("run --until-empty").await.succeeds();
    assert_eq!(payloads(&receiver), "12");

    send(&project, "NEW", 3).await;
    send(&project, "OLD", 4).await;
    let waiting = "SELECT COUNT(*) FROM outbox WHERE status = 'PROCESSING'";
    eventually("both to wait", async || db.count(waiting).await == 2).await;
    let narrow = async |flags: &str| {
        project
            .run(&format!("destination narrow billing {flags}"))
            .await
    };
    narrow("").await.says("--yes");
    narrow("--dry-run")
        .await
        .succeeds()
        .prints("Would stop collecting NEW for billing");
    narrow("--yes")
        .await
        .succeeds()
        .prints("billing no longer gets NEW. Skipped 1 message.");
    narrow("").await.succeeds().prints("no event types to drop");
    send(&project, "NEW", 5).await;
    let completed = "SELECT COUNT(*) FROM outbox WHERE status = 'COMPLETED'";
    eventually("all to end", async || db.count(completed).await == 5).await;
    assert_eq!(payloads(&receiver), "124");
    old.terminate().await.succeeds();
}

async fn a_message_from_before_its_destination_took_it_goes_first(backend: Backend) {
    let receiver = Receiver::accepting().await;
    let toml = billing(&receiver) + "\nretry.initial_backoff = '1h'";
    let (mut project, _db) = Project::migrated(backend, &toml).await;
    let mut old = project.start("run");
    send(&project, "NEW", 1).await;
    old.logged("no destination or handler matches").await;
    old.terminate().await.succeeds();

    send(&project, "NEW", 2).await;
    project.set(EVENTS, "['OLD', 'NEW']");
    project.run("run --until-empty").await.succeeds();
    assert_eq!(payloads(&receiver), "12");
}
