//! Shares the work out among the relays.
//!
//! Every relay computes the same answer from the same roster. It takes what is due to it once
//! that is free, and gives up the rest once it has finished with it.

use super::caution::{CrashLoopGuard, Stage};
use super::recovery::Trust;
use super::registry::{register, set_deaths, specs_of};
use super::routing::Route;
use super::{Engine, Notice, Now};
use crate::model::{
    Claims, ClusterState, DestinationRow, DestinationStatus, RelayId, RelayRow, Shards,
    StoreSnapshot,
};
use crate::time::{self, Micros};

/// The relay's lease ran out, and another relay has removed it.
#[derive(Debug)]
pub(crate) struct Evicted;

/// The shards that a relay should hold. The router comes first, since only it has a direct path.
fn due_shards(cluster: &ClusterState, destination: &DestinationRow, id: RelayId) -> Vec<usize> {
    let (name, shards) = (&destination.name, destination.rules.shards);
    if destination.status != DestinationStatus::Active
        || specs_of(cluster, name)
            .last()
            .is_none_or(|newest| newest.shards != shards)
    {
        return Vec::new();
    }
    let mut relays: Vec<_> = cluster
        .relays
        .iter()
        .filter(|relay| relay.spec(name).is_some())
        .collect();
    // In a rolling deploy an older relay may lack the handler for a new event type.
    let events = || {
        destination
            .rules
            .filters
            .iter()
            .flat_map(|filter| &filter.events)
    };
    let takes_all = |relay: &&RelayRow| {
        relay
            .spec(name)
            .is_some_and(|spec| events().all(|event| spec.filter.events.contains(event)))
    };
    if relays.iter().any(takes_all) {
        relays.retain(takes_all);
    }
    relays.sort_by_key(|relay| (!relay.claims.router, relay.started_at, relay.id));
    (0..shards)
        .filter(|shard| relays[shard % relays.len()].id == id)
        .collect()
}

impl Engine {
    /// Whether the roster must be read, or this relay has something to tell it.
    pub fn must_coordinate(&self, snapshot: &StoreSnapshot) -> bool {
        let proven = self
            .dispatchers
            .iter()
            .any(|d| d.caution.is_clear() && self.accused.contains(&d.id));
        self.cluster_version != Some(snapshot.version)
            || snapshot.first_expiry.is_some_and(|at| at < snapshot.now)
            || self.claims() != self.published
            || proven
            || self.is_recovering()
    }

    /// What this relay holds now, less what it is to give up and has finished with.
    pub(super) fn claims(&self) -> Claims {
        let mut claims = Claims {
            router: self.is_router,
            ..Claims::default()
        };
        for dispatcher in &self.dispatchers {
            let in_use = |&shard: &usize| {
                let one = Shards {
                    of: dispatcher.held.of,
                    numbers: vec![shard],
                };
                let unwritten = self
                    .write_buffer
                    .queues()
                    .filter(|queue| queue.destination == dispatcher.id);
                // A shard's share of the concurrency goes with it, and so must be free too.
                dispatcher.active.numbers.contains(&shard)
                    || dispatcher.exceeds_slots()
                    || dispatcher
                        .queues
                        .hashes()
                        .chain(unwritten.map(|queue| queue.hash))
                        .any(|hash| one.contains(hash))
            };
            let shards: Vec<_> = dispatcher
                .held
                .numbers
                .iter()
                .copied()
                .filter(in_use)
                .collect();
            if shards.is_empty() {
                continue;
            }
            let name = &dispatcher.config.name;
            claims.shards.insert(name.clone(), shards);
            claims.outages.extend(
                dispatcher
                    .health
                    .outage()
                    .map(|why| (name.clone(), why.to_owned())),
            );
        }
        claims
    }

