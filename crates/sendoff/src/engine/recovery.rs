//! Notices a database that has lost commits, as one does in a failover to a replica that lags.
//!
//! A relay whose own commits are lost starts afresh. Others' may be lost too, which it cannot
//! tell, so after any broken round it drops what it has read and reads it again.

use super::Engine;
use crate::model::{ClusterState, StoreSnapshot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    Full,
    /// A round has failed, and the next may reach another server.
    InDoubt,
    /// Its own commits are all there. It is writing out its memory, and then reads the roster.
    Recovering,
}

/// What the writable server has of a relay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remains {
    All,
    /// Less than it has confirmed to that relay.
    Less,
    /// Nothing, because the relay has left or been evicted.
    Nothing,
}

impl Engine {
    pub fn doubt(&mut self) {
        if self.has_joined() {
            self.trust = Trust::InDoubt;
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        self.trust == Trust::InDoubt
    }

    pub(super) fn is_recovering(&self) -> bool {
        self.trust == Trust::Recovering
    }

    pub fn last_confirmed(&self) -> u64 {
        self.write_buffer.last_confirmed()
    }

    pub fn is_written(&self) -> bool {
        self.write_buffer.is_written()
    }

    /// Whether a pulse lacks something that had committed before it was asked for.
    pub fn is_outdated(&self, snapshot: &StoreSnapshot, confirmed: u64) -> bool {
        Some(snapshot.version) < self.cluster_version
            || snapshot.last_write.is_some_and(|last| last < confirmed)
    }

    /// `cluster` and `snapshot` were read under the lock, after the write `confirmed`.
    pub fn remains(
        &self,
        cluster: &ClusterState,
        snapshot: &StoreSnapshot,
        confirmed: u64,
    ) -> Remains {
        if self.is_outdated(snapshot, confirmed) {
            return Remains::Less;
        }
        let Some(me) = cluster.relays.iter().find(|relay| relay.id == self.id) else {
            return Remains::Nothing;
        };
        // Other relays may have raised the version to ours again since.
        let (ours, stored) = (self.claims(), &me.claims);
        let is_held = |(name, shards): (&String, &Vec<usize>)| {
            let held = stored.shards.get(name);
            held.is_some_and(|held| shards.iter().all(|shard| held.contains(shard)))
        };
        let has_all = (stored.router || !ours.router)
            && ours.shards.iter().all(is_held)
            && (self.routes.iter()).all(|route| cluster.destination(route.id).is_some());
        if has_all { Remains::All } else { Remains::Less }
    }

    /// Keeps nothing in memory but the sends in flight. A new server may have given the numbers
    /// of lost rows to other messages.
    pub fn recover(&mut self) {
        self.trust = Trust::Recovering;
        self.store_aggregates_with(|_| true);
        for index in 0..self.dispatchers.len() {
            self.unload(index, |_| true);
            let dispatcher = &mut self.dispatchers[index];
            dispatcher.unsure.extend(dispatcher.queues.hashes());
        }
        self.intake.restart();
        self.has_new_routes = true;
    }
}
