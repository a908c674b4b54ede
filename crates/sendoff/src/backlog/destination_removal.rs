//! Skips the deliveries that a destination will never receive, because it was removed or narrowed.

use sendoff_core::MessageId;

use super::commands::{self, Action, BATCH_SIZE, OperatorCommand};
use super::{Backlog, delivery_key};
use crate::Status;
use crate::error::Result;
use crate::model::{DeliveryState, DestinationRow, DestinationStatus, QueueKey};
use crate::store::{Store, statuses};
use crate::time::Micros;

/// The result of one batch of a destination's removal.
pub(crate) struct RemovalBatch {
    /// How many waiting or failed deliveries were skipped.
    pub skipped: usize,
    /// Where the next batch starts.
    pub after: Option<MessageId>,
    pub is_done: bool,
}

/// Does one batch of a destination's removal, in one transaction: deletes some of its queues, and
/// skips its next deliveries after `after`. The last batch marks the destination as removed.
///
/// The destination is already `Removing`, so no relay sends to it or appends to its queues. The
/// queues and the deliveries can therefore be handled in separate pages that need not match.
/// `clock` is the injected clock's time, if there is one.
pub(crate) async fn remove_batch(
    store: &mut impl Store,
    destination: &DestinationRow,
    after: Option<MessageId>,
    clock: Option<Micros>,
) -> Result<RemovalBatch> {
    let found = store
        .deliveries_to(destination.id, after, BATCH_SIZE)
        .await?;
    store.begin().await?;
    store.lock().await?;
    let at = store.snapshot(None).await?.now;
    let before_first = QueueKey {
        destination: destination.id - 1,
        hash: i64::MAX,
    };
    let queues = store.page_queues(Some(before_first), BATCH_SIZE).await?;
    let mut queues: Vec<_> = queues.iter().map(|queue| queue.key).collect();
    queues.retain(|queue| queue.destination == destination.id);
    store.remove_queues(&queues).await?;

    let rows: Vec<_> = found.iter().map(|row| row.message.row).collect();
    let ids: Vec<_> = found.iter().map(|row| row.message.id).collect();
    let metadata = statuses::lock_metadata(store, &rows).await?;
    let mut backlog = Backlog::read_messages(store, &ids, at).await?;
    let mut updates = Vec::new();
    for row in &found {
        let Some(message) = metadata.iter().find(|message| message.key == row.message) else {
            // The message has been deleted from the outbox.
            backlog.remove_delivery(delivery_key(row));
            continue;
        };
        backlog.abandon(delivery_key(row), at);
        // A message that someone has reset to `PENDING` is left for the router.
        if row.state.is_open() && message.record.status != Status::Pending {
            updates.push((row.message, backlog.status_update(row.message.id)));
        }
    }
    backlog.write(store).await?;
    let skipped = updates.len();
    statuses::write(store, updates, clock.unwrap_or(at)).await?;

    let is_done = found.len() < BATCH_SIZE && queues.len() < BATCH_SIZE;
    if is_done {
        let status = DestinationStatus::Removed;
        store
            .put_destination(&DestinationRow {
                status,
                ..destination.clone()
            })
            .await?;
    }
    store.commit().await?;
    Ok(RemovalBatch {
        skipped,
        after: ids.last().copied().or(after),
        is_done,
    })
}

/// Skips the waiting deliveries that a destination's filters no longer match, a batch to a
/// transaction. Returns how many it skipped.
pub(crate) async fn skip_unmatched(
    store: &mut impl Store,
    destination: &DestinationRow,
    clock: Option<Micros>,
) -> Result<usize> {
    let (mut skipped, mut after) = (0, None);
    loop {
        let mut found = store
            .deliveries_to(destination.id, after, BATCH_SIZE)
            .await?;
        let Some(last) = found.last() else {
            return Ok(skipped);
        };
        after = Some(last.message.id);
        found.retain(|row| row.state == DeliveryState::Waiting);
        let rows: Vec<_> = found.iter().map(|row| row.message.row).collect();
        let mut metadata = store.metadata(&rows).await?;
        metadata.retain(|message| !destination.rules.matches(&message.record.message));
        let rows: Vec<_> = metadata.iter().map(|message| message.key.row).collect();
        if !rows.is_empty() {
            let command = OperatorCommand {
                action: Action::Skip,
                destination: Some(destination.id),
                planned_at: 0,
            };
            store.begin().await?;
            store.lock().await?;
            skipped += commands::apply(store, command, &rows, clock).await?.len();
            store.commit().await?;
        }
    }
}
