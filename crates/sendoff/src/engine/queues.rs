//! One destination's lines, as far as they are in memory.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sendoff_core::SavedMessage;
use sha2::{Digest, Sha256};

use super::in_flight::Ticket;
use crate::model::{MessageKey, MessageRow, Progress, RowId};

/// A message in memory, shared by its destinations.
#[derive(Clone)]
pub(super) struct LoadedMessage {
    pub key: MessageKey,
    pub message: Arc<SavedMessage>,
    pub aggregate: i64,
    pub bytes: usize,
    pub defect: Option<Arc<str>>,
}

impl LoadedMessage {
    pub fn new(row: MessageRow) -> Self {
        Self {
            key: row.key(),
            aggregate: queue_hash(&row.record.message, true),
            bytes: if row.omitted { 0 } else { row.bytes },
            defect: row.defect.map(Arc::from),
            message: Arc::new(row.record.message),
        }
    }

    pub fn queue_hash(&self, ordered: bool) -> i64 {
        if ordered {
            self.aggregate
        } else {
            queue_hash(&self.message, false)
        }
    }
}

/// This is stored, so it must never change. Two aggregates with one hash merely share a line.
fn queue_hash(message: &SavedMessage, ordered: bool) -> i64 {
    let mut hash = Sha256::new();
    if ordered {
        hash.update(message.aggregate_type());
        hash.update([0xff]); // No UTF-8 text has this byte.
        hash.update(message.aggregate_id());
    } else {
        hash.update(message.id().as_u128().to_be_bytes());
    }
    let digest = hash.finalize();
    digest
        .iter()
        .take(8)
        .fold(0, |sum, &byte| sum << 8 | i64::from(byte))
        & i64::MAX
}

pub(super) struct Item {
    pub letter: LoadedMessage,
    pub progress: Progress,
    pub replays: u32,
    /// Its entry in the ledger. Means nothing once the item is stored.
    pub ticket: Ticket,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<Item>,
    /// The first `stored` items are the front of the stored line. The rest are on the direct
    /// path, and exist only while memory has all of the stored line.
    stored: usize,
    /// The first item is in flight.
    busy: bool,
}

#[derive(Default)]
pub(super) struct Queues {
    queues: FxHashMap<i64, Queue>,
    /// The lines that are not busy, by the row number of their first item.
    ready: BTreeSet<(RowId, i64)>,
    count: usize,
    bytes: usize,
}

impl Queues {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn hashes(&self) -> impl Iterator<Item = i64> {
        self.queues.keys().copied()
    }

    pub fn contains(&self, hash: i64) -> bool {
        self.queues.contains_key(&hash)
    }

    /// How many of a line's items are stored.
    pub fn stored(&self, hash: i64) -> usize {
        self.queues.get(&hash).map_or(0, |queue| queue.stored)
    }

    /// How many lines have stored items, and how many those are together.
    pub fn stored_totals(&self) -> (usize, usize) {
        let stored = self
            .queues
            .values()
            .map(|queue| queue.stored)
            .filter(|&n| n > 0);
        stored.fold((0, 0), |(queues, items), n| (queues + 1, items + n))
    }

    pub fn push(&mut self, hash: i64, item: Item) {
        self.count += 1;
        self.bytes += item.letter.bytes;
        let queue = self.queues.entry(hash).or_default();
        if queue.items.is_empty() {
            self.ready.insert((item.letter.key.row, hash));
        }
        queue.items.push_back(item);
    }

    /// Notes that a line's first direct item is stored now.
    pub fn mark_stored(&mut self, hash: i64) {
        if let Some(queue) = self.queues.get_mut(&hash) {
            queue.stored += 1;
        }
    }

    pub fn oldest_ready(&self) -> Option<i64> {
        self.ready.first().map(|&(_, hash)| hash)
    }

    pub fn newest_ready(&self) -> Option<i64> {
        self.ready.last().map(|&(_, hash)| hash)
    }

    pub fn first(&self, hash: i64) -> Option<&Item> {
        self.queues.get(&hash)?.items.front()
    }

    /// Marks a line's first item as in flight.
    pub fn start(&mut self, hash: i64) -> Option<&Item> {
        let queue = self.queues.get_mut(&hash)?;
        let item = queue.items.front()?;
        self.ready.remove(&(item.letter.key.row, hash));
        queue.busy = true;
        Some(item)
    }

    /// Removes the item that was in flight, tells whether it was stored, and frees the next.
    pub fn pop(&mut self, hash: i64) -> Option<(Item, bool)> {
        let queue = self.queues.get_mut(&hash)?;
        let item = queue.items.pop_front()?;
        let was_stored = queue.stored > 0;
        queue.stored -= usize::from(was_stored);
        queue.busy = false;
        self.count -= 1;
        self.bytes -= item.letter.bytes;
        match queue.items.front() {
            Some(next) => drop(self.ready.insert((next.letter.key.row, hash))),
            None => drop(self.queues.remove(&hash)),
        }
        Some((item, was_stored))
    }

    /// Forgets all of a line but an item in flight. The line must be stored.
    pub fn unload(&mut self, hash: i64) {
        let Some(queue) = self.queues.get_mut(&hash) else {
            return;
        };
        if let Some(first) = queue.items.front() {
            self.ready.remove(&(first.letter.key.row, hash));
        }
        let keep = usize::from(queue.busy);
        queue.stored = queue.stored.min(keep);
        for item in queue.items.drain(keep..) {
            self.count -= 1;
            self.bytes -= item.letter.bytes;
        }
        if keep == 0 {
            self.queues.remove(&hash);
        }
    }
}

#[cfg(test)]
mod tests {
    use sendoff_core::{Message, MessageId};

    use super::*;

    #[test]
    fn the_stored_hash_is_fixed() {
        let hash = |kind: &str, id: &str| {
            let message = Message::new(kind, id, "E", "{}");
            queue_hash(
                &SavedMessage::new(MessageId::from_u128(1), std::time::UNIX_EPOCH, message),
                true,
            )
        };
        // printf 'ORDER\xff42' | sha256sum: the first 8 bytes, less the top bit.
        assert_eq!(hash("ORDER", "42"), 0x2158_6c73_b8de_67ac);
        assert_ne!(hash("ORDER4", "2"), hash("ORDER", "42"));
    }
}
