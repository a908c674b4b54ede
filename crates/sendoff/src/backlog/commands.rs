//! Makes an operator's changes to messages, under the lock.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::Backlog;
use crate::Status;
use crate::error::Result;
use crate::model::{
    ClusterState, DeliveryRow, DeliveryState, DestinationId, DestinationRow, MessageKey,
    MessageMetadata, NOWHERE, PostponeReason, PostponedRow, RowId, StatusUpdate,
};
use crate::store::{Store, statuses};
use crate::time::{self, Micros, SECOND};

/// How many messages one transaction changes. Relays wait for it.
pub(crate) const BATCH: usize = 500;
/// A message that is scheduled this far ahead cannot reach a relay's memory during a transaction.
const FAR_AHEAD: Micros = 60 * SECOND;

/// What an operator can do to a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Sends the message again to the destinations where it failed, with its retry count reset.
    /// Other destinations receive nothing. A failed delivery that is holding back its aggregate
    /// keeps its position, and any other goes to the end of the aggregate's queue.
    Retry,
    /// Gives up on the message wherever it has failed or has not been delivered yet, so that the
    /// aggregate's later messages can be sent.
    ///
    /// A relay notices the skip at its next poll. An attempt that began before then may arrive.
    Skip,
    /// Sends a completed message again, with the same id, at the end of the aggregate's queue. A
    /// skipped message that is still in its queue keeps its position.
    Replay,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Retry => "retry",
            Self::Skip => "skip",
            Self::Replay => "replay",
        })
    }
}

/// What an operator asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OperatorCommand {
    pub action: Action,
    /// `None` for all.
    pub destination: Option<DestinationId>,
    /// By the database's clock. What has been replayed since is not replayed again.
    pub planned_at: Micros,
}

/// Carries an order out on those of the rows that it applies to, and gives those. The caller has
/// begun, holds the lock, and commits. `clock` is the injected clock's time.
pub(crate) async fn carry_out(
    store: &mut impl Store,
    order: OperatorCommand,
    rows: &[RowId],
    clock: Option<Micros>,
) -> Result<Vec<MessageKey>> {
    let cluster = store.cluster().await?;
    let now = clock.unwrap_or(cluster.now);
    let metadata = statuses::lock_metadata(store, rows).await?;
    let ids: Vec<_> = metadata.iter().map(|meta| meta.key.id).collect();
    let mut edit = Edit {
        order,
        cluster: &cluster,
        now,
        backlog: Backlog::read_messages(store, &ids, now).await?,
        disturbed: BTreeSet::new(),
    };

    let (mut updates, mut postponed, mut ended) = (Vec::new(), Vec::new(), Vec::new());
    for meta in &metadata {
        let update = match order.action {
            Action::Retry => edit.retry(meta),
            Action::Skip => edit.skip(meta),
            Action::Replay => edit.replay(meta),
        };
        let Some(update) = update else { continue };
        match edit.reason_to_wait(meta, &update) {
            // A skip leaves the row as it is, with its place among the others.
            Some(_) if order.action == Action::Skip => {}
            Some(reason) => postponed.push(PostponedRow {
                message: meta.key,
                due_at: scheduled_at(meta).max(now),
                reason,
            }),
            None if order.action == Action::Skip => ended.push(meta.key.row),
            None => {}
        }
        updates.push((meta.key, update));
    }

    let Edit {
        backlog, disturbed, ..
    } = edit;
    backlog.write(store).await?;
    store.remove_postponed(&ended).await?;
    store.put_postponed(&postponed).await?;
    let changed = updates.iter().map(|&(message, _)| message).collect();
    statuses::write(store, updates, now).await?;
    for row in cluster
        .registered()
        .filter(|row| disturbed.contains(&row.id))
    {
        let epoch = row.epoch + 1;
        store
            .put_destination(&DestinationRow {
                epoch,
                ..row.clone()
            })
            .await?;
    }
    if !disturbed.is_empty() {
        store.raise_version().await?;
    }
    Ok(changed)
}

/// Each action gives a message's new summary, or `None` if it does not apply.
struct Edit<'a> {
    order: OperatorCommand,
    cluster: &'a ClusterState,
    now: Micros,
    backlog: Backlog,
    /// The destinations for which a relay may have something in memory that is now skipped.
    disturbed: BTreeSet<DestinationId>,
}

