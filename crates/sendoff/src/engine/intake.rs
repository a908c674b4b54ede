//! The rows that the router has seen and not yet read, and when to look for more.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Now;
use crate::RelaySettings;
use crate::model::{MessageKey, PostponeReason, PostponedRow, RowId};
use crate::time::{self, MILLISECOND, Micros};

/// How many batches of row numbers one scan looks ahead.
const BATCHES_AHEAD: usize = 10;
/// The most row numbers that wait here. Only a minimum age can fill it.
const MOST_WAITING: usize = 200_000;
/// After a scan that found something, the wait is the poll interval divided by this. It doubles
/// with each scan that finds nothing.
const BUSY_POLLS: Micros = 6;
/// An old snapshot makes scans slow, so each is followed by this many times its length of rest.
const REST_FACTOR: Micros = 4;
/// So much of a scan is usual, and does not hold back one that a producer asks for.
const USUAL_SCAN: Micros = 2 * MILLISECOND;

/// A row to read, with the message that it must hold if it comes from the postponed ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Candidate {
    Pending(RowId),
    Postponed(MessageKey),
    Rejoining(MessageKey),
    /// One that no destination took, read before its time because the filters have changed.
    Unmatched(MessageKey),
}

impl Candidate {
    pub fn row(self) -> RowId {
        match self {
            Self::Pending(row) => row,
            Self::Postponed(message) | Self::Rejoining(message) | Self::Unmatched(message) => {
                message.row
            }
        }
    }
}

pub(super) struct Intake {
    /// In the order first seen, with the time at which each is old enough. A scan sees every
    /// pending row below the ones it returns, so this is a valid order of delivery.
    pending: VecDeque<(RowId, Micros)>,
    postponed: VecDeque<Candidate>,
    /// These go before all others, because they are older than the rest of their aggregates.
    unmatched: VecDeque<Candidate>,
    /// Every row from when it is seen until its routing is written, so that none is read twice.
    known: FxHashSet<RowId>,
    /// Those of them that have been written. A scan that is under way may still return them.
    recorded: Vec<RowId>,
    /// Those that were written before the next scan, which therefore should not return them.
    forgotten: FxHashSet<RowId>,
    /// When the rows that were dropped to be scanned again are old enough.
    ages: FxHashMap<RowId, Micros>,
    /// The earliest time for a scan, and whether a producer has asked for one.
    rested_at: Micros,
    is_woken: bool,
    next_scan: Micros,
    wait: Micros,
    batch: usize,
    min_age: Micros,
    poll_interval: Micros,
}

impl Intake {
    pub fn new(settings: &RelaySettings) -> Self {
        Self {
            pending: VecDeque::new(),
            postponed: VecDeque::new(),
            known: FxHashSet::default(),
            recorded: Vec::new(),
            unmatched: VecDeque::new(),
            forgotten: FxHashSet::default(),
            ages: FxHashMap::default(),
            rested_at: 0,
            is_woken: false,
            next_scan: 0,
            wait: time::span(settings.poll_interval),
            batch: settings.batch_size,
            min_age: time::span(settings.min_age),
            poll_interval: time::span(settings.poll_interval),
        }
    }

    /// When to scan next. `None` while enough rows wait.
    pub fn next_scan(&self, now: Now) -> Option<Micros> {
        let batch_is_ready = self
            .pending
            .get(self.batch - 1)
            .is_some_and(|&(_, at)| at <= now.age);
        let at = if self.is_woken {
            self.rested_at
        } else {
            self.next_scan
        };
        (!batch_is_ready && self.pending.len() < MOST_WAITING).then_some(at)
    }

    pub fn wake(&mut self) {
        self.is_woken = true;
    }

    /// Gives its limit. It starts at the lowest pending row, because a cursor would skip a late
    /// commit.
    pub fn start_scan(&mut self) -> usize {
        self.is_woken = false;
        self.known.len() + BATCHES_AHEAD * self.batch
    }

