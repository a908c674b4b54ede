//! What a relay's changes do to the backlog. An operator may have come between a decision and
//! its write, so each goes by the rows, and moves its line exactly as the relay expects.

use sendoff_core::MessageId;

use super::{Backlog, of, pop, slot, wake};
use crate::Status;
use crate::error::Result;
use crate::model::DeliveryState::{Delivered, Failed, Skipped, Waiting};
use crate::model::{
    Change, DeliveryRow, MessageKey, OperatorMarks, Outcome, QueueKey, QueueRow, StatusUpdate,
};
use crate::store::{Store, statuses};
use crate::time::Micros;

impl Backlog {
    pub async fn read(store: &mut impl Store, changes: &[Change], now: Micros) -> Result<Self> {
        let (mut queues, mut messages) = (Vec::new(), Vec::new());
        for (queue, message) in changes.iter().filter_map(Change::subject) {
            queues.push(queue);
            messages.extend(message);
        }
        let stamp = now - queues.len() as Micros;
        queues.sort_unstable();
        queues.dedup();
        messages.sort_unstable();
        messages.dedup();

        let named = messages
            .iter()
            .copied()
            .chain(changes.iter().filter_map(outside_queues));
        let mut ids: Vec<_> = named.map(|message| message.id).collect();
        ids.sort_unstable();
        ids.dedup();
        let (queues, deliveries) = (
            store.queues(&queues).await?,
            store.deliveries_of(&ids).await?,
        );
        let mut backlog = Self::new(queues, deliveries, stamp);
        backlog.messages = messages;

        let may_join = |change| matches!(change, &Change::Append { .. } | &Change::Resumed { .. });
        if changes.iter().any(may_join) {
            backlog.removed = store.removed_destinations().await?;
        }
        let was_skipped = |message: &MessageKey| {
            (backlog.deliveries(message.id)).any(|row| row.marks.skipped_at.is_some())
        };
        let skipped = changes.iter().filter_map(routed).filter(was_skipped);
        let rows: Vec<_> = skipped.map(|message| message.row).collect();
        // One that is `PENDING` has been reset since, and is to go like any other.
        let mut skipped = statuses::metadata(store, &rows).await?;
        skipped.retain(|meta| meta.record.status != Status::Pending);
        backlog.overtaken = skipped.iter().map(|meta| meta.key.id).collect();
        Ok(backlog)
    }

    pub fn is_overtaken(&self, message: MessageId) -> bool {
        self.overtaken.contains(&message)
    }

    pub fn apply(&mut self, change: &Change) {
        let Some((key, message)) = change.subject() else {
            return;
        };
        self.stamp += 1;
        let (now, is_removed) = (self.stamp, self.removed.contains(&key.destination));
        let queue = self
            .rows
            .queues
            .entry(key)
            .or_insert_with(|| QueueRow::empty(key));
        let slot = message.map(|message| (message.id, key.destination));
        let found = slot.and_then(|slot| self.rows.deliveries.remove(&slot));

        let kept = match (change, found) {
            (&Change::Append { message, .. }, _) if is_removed => Some(skipped(message, key, now)),
            (&Change::Append { message, .. }, found) if self.overtaken.contains(&message.id) => {
                let row = found.unwrap_or_else(|| skipped(message, key, now));
                Some(join(queue, row, now))
            }
            (&Change::Append { message, .. }, found) => {
                let row = DeliveryRow {
                    position: found
                        .filter(|row| row.queue == key)
                        .and_then(|row| row.position),
                    ..DeliveryRow::new(message, key)
                };
                Some(join(queue, row, now))
            }
            (Change::Rejoin { .. }, Some(row)) if row.is_rejoining() && !is_removed => {
                // The direct path may have completed it after the operator's change.
                self.reopened.insert(row.message.id);
                Some(join(queue, row, now))
            }
            (
                Change::Attempt {
                    outcome,
                    progress,
                    error,
                    ..
                },
                Some(mut row),
            ) if row.is_first_of(queue) => {
                row.progress = *progress;
                row.error = error.clone().or(row.error);
                conclude(queue, &mut row, *outcome, now);
                let is_plain = row.progress.attempts <= 1 && row.marks == OperatorMarks::default();
                Some(row).filter(|row| row.state != Delivered || !is_plain)
            }
            // If it has been replayed since, this leaves it waiting to rejoin.
            (Change::Passed { .. }, Some(mut row)) if row.is_first_of(queue) => {
                row.position = None;
                pop(queue, now);
                Some(row)
            }
            (&Change::Vanished { position, .. }, _)
                if position == queue.head && queue.length > 0 =>
            {
                pop(queue, now);
                None
            }
            (_, found) => found,
        };
        self.rows.deliveries.extend(slot.zip(kept));
    }

