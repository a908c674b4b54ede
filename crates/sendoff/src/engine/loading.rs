//! Decides what to read back from the backlog.

use super::dispatcher::{Dispatcher, FULL_BYTES};
use super::queues::{Item, LoadedMessage};
use super::{Engine, Notice, Now};
use crate::model::{
    Change, DeliveryState, QueueEntry, QueueKey, QueueQuery, QueueRow, QueueSearch,
};
use crate::time::Micros;

/// A position to read, with its line as it was when the position was chosen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub queue: QueueKey,
    pub position: i64,
    head: i64,
    due_at: Micros,
}

impl Engine {
    /// The searches to make for a destination, in order, until one gives slots to read.
    pub fn queue_queries(&self, index: usize, now: Now) -> Vec<QueueQuery> {
        let dispatcher = &self.dispatchers[index];
        let query = |search, limit| QueueQuery {
            destination: dispatcher.id,
            shards: dispatcher.active.clone(),
            search,
            due_by: now.wall,
            limit,
        };
        if self.is_stopping()
            || dispatcher.active.is_empty()
            || dispatcher.queues.bytes() >= 2 * FULL_BYTES
        {
            return Vec::new();
        }
        // Lines in memory are due too, so every limit allows for them.
        let (loaded, _) = dispatcher.queues.stored_totals();
        let health = &dispatcher.health;
        if !health.is_down() {
            let has_room = !dispatcher.behind || loaded <= dispatcher.batch_size / 2;
            let limit = loaded.max(dispatcher.batch_size) + 1;
            return has_room
                .then(|| query(QueueSearch::Oldest, limit))
                .into_iter()
                .collect();
        }
        if dispatcher.queues.oldest_ready().is_some() || !dispatcher.has_free_slot() {
            return Vec::new();
        }
        let searches = health.probe_searches(now).into_iter();
        searches.map(|search| query(search, loaded + 1)).collect()
    }

    /// Notes that the backlog is empty.
    pub fn no_queues(&mut self, now: Now) {
        for index in 0..self.dispatchers.len() {
            let dispatcher = &mut self.dispatchers[index];
            (dispatcher.behind, dispatcher.more_stored) = (false, false);
            self.nothing_stored(index, now);
        }
    }

    /// Notes that the backlog has nothing that a destination will be sent.
    fn nothing_stored(&mut self, index: usize, now: Now) {
        let dispatcher = &mut self.dispatchers[index];
        let is_empty = dispatcher.queues.count() == 0 && self.write_buffer.has_only_completions();
        if is_empty && dispatcher.health.ran_dry(now) {
            self.notices.push(Notice::RanDry { destination: index });
        }
    }

    /// The next position of a stored line that memory lacks. `None` if the line must not be read.
    fn next_position(&self, dispatcher: &Dispatcher, queue: QueueKey, head: i64) -> Option<i64> {
        let delta = self.write_buffer.delta(queue);
        let in_memory = dispatcher.queues.stored(queue.hash) as i64;
        let is_stale = delta.rescheduled || dispatcher.unsure.contains(&queue.hash);
        (dispatcher.active.contains(queue.hash) && !is_stale)
            .then(|| head + delta.popped + in_memory)
    }

