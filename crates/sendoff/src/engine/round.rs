//! The calls that the round loop makes, in their order. [`Engine`] has a table of the steps.

use super::cluster::Evicted;
use super::dispatch::QueuePosition;
use super::{
    Candidate, CandidateMessages, DestinationConfig, Engine, MemoryShare, NextWrite, Now,
    NumberedWrite, StoredState, lag,
};
use crate::error::{Error, ErrorKind};
use crate::model::{
    ClusterState, MessageKey, PostponedRow, QueueEntry, QueueKey, QueueQuery, QueueRow,
    ReadingScan, RelayRow, Scan, StoreSnapshot,
};
use crate::time::Micros;

impl Engine {
    // ---- Before a round

    pub fn poll_round_time(&self, now: Now) -> Micros {
        let (dispatchers, is_router) = (&self.dispatchers, self.membership.is_router());
        let earliest_poll = self.timer.earliest_poll(dispatchers);
        let mut next = (self.timer.next_poll(is_router, dispatchers)).max(earliest_poll);
        if self.writes.needs_round(self.membership.must_flush()) {
            next = next.min(self.timer.next_write(&self.writes, dispatchers));
        }
        next = next.min(self.poll_sends_end().unwrap_or(next));
        if self.wants_messages(now) {
            let intake = &self.router.intake;
            let can_read =
                !self.timer.is_waiting_for_memory && intake.candidates(now).next().is_some();
            let work = intake.next_work(now).unwrap_or(next);
            next = next.min(if can_read {
                work
            } else {
                work.max(earliest_poll)
            });
        }
        next
    }

    /// The relay's destinations have changed. Each keeps its index, and new ones follow. One that
    /// is no longer served finishes its sends, and then releases its shards.
    pub fn handle_reconfiguration(&mut self, destinations: &[DestinationConfig]) {
        self.membership.require_registration();
        self.timer.expire_snapshot();
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.reconfigure(destinations, &mut effects);
    }

    /// A destination has a new sender, which may succeed where the old one failed.
    pub fn handle_new_sender(&mut self, destination: usize, now: Now) {
        self.dispatchers.all[destination].health.probe_now(now);
    }

    /// Compares this relay's memory with the writable server. `cluster` and `snapshot` must have
    /// been read under the lock, after the write numbered `confirmed` had committed.
    pub fn check_stored_state(
        &self,
        cluster: &ClusterState,
        snapshot: &StoreSnapshot,
        confirmed: u64,
    ) -> StoredState {
        let claims = self.membership.claims(&self.dispatchers, &self.writes);
        let destinations = self.router.destinations();
        (self.membership).check_stored_state(cluster, snapshot, confirmed, &claims, destinations)
    }

    /// This relay's own commits have survived, but those of producers and operators may not have,
    /// and a new server may have given the numbers of lost rows to other messages. So the relay
    /// keeps nothing in memory but the sends in flight, and reads everything again.
    pub fn handle_verified(&mut self) {
        self.membership.begin_reload();
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.unload_all(&mut effects);
        self.router.restart();
    }

    // ---- Step 1: start

    /// `peers` is how many other relays of its group are running.
    pub fn handle_round_start(&mut self, share: MemoryShare, peers: usize, now: Now) {
        let registered = self.router.destinations().count();
        let batch_size = self.dispatchers.set_memory(share, registered, peers > 0);
        self.router.intake.set_batch_size(batch_size);
        self.writes.set_batch_size(batch_size);
        (self.timer.batch_size, self.timer.peers) = (batch_size, peers as Micros);
        self.timer.start_round(now);
        let is_check_due = self.timer.poll_lag_check(now);
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.start_round(&mut effects, now);
        if is_check_due {
            lag::store_late_messages(registered, dispatchers, &mut effects, now);
        }
    }

    /// Whether the relay is to leave after this round's write. That write then includes every
    /// acceptance that only memory knows of, so that the next relay repeats no delivery.
    /// Aggregates that no destination has accepted anything of simply stay `PENDING`.
    pub fn poll_last_round(&mut self, now: Now) -> bool {
        let is_last = self.poll_sends_end().is_some_and(|at| at <= now.mono);
        if is_last {
            let (_, dispatchers, mut effects) = self.split();
            dispatchers.store_aggregates(&mut effects, |m| m.is_accepted_anywhere());
        }
        is_last
    }

    // ---- Step 2: write

