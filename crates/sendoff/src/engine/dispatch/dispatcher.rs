//! The state of one destination in this relay: its shards, its queues, and its limits.

use std::collections::BTreeSet;

use sendoff_core::Message;

use super::BUSY_PATIENCE;
use super::crash_loop::CrashLoopGuard;
use super::outage::Health;
use super::queues::{QueuedDelivery, Queues};
use super::rate_limit::RateLimiter;
use crate::engine::Now;
use crate::engine::in_flight::SequenceNumber;
use crate::engine::memory::MemoryLimits;
use crate::engine::message::LoadedMessage;
use crate::engine::write_buffer::WriteBuffer;
use crate::model::{
    DestinationId, DestinationRow, DestinationSpec, Fields, Filter, Progress, QueueKey, Shards,
};
use crate::time::Micros;
use crate::{DestinationSettings, RelaySettings, RetryPolicy};

/// A destination that this relay is configured to send to.
#[derive(Clone)]
pub(crate) struct DestinationConfig {
    pub name: String,
    pub settings: DestinationSettings,
    /// The most deliveries in one send.
    pub max_batch: usize,
    /// Whether it is a handler in the application, which can process only its own event types.
    pub is_handler: bool,
    /// False once it has been taken out of the relay, and if it gets only announcements. The other
    /// fields but `name` then have no meaning.
    pub is_served: bool,
}

impl DestinationConfig {
    pub fn spec(&self) -> DestinationSpec {
        DestinationSpec {
            name: self.name.clone(),
            filter: Filter::of(&self.settings),
            ordered: self.settings.ordered,
            shards: self.settings.shards,
            starts_paused: self.settings.start_paused,
        }
    }
}

/// This relay's shards of one destination.
pub(in crate::engine) struct Assignment {
    /// The shards that no other relay may send from.
    pub claimed: Shards,
    /// The claimed shards that this relay is to keep. It starts no send in the others, and
    /// releases them once it has finished with them.
    pub active: Shards,
}

pub(in crate::engine) struct Dispatcher {
    /// The position of `config` among the relay's destinations.
    pub(super) index: usize,
    pub config: DestinationConfig,
    pub(super) retry: RetryPolicy,
    /// The relay's batch size, raised if needed to keep all concurrent sends busy.
    wanted_batch_size: usize,
    pub(super) memory: MemoryLimits,

    // From the cluster state. `claimed` and `active` are as in `Assignment`.
    pub id: DestinationId,
    pub(super) epoch: i64,
    pub claimed: Shards,
    pub active: Shards,
    /// The active shards' share of the destination's concurrency.
    concurrency: usize,
    /// Whether a crash is counted against any claimed shard.
    pub(super) has_crash_counts: bool,
    /// The filters of the messages that this relay may send, and of those that must wait for
    /// another relay.
    served: Vec<Filter>,
    unserved: Vec<Filter>,

    pub(super) queues: Queues,
    /// The queues that had a send in flight when the database may have lost commits. Memory and
    /// the store may disagree about them, so nothing joins them until that send has been recorded.
    pub(super) unverified: BTreeSet<i64>,
    /// Whether due queues are waiting in the backlog for room in memory. New messages then go to
    /// the backlog too, so that they do not overtake those queues.
    pub is_behind: bool,
    /// Whether the last load left any due deliveries in the backlog.
    pub has_more_stored: bool,
    /// Since when [`Self::is_busy`] has been true at the start of every round, and before every routing.
    pub busy_since: Option<Micros>,
    /// The latest time for which any retry has been scheduled.
    pub(super) latest_retry: Micros,

    /// The [stamps](super::SendBatch::stamp) of the sends in flight, and of the latest send.
    pub(super) sends: BTreeSet<Micros>,
    pub(super) last_stamp: Micros,
    pub health: Health,
    /// Whether this relay has reported an outage in the cluster state, and not yet its end.
    pub(super) has_reported_outage: bool,
    pub(super) crash_guard: CrashLoopGuard,
    pub(super) rate_limiter: RateLimiter,
}

impl Dispatcher {
    pub(super) fn new(index: usize, config: DestinationConfig, relay: &RelaySettings) -> Self {
        let settings = &config.settings;
        let sent_at_once = settings.concurrency.saturating_mul(config.max_batch);
        Self {
            index,
            retry: settings.retry.as_ref().unwrap_or(&relay.retry).clone(),
            wanted_batch_size: relay.batch_size.max(sent_at_once.min(10_000)),
            memory: MemoryLimits::NONE,
            id: 0,
            epoch: 0,
            claimed: Shards::default(),
            active: Shards::default(),
            concurrency: 0,
            has_crash_counts: false,
            served: Vec::new(),
            unserved: Vec::new(),
            queues: Queues::default(),
            unverified: BTreeSet::new(),
            is_behind: false,
            has_more_stored: false,
            busy_since: None,
            latest_retry: Micros::MIN,
            sends: BTreeSet::new(),
            last_stamp: Micros::MIN,
            health: Health::new(&config),
            has_reported_outage: false,
            crash_guard: CrashLoopGuard::new(relay),
            rate_limiter: RateLimiter::default(),
            config,
        }
    }

    /// Takes over a changed configuration, and keeps the queues and what is known of an outage. The
    /// filters, the concurrency and the rate limit follow at the next [`Self::assign`].
    pub(super) fn reconfigure(&mut self, config: DestinationConfig, relay: &RelaySettings) {
        // The old settings stay, because the relay lists them until it has released its shards.
        if !config.is_served {
            self.config.is_served = false;
            self.active.numbers.clear();
            self.concurrency = 0;
            return;
        }
        if config.settings.rate_limit != self.config.settings.rate_limit {
            self.rate_limiter.forgive();
        }
        self.health.configure(&config);
        let fresh = Self::new(self.index, config, relay);
        (self.config, self.retry) = (fresh.config, fresh.retry);
        self.wanted_batch_size = fresh.wanted_batch_size;
    }