    /// Chooses what to read of the lines that a query found. First deliveries come first, so
    /// that any front part of the result can be read alone.
    pub fn slots_to_read(
        &mut self,
        index: usize,
        query: &QueueQuery,
        rows: &[QueueRow],
        now: Now,
    ) -> Vec<Slot> {
        let covers_all = query.search == QueueSearch::Oldest
            && query.due_by >= self.dispatchers[index].last_retry;
        if covers_all && rows.is_empty() {
            self.nothing_stored(index, now);
        }
        let dispatcher = &self.dispatchers[index];
        let (queues, batch) = (&dispatcher.queues, dispatcher.batch_size);
        let (loaded_queues, loaded_items) = queues.stored_totals();
        let is_probe = dispatcher.health.is_down();
        let mut free_queues = if is_probe {
            1
        } else {
            batch.saturating_sub(loaded_queues)
        };
        let mut behind = rows.len() >= query.limit;

        let mut runs = Vec::new();
        for row in rows {
            let Some(start) = self
                .next_position(dispatcher, row.key, row.head)
                .filter(|&at| at < row.end())
            else {
                continue;
            };
            if !queues.contains(row.key.hash) {
                behind |= free_queues == 0;
                let Some(left) = free_queues.checked_sub(1) else {
                    continue;
                };
                free_queues = left;
            } else if is_probe {
                continue;
            }
            runs.push((row, start));
        }

        // A line's first delivery always gets in. Long runs share the room that is left.
        let has_room = !is_probe && queues.bytes() <= FULL_BYTES / 4;
        let room = if has_room {
            (2 * batch).saturating_sub(loaded_items).min(batch)
        } else {
            0
        };
        let share = (room / runs.len().max(1)).max(1);
        let mut more_stored = behind;
        let mut slots = Vec::new();
        for (row, start) in runs {
            let in_memory = queues.stored(row.key.hash);
            let wanted = if in_memory <= share / 2 {
                share - in_memory
            } else {
                0
            };
            let end = row.end().min(start + wanted as i64);
            more_stored |= end < row.end();
            let (queue, head, due_at) = (row.key, row.head, row.due_at.unwrap_or_default());
            slots.extend((start..end).map(|position| {
                (
                    position - start,
                    Slot {
                        queue,
                        position,
                        head,
                        due_at,
                    },
                )
            }));
        }
        slots.sort_by_key(|&(depth, _)| depth);

        let dispatcher = &mut self.dispatchers[index];
        dispatcher.health.searched(query, rows);
        (dispatcher.behind, dispatcher.more_stored) =
            (behind && !is_probe, more_stored && !is_probe);
        slots.into_iter().map(|(_, slot)| slot).collect()
    }

    /// Takes what was found at the first of the slots.
    pub fn load(&mut self, index: usize, slots: &[Slot], found: Vec<QueueEntry>, now: Now) {
        self.loaded_in_round += found.len();
        self.dispatchers[index].more_stored |= found.len() < slots.len();
        for (slot, (delivery, row)) in slots.iter().zip(found) {
            let Slot {
                queue, position, ..
            } = *slot;
            // Sends went on while this was read, and may have changed the line.
            if self.next_position(&self.dispatchers[index], queue, slot.head) != Some(position) {
                continue;
            }
            let dispatcher = &mut self.dispatchers[index];
            let is_out = dispatcher.health.outage().is_some();
            let is_there = (delivery.as_ref().zip(row.as_ref()))
                .is_some_and(|(delivery, row)| row.key() == delivery.message);
            match (delivery, row) {
                // Only one probe at a time is loaded for a destination that is out.
                _ if is_out
                    && (dispatcher.queues.oldest_ready().is_some()
                        || dispatcher.queues.contains(queue.hash)) => {}
                (Some(delivery), Some(row))
                    if is_there && delivery.state != DeliveryState::Skipped =>
                {
                    let item = Item {
                        letter: LoadedMessage::new(row),
                        progress: delivery.progress,
                        replays: delivery.marks.replays,
                        ticket: 0,
                    };
                    dispatcher.queues.push(queue.hash, item);
                    dispatcher.queues.mark_stored(queue.hash);
                    dispatcher.health.probe_loaded(slot.due_at, now);
                }
                // It is dropped when it reaches the front.
                _ if dispatcher.queues.contains(queue.hash) => {}
                (Some(delivery), _) if is_there => {
                    let message = delivery.message;
                    self.write_buffer.push(Change::Passed { queue, message });
                }
                (delivery, _) => {
                    let message = delivery.map(|delivery| delivery.message);
                    self.write_buffer.push(Change::Vanished {
                        queue,
                        position,
                        message,
                    });
                }
            }
        }
    }
}
