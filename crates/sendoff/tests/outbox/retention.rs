use std::time::Duration;

use sendoff::FailureKind::Permanent;
use sendoff::Status::{Failed, Processing};
use sendoff::operations::Action::Skip;
use sendoff::{FailedAction, RelaySettings, Retention};
use sendoff_testkit::{Backend, on_every_database};

use crate::rig::{DAY, Rig, Running, SECOND, drain, filter, hasty, message, messages, one_each};
use crate::sink::{Act, Sink, fail};

on_every_database!(
    finished_messages_go_by_status_and_age,
    failed_messages_can_be_deleted_and_completed_ones_kept,
    a_failed_message_goes_once_all_behind_it_are_skipped,
    zero_deletes_on_delivery_and_frees_the_key,
    zero_saves_the_update_of_a_row_that_can_be_deleted,
    a_broken_archive_stops_no_other_clean_up,
);

async fn finished_messages_go_by_status_and_age(backend: Backend) {
    let ((rig, clock), sink) = (
        Rig::with_clock(backend).await,
        Sink::failing("alone1 holder1", Permanent),
    );
    let alone = rig
        .save([message("alone1")
            .with_idempotency_key("k")
            .with_header("h", "v")])
        .await[0];
    rig.save(
        messages("holder1 holder2")
            .into_iter()
            .chain(one_each(1200)),
    )
    .await;
    let running = Running::start(rig.relay().destination("sink", sink.clone())).await;
    rig.wait_for_count("outbox WHERE status = 'COMPLETED'", 1200)
        .await;
    rig.wait_for("holder", &[(Failed, 1), (Processing, 0)])
        .await;

    clock.advance(DAY - SECOND);
    rig.save(messages("young1")).await;
    rig.wait_for_count("outbox WHERE status = 'COMPLETED'", 1201)
        .await;
    clock.advance(SECOND);
    rig.wait_for_count("outbox", 4).await;

    clock.advance(6 * DAY - SECOND);
    rig.wait_for("young", &[]).await;
    assert_eq!(rig.count("outbox").await, 3);
    clock.advance(SECOND);
    rig.wait_for_count("outbox", 2).await;
    rig.wait_for("holder", &[(Failed, 1), (Processing, 0)])
        .await;
    let archived = rig
        .database
        .rows("SELECT message_id, status, error_message, idempotency_key FROM outbox_archive")
        .await;
    assert_eq!(
        archived,
        [[&*alone.to_string(), "FAILED", "scripted Permanent", "k"]
            .map(|text| Some(text.to_owned()))]
    );

    // With its failed message gone, an aggregate is free again.
    rig.save(messages("alone2")).await;
    sink.wait_until("the next message", |seen| {
        seen.accepted.contains(&"alone2".into())
    })
    .await;
    running.stop().await;
    assert_eq!(
        (
            rig.count("outbox_lines").await,
            rig.count("outbox_deliveries").await
        ),
        (1, 2)
    );
}

async fn failed_messages_can_be_deleted_and_completed_ones_kept(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    rig.save(messages("a1 b1")).await;
    let retention = Retention::default()
        .completed(None)
        .failed(DAY)
        .failed_action(FailedAction::Delete);
    let relay = rig
        .relay()
        .with_settings(RelaySettings::default().retention(retention));
    let running = Running::start(relay.destination("sink", Sink::failing("a1", Permanent))).await;
    rig.wait_for_count("outbox WHERE processed_at IS NOT NULL", 2)
        .await;
    clock.advance(1000 * DAY);
    rig.wait_for("a", &[]).await;
    running.stop().await;
    assert_eq!(
        (rig.count("outbox").await, rig.count("outbox_archive").await),
        (1, 0)
    );
}

