//! The changes that the engine has decided on, and the store has not been given yet.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{Change, Outcome, QueueKey};

/// What the unwritten changes do to one line. Added to a row that was just read, it gives the
/// line's true state.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delta {
    pub appended: i64,
    pub popped: i64,
    /// Its first delivery has changed, so what was read of it is stale.
    pub rescheduled: bool,
}

/// A write's number, and its changes.
pub(crate) type Entry = (u64, Vec<Change>);

#[derive(Default)]
pub(super) struct WriteBuffer {
    changes: Vec<Change>,
    /// How many of them are not `Routed`. Without any, each of those is a completion.
    others: usize,
    deltas: FxHashMap<QueueKey, Delta>,
    /// How many writes have been handed out, and how many of them the store has confirmed.
    taken: u64,
    confirmed: u64,
    /// The writes that must be repeated, by number.
    returned: BTreeMap<u64, Vec<Change>>,
}

impl WriteBuffer {
    pub fn push(&mut self, change: Change) {
        match change {
            // A rejoin may do nothing. To count too many only keeps a message off the direct path.
            Change::Append { queue, .. } | Change::Rejoin { queue, .. } => {
                self.delta_mut(queue).appended += 1
            }
            Change::Vanished { queue, .. } | Change::Passed { queue, .. } => {
                self.delta_mut(queue).popped += 1
            }
            Change::Attempt { queue, outcome, .. } => {
                let delta = self.delta_mut(queue);
                match outcome {
                    Outcome::Starting => {}
                    Outcome::Delivered | Outcome::Release => delta.popped += 1,
                    Outcome::RetryAt(_) | Outcome::Hold => delta.rescheduled = true,
                }
            }
            Change::Routed { .. }
            | Change::Postponed { .. }
            | Change::Resumed { .. }
            | Change::Unroutable { .. } => {}
        }
        self.others += usize::from(!matches!(change, Change::Routed { .. }));
        self.changes.push(change);
    }

    fn delta_mut(&mut self, queue: QueueKey) -> &mut Delta {
        self.deltas.entry(queue).or_default()
    }

    pub fn delta(&self, queue: QueueKey) -> Delta {
        self.deltas.get(&queue).copied().unwrap_or_default()
    }

    /// The lines of the changes that are yet to be written, or to be written again.
    pub fn queues(&self) -> impl Iterator<Item = QueueKey> {
        let returned = self.returned.values().flatten().filter_map(Change::subject);
        (self.deltas.keys().copied()).chain(returned.map(|(queue, _)| queue))
    }

    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The number of the write that will carry what is pushed now.
    pub fn next_write(&self) -> u64 {
        self.taken + 1
    }

    pub fn is_confirmed(&self, write: u64) -> bool {
        self.confirmed >= write
    }

    pub fn last_confirmed(&self) -> u64 {
        self.confirmed
    }

    pub fn has_only_completions(&self) -> bool {
        self.others == 0
    }

    pub fn unconfirmed(&self) -> u64 {
        self.taken - self.confirmed
    }

    pub fn is_written(&self) -> bool {
        self.is_empty() && self.unconfirmed() == 0
    }

    pub fn take(&mut self) -> Entry {
        self.deltas.clear();
        self.others = 0;
        self.taken += 1;
        (self.taken, std::mem::take(&mut self.changes))
    }

    pub fn confirm(&mut self, write: u64) {
        self.confirmed = write;
    }

    pub fn give_back(&mut self, (write, changes): Entry) {
        self.returned.insert(write, changes);
    }

    pub fn has_returned(&self) -> bool {
        !self.returned.is_empty()
    }

    /// The write to repeat, once it is its turn.
    pub fn take_returned(&mut self) -> Option<Entry> {
        self.returned.remove_entry(&(self.confirmed + 1))
    }
}
