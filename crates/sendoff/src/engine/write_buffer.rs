//! The changes that the engine has decided on and the store has not yet confirmed.
//!
//! Changes are handed out in numbered writes, which commit in the order of their numbers. A write
//! of nothing but completions changes no queue, so no read depends on it, and a completion writer
//! makes it while the rounds go on. Any other write is made by a round, before its reads.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Now;
use crate::model::{Change, Outcome, QueueKey};
use crate::time::{MILLISECOND, Micros, SECOND};

/// How long changes are collected, so that one write carries many.
pub(super) const WRITE_DELAY: Micros = 25 * MILLISECOND;
/// Replaces [`WRITE_DELAY`] for a steady trickle of completions, because a write takes four
/// statements however few it carries.
const TRICKLE_DELAY: Micros = 100 * MILLISECOND;
/// This many completions are worth a write after the usual delay.
const FEW_COMPLETIONS: usize = 32;
/// Completions are a steady trickle once they have been written for this long with no pause.
const TRICKLE_AFTER: Micros = 500 * MILLISECOND;
/// How long completions are read back after a sign that one did not take effect.
const READ_BACK_TIME: Micros = 60 * SECOND;

/// Changes to commit in one transaction. The store uses the number to ignore a repeat.
pub(crate) struct NumberedWrite {
    pub number: u64,
    pub changes: Vec<Change>,
}

/// What a round must do before it reads.
pub(crate) enum NextWrite {
    None,
    /// Wait for a completion writer to finish, and ask again.
    Wait,
    /// Repeat a write that may not have committed, and ask again.
    Repeat(NumberedWrite),
    Write(NumberedWrite),
}

/// What the buffered changes do to one stored queue. Applied to a queue's row that has just been
/// read, it yields the true state of the queue.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct QueueEdits {
    pub appended: i64,
    pub popped: i64,
    /// The queue's first delivery has failed, so the due time that was read is out of date.
    pub is_rescheduled: bool,
}

#[derive(Default)]
pub(crate) struct WriteBuffer {
    batch_size: usize,
    changes: Vec<Change>,
    /// Whether every buffered change is `Routed`. With no `Append` after it, each is a completion.
    has_only_completions: bool,
    edits: FxHashMap<QueueKey, QueueEdits>,
    /// The numbers of the last write that was handed out, and of the last that has committed.
    last_taken: u64,
    last_confirmed: u64,
    /// The writes that may not have committed, by number.
    to_repeat: BTreeMap<u64, Vec<Change>>,
    completions_taken_at: Micros,
    /// When completions were first taken after the last pause.
    completions_resumed_at: Micros,
    /// When messages were last routed while the buffer was empty.
    pub(super) collecting_since: Micros,
    read_back_until: Micros,
}

impl WriteBuffer {
    pub(super) fn new(batch_size: usize) -> Self {
        Self {
            batch_size,
            has_only_completions: true,
            completions_taken_at: Micros::MIN / 2,
            ..Self::default()
        }
    }

    pub(super) fn set_batch_size(&mut self, batch_size: usize) {
        self.batch_size = batch_size;
    }

    pub(super) fn push(&mut self, change: Change) {
        if let Some((queue, _)) = change.subject() {
            let edits = self.edits.entry(queue).or_default();
            match change {
                // The store may ignore a rejoin. Counting too many is safe, because it only keeps
                // a message off the direct path.
                Change::Append { .. } | Change::Rejoin { .. } => edits.appended += 1,
                Change::Vanished { .. } | Change::Passed { .. } => edits.popped += 1,
                Change::Attempt { outcome, .. } => match outcome {
                    Outcome::Starting => {}
                    Outcome::Delivered | Outcome::Release => edits.popped += 1,
                    Outcome::RetryAt(_) | Outcome::Hold => edits.is_rescheduled = true,
                },
                Change::Routed { .. }
                | Change::Postponed { .. }
                | Change::Resumed { .. }
                | Change::Unroutable { .. } => {}
            }
        }
        self.has_only_completions &= matches!(change, Change::Routed { .. });
        self.changes.push(change);
    }

    pub(super) fn start_collecting(&mut self, now: Now) {
        if self.changes.is_empty() {
            self.collecting_since = now.mono;
        }
    }

    /// Has a round make a write even if there is no change for it to carry.
    pub(super) fn request_write(&mut self) {
        self.has_only_completions = false;
    }

    pub(super) fn edits(&self, queue: QueueKey) -> QueueEdits {
        self.edits.get(&queue).copied().unwrap_or_default()
    }

    /// The queues with changes that are yet to be written, or to be written again.
    pub(super) fn unwritten_queues(&self) -> impl Iterator<Item = QueueKey> {
        let repeated = (self.to_repeat.values().flatten()).filter_map(Change::subject);
        (self.edits.keys().copied()).chain(repeated.map(|(queue, _)| queue))
    }

    pub(super) fn has_only_completions(&self) -> bool {
        self.has_only_completions
    }

    /// Whether every change so far has committed.
    pub fn is_written(&self) -> bool {
        self.changes.is_empty() && self.unconfirmed() == 0
    }

