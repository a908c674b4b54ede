//! Records a relay's changes, in one fenced transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{Backlog, cleanup};
use crate::Status;
use crate::error::Result;
use crate::model::{Change, MessageKey, PostponeReason, PostponedRow, RelayId, StatusUpdate};
use crate::store::{Fence, Store, statuses};
use crate::time::{self, Micros};

/// One write of one relay. It can be repeated after any error.
pub(crate) struct Write {
    pub relay: RelayId,
    pub lease: Duration,
    pub number: u64,
    pub changes: Vec<Change>,
    /// Retention is zero.
    pub remove_completed: bool,
}

pub(crate) async fn record(store: &mut impl Store, write: &Write, now: Micros) -> Result<Fence> {
    store.begin().await?;
    store.lock().await?;
    let fence = store.fence(write.relay, write.number).await?;
    if fence == Fence::Open {
        let started = Instant::now();
        let updates = write_backlog(store, write, now).await?;
        let completed = statuses::write(store, updates, now).await?;
        apply_retention(store, write, &completed).await?;
        // The usual renewals have been waiting for the row that the fence locked.
        if started.elapsed() > write.lease / 5 {
            store.renew(write.relay, time::span(write.lease)).await?;
        }
    }
    store.commit().await?;
    Ok(fence)
}

/// Records a write of nothing but completions, which change only rows that are the router's own
/// and so need no lock. It is fenced last, once `turn` tells that the writes before it have
/// committed, so that several can do their work at once. Tells whether it committed, which it
/// does not if any row fails to take its status: only [`record`] can defer one.
///
/// Counting the updated rows is cheapest. With `reads_back` it also notices a trigger that undoes
/// the update, and waits for no row's lock.
pub(crate) async fn complete(
    store: &mut impl Store,
    write: &Write,
    reads_back: bool,
    now: Micros,
    turn: impl Future<Output = bool>,
) -> Result<bool> {
    store.begin().await?;
    store.shorten_lock_wait().await?;
    let updates = write_backlog(store, write, now).await?;
    let is_written = match reads_back {
        true => (statuses::try_write(store, &updates, now).await?).is_empty(),
        false => store.update_statuses(&updates, now).await? == updates.len() as u64,
    };
    if is_written {
        let completed: Vec<_> = updates.iter().map(|&(message, _)| message).collect();
        apply_retention(store, write, &completed).await?;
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

/// A row that cannot be deleted now is left to the clean-up, which reports it.
async fn apply_retention(
    store: &mut impl Store,
    write: &Write,
    completed: &[MessageKey],
) -> Result<()> {
    if write.remove_completed {
        let removal = cleanup::remove_rows(store, completed, Status::Completed, None).await?;
        removal.remove_deliveries(store).await?;
    }
    Ok(())
}

/// Writes all of the changes but the statuses, and gives those.
async fn write_backlog(
    store: &mut impl Store,
    write: &Write,
    now: Micros,
) -> Result<Vec<(MessageKey, StatusUpdate)>> {
    let mut backlog = Backlog::read(store, &write.changes, now).await?;
    let mut postponed = BTreeMap::new();
    let mut updates = BTreeMap::new();
    for change in &write.changes {
        let mut update_statuses = |message: &MessageKey, status, retry_count, error| {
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
                if backlog.is_overtaken(message.id) => {}
            Change::Routed { message, to } => {
                backlog.forget_finished(message.id);
                let update = StatusUpdate {
                    routed_to: Some(to.clone()),
                    ..backlog.update(message.id)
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
                backlog.forget_finished(message.id);
                postponed.insert(message.row, Some(row));
                update_statuses(message, Status::Processing, *retry_count, error.clone());
            }
            Change::Resumed { message } => drop(postponed.insert(message.row, None)),
            Change::Unroutable {
                message,
                retry_count,
                error,
            } => {
                backlog.forget_finished(message.id);
                postponed.insert(message.row, None);
                update_statuses(message, Status::Failed, *retry_count, Some(error.clone()));
            }
            _ => backlog.apply(change),
        }
    }
    for (message, update, is_changed) in backlog.updates() {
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
    // A delivery that waits to rejoin its line always has a row that brings it to the router.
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
