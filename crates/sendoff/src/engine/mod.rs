//! Every decision that a relay makes, as plain functions of its state, an event and the time.
//! Nothing here does I/O: the loops in `relay/` do that, and report the results to [`Engine`].

mod cluster;
mod dispatch;
mod in_flight;
mod lag;
mod memory;
mod message;
mod notice;
mod round;
mod round_timer;
mod router;
mod write_buffer;

use sendoff_core::Failure;

use self::cluster::Membership;
pub(crate) use self::cluster::{StoredState, register};
pub(crate) use self::dispatch::{DestinationConfig, RateLimiter};
use self::dispatch::{Dispatchers, SendBatch};
use self::in_flight::InFlightMessages;
pub(crate) use self::memory::{MemoryLimits, MemoryShare, MemoryUsage};
pub(crate) use self::notice::Notice;
use self::round_timer::RoundTimer;
use self::router::Router;
pub(crate) use self::router::{Candidate, CandidateMessages};
use self::write_buffer::WriteBuffer;
pub(crate) use self::write_buffer::{NextWrite, NumberedWrite};
use crate::RelaySettings;
use crate::model::{QueueQuery, RelayId};
use crate::time::Micros;

/// The current time, on each of the clocks that the engine uses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// This process's monotonic clock, which times the lease, polling, probes and rate limits.
    pub mono: Micros,
    /// The database's clock, or the injected clock. Every stored time is on this clock.
    pub wall: Micros,
    /// The clock for the `min_age` setting: the injected clock, or else `mono`. `wall` will not
    /// do, because it is an estimate that jumps ahead when a slow reading is corrected.
    pub age: Micros,
}

/// Everything outside the dispatchers that a decision about a message can change.
struct Effects<'a> {
    in_flight: &'a mut InFlightMessages,
    writes: &'a mut WriteBuffer,
    notices: &'a mut Vec<Notice>,
    jitter: &'a mut fastrand::Rng,
}

/// The state of a relay for the length of one lease. It composes four parts:
///
/// - [`Membership`] has the lease, claims this relay's share of the work, and detects a failover.
/// - [`Router`] finds new messages, and puts each in a queue for every destination that it matches.
/// - [`Dispatchers`] send from those queues, decide retries and detect outages.
/// - [`WriteBuffer`] collects what the last two have decided, until it is written to the store.
///
/// A `poll_*` method returns what the caller should do next, and a `handle_*` method reports what
/// has happened. Times that are returned are on the monotonic clock unless stated otherwise.
///
/// # Calling order
///
/// Three loops drive the engine, and their calls interleave at every `await`.
///
/// **The round loop** makes one call to the store at a time. When `poll_round_time` has come, it
/// goes through these steps of `round.rs` in order, and skips a step whose `poll_*` returns nothing:
///
/// | Step | Ask | Report |
/// |---|---|---|
/// | 1. Start | | `handle_round_start`, then `poll_last_round` |
/// | 2. Write | `poll_write` | `handle_write_result` |
/// | 3. Scan | `poll_scan`, then `poll_reading_scan` | `handle_scan` |
/// | 4. Coordinate | `poll_snapshot` | `handle_snapshot` |
/// | | `poll_coordination`, `propose_claims` | `handle_cluster_state` |
/// | 5. Load the backlog | `poll_queue_queries` | `handle_due_queues`, `handle_deliveries` |
/// | 6. Route | `poll_unmatched`, `poll_postponed` | `handle_unmatched`, `handle_postponed` |
/// | | `poll_candidates`, `poll_queues_to_check` | `handle_messages` |
/// | 7. End | | `handle_round_end` |
///
/// Before step 1, a new relay joins the cluster with `propose_claims`, and a relay whose last round
/// failed calls `check_stored_state` and `handle_verified`. That is also the only time for
/// `handle_reconfiguration`, so that a round sees one set of destinations.
///
/// The write must come before the reads. A read then reflects every change to a queue from before
/// the round, and the write buffer holds exactly the changes that the read has missed.
///
/// **The send loop** calls `poll_batch` at any time, and reports every batch to
/// `handle_batch_results` or `handle_batch_cancelled`.
///
/// **The completion writers** call `poll_completions` when `poll_completions_time` has come, and
/// report to `handle_write_result`.
///
/// So a healthy message passes through `handle_scan`, `handle_messages`, `poll_batch`,
/// `handle_batch_results` and `poll_completions`.
pub(crate) struct Engine {
    membership: Membership,
    router: Router,
    dispatchers: Dispatchers,
    /// The router adds these messages, and the dispatchers complete or store them.
    in_flight: InFlightMessages,
    writes: WriteBuffer,
    timer: RoundTimer,
    notices: Vec<Notice>,
    jitter: fastrand::Rng,
}

impl Engine {
    pub fn new(
        id: RelayId,
        settings: &RelaySettings,
        destinations: &[DestinationConfig],
        seed: u64,
    ) -> Self {
        Self {
            membership: Membership::new(id, settings),
            router: Router::new(settings),
            dispatchers: Dispatchers::new(destinations, settings),
            in_flight: InFlightMessages::default(),
            writes: WriteBuffer::new(settings.batch_size),
            timer: RoundTimer::new(settings),
            notices: Vec::new(),
            jitter: fastrand::Rng::with_seed(seed),
        }
    }

    // ---- State, which any loop may read at any time

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    pub fn writes(&self) -> &WriteBuffer {
        &self.writes
    }

