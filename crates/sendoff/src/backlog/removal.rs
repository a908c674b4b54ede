//! Lets go of what a removed or narrowed destination was owed.

use sendoff_core::MessageId;

use super::commands::{self, Action, BATCH, OperatorCommand};
use super::{Backlog, slot};
use crate::Status;
use crate::error::Result;
use crate::model::{DeliveryState, DestinationRow, DestinationStatus, QueueKey};
use crate::store::{Store, statuses};
use crate::time::Micros;

/// One batch of the removal of a destination.
pub(crate) struct Released {
    pub skipped: usize,
    /// Where the next batch starts.
    pub after: Option<MessageId>,
    pub is_done: bool,
}

/// Deletes some lines of a destination that is being removed, and skips some of its deliveries.
/// No relay holds it, and nothing is added to it any more.
pub(crate) async fn release(
    store: &mut impl Store,
    destination: &DestinationRow,
    after: Option<MessageId>,
    clock: Option<Micros>,
) -> Result<Released> {
    let found = store.deliveries_to(destination.id, after, BATCH).await?;
    store.begin().await?;
    store.lock().await?;
    let at = store.snapshot(None).await?.now;
    let before_first = QueueKey {
        destination: destination.id - 1,
        hash: i64::MAX,
    };
    let queues = store.page_queues(Some(before_first), BATCH).await?;
    let mut queues: Vec<_> = queues.iter().map(|queue| queue.key).collect();
    queues.retain(|queue| queue.destination == destination.id);
    store.remove_queues(&queues).await?;

    let rows: Vec<_> = found.iter().map(|row| row.message.row).collect();
    let ids: Vec<_> = found.iter().map(|row| row.message.id).collect();
    let metadata = statuses::lock_metadata(store, &rows).await?;
    let mut backlog = Backlog::read_messages(store, &ids, at).await?;
    let mut updates = Vec::new();
    for row in &found {
        let Some(meta) = metadata.iter().find(|meta| meta.key == row.message) else {
            backlog.forget(slot(row));
            continue;
        };
        backlog.release(slot(row), at);
        if row.state.is_open() && meta.record.status != Status::Pending {
            updates.push((row.message, backlog.update(row.message.id)));
        }
    }
    backlog.write(store).await?;
    let skipped = updates.len();
    statuses::write(store, updates, clock.unwrap_or(at)).await?;

    let is_done = found.len() < BATCH && queues.len() < BATCH;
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
    Ok(Released {
        skipped,
        after: ids.last().copied().or(after),
        is_done,
    })
}

/// Skips the waiting deliveries that a destination's rules no longer match, and counts them.
pub(crate) async fn skip_unmatched(
    store: &mut impl Store,
    destination: &DestinationRow,
    clock: Option<Micros>,
) -> Result<usize> {
    let (mut skipped, mut after) = (0, None);
    loop {
        let mut found = store.deliveries_to(destination.id, after, BATCH).await?;
        let Some(last) = found.last() else {
            return Ok(skipped);
        };
        after = Some(last.message.id);
        found.retain(|row| row.state == DeliveryState::Waiting);
        let rows: Vec<_> = found.iter().map(|row| row.message.row).collect();
        let mut metadata = store.metadata(&rows).await?;
        metadata.retain(|meta| !destination.rules.matches(&meta.record.message));
        let rows: Vec<_> = metadata.iter().map(|meta| meta.key.row).collect();
        if !rows.is_empty() {
            let order = OperatorCommand {
                action: Action::Skip,
                destination: Some(destination.id),
                planned_at: 0,
            };
            store.begin().await?;
            store.lock().await?;
            skipped += commands::carry_out(store, order, &rows, clock).await?.len();
            store.commit().await?;
        }
    }
}
