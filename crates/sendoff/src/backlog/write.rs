//! Writes a batch of a relay's changes in one transaction.
//!
//! [`complete_messages`] is the last step of a healthy message. Every other batch goes through
//! [`write_changes`]. Both are fenced: they commit only while the relay has its lease, and only once.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::{Backlog, cleanup};
use crate::Status;
use crate::error::Result;
use crate::model::{Change, MessageKey, PostponeReason, PostponedRow, RelayId, StatusUpdate};
use crate::store::{Fence, Store, statuses};
use crate::time::{self, Micros};

/// A batch of one relay's changes. It is safe to repeat after any error, because of its number.
pub(crate) struct Write {
    pub relay: RelayId,
    pub lease: Duration,
    /// One more than the number of the relay's previous write.
    pub number: u64,
    pub changes: Vec<Change>,
    /// How many deliveries a message can have, roughly.
    pub destinations: usize,
    /// Whether completed messages are deleted at once, because their retention is zero.
    pub remove_completed: bool,
    /// Whether a row must become `COMPLETED` even then. An adopted table's triggers may act on that,
    /// and a message of the log has no row until its status is written.
    pub needs_last_status: bool,
}

/// Writes changes of any kind, under the lock. Nothing is written unless the result is
/// [`Fence::Open`].
pub(crate) async fn write_changes(
    store: &mut impl Store,
    write: &Write,
    now: Micros,
) -> Result<Fence> {
    store.begin().await?;
    store.lock().await?;
    let fence = store.fence(write.relay, write.number).await?;
    if fence == Fence::Open {
        let started = Instant::now();
        let updates = write_backlog(store, write, now).await?;
        let completed = statuses::write(store, updates, now).await?;
        if write.remove_completed {
            remove(store, &completed, Status::Completed).await?;
        }
        // The fence has locked the relay's row, so the usual renewals are waiting. A long write
        // must renew the lease itself.
        if started.elapsed() > write.lease / 5 {
            store.renew(write.relay, time::span(write.lease)).await?;
        }
    }
    store.commit().await?;
    Ok(fence)
}

/// Marks a batch of healthy messages `COMPLETED`, and returns whether that committed.
///
/// Such a batch changes no queue, so it needs no lock, and several can run at once. Writes must
/// still commit in the order of their numbers. So the fence comes last, after `turn` has reported
/// that all earlier writes are committed.
///
/// If any row fails to change, nothing commits. The relay then repeats the batch with [`write_changes`],
/// which can defer that row's status. Usually this function only counts the updated rows. With
/// `reads_back` it reads them again, which also catches a trigger that undoes the update, and it
/// skips locked rows instead of waiting for them.
pub(crate) async fn complete_messages(
    store: &mut impl Store,
    write: &Write,
    reads_back: bool,
    now: Micros,
    turn: impl Future<Output = bool>,
) -> Result<bool> {
    store.begin().await?;
    store.shorten_lock_wait().await?;
    let mut updates = write_backlog(store, write, now).await?;
    // A row that is deleted while it is still pending needs no `UPDATE`.
    if write.remove_completed && !write.needs_last_status && !reads_back {
        let deleted = remove(store, &completed_by(&updates), Status::Pending).await?;
        let deleted = FxHashSet::from_iter(deleted);
        updates.retain(|(message, _)| !deleted.contains(message));
    }
    let is_written = match reads_back {
        true => (statuses::try_write(store, &updates, now).await?).is_empty(),
        false => store.update_statuses(&updates, now).await? == updates.len() as u64,
    };
    if is_written && write.remove_completed && !updates.is_empty() {
        remove(store, &completed_by(&updates), Status::Completed).await?;
    }
    let may_commit =
        is_written && turn.await && store.fence(write.relay, write.number).await? == Fence::Open;
    if may_commit {
        store.commit().await?;
    } else {
        store.close().await;
    }
    Ok(may_commit)
}