    pub(super) fn assign(&mut self, row: &DestinationRow, assignment: Assignment, now: Now) {
        let Assignment {
            claimed,
            mut active,
        } = assignment;
        active.numbers.retain(|_| self.config.is_served);
        (self.id, self.epoch) = (row.id, row.epoch);

        // A relay can send what another relay's filter matches, unless that needs a handler.
        self.served = match self.config.is_handler {
            true => vec![self.config.spec().filter],
            false => row.rules.filters.clone(),
        };
        let is_unserved = |filter: &&Filter| !self.served.iter().any(|own| own.covers(filter));
        self.unserved = row
            .rules
            .all_filters()
            .filter(is_unserved)
            .cloned()
            .collect();

        let counts = claimed
            .numbers
            .iter()
            .filter_map(|&shard| row.crash_counts.get(shard));
        let crashes = counts.max().copied().unwrap_or(0);
        self.has_crash_counts = crashes > 0;
        if !claimed.is_within(&self.claimed) {
            self.crash_guard.take_over(crashes, now.mono);
        }

        // The concurrency and the rate limit are for all relays together, so they are divided
        // among the shards.
        let (settings, shards) = (&self.config.settings, active.numbers.len());
        self.concurrency = active.part_of(settings.concurrency).max(shards);
        let share = shards.max(1) as f64 / active.of.max(1) as f64;
        (self.rate_limiter).set_limit(settings.rate_limit, share, now.mono);
        (self.claimed, self.active) = (claimed, active);
    }

    /// The claimed shards that cannot be released yet. An inactive shard is kept while any of its
    /// queues is in memory or has unwritten changes, and until its share of the concurrency is
    /// free.
    pub fn shards_in_use(&self, writes: &WriteBuffer) -> Vec<usize> {
        let is_in_use = |shard: &usize| {
            let unwritten = writes
                .unwritten_queues()
                .filter(|q| q.destination == self.id);
            let mut hashes = self
                .queues
                .hashes()
                .chain(unwritten.map(|queue| queue.hash));
            self.active.numbers.contains(shard)
                || self.sends.len() > self.concurrency
                || hashes.any(|hash| self.claimed.shard_of(hash) == Some(*shard))
        };
        self.claimed
            .numbers
            .iter()
            .copied()
            .filter(is_in_use)
            .collect()
    }

    /// Whether this relay has shown that the destination's messages no longer crash relays.
    pub fn can_reset_crash_counts(&self) -> bool {
        self.has_crash_counts && self.crash_guard.is_clear()
    }

    pub(super) fn start_round(&mut self, now: Now) {
        // A queue that has left memory has its last result in the write buffer, which this round
        // writes before it reads.
        self.unverified.retain(|&hash| self.queues.contains(hash));
        let oldest_send = self.sends.first().copied();
        self.crash_guard
            .advance(self.last_stamp, oldest_send, now.mono);
        self.busy_since = self.is_busy().then(|| self.busy_since.unwrap_or(now.mono));
    }

    pub(super) fn key(&self, hash: i64) -> QueueKey {
        QueueKey {
            destination: self.id,
            hash,
        }
    }

    /// Whether all of a queue, which has `stored_length` deliveries in the backlog, is in memory.
    /// Only then can a new message join it in memory without overtaking another.
    pub fn has_whole_queue(&self, hash: i64, stored_length: i64) -> bool {
        stored_length == self.queues.stored(hash) as i64 && !self.unverified.contains(&hash)
    }

    /// Adds a message that has just been routed. `number` is `None` if the message is stored.
    pub fn enqueue(&mut self, hash: i64, loaded: LoadedMessage, number: Option<SequenceNumber>) {
        let delivery = QueuedDelivery {
            is_large: self.memory.is_large(loaded.bytes),
            loaded,
            progress: Progress::default(),
            replays: 0,
            number,
        };
        self.queues.push(hash, delivery);
    }

    /// Whether a message must wait for a relay whose filter matches it.
    pub(super) fn is_unserved(&self, message: &Message) -> bool {
        let fields = Fields::of(message);
        let any = |filters: &[Filter]| filters.iter().any(|filter| filter.matches(&fields));
        any(&self.unserved) && !any(&self.served)
    }

    /// Whether new messages may join its queues in memory. In an outage it sends only probes,
    /// which it loads from the backlog.
    pub fn is_open(&self) -> bool {
        !self.active.is_empty() && self.health.outage().is_none()
    }

    pub(super) fn batch_size(&self) -> usize {
        self.memory.batch_size(self.wanted_batch_size)
    }

    fn is_full(&self) -> bool {
        self.queues.count() >= self.memory.full_count(self.wanted_batch_size)
            || self.queues.bytes() >= self.memory.full_bytes()
    }

    /// Whether it is open, but has no room for new messages at the moment.
    pub fn is_busy(&self) -> bool {
        self.is_open() && (self.is_behind || self.is_full())
    }

    pub fn is_running_low(&self) -> bool {
        self.queues.count() <= self.batch_size() / 2
            && self.queues.bytes() <= self.memory.full_bytes() / 4
    }

    /// Whether a few long queues have kept it full, although it could send for other aggregates.
    pub(super) fn is_clogged(&self, now: Now) -> bool {
        (self.busy_since).is_some_and(|since| now.mono - since >= BUSY_PATIENCE)
            && self.is_full()
            && self.has_spare_concurrency()
            && self.queues.oldest_ready().is_none()
    }

    pub(super) fn has_spare_concurrency(&self) -> bool {
        self.sends.len() < self.concurrency
    }
}
