//! Who writes the journal, and when. Writes are numbered, and commit in that order.
//!
//! A journal of nothing but completions changes no line, so no read depends on it, and a lane
//! writes it beside the rounds. Any other is written by a round, before its reads.

use super::journal::Entry;
use super::{Engine, Now};
use crate::model::Change;
use crate::time::{MILLISECOND, Micros};

/// How long changes gather for one write.
pub(super) const GATHER: Micros = 25 * MILLISECOND;

/// One of the connections that write completions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// The database takes one writer at a time.
    Only,
    First,
    /// Works only under load, so a quiet relay never opens it.
    Second,
}

/// What a round must do before it reads.
pub(crate) enum Duty {
    None,
    /// Wait for a lane to end its write.
    Wait,
    /// Write again what may not have committed, and ask again.
    Repeat(Entry),
    Write(Entry),
}

impl Engine {
    /// Whether the next write is a round's. A stopping relay's all are, so that it knows when
    /// the last has committed.
    pub(super) fn round_must_write(&self) -> bool {
        let journal = &self.journal;
        journal.has_returned()
            || !journal.has_only_completions()
            || self.is_stopping() && !journal.is_written()
    }

    pub fn duty(&mut self) -> Duty {
        if !self.round_must_write() {
            return Duty::None;
        }
        self.quiet_until = Micros::MIN;
        match self.journal.take_returned() {
            Some(entry) => Duty::Repeat(entry),
            None if self.journal.unconfirmed() > 0 => Duty::Wait,
            None => Duty::Write(self.journal.take()),
        }
    }

    /// When a lane should take the journal, if time alone can bring that about.
    pub fn completions_due(&self, lane: Lane) -> Option<Micros> {
        if self.journal.is_empty() || self.round_must_write() {
            return None;
        }
        let is_large = 2 * self.journal.len() >= self.settings.batch_size;
        match (lane, self.journal.unconfirmed()) {
            (_, 0) | (Lane::First | Lane::Second, 1) if is_large => Some(0),
            (Lane::Only | Lane::First, 0) => Some(self.last_completions + GATHER),
            _ => None,
        }
    }

    pub fn take_completions(&mut self, now: Now) -> Entry {
        self.last_completions = now.mono;
        self.journal.take()
    }

    /// Whether a batch waits for a lane. To read on would only add to what a crash repeats.
    pub(super) fn lanes_are_behind(&self) -> bool {
        self.journal.has_only_completions() && self.journal.len() >= self.settings.batch_size
    }

    /// Whether every write before this one has committed.
    pub fn is_next_write(&self, number: u64) -> bool {
        self.journal.is_confirmed(number - 1)
    }

    pub fn recorded(&mut self, (number, changes): Entry) {
        self.journal.confirm(number);
        for change in changes {
            if let Change::Routed { message, .. }
            | Change::Postponed { message, .. }
            | Change::Resumed { message }
            | Change::Unroutable { message, .. } = change
            {
                self.intake.recorded(message.row);
            }
        }
    }

    /// Takes back a write that may not have committed.
    pub fn not_recorded(&mut self, entry: Entry) {
        self.journal.give_back(entry);
    }
}