    pub fn poll_write(&mut self) -> NextWrite {
        if !self.writes.needs_round(self.membership.must_flush()) {
            return NextWrite::None;
        }
        self.timer.expire_snapshot();
        self.writes.take_for_round()
    }

    /// `has_committed` is false if the write failed, or if its reply was lost.
    pub fn handle_write_result(&mut self, write: NumberedWrite, has_committed: bool) {
        if has_committed {
            self.writes.confirm(write.number);
            self.router.intake.handle_committed(&write.changes);
        } else {
            self.writes.repeat_later(write);
        }
    }

    // ---- Step 3: scan

    /// How many pending row numbers to scan for, if a scan is due.
    pub fn poll_scan(&mut self, now: Now) -> Option<usize> {
        self.router.intake.forget_committed();
        let is_due = (self.router.intake.next_scan(now)).is_some_and(|at| at <= now.mono);
        (is_due && self.wants_messages(now)).then(|| self.router.intake.start_scan())
    }

    /// The scan that `poll_scan` has asked for, in the form that also reads the messages, if that is
    /// likely to save a statement. Messages that were read before a snapshot have to be read again.
    pub fn poll_reading_scan(&self, now: Now) -> Option<ReadingScan> {
        let bytes = self.memory_limits().read_bytes();
        let has_snapshot = self.timer.can_reuse_snapshot(&self.dispatchers, now);
        has_snapshot.then(|| self.router.intake.reading_scan(bytes))?
    }

    pub fn handle_scan(&mut self, scan: &Scan, took: Micros, now: Now) {
        if scan.version.is_some() && scan.version != self.membership.cluster_version() {
            self.timer.expire_snapshot();
        }
        // A scan that has read its messages too has done the work of two statements.
        let took = if scan.messages.is_empty() {
            took
        } else {
            took / 2
        };
        let is_pending_again = self.router.intake.handle_scan(&scan.rows, took, now);
        // Either the write was undone, which reading completions back will show, or this scan
        // came from a replica, which a snapshot will show.
        if is_pending_again {
            self.timer.expire_snapshot();
            self.writes.start_reading_back(now);
        }
    }

    // ---- Step 4: coordinate

    /// Whether this round needs a new snapshot. A round without one goes straight to step 6.
    pub fn poll_snapshot(&mut self, now: Now) -> bool {
        (self.timer).poll_snapshot(self.membership.is_router(), &self.dispatchers, now)
    }

    pub fn handle_snapshot(&mut self, snapshot: &StoreSnapshot, asked_at: Now) {
        self.timer.has_backlog = snapshot.any_queues;
        if snapshot.any_deferred {
            self.writes.start_reading_back(asked_at);
        }
    }

    /// Whether the cluster state has changed, or this relay has a change to make to it.
    pub fn poll_coordination(&self, snapshot: &StoreSnapshot) -> bool {
        (self.membership).must_coordinate(snapshot, &self.dispatchers, &self.writes)
    }

    /// Edits the cluster state, which the caller has locked and cleared of the `expired` relays.
    /// The engine itself does not change yet, because the edit may never commit.
    pub fn propose_claims(
        &self,
        cluster: &mut ClusterState,
        expired: &[RelayRow],
    ) -> Result<(), Evicted> {
        (self.membership).propose(cluster, expired, &self.dispatchers, &self.writes)
    }

    /// The proposal has committed, in a call that began at `asked_at`.
    pub fn handle_cluster_state(&mut self, cluster: &ClusterState, asked_at: Micros, now: Now) {
        self.membership.accept(cluster, asked_at, &mut self.notices);
        let has_new_routes = self.router.set_routes(cluster, &self.dispatchers);
        let assignment = |row| (row, self.membership.assignment(cluster, row));
        let assignments = cluster.registered().map(assignment).collect();
        let (_, dispatchers, mut effects) = self.split();
        dispatchers.assign(assignments, &mut effects, now);
        // The messages in flight have missed the new routes. A backfill can make up for that only
        // once they have left `PENDING`.
        if has_new_routes {
            dispatchers.store_aggregates(&mut effects, |_| true);
        }
        let published = self.membership.published();
        let is_down_elsewhere = |name: &str| self.membership.is_down_elsewhere(cluster, name);
        self.dispatchers.forget_taken_out(published);
        (self.dispatchers).report_outages(published, is_down_elsewhere, &mut self.notices);
    }