    /// The number of the last write that has committed. All earlier writes have committed too.
    pub fn last_confirmed(&self) -> u64 {
        self.last_confirmed
    }

    /// The number of the write that will carry a change that is pushed now.
    pub(super) fn next_number(&self) -> u64 {
        self.last_taken + 1
    }

    fn unconfirmed(&self) -> u64 {
        self.last_taken - self.last_confirmed
    }

    /// Whether the next write is for a round to make. With `must_flush` even completions are, so
    /// that the round knows when the last of them has committed.
    pub(super) fn needs_round(&self, must_flush: bool) -> bool {
        !self.to_repeat.is_empty() || !self.has_only_completions || must_flush && !self.is_written()
    }

    /// Whether there is no point in waiting for more changes.
    pub(super) fn is_urgent(&self) -> bool {
        self.changes.len() >= self.batch_size || !self.to_repeat.is_empty()
    }

    pub(super) fn take_for_round(&mut self) -> NextWrite {
        match self.to_repeat.remove_entry(&(self.last_confirmed + 1)) {
            Some((number, changes)) => NextWrite::Repeat(NumberedWrite { number, changes }),
            None if self.unconfirmed() > 0 => NextWrite::Wait,
            None => NextWrite::Write(self.take()),
        }
    }

    /// Whether a full batch of completions is waiting for a writer. Reading more messages then
    /// would only add to the deliveries that a crash repeats.
    pub(super) fn are_completions_behind(&self) -> bool {
        self.has_only_completions && self.changes.len() >= self.batch_size
    }

    /// When a completion writer should take the buffer. Every writer but the first works only on
    /// full batches, so a lightly loaded relay never opens their connections.
    pub(super) fn completions_due(&self, writer: u64, writers: u64) -> Option<Micros> {
        let busy_writers = self.unconfirmed();
        if self.changes.is_empty() || busy_writers >= writers {
            None
        } else if self.are_completions_behind() {
            Some(0)
        } else {
            let is_trickle = self.changes.len() < FEW_COMPLETIONS
                && self.completions_taken_at >= self.completions_resumed_at + TRICKLE_AFTER;
            let delay = match is_trickle {
                true => TRICKLE_DELAY,
                false => WRITE_DELAY,
            };
            (writer == 0 && busy_writers == 0).then_some(self.completions_taken_at + delay)
        }
    }

    pub(super) fn take_completions(&mut self, now: Now) -> NumberedWrite {
        if now.mono > self.completions_taken_at + 2 * TRICKLE_DELAY {
            self.completions_resumed_at = now.mono;
        }
        self.completions_taken_at = now.mono;
        self.take()
    }

    fn take(&mut self) -> NumberedWrite {
        self.edits.clear();
        self.has_only_completions = true;
        self.last_taken += 1;
        NumberedWrite {
            number: self.last_taken,
            changes: std::mem::take(&mut self.changes),
        }
    }

    pub(super) fn confirm(&mut self, number: u64) {
        self.last_confirmed = number;
    }

    pub(super) fn repeat_later(&mut self, write: NumberedWrite) {
        self.to_repeat.insert(write.number, write.changes);
    }

    pub(super) fn start_reading_back(&mut self, now: Now) {
        self.read_back_until = now.mono + READ_BACK_TIME;
    }

    /// Whether a completion writer must read the rows that it has updated, to see that the update
    /// took effect. Normally it only counts them, which is cheaper.
    pub fn must_read_back(&self, now: Now) -> bool {
        now.mono < self.read_back_until
    }
}

#[cfg(test)]
mod tests {
    use sendoff_core::MessageId;

    use super::*;
    use crate::model::MessageKey;

    /// Completes a message every `gap` for ten seconds from `start`, and counts the writes.
    fn count_writes(buffer: &mut WriteBuffer, start: Micros, gap: Micros) -> usize {
        let mut writes = 0;
        for mono in (start..start + 10 * SECOND).step_by(gap as usize) {
            let (row, id) = (mono, MessageId::generate());
            let (message, to) = (MessageKey { row, id }, Vec::new());
            buffer.push(Change::Routed { message, to });
            if buffer.completions_due(0, 1).is_some_and(|at| at <= mono) {
                let (wall, age) = (mono, mono);
                let write = buffer.take_completions(Now { mono, wall, age });
                buffer.confirm(write.number);
                writes += 1;
            }
        }
        writes
    }

    #[test]
    fn only_a_steady_trickle_of_completions_waits_longer() {
        let mut buffer = WriteBuffer::new(1000);
        // The first half second has 21 writes, and each later second has 10.
        assert_eq!(count_writes(&mut buffer, 0, 5 * MILLISECOND), 21 + 94);
        let after_a_pause = count_writes(&mut buffer, 20 * SECOND, 5 * MILLISECOND);
        assert_eq!(after_a_pause, 21 + 94);
        assert_eq!(count_writes(&mut buffer, 40 * SECOND, MILLISECOND / 2), 400);
    }
}
