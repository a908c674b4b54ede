//! Sends the queued deliveries, with one [`Dispatcher`] for each destination.
//!
//! Only the first delivery of a queue is ever in flight, so the deliveries of a batch can fail in
//! any combination without changing the order within an aggregate.
//!
//! - `batches` starts sends, and turns their results into changes for the store.
//! - `retry` decides whether and when a failed delivery is retried, with the waits from `backoff`.
//! - `outage` decides whether a failure is the message's fault, and detects and probes outages.
//! - `outage_reports` decides which relay announces an outage.
//! - `backlog_reads` loads stored queues back into `queues`, which holds the queues in memory.
//! - `crash_loop` finds a message that crashes the process.

mod backlog_reads;
mod backoff;
mod batches;
mod crash_loop;
mod dispatcher;
mod outage;
mod outage_reports;
mod queues;
mod rate_limit;
mod retry;

pub(super) use self::backlog_reads::QueuePosition;
pub(super) use self::backoff::next_attempt;
use self::batches::IsolatedSend;
pub(super) use self::batches::SendBatch;
pub(super) use self::dispatcher::Assignment;
pub(crate) use self::dispatcher::DestinationConfig;
use self::dispatcher::Dispatcher;
pub(crate) use self::rate_limit::RateLimiter;
use super::in_flight::RoutedMessage;
use super::memory::{MemoryLimits, MemoryShare, MemoryUsage};
use super::{Effects, Now};
use crate::RelaySettings;
use crate::model::{Claims, DestinationRow, QueueKey};
use crate::time::{MILLISECOND, Micros};

/// How long a busy dispatcher may hold up messages that could be sent meanwhile.
pub(super) const BUSY_PATIENCE: Micros = 250 * MILLISECOND;

/// All of a relay's dispatchers, in the order of their [`DestinationConfig`]s.
pub(super) struct Dispatchers {
    pub all: Vec<Dispatcher>,
    isolated: IsolatedSend,
    /// The dispatcher that is asked first for a batch. It changes after each isolated send, so
    /// that one destination cannot have all of those.
    first_asked: usize,
    settings: RelaySettings,
    pub memory: MemoryLimits,
}

impl Dispatchers {
    pub fn new(destinations: &[DestinationConfig], settings: &RelaySettings) -> Self {
        let configs = destinations.iter().cloned().enumerate();
        let all = configs.map(|(index, config)| Dispatcher::new(index, config, settings));
        Self {
            all: all.collect(),
            isolated: IsolatedSend::None,
            first_asked: 0,
            settings: settings.clone(),
            memory: MemoryLimits::NONE,
        }
    }

    /// Takes over changed configurations. Each destination keeps its index, and new ones follow.
    pub fn reconfigure(&mut self, destinations: &[DestinationConfig], effects: &mut Effects) {
        for (index, config) in destinations.iter().cloned().enumerate() {
            let Some(dispatcher) = self.all.get_mut(index) else {
                (self.all).push(Dispatcher::new(index, config, &self.settings));
                continue;
            };
            let is_taken_out = dispatcher.config.is_served && !config.is_served;
            dispatcher.reconfigure(config, &self.settings);
            if is_taken_out {
                self.unload(index, effects, |_| true);
            }
        }
    }

    /// Starts afresh with each destination that has been taken out, once its shards are released.
    /// An operator may now give its id to another name.
    pub fn forget_taken_out(&mut self, claims: &Claims) {
        for dispatcher in &mut self.all {
            let config = &dispatcher.config;
            if !config.is_served && !claims.shards.contains_key(&config.name) {
                *dispatcher = Dispatcher::new(dispatcher.index, config.clone(), &self.settings);
            }
        }
    }

    /// Divides the relay's share among the destinations, and returns the batch size for routing.
    /// Those that only other relays serve count too, as each message can add a write for them.
    pub fn set_memory(&mut self, share: MemoryShare, registered: usize, has_peers: bool) -> usize {
        let served = self.iter().filter(|d| d.config.is_served).count();
        self.memory = MemoryLimits::new(share, served.max(registered), has_peers);
        self.all.iter_mut().for_each(|d| d.memory = self.memory);
        let open = self.iter().filter(|d| d.is_open()).count();
        (self.memory).routing_batch_size(self.settings.batch_size, open)
    }

    pub fn memory_usage(&self) -> MemoryUsage {
        let mut usage = MemoryUsage::default();
        for queues in self.iter().map(|d| &d.queues) {
            usage.add(queues.count(), queues.bytes(), queues.large_bytes());
        }
        usage
    }

    /// Whether a delivery is ready, and waits only for its destination's limits.
    pub fn has_ready_delivery(&self) -> bool {
        self.iter().any(|d| d.queues.ready_count() > 0)
    }

