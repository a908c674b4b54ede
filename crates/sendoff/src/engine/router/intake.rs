//! The row numbers that the router has found and not yet read, and when to scan for more.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Candidate;
use crate::RelaySettings;
use crate::engine::Now;
use crate::model::{Change, MessageKey, PostponeReason, PostponedRow, ReadingScan, RowId};
use crate::time::{self, MILLISECOND, Micros};

/// How many batches of new row numbers one scan can return.
const BATCHES_PER_SCAN: usize = 10;
/// The most row numbers that wait here. Only the `min_age` setting can make this many wait.
const MOST_WAITING: usize = 200_000;
/// After a scan that finds something, the wait is the poll interval divided by this. The wait then
/// doubles with each scan that finds nothing.
const BUSY_SCANS_PER_POLL: Micros = 6;
/// A long transaction elsewhere in the database makes scans slow. To limit their load, a scan that
/// finds less than a batch is followed by a rest of this many times its duration.
const REST_FACTOR: Micros = 4;
/// This much of a scan's duration is normal, and does not delay a scan that a producer asks for.
const USUAL_SCAN: Micros = 2 * MILLISECOND;
/// A scan reads its messages too while the last one found at most this many. It then has room for
/// twice as many, and has to list the known rows, which must not be more than [`FEW_KNOWN`].
const FEW_NEW: usize = 8;
const FEW_KNOWN: usize = 128;

#[derive(Default)]
pub(in crate::engine) struct Intake {
    /// New rows in the order in which they were found, each with the time at which it reaches the
    /// minimum age. This is a valid order of delivery, because a scan that returns a row also
    /// returns every pending row below it.
    pending: VecDeque<(RowId, Micros)>,
    postponed: VecDeque<Candidate>,
    /// These are routed first, because they are older than the rest of their aggregates.
    unmatched: VecDeque<Candidate>,
    /// Every row from when it is found until its routing has committed. Scans keep returning such
    /// a row, and this set keeps it from being routed twice.
    known: FxHashSet<RowId>,
    /// Known rows whose routing has committed. A scan that is under way may still return them.
    committed: Vec<RowId>,
    /// Rows whose routing committed before the next scan began, so that it should not return them.
    forgotten: Vec<RowId>,
    /// When the rows that [`Self::restart`] has dropped reach the minimum age.
    ready_times: FxHashMap<RowId, Micros>,
    /// When the next scan is due if no producer asks for it, and when it is due if one does.
    next_scan: Micros,
    next_scan_if_woken: Micros,
    is_woken: bool,
    wait: Micros,
    /// How many new rows the last scan found.
    last_found: usize,
    batch_size: usize,
    min_age: Micros,
    poll_interval: Micros,
}

impl Intake {
    pub fn new(settings: &RelaySettings) -> Self {
        Self {
            wait: time::span(settings.poll_interval),
            batch_size: settings.batch_size,
            min_age: time::span(settings.min_age),
            poll_interval: time::span(settings.poll_interval),
            ..Self::default()
        }
    }