fn completed_by(updates: &[(MessageKey, StatusUpdate)]) -> Vec<MessageKey> {
    let completed = (updates.iter()).filter(|(_, update)| update.status == Status::Completed);
    completed.map(|&(message, _)| message).collect()
}

/// Deletes the messages whose rows have this status, and returns them. A completed row that cannot
/// be deleted now is left to the clean-up, which reports it.
async fn remove(
    store: &mut impl Store,
    messages: &[MessageKey],
    status: Status,
) -> Result<Vec<MessageKey>> {
    let deletion = cleanup::delete_rows(store, messages, status, None).await?;
    deletion.remove_deliveries(store).await?;
    Ok(deletion.deleted)
}

/// Applies the changes to the queues, the deliveries and the postponed messages. Returns the status
/// that each affected outbox row should now have, for the caller to write.
///
/// The changes are applied in memory and in order, so that each stored row is written once, however
/// many changes touch it. A message that is routed and joins no queue comes out as `COMPLETED`.
async fn write_backlog(
    store: &mut impl Store,
    write: &Write,
    now: Micros,
) -> Result<Vec<(MessageKey, StatusUpdate)>> {
    let mut backlog = Backlog::read(store, &write.changes, write.destinations, now).await?;
    // `None` ends a row's postponement.
    let mut postponed = BTreeMap::new();
    let mut updates = BTreeMap::new();
    for change in &write.changes {
        let mut set_status = |message: &MessageKey, status, retry_count, error| {
            updates.insert(
                *message,
                StatusUpdate {
                    retry_count,
                    error,
                    ..StatusUpdate::of(status)
                },
            );
        };
        match change {
            Change::Postponed { message, .. } | Change::Unroutable { message, .. }
                if backlog.was_skipped_meanwhile(message.id) => {}
            Change::Routed { message, to } => {
                backlog.drop_finished_deliveries(message.id);
                let update = StatusUpdate {
                    routed_to: Some(to.clone()),
                    ..backlog.status_update(message.id)
                };
                updates.insert(*message, update);
            }
            Change::Postponed {
                message,
                until,
                retry_count,
                error,
            } => {
                let row = PostponedRow {
                    message: *message,
                    due_at: *until,
                    reason: if error.is_some() {
                        PostponeReason::Unmatched
                    } else {
                        PostponeReason::Scheduled
                    },
                };
                backlog.drop_finished_deliveries(message.id);
                postponed.insert(message.row, Some(row));
                set_status(message, Status::Processing, *retry_count, error.clone());
            }
            Change::Resumed { message } => drop(postponed.insert(message.row, None)),
            Change::Unroutable {
                message,
                retry_count,
                error,
            } => {
                backlog.drop_finished_deliveries(message.id);
                postponed.insert(message.row, None);
                set_status(message, Status::Failed, *retry_count, Some(error.clone()));
            }
            _ => backlog.apply(change),
        }
    }
    // A message's deliveries decide its status, once all the changes to them are known.
    for (message, update, is_changed) in backlog.status_updates() {
        let routed_to = updates
            .remove(&message)
            .and_then(|earlier| earlier.routed_to);
        if is_changed || routed_to.is_some() {
            updates.insert(
                message,
                StatusUpdate {
                    routed_to,
                    ..update
                },
            );
        }
    }
    // Only the router can put a delivery back in its queue, and it finds such a delivery through
    // the postponed messages.
    for (message, is_new) in backlog.rejoining() {
        if is_new {
            let row = PostponedRow {
                message,
                due_at: now,
                reason: PostponeReason::Rejoining,
            };
            postponed.insert(message.row, Some(row));
        } else {
            postponed.remove(&message.row);
        }
    }
    backlog.write(store).await?;

    let ended: Vec<_> = postponed
        .iter()
        .filter(|(_, row)| row.is_none())
        .map(|(&row, _)| row)
        .collect();
    store.remove_postponed(&ended).await?;
    store
        .put_postponed(&postponed.into_values().flatten().collect::<Vec<_>>())
        .await?;
    Ok(updates.into_iter().collect())
}