    pub fn serves(&self, name: &str) -> bool {
        (self.iter()).any(|d| d.config.is_served && d.config.name == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Dispatcher> {
        self.all.iter()
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.iter().position(|d| d.config.name == name)
    }

    /// Whether no delivery is in memory.
    pub fn is_empty(&self) -> bool {
        self.iter().all(|d| d.queues.count() == 0)
    }

    /// Whether no dispatcher has anything to send, to load or to probe.
    pub fn is_quiet(&self) -> bool {
        self.is_empty() && !self.has_stored_work()
    }

    /// Whether any dispatcher has something to load or to probe.
    pub fn has_stored_work(&self) -> bool {
        let has_work = |d: &Dispatcher| d.is_behind || d.has_more_stored || d.health.is_failing();
        // A destination that was paused in an outage has no shards, and is not probed.
        self.iter().filter(|d| !d.claimed.is_empty()).any(has_work)
    }

    /// Whether a rate limit still holds back the next message, which a new engine would not know.
    pub fn is_rate_limited(&self, now: Now) -> bool {
        self.iter().any(|d| d.rate_limiter.next() > now.mono)
    }

    pub fn is_sending(&self) -> bool {
        self.iter().any(|d| !d.sends.is_empty())
    }

    /// Gives each dispatcher its rules and shards from a new cluster state.
    pub fn assign(
        &mut self,
        assignments: Vec<(&DestinationRow, Assignment)>,
        effects: &mut Effects,
        now: Now,
    ) {
        self.all.iter_mut().for_each(|d| d.has_crash_counts = false);
        for (row, assignment) in assignments {
            let Some(index) = self.index_of(&row.name) else {
                continue;
            };
            let dispatcher = &mut self.all[index];
            let active = assignment.active.clone();
            let loses_shards = !dispatcher.active.is_within(&active);
            // An operator has skipped deliveries, and any of them may be in memory.
            let has_skips = dispatcher.epoch != row.epoch;
            dispatcher.assign(row, assignment, now);
            if loses_shards || has_skips {
                self.unload(index, effects, |hash| has_skips || !active.contains(hash));
            }
        }
    }

    /// Moves to the backlog whatever has been occupying memory that other messages could use.
    pub fn start_round(&mut self, effects: &mut Effects, now: Now) {
        for index in 0..self.all.len() {
            self.all[index].start_round(now);
            if self.all[index].is_clogged(now) {
                self.unload(index, effects, |_| true);
            }
        }
        // A message that has been accepted everywhere still waits for the earlier messages of its
        // aggregate. It is in no queue by then, so the dispatchers' own limits do not count it.
        let served = self.iter().filter(|d| d.config.is_served).count();
        let batch_size = self.memory.batch_size(self.settings.batch_size);
        if effects.in_flight.len() > 4 * (served + 1) * batch_size {
            self.store_aggregates(effects, RoutedMessage::is_accepted_everywhere);
        }
    }

    /// Moves an aggregate's messages from the direct path to the backlog. Their deliveries stay in
    /// memory, and any sends of them go on.
    pub fn store_aggregate(&mut self, aggregate: i64, effects: &mut Effects) {
        for message in effects.in_flight.take(aggregate) {
            for queue in &message.remaining {
                if let Some(dispatcher) = self.all.iter_mut().find(|d| d.id == queue.destination) {
                    dispatcher.queues.mark_stored(queue.hash);
                }
            }
            message.write(effects.writes);
        }
    }

    /// Stores every aggregate that has a message for which `wanted` is true.
    pub fn store_aggregates(
        &mut self,
        effects: &mut Effects,
        wanted: impl Fn(&RoutedMessage) -> bool,
    ) {
        for aggregate in effects.in_flight.aggregates_with(wanted) {
            self.store_aggregate(aggregate, effects);
        }
    }

    /// Stores those of a dispatcher's queues whose hash is `wanted`, and drops from memory all of
    /// their deliveries that are not being sent.
    fn unload(&mut self, index: usize, effects: &mut Effects, wanted: impl Fn(i64) -> bool) {
        let id = self.all[index].id;
        let is_wanted = |queue: &QueueKey| queue.destination == id && wanted(queue.hash);
        self.store_aggregates(effects, |m| m.remaining.iter().any(is_wanted));
        let queues = &mut self.all[index].queues;
        let hashes: Vec<_> = queues.hashes().filter(|&hash| wanted(hash)).collect();
        hashes.into_iter().for_each(|hash| queues.unload(hash));
    }

    /// Unloads every queue after a possible failover. Only the deliveries being sent remain.
    pub fn unload_all(&mut self, effects: &mut Effects) {
        self.store_aggregates(effects, |_| true);
        for index in 0..self.all.len() {
            self.unload(index, effects, |_| true);
            let dispatcher = &mut self.all[index];
            dispatcher.unverified.extend(dispatcher.queues.hashes());
        }
    }

    /// Unloads the dispatchers that are sending nothing, and must wait before their next send.
    pub fn unload_paused(&mut self, effects: &mut Effects, now: Now) {
        for index in 0..self.all.len() {
            let dispatcher = &self.all[index];
            if dispatcher.sends.is_empty() && dispatcher.health.next_send() > now.mono {
                self.unload(index, effects, |_| true);
            }
        }
    }
}