    pub fn set_batch_size(&mut self, batch_size: usize) {
        self.batch_size = batch_size;
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// When there are next rows to read or a scan to make.
    pub fn next_work(&self, now: Now) -> Option<Micros> {
        let ready = self.candidates(now).next().map(|_| now.mono);
        ready.or(self.next_scan(now))
    }

    /// When to scan next. `None` while enough rows are waiting.
    pub fn next_scan(&self, now: Now) -> Option<Micros> {
        let last_of_batch = self.pending.get(self.batch_size - 1);
        let is_batch_ready = last_of_batch.is_some_and(|&(_, ready_at)| ready_at <= now.age);
        let at = if self.is_woken {
            self.next_scan_if_woken
        } else {
            self.next_scan
        };
        (!is_batch_ready && self.pending.len() < MOST_WAITING).then_some(at)
    }

    pub fn wake(&mut self) {
        self.is_woken = true;
    }

    /// Returns the scan's limit, which leaves room for the rows that are already known. Every scan
    /// starts at the lowest pending row, because a cursor would skip a row that commits late.
    pub fn start_scan(&mut self) -> usize {
        self.is_woken = false;
        self.known.len() + BATCHES_PER_SCAN * self.batch_size
    }

    /// The next scan in the form that also reads its messages, if those will probably be few, and
    /// can be routed at once. An idle outbox keeps to the plain scan, which is cheaper.
    pub fn reading_scan(&self, bytes: usize) -> Option<ReadingScan> {
        let is_trickle = self.wait < self.poll_interval && self.last_found <= FEW_NEW;
        let can_route = self.min_age == 0 && self.pending.is_empty();
        let limit = 2 * FEW_NEW;
        (is_trickle && can_route && self.known.len() <= FEW_KNOWN).then(|| ReadingScan {
            known: self.known.iter().copied().collect(),
            limit,
            max_bytes: bytes / limit,
        })
    }

    /// Adds the new rows of a scan. Returns true if one of them should no longer be pending,
    /// because its routing has just committed.
    pub fn handle_scan(&mut self, rows: &[RowId], took: Micros, now: Now) -> bool {
        let (before, ready_at) = (self.pending.len(), now.age + self.min_age);
        let new = rows.iter().filter(|&&row| self.known.insert(row));
        let with_time = |&row| (row, self.ready_times.get(&row).copied().unwrap_or(ready_at));
        self.pending.extend(new.map(with_time));

        let found = self.pending.len() - before;
        if found < self.batch_size {
            self.ready_times.clear();
        }
        self.schedule_scan(found, took, now);

        // New rows are nearly always above all the forgotten rows, so this set is usually empty.
        let highest = self.forgotten.iter().copied().max();
        let new = self.pending.range(before..).map(|&(row, _)| row);
        let low_rows: FxHashSet<_> = new.filter(|&row| Some(row) <= highest).collect();
        self.forgotten.drain(..).any(|row| low_rows.contains(&row))
    }

    fn schedule_scan(&mut self, found: usize, took: Micros, now: Now) {
        self.last_found = found;
        self.wait = if found > 0 {
            self.poll_interval / BUSY_SCANS_PER_POLL
        } else {
            (self.wait * 2).min(self.poll_interval)
        };
        let rest = if found >= self.batch_size {
            0
        } else {
            self.wait.max(REST_FACTOR * took)
        };
        self.next_scan = now.mono + rest;
        self.next_scan_if_woken = now.mono + rest.min(REST_FACTOR * (took - USUAL_SCAN));
    }

    /// How many postponed rows to ask for. `None` while some are still waiting here.
    pub fn postponed_limit(&self) -> Option<usize> {
        (self.postponed.is_empty()).then(|| self.known.len() + self.batch_size)
    }

    pub fn handle_postponed(&mut self, due: &[PostponedRow]) {
        let new = due.iter().filter(|row| self.known.insert(row.message.row));
        let candidate = |row: &PostponedRow| match row.reason {
            PostponeReason::Scheduled | PostponeReason::Unmatched => {
                Candidate::Postponed(row.message)
            }
            PostponeReason::Rejoining => Candidate::Rejoining(row.message),
        };
        self.postponed
            .extend(new.take(self.batch_size).map(candidate));
    }

    /// Puts the unmatched messages before all others, in the order of their rows.
    pub(super) fn handle_unmatched(&mut self, mut unmatched: Vec<MessageKey>) {
        // Some of them may be waiting here already, even as pending if their status is deferred.
        if !unmatched.is_empty() {
            self.restart();
        }
        unmatched.sort_unstable();
        unmatched.retain(|message| self.known.insert(message.row));
        (self.unmatched).extend(unmatched.into_iter().map(Candidate::Unmatched));
    }

    /// Drops the rows that are waiting here, so that they are found again.
    pub(super) fn restart(&mut self) {
        for candidate in self.postponed.drain(..).chain(self.unmatched.drain(..)) {
            self.known.remove(&candidate.row());
        }
        for (row, ready_at) in self.pending.drain(..) {
            self.known.remove(&row);
            self.ready_times.insert(row, ready_at);
        }
        self.wake();
    }

    /// Up to a batch of the rows that are ready, in order. They stay here until [`Self::remove`].
    pub fn candidates(&self, now: Now) -> impl Iterator<Item = Candidate> {
        // Half a batch at most, so that a flood of postponed messages leaves room for new ones.
        let postponed = self.postponed.iter().take(self.batch_size.div_ceil(2));
        let pending = (self.pending.iter()).take_while(move |&&(_, ready_at)| ready_at <= now.age);
        (self.unmatched.iter().chain(postponed).copied())
            .chain(pending.map(|&(row, _)| Candidate::Pending(row)))
            .take(self.batch_size)
    }

    /// Removes a candidate, which must be the first of its kind. Its row stays known.
    pub(super) fn remove(&mut self, candidate: Candidate) {
        match candidate {
            Candidate::Pending(_) => drop(self.pending.pop_front()),
            Candidate::Postponed(_) | Candidate::Rejoining(_) => drop(self.postponed.pop_front()),
            Candidate::Unmatched(_) => drop(self.unmatched.pop_front()),
        }
    }

    /// Forgets a row for which nothing will be written.
    pub(super) fn forget(&mut self, row: RowId) {
        self.known.remove(&row);
    }

    pub fn handle_committed(&mut self, changes: &[Change]) {
        for change in changes {
            if let Change::Routed { message, .. }
            | Change::Postponed { message, .. }
            | Change::Resumed { message }
            | Change::Unroutable { message, .. } = change
            {
                self.committed.push(message.row);
            }
        }
    }

    /// Forgets the rows whose routing has committed. No read may be under way.
    pub fn forget_committed(&mut self) {
        for row in &self.committed {
            self.known.remove(row);
        }
        self.forgotten.append(&mut self.committed);
    }
}
