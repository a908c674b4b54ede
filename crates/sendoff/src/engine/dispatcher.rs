//! One destination's share of a relay: what it holds in memory, and what it may send now.

use std::collections::BTreeSet;

use sendoff_core::{Delivery, Message};

use super::Now;
use super::caution::CrashLoopGuard;
use super::health::Health;
use super::pacer::Pacer;
use super::queues::Queues;
use crate::model::{DestinationId, DestinationSpec, Filter, QueueKey, RoutingRules, Shards};
use crate::time::{self, Micros};
use crate::{DestinationSettings, RelaySettings, RetryPolicy};

/// A destination takes no more from the router once it has this many batches, or bytes.
const FULL_BATCHES: usize = 3;
pub(super) const FULL_BYTES: usize = 16 << 20;

/// What the engine must know of a destination that this relay can send to.
#[derive(Clone)]
pub(crate) struct DestinationConfig {
    pub name: String,
    pub settings: DestinationSettings,
    pub max_batch: usize,
    /// Whether it is code of the application's, which can take only its own event types.
    pub is_handler: bool,
}

impl DestinationConfig {
    pub fn spec(&self) -> DestinationSpec {
        DestinationSpec {
            name: self.name.clone(),
            filter: Filter {
                events: self.settings.events.clone(),
                aggregates: self.settings.aggregates.clone(),
            },
            ordered: self.settings.ordered,
            shards: self.settings.shards,
        }
    }
}

/// A batch to send. It must come back to [`Engine::finish`](super::Engine::finish).
pub(crate) struct Batch {
    /// The index of the destination's [`DestinationConfig`].
    pub destination: usize,
    pub deliveries: Vec<Delivery>,
    pub(super) hashes: Vec<i64>,
    /// Its start on the wall clock, made unique within the destination.
    pub(super) stamp: Micros,
    pub(super) probe: bool,
    /// Its attempt was recorded first.
    pub(super) careful: bool,
}

pub(super) struct Dispatcher {
    pub config: DestinationConfig,
    pub retry: RetryPolicy,
    pub id: DestinationId,
    /// The destination's, when memory was last known to hold nothing that is skipped.
    pub epoch: i64,
    /// The shards that the roster gives to this relay, and those of them that it is to keep.
    pub held: Shards,
    pub active: Shards,
    pub queues: Queues,
    pub health: Health,
    pub caution: CrashLoopGuard,
    /// The lines that had a send in flight when the database may have gone back. Their positions
    /// in memory cannot be trusted, so nothing joins them there until that send is recorded.
    pub unsure: BTreeSet<i64>,
    /// The filters of the messages that may be sent from here, and of those that must wait for
    /// another relay.
    served: Vec<Filter>,
    unserved: Vec<Filter>,
    /// Due lines wait in the backlog for room here. New messages then queue behind them.
    pub behind: bool,
    /// The last load left due deliveries in the backlog.
    pub more_stored: bool,
    /// Since when it has been full or behind.
    pub busy_since: Option<Micros>,
    /// The stamps of the sends in flight.
    pub in_flight: BTreeSet<Micros>,
    pub last_stamp: Micros,
    /// The latest time that it has put a line off to.
    pub last_retry: Micros,
    /// The relay's, or more if its sends in flight need more.
    pub batch_size: usize,
    pacer: Pacer,
    slots: usize,
}

impl Dispatcher {
    pub fn new(config: DestinationConfig, relay: &RelaySettings) -> Self {
        Self {
            retry: config
                .settings
                .retry
                .as_ref()
                .unwrap_or(&relay.retry)
                .clone(),
            id: 0,
            epoch: 0,
            held: Shards::default(),
            active: Shards::default(),
            queues: Queues::default(),
            health: Health::new(&config),
            unsure: BTreeSet::new(),
            served: Vec::new(),
            unserved: Vec::new(),
            caution: CrashLoopGuard::Clear,
            behind: false,
            more_stored: false,
            busy_since: None,
            in_flight: BTreeSet::new(),
            last_stamp: Micros::MIN,
            last_retry: Micros::MIN,
            batch_size: relay.batch_size.max(
                config
                    .settings
                    .concurrency
                    .saturating_mul(config.max_batch)
                    .min(10_000),
            ),
            pacer: Pacer::default(),
            slots: 0,
            config,
        }
    }

    pub fn key(&self, hash: i64) -> QueueKey {
        QueueKey {
            destination: self.id,
            hash,
        }
    }