    /// The cluster state has changed again since the proposal, so the round ends early.
    pub fn handle_stale_cluster_state(&mut self) {
        self.timer.expire_snapshot();
    }

    // ---- Step 5: load the backlog. `destination` is an index into the relay's configs.

    /// The snapshot shows no stored queue at all, so there is nothing to search for.
    pub fn handle_empty_backlog(&mut self, now: Now) {
        for dispatcher in &mut self.dispatchers.all {
            (self.notices).extend(dispatcher.handle_empty_backlog(&self.writes, now));
        }
    }

    /// The searches to make, in order, until one of them yields positions to read.
    pub fn poll_queue_queries(&self, destination: usize, now: Now) -> Vec<QueueQuery> {
        if self.membership.is_stopping() {
            return Vec::new();
        }
        self.dispatchers.all[destination].queue_queries(now)
    }

    /// Returns the positions to read in the queues that a search has found.
    pub fn handle_due_queues(
        &mut self,
        destination: usize,
        query: &QueueQuery,
        found: &[QueueRow],
        now: Now,
    ) -> Vec<QueuePosition> {
        let dispatcher = &mut self.dispatchers.all[destination];
        dispatcher.handle_due_queues(query, found, &self.writes, &mut self.notices, now)
    }

    /// `found` has what is at the first `found.len()` of the positions.
    pub fn handle_deliveries(
        &mut self,
        destination: usize,
        positions: &[QueuePosition],
        found: Vec<QueueEntry>,
        now: Now,
    ) {
        self.timer.count_loaded(found.len());
        self.dispatchers.all[destination].load(positions, found, &mut self.writes, now);
    }

    // ---- Step 6: route

    /// If the routes have changed, the messages that matched no destination must be read again.
    /// Returns a time on the wall clock by which all of them are due.
    pub fn poll_unmatched(&self, now: Now) -> Option<Micros> {
        (self.router.unmatched_due_by(now)).filter(|_| self.membership.is_router())
    }

    pub fn handle_unmatched(&mut self, unmatched: Vec<MessageKey>) {
        self.router.handle_unmatched(unmatched);
    }

    /// How many postponed messages to ask for, if any are due.
    pub fn poll_postponed(&self, snapshot: &StoreSnapshot, now: Now) -> Option<usize> {
        let is_due = snapshot.first_postponed.is_some_and(|at| at <= now.wall);
        (self.router.intake.postponed_limit()).filter(|_| is_due && self.wants_messages(now))
    }

    pub fn handle_postponed(&mut self, due: &[PostponedRow]) {
        self.router.intake.handle_postponed(due);
    }

    /// The rows to read and route in this round.
    pub fn poll_candidates(&mut self, now: Now) -> Vec<Candidate> {
        if !self.timer.poll_routing_turn(&self.dispatchers) || !self.wants_messages(now) {
            return Vec::new();
        }
        self.router.intake.candidates(now).collect()
    }

    /// The queues whose stored length the router must know to route these messages, sorted.
    pub fn poll_queues_to_check(&self, messages: &CandidateMessages) -> Vec<QueueKey> {
        self.router.queues_to_check(messages, &self.dispatchers)
    }

    pub fn handle_messages(&mut self, messages: CandidateMessages, now: Now) {
        self.timer.count_routed(messages.found.len());
        self.writes.start_collecting(now);
        let (router, dispatchers, mut effects) = self.split();
        router.route(messages, dispatchers, &mut effects, now);
    }

    // ---- Step 7: end

    pub fn handle_round_end(
        &mut self,
        error: Option<&Error>,
        is_waiting_for_memory: bool,
        now: Now,
    ) {
        self.timer.is_waiting_for_memory = is_waiting_for_memory;
        self.membership.lease.count_round(error.is_some(), now);
        if let Some(error) = error {
            self.timer.expire_snapshot();
            // After anything but a lock conflict, the next connection may reach another server.
            if error.kind() != ErrorKind::Conflict {
                self.membership.require_verification();
            }
        }
    }

    // ---- Private

    /// Whether to read new messages. They stay `PENDING` while reading them would gain nothing.
    fn wants_messages(&self, now: Now) -> bool {
        self.membership.is_router()
            && !self.membership.is_stopping()
            && !self.writes.are_completions_behind()
            && self.router.has_demand(&self.dispatchers, now)
    }
}
