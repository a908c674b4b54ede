//! What an operator's changes do to the backlog.
//!
//! A relay counts on the positions of what it has in memory, and only the router knows where a
//! line ends. So an operator never adds to a line, and takes only from the front of a held one,
//! which no relay has in memory.

use sendoff_core::MessageId;

use super::{Backlog, Slot, pop, wake};
use crate::error::Result;
use crate::model::DeliveryState::{Skipped, Waiting};
use crate::model::{DeliveryRow, DestinationId, MessageKey, Progress, QueueKey, QueueRow};
use crate::store::Store;
use crate::time::Micros;

impl Backlog {
    /// Reads some messages' deliveries, and the lines that those are in.
    pub async fn read_messages(
        store: &mut impl Store,
        messages: &[MessageId],
        now: Micros,
    ) -> Result<Self> {
        let deliveries = store.deliveries_of(messages).await?;
        let in_queues = deliveries.iter().filter(|row| row.position.is_some());
        let mut queues: Vec<_> = in_queues.map(|row| row.queue).collect();
        let stamp = now - queues.len() as Micros;
        queues.sort_unstable();
        queues.dedup();
        Ok(Self::new(store.queues(&queues).await?, deliveries, stamp))
    }

    /// A delivery, new if need be, with the line that it is in and the time to give that.
    fn edit(
        &mut self,
        message: MessageKey,
        destination: DestinationId,
    ) -> (&mut DeliveryRow, Option<(&mut QueueRow, Micros)>) {
        // The router finds its line when it joins one.
        let new = || {
            DeliveryRow::new(
                message,
                QueueKey {
                    destination,
                    hash: 0,
                },
            )
        };
        let row = self
            .rows
            .deliveries
            .entry((message.id, destination))
            .or_insert_with(new);
        let queue = row.position.and(self.rows.queues.get_mut(&row.queue));
        self.stamp += Micros::from(queue.is_some());
        (row, queue.map(|queue| (queue, self.stamp)))
    }

    /// Makes a delivery wait, with a fresh budget, at the place that it has or else to rejoin.
    fn revive(&mut self, message: MessageKey, destination: DestinationId) -> &mut DeliveryRow {
        let (row, queue) = self.edit(message, destination);
        match queue {
            Some((queue, now)) if row.is_first_of(queue) => wake(queue, now),
            Some(_) => {}
            None => row.position = None,
        }
        row.state = Waiting;
        row.progress = Progress {
            attempts: row.progress.attempts,
            ..Progress::default()
        };
        row
    }

    pub fn retry(&mut self, message: MessageKey, destination: DestinationId) {
        self.revive(message, destination);
    }

    pub fn replay(&mut self, message: MessageKey, destination: DestinationId, at: Micros) {
        self.reopened.insert(message.id);
        let row = self.revive(message, destination);
        (row.progress.attempts, row.error) = (0, None);
        row.marks.replays = row.marks.replays.saturating_add(1);
        row.marks.replayed_at = Some(at);
    }

    /// Tells whether its line is one that a relay may have in memory.
    pub fn skip(&mut self, message: MessageKey, destination: DestinationId, at: Micros) -> bool {
        let before = self.before.deliveries.get(&(message.id, destination));
        let queue = before.and_then(|row| self.before.queues.get(&row.queue));
        let is_held = queue.is_some_and(|queue| queue.due_at.is_none());

        let (row, queue) = self.edit(message, destination);
        (row.state, row.marks.skipped_at) = (Skipped, Some(at));
        let Some((queue, now)) = queue else {
            row.position = None;
            return false;
        };
        if row.is_first_of(queue) && is_held {
            row.position = None;
            pop(queue, now);
        } else if row.is_first_of(queue) {
            wake(queue, queue.due_at.map_or(now, |due_at| due_at.min(now)));
        }
        !is_held
    }

    /// Takes a delivery out of a line that is being deleted, and skips it if it is open.
    pub fn release(&mut self, slot: Slot, at: Micros) {
        if let Some(row) = self.rows.deliveries.get_mut(&slot) {
            row.position = None;
            if row.state.is_open() {
                (row.state, row.marks.skipped_at) = (Skipped, Some(at));
            }
        }
    }

    pub fn forget(&mut self, slot: Slot) {
        self.rows.deliveries.remove(&slot);
    }
}
