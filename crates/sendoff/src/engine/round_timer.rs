//! Decides when the next round starts, and which of its reads it can skip.

use super::Now;
use super::dispatch::Dispatchers;
use super::write_buffer::{WRITE_DELAY, WriteBuffer};
use crate::RelaySettings;
use crate::time::{self, MILLISECOND, Micros};

/// The longest time between rounds, which bounds how long an expired lease goes unnoticed.
const LONGEST_GAP: Micros = 250 * MILLISECOND;
/// A quiet router checks the cluster state and the backlog once in this many poll intervals.
const POLLS_PER_SNAPSHOT: Micros = 4;
/// Replaces [`WRITE_DELAY`] while a dispatcher is waiting for the next round to load more.
const SHORT_WRITE_DELAY: Micros = 2 * MILLISECOND;
/// While the backlog is being drained at full speed, only one round in this many routes new
/// messages. The backlog then shrinks under any load, and the relay returns to the direct path.
const ROUNDS_PER_ROUTING: u32 = 4;
/// The check for a lagging destination visits every message in flight, so not every round has one.
const LAG_CHECK_INTERVAL: Micros = 100 * MILLISECOND;
/// The longest that a busy relay of a group collects completions.
const LONGEST_WRITE_DELAY: Micros = 500 * MILLISECOND;

pub(super) struct RoundTimer {
    poll_interval: Micros,
    pub batch_size: usize,
    /// How many other relays of its group are running.
    pub peers: Micros,
    /// Whether the last round left a large message unread, because there was no room for it.
    pub is_waiting_for_memory: bool,
    /// Whether the last snapshot showed any stored queue.
    pub has_backlog: bool,
    last_round: Micros,
    /// Until this time a router may reuse its last snapshot.
    snapshot_expires_at: Micros,
    /// How many deliveries this round has loaded from the backlog.
    loaded: usize,
    /// How many messages this round has routed.
    routed: usize,
    rounds_without_routing: u32,
    next_lag_check: Micros,
}

impl RoundTimer {
    pub fn new(settings: &RelaySettings) -> Self {
        Self {
            poll_interval: time::span(settings.poll_interval),
            batch_size: settings.batch_size,
            peers: 0,
            is_waiting_for_memory: false,
            has_backlog: false,
            last_round: Micros::MIN / 2,
            snapshot_expires_at: Micros::MIN,
            loaded: 0,
            routed: 0,
            rounds_without_routing: 0,
            next_lag_check: 0,
        }
    }

    pub fn start_round(&mut self, now: Now) {
        (self.last_round, self.loaded, self.routed) = (now.mono, 0, 0);
    }

    pub fn poll_lag_check(&mut self, now: Now) -> bool {
        let is_due = self.next_lag_check <= now.mono;
        if is_due {
            self.next_lag_check = now.mono + LAG_CHECK_INTERVAL;
        }
        is_due
    }

    /// When the next round starts if there is nothing to write and no scan is due.
    pub fn next_poll(&self, is_router: bool, dispatchers: &Dispatchers) -> Micros {
        if is_router && dispatchers.is_quiet() {
            self.after_polls(POLLS_PER_SNAPSHOT)
        } else if is_router || dispatchers.iter().any(|d| !d.claimed.is_empty()) {
            self.after_polls(1)
        } else {
            self.last_round + LONGEST_GAP
        }
    }

    /// The earliest time for a round that only polls. The relays of a group share a database and
    /// their destinations' limits. So while one has work that must wait for its turn, it polls less
    /// often, and all of them together cost about as much as one.
    pub fn earliest_poll(&self, dispatchers: &Dispatchers) -> Micros {
        let is_waiting = self.is_waiting_for_memory || dispatchers.has_ready_delivery();
        match is_waiting && !self.has_found_work() {
            true => self.after_polls(self.peers.max(self.is_waiting_for_memory.into())),
            false => self.last_round,
        }
    }

    /// For the same reason, such a relay collects changes for this much longer than usual.
    pub fn delay_for_peers(&self) -> Micros {
        (self.peers * WRITE_DELAY).min(LONGEST_WRITE_DELAY - WRITE_DELAY)
    }

    fn after_polls(&self, count: Micros) -> Micros {
        self.last_round + (count * self.poll_interval).min(LONGEST_GAP)
    }

    /// When the next round starts if it has something to write.
    pub fn next_write(&self, writes: &WriteBuffer, dispatchers: &Dispatchers) -> Micros {
        if dispatchers.is_waiting_for_write() || writes.is_urgent() {
            self.last_round
        } else if (dispatchers.iter()).any(|d| d.has_more_stored && d.is_running_low()) {
            self.last_round + SHORT_WRITE_DELAY
        } else if dispatchers.has_ready_delivery() {
            self.last_round + WRITE_DELAY + self.delay_for_peers()
        } else {
            self.last_round + WRITE_DELAY
        }
    }

    /// Whether a router can do without a new snapshot. Its scans report the version of the cluster
    /// state, and its queues change by its own writes. So it needs one only to load the backlog.
    pub fn can_reuse_snapshot(&self, dispatchers: &Dispatchers, now: Now) -> bool {
        now.mono < self.snapshot_expires_at
            && !dispatchers.has_stored_work()
            && (!self.has_backlog || dispatchers.is_empty())
    }

    /// Whether this round needs a new snapshot.
    pub fn poll_snapshot(&mut self, is_router: bool, dispatchers: &Dispatchers, now: Now) -> bool {
        let can_reuse = is_router && self.can_reuse_snapshot(dispatchers, now);
        if !can_reuse {
            self.snapshot_expires_at = self.after_polls(POLLS_PER_SNAPSHOT);
        }
        !can_reuse
    }

    pub fn expire_snapshot(&mut self) {
        self.snapshot_expires_at = Micros::MIN;
    }

    pub fn count_loaded(&mut self, deliveries: usize) {
        self.loaded += deliveries;
    }

    pub fn count_routed(&mut self, messages: usize) {
        self.routed += messages;
    }

    pub fn has_found_work(&self) -> bool {
        self.loaded + self.routed > 0
    }

    /// Whether this round may route new messages. Call it once in a round, after loading.
    pub fn poll_routing_turn(&mut self, dispatchers: &Dispatchers) -> bool {
        let is_draining =
            self.loaded > self.batch_size / 2 && dispatchers.iter().any(|d| d.has_more_stored);
        self.rounds_without_routing = if is_draining {
            (self.rounds_without_routing + 1) % ROUNDS_PER_ROUTING
        } else {
            0
        };
        self.rounds_without_routing == 0
    }
}
