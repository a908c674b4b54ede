//! Detects a database that has lost commits, as happens in a failover to a replica that lags.
//!
//! After a failed round, the relay verifies that its own commits are still there. If any is lost,
//! the relay gives up its lease and starts again as a new relay. If none is, the commits of others
//! may still be lost, which it cannot detect, so it drops what it has read and reads it again.

use super::Membership;
use crate::model::{Claims, ClusterState, DestinationId, StoreSnapshot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Recovery {
    None,
    /// A round has failed, and the next round may reach another server.
    MustVerify,
    /// The relay's own commits are all there. It writes out what it had in memory, and then reads
    /// the cluster state, which ends the recovery.
    Reloading,
}

/// What the writable server has of this relay's commits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StoredState {
    Intact,
    /// The server lacks something that was confirmed to this relay.
    CommitsLost,
    /// The relay is not in the cluster state, because it has left or been evicted.
    Absent,
}

impl Membership {
    pub(in crate::engine) fn require_verification(&mut self) {
        if self.has_joined() {
            self.recovery = Recovery::MustVerify;
        }
    }

    pub fn must_verify(&self) -> bool {
        self.recovery == Recovery::MustVerify
    }

    pub(in crate::engine) fn begin_reload(&mut self) {
        self.recovery = Recovery::Reloading;
    }

    /// Whether a snapshot lacks something that had committed before it was requested. `confirmed`
    /// is the number of the last write that had committed by then.
    pub fn is_outdated(&self, snapshot: &StoreSnapshot, confirmed: u64) -> bool {
        Some(snapshot.version) < self.cluster_version
            || snapshot.last_write.is_some_and(|last| last < confirmed)
    }

    /// `claims` and `destinations` are what this relay is acting on.
    pub(in crate::engine) fn check_stored_state(
        &self,
        cluster: &ClusterState,
        snapshot: &StoreSnapshot,
        confirmed: u64,
        claims: &Claims,
        mut destinations: impl Iterator<Item = DestinationId>,
    ) -> StoredState {
        if self.is_outdated(snapshot, confirmed) {
            return StoredState::CommitsLost;
        }
        let Some(stored) = self.stored_claims(cluster) else {
            return StoredState::Absent;
        };
        // The version alone proves nothing, since other relays may have raised it again after the
        // failover. So the contents are compared too.
        let is_stored = |(name, shards): (&String, &Vec<usize>)| {
            let stored = stored.shards.get(name);
            stored.is_some_and(|stored| shards.iter().all(|shard| stored.contains(shard)))
        };
        if (stored.router || !claims.router)
            && claims.shards.iter().all(is_stored)
            && destinations.all(|id| cluster.destination(id).is_some())
        {
            StoredState::Intact
        } else {
            StoredState::CommitsLost
        }
    }
}
