//! Notices work that is due and does not move, whatever the reason.
//!
//! It judges by what is stored, on a connection of its own, so it also catches a relay that is
//! busy and gets nowhere. It compares the front of each queue with what it saw there before.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::{error, info, warn};

use super::Setup;
use super::log::Reminder;
use crate::error::Result;
use crate::model::{
    ClusterState, DestinationRow, DestinationStatus, QueueQuery, QueueSearch, Shards, StallKind,
    StallRow,
};
use crate::store::{Store, statuses};
use crate::time::{self, Micros};

/// A takeover needs one lease, and a second relay may fail too.
const LEASES_OF_PATIENCE: u32 = 3;
/// A message that waits for another relay's filter is looked at again within 30 s.
const UNTAKEN_LASTS: Duration = Duration::from_secs(35);

/// A destination's backlog, or with `None` the messages that are yet to be routed.
type Subject = Option<String>;
/// Stands for one waiting item, and changes with any progress of that item.
type Mark = [i64; 3];

/// The front of a queue, as it has been since a time.
struct Front {
    marks: Vec<Mark>,
    seen_at: Instant,
    /// By the database's clock.
    since: Micros,
    /// How many messages this relay had delivered from that queue by then.
    accepted: u64,
}

pub(super) async fn run(mut store: impl Store, setup: &Setup) -> Infallible {
    let lease = setup.settings.lease;
    let mut watchdog = Watchdog {
        setup,
        fronts: BTreeMap::new(),
        has_reported: false,
        reminder: Reminder::default(),
    };
    loop {
        sleep(lease / 4).await;
        // The rounds meet the same errors, and report them.
        let _ = watchdog.check(&mut store).await;
    }
}

struct Watchdog<'a> {
    setup: &'a Setup,
    fronts: BTreeMap<Subject, Front>,
    has_reported: bool,
    reminder: Reminder,
}

