//! When the next round is due, and what it writes and reads.

use super::dispatcher::Dispatcher;
use super::intake::Candidate;
use super::routing::STALL;
use super::sending::IsolatedSend;
use super::writes::GATHER;
use super::{Engine, Now};
use crate::model::{MessageKey, PostponedRow, Scan, StoreSnapshot};
use crate::time::{self, HOUR, MILLISECOND, Micros};

/// The longest time between rounds, which bounds how long a takeover goes unnoticed.
const LONGEST_GAP: Micros = 250 * MILLISECOND;
/// A quiet router looks at the roster and the backlog once in so many polls.
const POLLS_PER_SNAPSHOT: Micros = 4;
/// How long changes gather when a dispatcher waits for the round.
const GATHER_BRIEFLY: Micros = 2 * MILLISECOND;
/// While the backlog is being drained at full speed, only one round in so many routes. The
/// backlog then shrinks under any load, and the relay gets back to the direct path.
const DRAIN_ROUNDS: u32 = 4;

impl Engine {
    pub fn next_round(&self, now: Now) -> Micros {
        let has_work = self.is_router || self.dispatchers.iter().any(|d| !d.held.is_empty());
        let mut gap = match has_work {
            true if self.is_quiet() => self.polls(POLLS_PER_SNAPSHOT),
            true => self.polls(1),
            false => LONGEST_GAP,
        };
        if self.round_must_write() {
            let starved = self
                .dispatchers
                .iter()
                .any(|d| d.more_stored && d.is_hungry());
            gap = gap.min(match self.solo {
                IsolatedSend::Recording(..) => 0,
                _ if self.write_buffer.len() >= self.settings.batch_size => 0,
                _ if self.write_buffer.has_returned() => 0,
                _ if starved => GATHER_BRIEFLY,
                _ => GATHER,
            });
        }
        let mut next = self.last_round + gap;
        next = next.min(self.sends_end_at().unwrap_or(next));
        if self.wants_messages(now) {
            let waiting = self.intake.candidates(now).next().map(|_| now.mono);
            next = next.min(waiting.or(self.intake.next_scan(now)).unwrap_or(next));
        }
        next
    }

    fn polls(&self, count: Micros) -> Micros {
        (count * time::span(self.settings.poll_interval)).min(LONGEST_GAP)
    }

    /// Whether this is the router, and no destination of its own has anything to do.
    fn is_quiet(&self) -> bool {
        let rests = |d: &Dispatcher| {
            d.queues.count() == 0 && !d.behind && !d.more_stored && !d.health.is_down()
        };
        self.is_router && self.dispatchers.iter().all(rests)
    }

    /// Whether the last pulse is too old to route by. Only a quiet router's can be good enough:
    /// its scans tell the roster's version, and its lines change by its own writes.
    pub fn wants_snapshot(&mut self, now: Now) -> bool {
        let wants = now.mono >= self.quiet_until || !self.is_quiet();
        if wants {
            self.quiet_until = self.last_round + self.polls(POLLS_PER_SNAPSHOT);
        }
        wants
    }

    pub fn distrust_snapshot(&mut self) {
        self.quiet_until = Micros::MIN;
    }

    /// A producer has just committed.
    pub fn handle_wake_up(&mut self) {
        self.intake.wake();
    }

    /// Starts a round, and sheds what has held up other work for too long.
    pub fn start_round(&mut self, now: Now) {
        (self.last_round, self.loaded_in_round) = (now.mono, 0);
        let stage = self.caution_stage();
        for index in 0..self.dispatchers.len() {
            let dispatcher = &mut self.dispatchers[index];
            // The result of a send that has ended is in the journal, which this round writes.
            (dispatcher.unsure).retain(|&hash| dispatcher.queues.contains(hash));
            let oldest = dispatcher.in_flight.first().copied();
            dispatcher
                .caution
                .advance(stage, dispatcher.last_stamp, oldest, now.mono);

            dispatcher.busy_since = dispatcher
                .is_busy()
                .then(|| dispatcher.busy_since.unwrap_or(now.mono));
            let has_stalled = dispatcher
                .busy_since
                .is_some_and(|since| now.mono - since >= STALL);
            // A few long lines fill it, though it could send for other aggregates.
            let is_clogged =
                dispatcher.has_free_slot() && dispatcher.queues.oldest_ready().is_none();
            if has_stalled && is_clogged && dispatcher.is_full() {
                self.unload(index, |_| true);
            }
        }
        // Accepted messages wait in the ledger for slower ones of their aggregate.
        if self.ledger.len() > 4 * (self.dispatchers.len() + 1) * self.settings.batch_size {
            self.store_aggregates_with(|routed| routed.owed.is_empty());
        }
    }

    /// Starts the round's reads. Gives how many pending row numbers to scan for, if a scan is due.
    pub fn start_reading(&mut self, now: Now) -> Option<usize> {
        self.intake.forget_recorded();
        let is_due = self.intake.next_scan(now).is_some_and(|at| at <= now.mono);
        (is_due && self.wants_messages(now)).then(|| self.intake.start_scan())
    }

    pub fn scanned(&mut self, scan: &Scan, took: Micros, now: Now) {
        if scan.version.is_some() && scan.version != self.cluster_version {
            self.distrust_snapshot();
        }
        // The write was undone, or this scan came from a replica, which a pulse will show.
        if self.intake.scanned(&scan.rows, took, now) {
            self.distrust_snapshot();
            self.distrust_completions(now);
        }
    }

    /// If a destination may now take messages that none took before: the time by which all of
    /// those are due.
    pub fn unmatched_horizon(&self, now: Now) -> Option<Micros> {
        let longest_wait = time::span(self.settings.retry.max_backoff).max(HOUR);
        (self.is_router && self.has_new_routes).then(|| now.wall.saturating_add(longest_wait))
    }

    pub fn route_first(&mut self, unmatched: Vec<MessageKey>) {
        self.has_new_routes = false;
        self.intake.put_first(unmatched);
    }

    /// How many postponed messages to ask for, if any are due.
    pub fn postponed_limit(&self, snapshot: &StoreSnapshot, now: Now) -> Option<usize> {
        let is_due = snapshot.first_postponed.is_some_and(|at| at <= now.wall);
        self.intake
            .postponed_limit()
            .filter(|_| is_due && self.wants_messages(now))
    }

    pub fn resume(&mut self, due: &[PostponedRow]) {
        self.intake.resume(due);
    }

    /// The rows to read and route in this round.
    pub fn candidates(&mut self, now: Now) -> Vec<Candidate> {
        let more_stored = self
            .dispatchers
            .iter()
            .any(|dispatcher| dispatcher.more_stored);
        let is_draining = more_stored && self.loaded_in_round > self.settings.batch_size / 2;
        self.rounds_unrouted = if is_draining {
            (self.rounds_unrouted + 1) % DRAIN_ROUNDS
        } else {
            0
        };
        if self.rounds_unrouted > 0 || !self.wants_messages(now) {
            return Vec::new();
        }
        self.intake.candidates(now).collect()
    }
}
