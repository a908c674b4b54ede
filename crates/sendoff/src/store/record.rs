//! Records a relay's changes, in one fenced transaction.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::backlog::Backlog;
use super::{Fence, Store, Summary, cleanup};
use crate::Status;
use crate::error::Result;
use crate::model::{Change, MessageKey, PostponedRow, Reason, RelayId};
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
        apply(store, write, now).await?;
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
/// committed, so that several can do their work at once. Tells whether it committed.
pub(crate) async fn complete(
    store: &mut impl Store,
    write: &Write,
    now: Micros,
    turn: impl Future<Output = bool>,
) -> Result<bool> {
    store.begin().await?;
    apply(store, write, now).await?;
    let may_commit = turn.await && store.fence(write.relay, write.number).await? == Fence::Open;
    if may_commit {
        store.commit().await?;
    } else {
        store.close().await;
    }
    Ok(may_commit)
}

async fn apply(store: &mut impl Store, write: &Write, now: Micros) -> Result<()> {
    let mut backlog = Backlog::read(store, &write.changes, now).await?;
    let mut postponed = BTreeMap::new();
    let mut summaries = BTreeMap::new();
    for change in &write.changes {
        let mut summarize = |message: &MessageKey, status, retry_count, error| {
            summaries.insert(
                *message,
                Summary {
                    status,
                    retry_count,
                    error,
                    routed_to: None,
                },
            );
        };
        match change {
            Change::Postponed { message, .. } | Change::Unroutable { message, .. }
                if backlog.is_overtaken(message.id) => {}
            Change::Routed { message, to } => {
                backlog.forget_finished(message.id);
                let summary = Summary {
                    routed_to: Some(to.clone()),
                    ..backlog.summary(message.id)
                };
                summaries.insert(*message, summary);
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
                        Reason::Unmatched
                    } else {
                        Reason::Scheduled
                    },
                };
                backlog.forget_finished(message.id);
                postponed.insert(message.row, Some(row));
                summarize(message, Status::Processing, *retry_count, error.clone());
            }
            Change::Resumed { message } => drop(postponed.insert(message.row, None)),
            Change::Unroutable {
                message,
                retry_count,
                error,
            } => {
                backlog.forget_finished(message.id);
                postponed.insert(message.row, None);
                summarize(message, Status::Failed, *retry_count, Some(error.clone()));
            }
            _ => backlog.apply(change),
        }
    }
    for (message, summary, is_changed) in backlog.summaries() {
        let routed_to = summaries
            .remove(&message)
            .and_then(|earlier| earlier.routed_to);
        if is_changed || routed_to.is_some() {
            summaries.insert(
                message,
                Summary {
                    routed_to,
                    ..summary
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
                reason: Reason::Rejoining,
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

    let summaries: Vec<_> = summaries.into_iter().collect();
    store.summarize(&summaries, now).await?;
    if write.remove_completed {
        let completed = summaries
            .iter()
            .filter(|(_, summary)| summary.status == Status::Completed);
        let completed: Vec<_> = completed.map(|&(message, _)| message).collect();
        cleanup::remove(store, &completed, Status::Completed, None).await?;
    }
    Ok(())
}