impl Edit<'_> {
    fn is_meant(&self, destination: DestinationId) -> bool {
        self.order
            .destination
            .is_none_or(|only| only == destination)
    }

    fn is_registered(&self, destination: DestinationId) -> bool {
        self.cluster.registered().any(|row| row.id == destination)
    }

    /// The destinations of the order at which a message's delivery is as wanted.
    fn places(
        &self,
        meta: &MessageMetadata,
        wanted: impl Fn(&DeliveryRow) -> bool,
    ) -> Vec<DestinationId> {
        let rows = self
            .backlog
            .deliveries(meta.key.id)
            .filter(|row| wanted(row));
        let places = rows.map(|row| row.queue.destination);
        places.filter(|&place| self.is_meant(place)).collect()
    }

    /// Whether the router has yet to find destinations for an uncompleted message.
    fn is_unrouted(&self, meta: &MessageMetadata) -> bool {
        meta.record.status == Status::Pending
            || !self
                .backlog
                .deliveries(meta.key.id)
                .any(|row| row.state.is_open())
    }

    fn reason_to_wait(
        &self,
        meta: &MessageMetadata,
        update: &StatusUpdate,
    ) -> Option<PostponeReason> {
        if self
            .backlog
            .deliveries(meta.key.id)
            .any(DeliveryRow::is_rejoining)
        {
            return Some(PostponeReason::Rejoining);
        }
        let is_unmatched = update.status == Status::Processing && self.is_unrouted(meta);
        is_unmatched.then_some(PostponeReason::Unmatched)
    }

    fn retry(&mut self, meta: &MessageMetadata) -> Option<StatusUpdate> {
        let status = meta.record.status;
        if status == Status::Failed && self.is_unrouted(meta) {
            let is_meant = self.order.destination.is_none();
            return is_meant.then(|| StatusUpdate::of(Status::Processing));
        }
        let mut failed = self.places(meta, |row| row.state == DeliveryState::Failed);
        failed.retain(|&place| self.is_registered(place));
        if failed.is_empty() || matches!(status, Status::Pending | Status::Completed) {
            return None;
        }
        for place in failed {
            self.backlog.retry(meta.key, place);
        }
        Some(self.backlog.update(meta.key.id))
    }

    fn skip(&mut self, meta: &MessageMetadata) -> Option<StatusUpdate> {
        let is_unrouted = self.is_unrouted(meta);
        if meta.record.status == Status::Completed
            || is_unrouted && self.order.destination.is_some()
        {
            return None;
        }
        let mut places = self.places(meta, |row| row.state.is_open());
        let routed_to = is_unrouted.then(|| self.cluster.matching(&meta.record.message));
        if let Some(matching) = &routed_to {
            if scheduled_at(meta) < self.now + FAR_AHEAD {
                self.disturbed
                    .extend(self.cluster.registered().map(|row| row.id));
            }
            places.extend(matching);
            places.extend(matching.is_empty().then_some(NOWHERE));
            places.sort_unstable();
            places.dedup();
        }
        for &place in &places {
            if self.backlog.skip(meta.key, place, self.cluster.now) {
                self.disturbed.insert(place);
            }
        }
        let update = self.backlog.update(meta.key.id);
        (!places.is_empty()).then_some(StatusUpdate {
            routed_to,
            ..update
        })
    }

    fn replay(&mut self, meta: &MessageMetadata) -> Option<StatusUpdate> {
        let routed_to = meta.routed_to.clone().filter(|to| !to.is_empty());
        let all = match (meta.record.status, self.order.destination) {
            (Status::Completed, None) => {
                routed_to.unwrap_or_else(|| self.cluster.matching(&meta.record.message))
            }
            (Status::Pending, _) | (_, None) => return None,
            (_, Some(_)) => routed_to?,
        };
        let is_unfinished = meta.record.status != Status::Completed;
        let left_out = self.places(meta, |row| {
            is_unfinished && row.state.is_open()
                || row.marks.replayed_at >= Some(self.order.planned_at)
        });
        let mut places = all.clone();
        places.retain(|&place| {
            self.is_meant(place) && self.is_registered(place) && !left_out.contains(&place)
        });
        if places.is_empty() {
            return None;
        }
        self.backlog.forget((meta.key.id, NOWHERE));
        for place in places {
            self.backlog.replay(meta.key, place, self.cluster.now);
        }
        Some(StatusUpdate {
            routed_to: Some(all),
            ..self.backlog.update(meta.key.id)
        })
    }
}

fn scheduled_at(meta: &MessageMetadata) -> Micros {
    meta.record
        .message
        .scheduled_at()
        .map_or(0, time::from_system)
}