impl Watchdog<'_> {
    async fn check(&mut self, store: &mut impl Store) -> Result<()> {
        let mut cluster = store.cluster().await?;
        cluster
            .relays
            .retain(|relay| relay.expires_at >= cluster.now);
        let seen = self.read_fronts(store, &cluster).await?;
        self.compare(seen, cluster.now);

        let patience = self.patience();
        let stuck = self.fronts.iter();
        let stuck = stuck.filter(|(_, front)| front.seen_at.elapsed() >= patience);
        let mut stalls: Vec<_> = stuck
            .map(|(subject, front)| self.explain(subject, front, &cluster))
            .collect();
        stalls.extend(self.untaken(&cluster));
        self.log(&stalls);

        let all = [stalls.clone(), statuses::report(store).await?].concat();
        self.setup.monitor.set_stalls(all);
        if self.has_reported || !stalls.is_empty() {
            let (reporter, lease) = (self.setup.seed >> 1, self.setup.settings.lease);
            self.has_reported = true;
            (store.put_stalls(reporter as i64, &stalls, time::span(lease))).await?;
            self.has_reported = !stalls.is_empty();
        }
        Ok(())
    }

    /// The longest that a healthy relay can leave the front of a queue as it is.
    fn patience(&self) -> Duration {
        let settings = &self.setup.settings;
        let slowest_send = self.setup.targets.iter().map(|target| {
            let (limit, shards) = (target.settings.rate_limit, target.settings.shards as u32);
            let gap = limit.map_or(Duration::ZERO, |(messages, period)| period / messages);
            gap.saturating_mul(shards)
                .saturating_add(target.settings.timeout)
        });
        let waits = [settings.min_age, settings.poll_interval];
        let waits = waits.into_iter().chain(slowest_send.max());
        waits.fold(
            LEASES_OF_PATIENCE * settings.lease,
            Duration::saturating_add,
        )
    }

    /// As much of each queue as a relay takes into memory, so any progress changes some of it.
    async fn read_fronts(
        &self,
        store: &mut impl Store,
        cluster: &ClusterState,
    ) -> Result<BTreeMap<Subject, Vec<Mark>>> {
        let (setup, mut fronts) = (self.setup, BTreeMap::new());
        let now = setup.clock.now().unwrap_or(cluster.now);
        // What has only just become due says nothing yet, so a healthy relay reads little here.
        let due_by = now - time::span(setup.settings.lease / 4);
        let limit = setup.settings.batch_size + 1;

        if setup.monitor.is_router() || !cluster.relays.iter().any(|relay| relay.claims.router) {
            let pending = statuses::pending(store, limit).await?.rows;
            let postponed = store.postponed(due_by, limit).await?;
            let pending = pending.into_iter().map(|row| [row, 0, 0]);
            let postponed = postponed.iter().map(|row| [row.message.row, row.due_at, 0]);
            fronts.insert(None, pending.chain(postponed).collect());
        }
        for row in cluster
            .registered()
            .filter(|row| self.watches(row, cluster))
        {
            let query = QueueQuery {
                destination: row.id,
                shards: Shards {
                    of: 1,
                    numbers: vec![0],
                },
                search: QueueSearch::Oldest,
                due_by,
                limit,
            };
            let queues = store.search_queues(&query).await?.into_iter();
            let marks = queues.map(|queue| [queue.key.hash, queue.head, queue.due_at.unwrap_or(0)]);
            fronts.insert(Some(row.name.clone()), marks.collect());
        }
        Ok(fronts)
    }

    /// A destination that is paused or down shows as that. One that only other relays have is
    /// left to them, because they know how slow it may be.
    fn watches(&self, row: &DestinationRow, cluster: &ClusterState) -> bool {
        let mut relays = cluster.relays.iter();
        row.status == DestinationStatus::Active
            && !relays.any(|relay| relay.claims.outages.contains_key(&row.name))
            && (self.is_ours(&row.name) || !is_served(&row.name, cluster))
    }

    fn is_ours(&self, name: &str) -> bool {
        self.setup.targets.iter().any(|target| target.name == name)
    }

    fn compare(&mut self, seen: BTreeMap<Subject, Vec<Mark>>, now: Micros) {
        let mut before = std::mem::take(&mut self.fronts);
        let mut has_moved = false;
        // In reverse, the unrouted messages come last. They may be waiting for the others' room.
        for (subject, mut marks) in seen.into_iter().rev() {
            marks.sort_unstable();
            let earlier = before.remove(&subject);
            let is_gone = |mark| marks.binary_search(mark).is_err();
            let moved = (earlier.as_ref()).is_some_and(|front| front.marks.iter().any(is_gone));
            has_moved |= moved;
            let front = earlier.filter(|_| !if subject.is_some() { moved } else { has_moved });
            let front = front.unwrap_or_else(|| Front {
                marks,
                seen_at: Instant::now(),
                since: now,
                accepted: self.accepted(&subject),
            });
            if !front.marks.is_empty() {
                self.fronts.insert(subject, front);
            }
        }
    }

    fn accepted(&self, subject: &Subject) -> u64 {
        let mut counters = self.setup.monitor.counters().destinations;
        counters.retain(|counters| subject.as_ref().is_none_or(|name| *name == counters.name));
        counters.iter().map(|counters| counters.accepted).sum()
    }

    fn explain(&self, subject: &Subject, front: &Front, cluster: &ClusterState) -> StallRow {
        let unserved =
            (subject.as_ref()).filter(|name| !self.is_ours(name) && !is_served(name, cluster));
        let last_error = self.setup.monitor.clues().last_error;
        let (kind, why) = match (unserved, last_error.filter(|(at, _)| *at >= front.seen_at)) {
            (Some(name), _) => {
                let why = format!(
                    "no running relay has this destination; start one that does, or run \
                     `sendoff destination remove {name}`"
                );
                (StallKind::Unserved, why)
            }
            (None, Some((_, error))) => (StallKind::DatabaseError, error),
            (None, None) if self.accepted(subject) > front.accepted => {
                let why = "messages are accepted, and the database does not show it; check the \
                    triggers and security policies of Sendoff's tables, and any proxy before them";
                (StallKind::NotRecorded, why.to_owned())
            }
            (None, None) => {
                let why = "the relay has met no error that explains it; look for long \
                    transactions in the database, read the other relays' logs, and restart this one";
                (StallKind::Unknown, why.to_owned())
            }
        };
        let what = match subject {
            Some(name) => format!("messages for {name} are due and none has moved"),
            None => "new messages are due and none has moved".to_owned(),
        };
        StallRow {
            destination: subject.clone(),
            since: front.since,
            cause: format!("{what}: {why}"),
            kind,
        }
    }

    /// Those lines are put off again and again, so they never stay at the front of their queue.
    fn untaken(&self, cluster: &ClusterState) -> Vec<StallRow> {
        let mut stalls = Vec::new();
        for (index, (at, cause)) in self.setup.monitor.clues().untaken {
            let name = &self.setup.targets[index].name;
            let has_versions =
                |row: &DestinationRow| row.name == *name && row.rules.all_filters().count() > 1;
            if at.elapsed() < UNTAKEN_LASTS && cluster.registered().any(has_versions) {
                stalls.push(StallRow {
                    destination: Some(name.clone()),
                    since: cluster.now - time::span(at.elapsed()),
                    cause,
                    kind: StallKind::Unserved,
                });
            }
        }
        stalls
    }

    fn log(&mut self, stalls: &[StallRow]) {
        if stalls.is_empty() {
            if self.has_reported {
                info!("delivery is no longer stalled");
            }
            self.reminder = Reminder::default();
        } else if self.reminder.is_due() {
            for stall in stalls {
                let (destination, cause) = (stall.destination.as_deref(), stall.cause.as_str());
                match stall.kind.is_blocking() {
                    true => error!(destination, cause, "delivery is stalled"),
                    false => warn!(destination, cause, "delivery is stalled"),
                }
            }
        }
    }
}

fn is_served(name: &str, cluster: &ClusterState) -> bool {
    (cluster.relays.iter()).any(|relay| relay.spec(name).is_some())
}
