//! The messages on the direct path: routed in memory, with nothing of them stored yet.
//!
//! An aggregate's messages leave the ledger strictly in order. Otherwise a crash would route an
//! earlier one again after a later one.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::write_buffer::WriteBuffer;
use crate::model::{Change, DestinationId, MessageKey, QueueKey};

/// Numbers the ledger's entries, so that one can be found in a long aggregate.
pub(super) type Ticket = u64;

pub(super) struct Routed {
    pub message: MessageKey,
    pub was_postponed: bool,
    pub to: Vec<DestinationId>,
    /// The lines in which it has not been accepted yet.
    pub owed: Vec<QueueKey>,
}

impl Routed {
    /// Hands the message to the store, with a delivery in each line that is owed it.
    pub fn write(self, write_buffer: &mut WriteBuffer) {
        let Self { message, to, .. } = self;
        if self.was_postponed {
            write_buffer.push(Change::Resumed { message });
        }
        write_buffer.push(Change::Routed { message, to });
        for queue in self.owed {
            write_buffer.push(Change::Append { queue, message });
        }
    }
}

#[derive(Default)]
pub(super) struct InFlightMessages {
    aggregates: FxHashMap<i64, VecDeque<(Ticket, Routed)>>,
    tickets: Ticket,
    len: usize,
}

impl InFlightMessages {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn add(&mut self, aggregate: i64, routed: Routed) -> Ticket {
        self.tickets += 1;
        self.len += 1;
        self.aggregates
            .entry(aggregate)
            .or_default()
            .push_back((self.tickets, routed));
        self.tickets
    }

    /// Notes that a destination accepted a message, and writes those that this completes.
    pub fn accept(
        &mut self,
        aggregate: i64,
        ticket: Ticket,
        queue: QueueKey,
        write_buffer: &mut WriteBuffer,
    ) {
        let Entry::Occupied(mut entry) = self.aggregates.entry(aggregate) else {
            return;
        };
        let messages = entry.get_mut();
        if let Ok(index) = messages.binary_search_by_key(&ticket, |&(ticket, _)| ticket) {
            messages[index].1.owed.retain(|&owed| owed != queue);
        }
        while let Some((_, routed)) = messages.pop_front_if(|(_, routed)| routed.owed.is_empty()) {
            self.len -= 1;
            routed.write(write_buffer);
        }
        if messages.is_empty() {
            entry.remove();
        }
    }

    /// Removes all of an aggregate's messages, oldest first.
    pub fn take(&mut self, aggregate: i64) -> impl Iterator<Item = Routed> + use<> {
        let messages = self.aggregates.remove(&aggregate).unwrap_or_default();
        self.len -= messages.len();
        messages.into_iter().map(|(_, routed)| routed)
    }

    /// The aggregates that have a message for which `wanted` holds, oldest first.
    pub fn aggregates_with(&self, wanted: impl Fn(&Routed) -> bool) -> Vec<i64> {
        let mut found: Vec<_> = (self.aggregates.iter())
            .filter(|(_, messages)| messages.iter().any(|(_, routed)| wanted(routed)))
            .map(|(&aggregate, messages)| (messages.front().map(|&(ticket, _)| ticket), aggregate))
            .collect();
        found.sort_unstable();
        found.into_iter().map(|(_, aggregate)| aggregate).collect()
    }
}
