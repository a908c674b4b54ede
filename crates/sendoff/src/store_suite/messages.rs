use super::*;
use crate::model::ReadingScan;

suite!(
    a_long_run_of_rows_is_updated_without_touching_its_neighbours,
    a_late_commit_is_seen_and_never_waited_for,
    a_scan_can_read_the_messages_that_are_not_known,
    large_messages_are_read_within_a_budget,
    illegal_changes_of_status_are_refused,
    finished_messages_page_and_are_removed,
    a_locking_read_passes_over_a_locked_row,
    only_finished_messages_are_reopened,
    forgetting_deleted_rows_spares_the_others,
    emptying_the_archive_spares_the_outbox,
);

async fn a_late_commit_is_seen_and_never_waited_for(mut fixture: impl Fixture) {
    fixture.insert(MessageId::generate(), "1").await;
    if fixture.has_row_locks() {
        fixture.swap_transactions().await;
        let later = fixture.save(&["2", "3"]).await;
        let mut store = fixture.store(LEASE);
        assert_eq!(store.pending(10).await.unwrap().rows, [2, 3]);
        store.begin().await.unwrap();
        store
            .update_statuses(&all(&later[..1], &StatusUpdate::of(Status::Completed)), NOW)
            .await
            .unwrap();
        assert_eq!(
            store
                .remove_messages(&later, Status::Completed, Some(NOW))
                .await
                .unwrap(),
            later[..1]
        );
        store.commit().await.unwrap();
        drop(store);
        fixture.swap_transactions().await;
    }
    assert!(
        !fixture
            .store(LEASE)
            .pending(10)
            .await
            .unwrap()
            .rows
            .contains(&1)
    );
    fixture.commit().await;
    assert_eq!(fixture.store(LEASE).pending(1).await.unwrap().rows, [1]);
}

async fn a_scan_can_read_the_messages_that_are_not_known(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2", "3", "12345", "5", "6"]).await;
    let mut store = fixture.store(LEASE);
    let completed = all(&keys[..1], &StatusUpdate::of(Status::Completed));
    store.begin().await.unwrap();
    store.update_statuses(&completed, NOW).await.unwrap();
    store.commit().await.unwrap();

    for (known, rows, payloads) in [
        (vec![], [2, 3, 4], [Some("2"), Some("3"), None]),
        (vec![99, 3], [2, 4, 5], [Some("2"), None, Some("5")]),
    ] {
        let (limit, max_bytes) = (3, 4);
        let scan = ReadingScan {
            known,
            limit,
            max_bytes,
        };
        let found = store.pending_messages(&scan).await.unwrap();
        assert_eq!(found.is_none(), fixture.is_adopted());
        let Some(found) = found else { continue };
        assert_eq!(found.rows, rows);
        assert_eq!(found.version, store.pending(1).await.unwrap().version);
        let read =
            (found.messages.iter()).map(|it| (!it.omitted).then(|| it.record.message.payload()));
        assert_eq!(Vec::from_iter(read), payloads);
    }
}

async fn large_messages_are_read_within_a_budget(mut fixture: impl Fixture) {
    let large = format!("\"{}\"", "x".repeat(5 << 20));
    fixture.save(&["1", &large, &large, "4"]).await;
    let (mut store, mut reader) = (fixture.store(LEASE), reader::MessageReader::default());
    let sizes = |rows: Vec<Option<MessageRow>>| -> Vec<_> {
        rows.into_iter()
            .map(|row| row.map(|row| row.record.message.payload().len()))
            .collect()
    };
    let rows = reader
        .messages(&mut store, &[1, 99, 2, 3, 4])
        .await
        .unwrap();
    assert_eq!(sizes(rows), [Some(1), None, Some(large.len())]);
    let rows = reader.messages(&mut store, &[3, 4, 4]).await.unwrap();
    assert_eq!(sizes(rows), [Some(large.len()), Some(1), Some(1)]);
}

async fn illegal_changes_of_status_are_refused(mut fixture: impl Fixture) {
    use Status::{Completed, Failed, Pending, Processing};
    let keys = fixture.save(&["1"]).await;
    let mut store = fixture.store(LEASE);
    let impostor = MessageKey {
        id: MessageId::generate(),
        ..keys[0]
    };
    store
        .update_statuses(&all(&[impostor], &StatusUpdate::of(Completed)), NOW)
        .await
        .unwrap();
    assert_eq!(states(&mut store, &keys).await, [(Pending, 0)]);

    for (next, result) in [
        (Processing, Processing),
        (Pending, Processing),
        (Failed, Failed),
        (Pending, Failed),
        (Processing, Processing),
        (Completed, Completed),
        (Failed, Completed),
        (Processing, Completed),
        (Pending, Completed),
    ] {
        store
            .update_statuses(&all(&keys, &StatusUpdate::of(next)), NOW)
            .await
            .unwrap();
        assert_eq!(
            states(&mut store, &keys).await,
            [(result, 0)],
            "after {next}"
        );
    }
}