async fn a_failed_message_goes_once_all_behind_it_are_skipped(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let sink = Sink::failing("a1 b1", Permanent);
    let ids = rig.save(messages("a1 a2 a3 a4 b1 b2 b3 b4")).await;
    let relay = || rig.relay().destination("sink", sink.clone());
    drain(relay()).await;
    let skipped = filter(|f| f.ids = [1, 2, 3, 5, 6].map(|index| ids[index].into()).to_vec());
    assert_eq!(rig.operations().change(Skip, &skipped).await.unwrap(), 5);

    clock.advance(8 * DAY);
    let running = Running::start(relay()).await;
    rig.wait_for("a", &[]).await;
    rig.wait_for_count("outbox_lines", 1).await;
    running.stop().await;
    rig.wait_for("b", &[(Failed, 1), (Processing, 0)]).await;
    assert_eq!(sink.seen().tried.len(), 2);
}

async fn zero_deletes_on_delivery_and_frees_the_key(backend: Backend) {
    let rig = Rig::new(backend).await;
    let sink = Sink::new(|label, attempt| {
        if (label, attempt) == ("a1", 1) {
            fail(sendoff::FailureKind::Rejected)
        } else {
            Act::Accept
        }
    });
    let settings = hasty().retention(Retention::default().completed(Duration::ZERO));
    for label in ["a1", "a2"] {
        rig.save([message(label).with_idempotency_key("k")]).await;
        drain(
            rig.relay()
                .with_settings(settings.clone())
                .destination("sink", sink.clone()),
        )
        .await;
        assert_eq!(
            (
                rig.count("outbox").await,
                rig.count("outbox_deliveries").await
            ),
            (0, 0)
        );
    }
    assert_eq!(sink.accepted(""), "a1 a2");
}

async fn zero_saves_the_update_of_a_row_that_can_be_deleted(backend: Backend) {
    let (rig, sink) = (Rig::new(backend).await, Sink::accepting());
    rig.save(messages("a1 a2 b1")).await;
    // An update of any row but the second would fail, and so would a deletion of that one.
    let frozen = match backend {
        Backend::Sqlite => {
            "CREATE TRIGGER frozen BEFORE UPDATE ON outbox WHEN OLD.id <> 2 BEGIN SELECT RAISE(ABORT, 'frozen'); END"
        }
        _ => {
            "ALTER TABLE outbox ADD CONSTRAINT frozen CHECK (status = 'PENDING' OR event_type = 'KEPT')"
        }
    };
    for sql in [
        "UPDATE outbox SET event_type = 'KEPT' WHERE id = 2",
        frozen,
        "CREATE TABLE holds (held BIGINT, FOREIGN KEY (held) REFERENCES outbox (id))",
        "INSERT INTO holds VALUES (2)",
    ] {
        rig.database.execute(sql).await;
    }
    let settings =
        RelaySettings::default().retention(Retention::default().completed(Duration::ZERO));
    let relay = rig.relay().with_settings(settings);
    let running = Running::start(relay.destination("sink", sink.clone())).await;
    rig.wait_for_count("outbox", 1).await;
    rig.wait_for_count("outbox WHERE status = 'COMPLETED'", 1)
        .await;
    running.stop().await;
    assert_eq!(sink.accepted("a"), "a1 a2");
}

async fn a_broken_archive_stops_no_other_clean_up(backend: Backend) {
    let (rig, clock) = Rig::with_clock(backend).await;
    let sink = Sink::failing("alone1 holder1", Permanent);
    rig.save(messages("alone1 holder1 holder2")).await;
    drain(rig.relay().destination("sink", sink.clone())).await;
    rig.database
        .execute("ALTER TABLE outbox_archive DROP COLUMN routed_to")
        .await;
    clock.advance(8 * DAY);

    // Only the clean-up finds that a queue's first message has been deleted by hand.
    rig.database
        .execute("DELETE FROM outbox WHERE id = 2")
        .await;
    let running = Running::start(rig.relay().destination("sink", sink.clone())).await;
    sink.wait_for(1).await;
    running.stop().await;
    assert_eq!(sink.accepted(""), "holder2");
    rig.wait_for("alone", &[(Failed, 1)]).await;
}
