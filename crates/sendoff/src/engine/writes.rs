//! Who writes the journal, and when. Writes are numbered, and commit in that order.
//!
//! A journal of nothing but completions changes no line, so no read depends on it, and a lane
//! writes it beside the rounds. Any other is written by a round, before its reads.

use super::write_buffer::Entry;
use super::{Engine, Now};
use crate::model::Change;
use crate::time::{MILLISECOND, Micros, SECOND};

/// How long changes gather for one write.
pub(super) const GATHER: Micros = 25 * MILLISECOND;

/// How long completions are read back after one may not have taken effect.
const DISTRUST: Micros = 60 * SECOND;

/// What a round must do before it reads.
pub(crate) enum NextWrite {
    None,
    /// Wait for a lane to end its write.
    Wait,
    /// Write again what may not have committed, and ask again.
    Repeat(Entry),
    Write(Entry),
}

impl Engine {
    /// Whether the next write is a round's. A stopping or recovering relay's all are, so that it
    /// knows when the last has committed.
    pub(super) fn round_must_write(&self) -> bool {
        let write_buffer = &self.write_buffer;
        write_buffer.has_returned()
            || !write_buffer.has_only_completions()
            || (self.is_stopping() || self.is_recovering()) && !write_buffer.is_written()
    }

    pub fn next_write(&mut self) -> NextWrite {
        if !self.round_must_write() {
            return NextWrite::None;
        }
        self.distrust_snapshot();
        match self.write_buffer.take_returned() {
            Some(entry) => NextWrite::Repeat(entry),
            None if self.write_buffer.unconfirmed() > 0 => NextWrite::Wait,
            None => NextWrite::Write(self.write_buffer.take()),
        }
    }

    /// When one of the lanes should take the journal, if time alone can bring that about. All but
    /// the first work only under load, so a quiet relay never opens their connections.
    pub fn completions_due(&self, lane: u64, lanes: u64) -> Option<Micros> {
        let (write_buffer, busy) = (&self.write_buffer, self.write_buffer.unconfirmed());
        if write_buffer.is_empty() || self.round_must_write() || busy >= lanes {
            None
        } else if self.lanes_are_behind() {
            Some(0)
        } else {
            (lane == 0 && busy == 0).then_some(self.last_completions + GATHER)
        }
    }

    pub fn take_completions(&mut self, now: Now) -> Entry {
        self.last_completions = now.mono;
        self.write_buffer.take()
    }

    /// Whether a batch waits for a lane. To read on would only add to what a crash repeats.
    pub(super) fn lanes_are_behind(&self) -> bool {
        self.write_buffer.has_only_completions()
            && self.write_buffer.len() >= self.settings.batch_size
    }

    /// Makes the lanes read their completions back for a while.
    pub fn distrust_completions(&mut self, now: Now) {
        self.reads_back_until = now.mono + DISTRUST;
    }

    pub fn reads_back(&self, now: Now) -> bool {
        now.mono < self.reads_back_until
    }

    /// Whether every write before this one has committed.
    pub fn is_next_write(&self, number: u64) -> bool {
        self.write_buffer.is_confirmed(number - 1)
    }

    pub fn recorded(&mut self, (number, changes): Entry) {
        self.write_buffer.confirm(number);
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
        self.write_buffer.give_back(entry);
    }
}