    /// Whether no message and no unwritten change is in memory.
    pub fn is_idle(&self) -> bool {
        self.dispatchers.is_empty() && self.router.intake.is_empty() && self.writes.is_written()
    }

    /// Whether this round has found no work, and nothing is left that a new engine would not know.
    pub fn is_quiet(&self, now: Now) -> bool {
        self.is_idle()
            && self.dispatchers.is_quiet()
            && !self.dispatchers.is_rate_limited(now)
            && !self.timer.has_found_work()
    }

    pub fn memory_usage(&self) -> MemoryUsage {
        self.dispatchers.memory_usage()
    }

    /// The limits for this round's reads.
    pub fn memory_limits(&self) -> MemoryLimits {
        self.dispatchers.memory
    }

    // ---- Events that can come at any time

    /// A producer has just committed, so the next scan should not wait for the poll interval.
    pub fn handle_wake_up(&mut self) {
        self.router.intake.wake();
    }

    /// The store has something of its own to commit behind the fence, so the next round must write.
    pub fn request_write(&mut self) {
        self.writes.request_write();
    }

    pub fn handle_renewal(&mut self, asked_at: Micros) {
        self.membership.lease.extend(asked_at);
    }

    /// From now on the relay starts no send, and reads no message.
    pub fn handle_shutdown(&mut self, now: Now) {
        self.membership.begin_shutdown(now);
    }

    pub fn poll_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    // ---- The send loop

    /// The next batch to send, if one may start now. `allowance` is asked about a destination that
    /// has a batch ready, and returns how many messages the limits that outboxes share allow.
    pub fn poll_batch(
        &mut self,
        now: Now,
        mut allowance: impl FnMut(usize) -> usize,
    ) -> Option<SendBatch> {
        if !self.membership.lease.is_valid(now) {
            return None;
        }
        // Its attempt has already been counted, so it is sent even during a shutdown.
        let isolated = self
            .dispatchers
            .take_recorded_batch(&self.writes, &mut allowance);
        if isolated.is_some() || self.membership.is_stopping() {
            return isolated;
        }
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.next_batch(&mut allowance, &mut effects, now)
    }

    /// When [`Self::poll_batch`], which has just returned `None`, will return a batch, if only time
    /// has to pass for that.
    pub fn poll_batch_time(&self, now: Now) -> Option<Micros> {
        let may_send = self.membership.lease.is_valid(now) && !self.membership.is_stopping();
        self.dispatchers.next_batch_time(now).filter(|_| may_send)
    }

    /// During a shutdown, when to cancel the sends in flight. That is at once if there are none.
    pub fn poll_sends_end(&self) -> Option<Micros> {
        let cancel_at = self.membership.cancel_sends_at()?;
        let is_sending = self.dispatchers.is_sending();
        Some(if is_sending { cancel_at } else { 0 })
    }

    /// `results` has one result for each of the batch's deliveries.
    pub fn handle_batch_results(
        &mut self,
        batch: &SendBatch,
        results: &[Result<(), Failure>],
        now: Now,
    ) {
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.handle_results(batch, results, &mut effects, now);
    }

    /// The batch was cancelled because the lease ran out, or its destination was taken out.
    pub fn handle_batch_cancelled(&mut self, batch: &SendBatch, now: Now) {
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.handle_cancelled(batch, &mut effects, now);
    }

    // ---- The completion writers

    /// When the writer numbered `writer`, of `writers` in all, should call
    /// [`Self::poll_completions`], if only time has to pass for that.
    pub fn poll_completions_time(&self, writer: u64, writers: u64) -> Option<Micros> {
        let is_for_round = self.writes.needs_round(self.membership.must_flush());
        let at = (self.writes.completions_due(writer, writers)).filter(|_| !is_for_round)?;
        // A busy group's rounds are far apart. The first completions of a batch wait for the rest.
        let waits = self.timer.peers > 0 && !self.dispatchers.is_empty();
        Some(match waits && !self.writes.are_completions_behind() {
            true => at.max(self.writes.collecting_since) + self.timer.delay_for_peers(),
            false => at,
        })
    }

    pub fn poll_completions(&mut self, now: Now) -> NumberedWrite {
        self.writes.take_completions(now)
    }

    // ---- Draining an outbox in an application's test, between steps 6 and 7

    /// Moves whatever waits for a paused destination to the backlog, so that the relay can be idle.
    pub fn unload_paused(&mut self, now: Now) {
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.unload_paused(&mut effects, now);
    }

    /// For each destination that this relay sends to: the search for the queue that is due next,
    /// and the time on the wall clock before which the destination is sent nothing.
    pub fn poll_next_due_queries(&self, now: Now) -> Vec<(QueueQuery, Micros)> {
        let dispatchers = self.dispatchers.iter();
        dispatchers.filter_map(|d| d.next_due_query(now)).collect()
    }

    /// The injected clock has jumped, and the destinations' pauses are to pass with it.
    pub fn handle_clock_jump(&mut self, by: Micros) {
        for dispatcher in &mut self.dispatchers.all {
            dispatcher.health.shorten_pause(by);
        }
    }

    // ---- Private

    fn split(&mut self) -> (&mut Router, &mut Dispatchers, Effects<'_>) {
        let effects = Effects {
            in_flight: &mut self.in_flight,
            writes: &mut self.writes,
            notices: &mut self.notices,
            jitter: &mut self.jitter,
        };
        (&mut self.router, &mut self.dispatchers, effects)
    }
}