async fn finished_messages_page_and_are_removed(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2", "3", "4"]).await;
    let mut store = fixture.store(LEASE);
    let (early, late) = (NOW + 123_000, NOW + 124_000);
    let failed = StatusUpdate {
        retry_count: 3,
        error: Some("it's ? 😀".into()),
        ..StatusUpdate::of(Status::Failed)
    };
    store
        .update_statuses(&all(&keys[1..3], &failed), early)
        .await
        .unwrap();
    store
        .update_statuses(&all(&keys[..1], &failed), late)
        .await
        .unwrap();
    let record = store.messages(&[1], 100).await.unwrap().remove(0).record;
    assert_eq!(
        (record.error_message, record.processed_at),
        (failed.error, Some(time::to_system(late)))
    );

    // Each page is read by a new store, because an adopted table's rests between passes.
    let page = async |by, after| {
        let mut store = fixture.store(LEASE);
        store.finished(Status::Failed, by, after, 2).await.unwrap()
    };
    let mut in_order = [(early, keys[1]), (early, keys[2]), (late, keys[0])];
    if fixture.is_adopted() {
        // It has no index on the time, so it pages by row number.
        in_order.rotate_right(1);
    }
    assert_eq!(page(early - 1000, None).await, []);
    assert_eq!(page(late, None).await, in_order[..2]);
    assert_eq!(page(late, Some(in_order[0])).await, in_order[1..]);

    store.begin().await.unwrap();
    assert_eq!(
        store
            .remove_messages(&keys[2..], Status::Failed, None)
            .await
            .unwrap(),
        [keys[2]]
    );
    store.commit().await.unwrap();
    assert_eq!(store.message_keys(&[3, 4]).await.unwrap(), [keys[3]]);
}

async fn a_locking_read_passes_over_a_locked_row(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2"]).await;
    let mut store = fixture.store(LEASE);
    let pending = [0, 1].map(|at| (keys[at], Status::Pending));
    if fixture.has_row_locks() {
        fixture.lock_row(1).await;
    }
    let first_free = usize::from(fixture.has_row_locks());
    store.begin().await.unwrap();
    for (locking, first) in [(Locking::None, 0), (Locking::SkipLocked, first_free)] {
        let mut found = store.statuses(&[1, 2, 99], locking).await.unwrap();
        found.sort();
        assert_eq!(found, pending[first..]);
    }
}

async fn only_finished_messages_are_reopened(mut fixture: impl Fixture) {
    use Status::{Completed, Failed, Pending, Processing};
    let keys = fixture.save(&["1", "2", "3"]).await;
    let mut store = fixture.store(LEASE);
    let updates = [
        (keys[0], StatusUpdate::of(Completed)),
        (keys[1], StatusUpdate::of(Failed)),
    ];
    store.begin().await.unwrap();
    assert_eq!(store.update_statuses(&updates, NOW).await.unwrap(), 2);
    store.reopen(&keys).await.unwrap();
    store.commit().await.unwrap();
    assert_eq!(
        states(&mut store, &keys).await,
        [(Processing, 0), (Processing, 0), (Pending, 0)]
    );
    assert_eq!(store.pending(10).await.unwrap().rows, [3]);
}

async fn forgetting_deleted_rows_spares_the_others(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2"]).await;
    let mut store = fixture.store(LEASE);
    let queue = QueueKey {
        destination: 1,
        hash: 0,
    };
    let delivered = |&message| DeliveryRow {
        state: DeliveryState::Delivered,
        ..DeliveryRow::new(message, queue)
    };
    let deliveries: Vec<_> = keys.iter().map(delivered).collect();
    let completions = all(&keys, &StatusUpdate::of(Status::Completed));
    store.update_statuses(&completions, NOW).await.unwrap();
    store.put_deliveries(&deliveries).await.unwrap();
    fixture.delete_row(1).await;
    store.forget_deleted().await.unwrap();

    let mut left = store
        .deliveries_of(&[keys[0].id, keys[1].id])
        .await
        .unwrap();
    left.sort_by_key(|row| row.message);
    // Only an adopted table is expected to have a clean-up of the application's own.
    assert_eq!(left, deliveries[usize::from(fixture.is_adopted())..]);
    assert_eq!(states(&mut store, &keys).await, [(Status::Completed, 0)]);
}

async fn a_long_run_of_rows_is_updated_without_touching_its_neighbours(mut fixture: impl Fixture) {
    let keys = fixture.save(&["0"; 40]).await;
    if fixture.has_row_locks() {
        fixture.insert(MessageId::generate(), "41").await;
    }
    let mut store = fixture.store(LEASE);
    let mut updates = all(&keys[1..], &StatusUpdate::of(Status::Completed));
    updates[19].0.id = MessageId::generate();
    store.begin().await.unwrap();
    store.shorten_lock_wait().await.unwrap();
    assert_eq!(store.update_statuses(&updates, NOW).await.unwrap(), 38);
    store.commit().await.unwrap();
    assert_eq!(store.pending(100).await.unwrap().rows, [1, 21]);
}

async fn emptying_the_archive_spares_the_outbox(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2"]).await;
    let (mut store, failed) = (fixture.store(LEASE), StatusUpdate::of(Status::Failed));
    store.begin().await.unwrap();
    store
        .update_statuses(&all(&keys, &failed), NOW)
        .await
        .unwrap();
    let archived = store.remove_messages(&keys[..1], Status::Failed, Some(NOW));
    assert_eq!(archived.await.unwrap(), keys[..1]);
    store.commit().await.unwrap();

    store.remove_archived(NOW).await.unwrap();
    assert_eq!(store.message_keys(&[1, 2]).await.unwrap(), keys[1..]);
}