    /// Any relay can send what another's filter takes, unless that needs a handler.
    pub fn set_rules(&mut self, rules: &RoutingRules) {
        self.served = match self.config.is_handler {
            true => vec![self.config.spec().filter],
            false => rules.filters.clone(),
        };
        let is_unserved = |filter: &&Filter| !self.served.iter().any(|ours| ours.covers(filter));
        self.unserved = rules.all_filters().filter(is_unserved).cloned().collect();
    }

    /// Whether a message must wait for a relay whose filter takes it.
    pub fn is_unserved(&self, message: &Message) -> bool {
        let any = |filters: &[Filter]| filters.iter().any(|filter| filter.matches(message));
        any(&self.unserved) && !any(&self.served)
    }

    /// Concurrency and rate are shared out with the shards.
    pub fn set_active(&mut self, active: Shards, now: Now) {
        let settings = &self.config.settings;
        self.slots = active
            .part_of(settings.concurrency)
            .max(active.numbers.len());
        let interval = settings.rate_limit.map_or(0.0, |(messages, period)| {
            let share = active.numbers.len().max(1) as f64 / active.of.max(1) as f64;
            time::span(period) as f64 / (f64::from(messages) * share)
        });
        self.pacer.set_interval(interval, now.mono);
        self.active = active;
    }

    /// Whether it sends at all, other than probes from the backlog.
    pub fn is_open(&self) -> bool {
        !self.active.is_empty() && self.health.outage().is_none()
    }

    pub fn is_full(&self) -> bool {
        self.queues.count() >= FULL_BATCHES * self.batch_size || self.queues.bytes() >= FULL_BYTES
    }

    pub fn is_busy(&self) -> bool {
        self.is_open() && (self.behind || self.is_full())
    }

    pub fn is_hungry(&self) -> bool {
        self.queues.count() <= self.batch_size / 2 && self.queues.bytes() <= FULL_BYTES / 4
    }

    /// Whether it has more sends in flight than the shards that it is to keep allow.
    pub fn exceeds_slots(&self) -> bool {
        self.in_flight.len() > self.slots
    }

    pub fn has_free_slot(&self) -> bool {
        self.in_flight.len() < self.slots
    }

    /// The line that goes next, and the earliest time for it.
    pub fn next_queue(&self) -> Option<(i64, Micros)> {
        let hash = if self.health.is_down() {
            self.queues.newest_ready()
        } else {
            self.queues.oldest_ready()
        };
        let at = self.health.next_send().max(self.pacer.next());
        hash.filter(|_| self.has_free_slot()).map(|hash| (hash, at))
    }

    /// Whether a line's first item must go alone, with its attempt recorded first.
    pub fn needs_care(&self, hash: i64) -> bool {
        self.caution.is_careful()
            || self
                .queues
                .first(hash)
                .is_some_and(|item| item.progress.suspect)
    }

    /// Starts a batch with the line `first`, and as many more as may go with it.
    pub fn start_batch(&mut self, destination: usize, first: i64, now: Now) -> Batch {
        self.last_stamp = now.wall.max(self.last_stamp + 1);
        self.in_flight.insert(self.last_stamp);
        let mut batch = Batch {
            destination,
            deliveries: Vec::new(),
            hashes: Vec::new(),
            stamp: self.last_stamp,
            probe: self.health.is_down(),
            careful: self.needs_care(first),
        };
        self.health.send_started(self.last_stamp, now);

        let room = if batch.probe || batch.careful {
            1
        } else {
            self.config.max_batch
        };
        let mut next = Some(first);
        while let Some((hash, item)) = next.and_then(|hash| Some((hash, self.queues.start(hash)?)))
        {
            let attempt = item.progress.attempts.saturating_add(1);
            let delivery = Delivery::new(item.letter.message.clone(), attempt);
            batch.deliveries.push(delivery.with_replays(item.replays));
            batch.hashes.push(hash);
            self.pacer.spend(now.mono);
            self.caution.count_message();
            if batch.hashes.len() >= room || self.pacer.next() > now.mono {
                break;
            }
            let is_sound = |&hash: &i64| {
                self.queues.first(hash).is_some_and(|item| {
                    item.letter.defect.is_none() && !self.is_unserved(&item.letter.message)
                })
            };
            next = self
                .queues
                .oldest_ready()
                .filter(is_sound)
                .filter(|&hash| !self.needs_care(hash));
        }
        batch
    }
}