    /// Forgets how an earlier routing ended, for a message that someone has reset to `PENDING`.
    pub fn forget_finished(&mut self, message: MessageId) {
        if !self.is_overtaken(message) {
            let finished = self
                .rows
                .deliveries
                .extract_if(of(message), |_, row| row.position.is_none());
            finished.for_each(drop);
        }
    }

    /// Each message that a change named, its summary, and whether that has changed.
    pub fn updates(&self) -> impl Iterator<Item = (MessageKey, StatusUpdate, bool)> {
        self.messages.iter().map(|&message| {
            let update = self.update(message.id);
            let is_changed = update != self.before.update(message.id);
            (message, update, is_changed)
        })
    }

    /// The message of each delivery that waits to rejoin its line, and whether that is new.
    pub fn rejoining(&self) -> impl Iterator<Item = (MessageKey, bool)> {
        let waits = |row: &&DeliveryRow| {
            row.is_rejoining() && !self.removed.contains(&row.queue.destination)
        };
        self.rows.deliveries.values().filter(waits).map(|row| {
            let before = self.before.deliveries.get(&slot(row));
            (row.message, !before.is_some_and(DeliveryRow::is_rejoining))
        })
    }
}

/// The message that a change to the postponed ones is about.
fn outside_queues(change: &Change) -> Option<MessageKey> {
    match *change {
        Change::Postponed { message, .. }
        | Change::Resumed { message }
        | Change::Unroutable { message, .. } => Some(message),
        _ => None,
    }
}

/// The message whose fate the router has decided.
fn routed(change: &Change) -> Option<MessageKey> {
    match *change {
        Change::Routed { message, .. } => Some(message),
        Change::Resumed { .. } => None,
        _ => outside_queues(change),
    }
}

fn skipped(message: MessageKey, queue: QueueKey, now: Micros) -> DeliveryRow {
    let mut row = DeliveryRow::new(message, queue);
    (row.state, row.marks.skipped_at) = (Skipped, Some(now));
    row
}

/// Puts a delivery at the end of a line. One that has a place there, because someone has reset
/// its message to `PENDING`, keeps it.
fn join(queue: &mut QueueRow, mut row: DeliveryRow, now: Micros) -> DeliveryRow {
    if !row
        .position
        .is_some_and(|at| (queue.head..queue.end()).contains(&at))
    {
        row.position = Some(queue.end());
        queue.length += 1;
    }
    row.queue = queue.key;
    if row.is_first_of(queue) {
        wake(queue, now);
    }
    row
}

/// No failure undoes a skip: the line stays due, and then passes the delivery.
fn conclude(queue: &mut QueueRow, row: &mut DeliveryRow, outcome: Outcome, now: Micros) {
    row.state = match outcome {
        Outcome::Delivered => Delivered,
        _ if row.state == Skipped => Skipped,
        Outcome::Starting | Outcome::RetryAt(_) => Waiting,
        Outcome::Hold | Outcome::Release => Failed,
    };
    match outcome {
        Outcome::Delivered | Outcome::Release => {
            row.position = None;
            pop(queue, now);
        }
        _ if row.state == Skipped => {}
        Outcome::Starting => {}
        Outcome::RetryAt(at) => (queue.due_at, queue.tried) = (Some(at), true),
        Outcome::Hold => (queue.due_at, queue.tried) = (None, true),
    }
}