    /// Edits the roster, which the caller has locked and cleared of the `dead`. Nothing changes
    /// here until [`Self::adopt`], because the edit may never commit.
    pub fn propose(&self, cluster: &mut ClusterState, dead: &[RelayRow]) -> Result<(), Evicted> {
        let (id, now) = (self.id, cluster.now);
        let me = match cluster.relays.iter().position(|relay| relay.id == id) {
            Some(me) => me,
            None if self.cluster_version.is_some() => return Err(Evicted),
            None => {
                let specs = self.dispatchers.iter().map(|d| d.config.spec()).collect();
                let claims = Claims::default();
                cluster.relays.push(RelayRow {
                    id,
                    started_at: now,
                    expires_at: now,
                    specs,
                    claims,
                });
                cluster.relays.len() - 1
            }
        };
        let mut claims = self.claims();
        // An earlier edit may have given shards up, and committed without our hearing of it.
        for (name, shards) in &mut claims.shards {
            let stored = cluster.relays[me].claims.shards.get(name);
            shards.retain(|shard| stored.is_some_and(|stored| stored.contains(shard)));
        }
        claims.shards.retain(|_, shards| !shards.is_empty());
        let router_is_free = !cluster
            .relays
            .iter()
            .any(|relay| relay.id != id && relay.claims.router);
        claims.router |= router_is_free && !self.is_stopping();
        cluster.relays[me].claims = claims.clone();
        cluster.relays[me].expires_at = now + time::span(self.settings.lease);

        for dispatcher in self
            .dispatchers
            .iter()
            .filter(|d| d.caution.is_clear() && self.accused.contains(&d.id))
        {
            if let Some(row) = cluster
                .destinations
                .iter_mut()
                .find(|row| row.id == dispatcher.id)
            {
                set_deaths(row, &dispatcher.held.numbers, |_| 0);
            }
        }
        register(cluster, dead, &[]);

        for destination in cluster.destinations.iter().filter(|_| !self.is_stopping()) {
            let held = cluster
                .relays
                .iter()
                .filter_map(|relay| relay.claims.shards.get(&destination.name));
            let taken: Vec<_> = held.flatten().collect();
            for shard in due_shards(cluster, destination, id)
                .into_iter()
                .filter(|shard| !taken.contains(&shard))
            {
                let shards = claims.shards.entry(destination.name.clone()).or_default();
                shards.push(shard);
                shards.sort_unstable();
            }
        }
        cluster.relays[me].claims = claims;
        Ok(())
    }

    /// Takes on a roster that has committed, in a call that began at `asked_at`.
    pub fn adopt(&mut self, cluster: &ClusterState, asked_at: Micros, now: Now) {
        let me = cluster.relays.iter().find(|relay| relay.id == self.id);
        let claims = me.map(|relay| relay.claims.clone()).unwrap_or_default();
        if (claims.router, &claims.shards) != (self.published.router, &self.published.shards) {
            self.notices.push(Notice::ClaimsChanged(claims.clone()));
        }
        self.renewed(asked_at);
        self.cluster_version = Some(cluster.version);
        self.is_router = claims.router;
        self.trust = Trust::Full;
        let old_routes = std::mem::take(&mut self.routes);
        self.accused.clear();

        for row in cluster.registered() {
            let local = self
                .dispatchers
                .iter()
                .position(|d| d.config.name == row.name);
            let unserved = (!cluster.is_served(&row.name)).then(|| row.name.clone());
            self.routes.push(Route {
                id: row.id,
                rules: row.rules.clone(),
                local,
                unserved,
            });
            if let Some(index) = local {
                let held = claims.shards.get(&row.name).cloned().unwrap_or_default();
                self.hold(index, row, held, &due_shards(cluster, row, self.id), now);
            }
        }
        let is_new = |route: &Route| !old_routes.iter().any(|old| old.rules == route.rules);
        self.has_new_routes |= self.routes.iter().any(is_new);
        self.published = claims;
    }

    fn hold(
        &mut self,
        index: usize,
        row: &DestinationRow,
        held: Vec<usize>,
        due: &[usize],
        now: Now,
    ) {
        let of = row.rules.shards;
        let active = Shards {
            of,
            numbers: held
                .iter()
                .copied()
                .filter(|shard| due.contains(shard))
                .collect(),
        };
        let stage = self.caution_stage();
        let dispatcher = &mut self.dispatchers[index];
        dispatcher.id = row.id;
        dispatcher.set_rules(&row.rules);
        let crash_counts = held
            .iter()
            .filter_map(|&shard| row.crash_counts.get(shard))
            .max()
            .copied()
            .unwrap_or(0);
        if held
            .iter()
            .any(|shard| !dispatcher.held.numbers.contains(shard))
        {
            dispatcher.caution = CrashLoopGuard::on_takeover(crash_counts, stage, now.mono);
        }
        if crash_counts > 0 {
            self.accused.push(row.id);
        }
        let shrinks = dispatcher
            .active
            .numbers
            .iter()
            .any(|shard| !active.numbers.contains(shard));
        dispatcher.held = Shards { of, numbers: held };
        dispatcher.set_active(active.clone(), now);
        let has_skips = std::mem::replace(&mut dispatcher.epoch, row.epoch) != row.epoch;
        if shrinks || has_skips {
            self.unload(index, |hash| has_skips || !active.contains(hash));
        }
    }

    pub(super) fn caution_stage(&self) -> Stage {
        Stage {
            time: time::span(self.settings.lease),
            messages: self.settings.batch_size,
        }
    }
}