    /// Tells whether it found a row whose routing has just been written.
    pub fn scanned(&mut self, rows: &[RowId], took: Micros, now: Now) -> bool {
        let before = self.pending.len();
        let ready_at = now.age + self.min_age;
        let new = rows.iter().filter(|&&row| self.known.insert(row));
        let with_age = |&row| (row, self.ages.get(&row).copied().unwrap_or(ready_at));
        self.pending.extend(new.map(with_age));
        let mut new = self.pending.range(before..);
        let has_returned = new.any(|(row, _)| self.forgotten.contains(row));
        self.forgotten.clear();

        let found = self.pending.len() - before;
        if found < self.batch {
            self.ages.clear();
        }
        self.wait = if found > 0 {
            self.poll_interval / BUSY_POLLS
        } else {
            self.wait * 2
        }
        .min(self.poll_interval);
        let rest = if found >= self.batch {
            0
        } else {
            self.wait.max(REST_FACTOR * took)
        };
        self.next_scan = now.mono + rest;
        self.rested_at = now.mono + rest.min(REST_FACTOR * (took - USUAL_SCAN));
        has_returned
    }

    /// How many postponed rows to ask for, if any.
    pub fn postponed_limit(&self) -> Option<usize> {
        self.postponed
            .is_empty()
            .then(|| self.known.len() + self.batch)
    }

    pub fn resume(&mut self, due: &[PostponedRow]) {
        let new = due.iter().filter(|row| self.known.insert(row.message.row));
        let candidate = |row: &PostponedRow| match row.reason {
            PostponeReason::Scheduled | PostponeReason::Unmatched => {
                Candidate::Postponed(row.message)
            }
            PostponeReason::Rejoining => Candidate::Rejoining(row.message),
        };
        self.postponed.extend(new.take(self.batch).map(candidate));
    }

    /// Puts the unmatched messages before all others, in the order of their rows.
    pub fn put_first(&mut self, mut unmatched: Vec<MessageKey>) {
        // Some of them may be waiting here already, even as pending if their status is deferred.
        if !unmatched.is_empty() {
            self.restart();
        }
        unmatched.sort_unstable();
        unmatched.retain(|message| self.known.insert(message.row));
        self.unmatched
            .extend(unmatched.into_iter().map(Candidate::Unmatched));
    }

    /// Drops the rows that wait here, so that the next scan finds them again.
    pub fn restart(&mut self) {
        for candidate in self.postponed.drain(..).chain(self.unmatched.drain(..)) {
            self.known.remove(&candidate.row());
        }
        for (row, ready_at) in self.pending.drain(..) {
            self.known.remove(&row);
            self.ages.insert(row, ready_at);
        }
        self.wake();
    }

    /// The rows that are ready, in order. They stay here until [`Self::remove`].
    pub fn candidates(&self, now: Now) -> impl Iterator<Item = Candidate> {
        let postponed = self.postponed.iter().copied();
        // Half a batch at most, so that a flood of them leaves room for new messages.
        let postponed = postponed.take(self.batch.div_ceil(2));
        let pending = self
            .pending
            .iter()
            .take_while(move |&&(_, at)| at <= now.age);
        (self.unmatched.iter().copied())
            .chain(postponed)
            .chain(pending.map(|&(row, _)| Candidate::Pending(row)))
            .take(self.batch)
    }

    /// Removes the first candidate of its kind.
    pub fn remove(&mut self, candidate: Candidate) {
        match candidate {
            Candidate::Pending(_) => drop(self.pending.pop_front()),
            Candidate::Postponed(_) | Candidate::Rejoining(_) => drop(self.postponed.pop_front()),
            Candidate::Unmatched(_) => drop(self.unmatched.pop_front()),
        }
    }

    pub fn forget(&mut self, row: RowId) {
        self.known.remove(&row);
    }

    pub fn recorded(&mut self, row: RowId) {
        self.recorded.push(row);
    }

    pub fn forget_recorded(&mut self) {
        for row in self.recorded.drain(..) {
            self.known.remove(&row);
            self.forgotten.insert(row);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }
}
