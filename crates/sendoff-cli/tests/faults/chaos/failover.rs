//! A failover to a real replica, which lacks both new messages and completions of older ones.

use std::collections::HashSet;
use std::time::Duration;

use sendoff::MessageId;
use sendoff_testkit::eventually;
use tokio::time::sleep;

use super::{Mood, Storm};
use crate::support::column;

impl Storm<'_> {
    /// `lag` is how long the primary goes on after replication has stopped.
    pub(super) async fn fail_over(&mut self, lag: Duration) {
        let (cluster, writers) = (self.cluster.as_mut().unwrap(), self.writers);
        let allow_more = || {
            let more = self.messages_per_fault / 2;
            writers.allowed.send_modify(|allowed| *allowed += more);
        };
        cluster.add_replica().await;
        // Making the replica has restarted the primary, which cost the relays their leases.
        for relay in &self.relays {
            relay.becomes("/readyz", 200).await;
        }

        // Build up a backlog that reaches the replica, and is then delivered on the primary alone.
        *self.mood.lock().unwrap() = Mood::Failing(503);
        allow_more();
        sleep(lag).await;
        // The replica is about to receive all these messages, so none of them may be lost.
        writers.recent.lock().unwrap().clear();
        cluster.wait_for_replica().await;
        cluster.stop_replication().await;
        let unfinished = async || self.rig.count("status IN ('PENDING', 'PROCESSING')").await;
        let backlog = unfinished().await;
        *self.mood.lock().unwrap() = Mood::Well;
        eventually("the backlog to shrink", async || {
            unfinished().await < backlog.max(1)
        })
        .await;
        allow_more();
        sleep(lag).await;

        // Keep the relays disconnected until the lost messages are known, so that no loss by a
        // relay is blamed on the failover.
        let (_paused, proxy) = (writers.pause.write().await, self.proxy.as_ref().unwrap());
        proxy.refuse(true);
        cluster.fail_over().await;
        let recent = std::mem::take(&mut *writers.recent.lock().unwrap());
        for id in self.missing(&recent).await {
            self.rig.checker.lost_by_database(id);
            self.lost_commits += 1;
        }
        proxy.refuse(false);
    }

    /// Returns the messages that are not in the table.
    async fn missing(&self, messages: &[MessageId]) -> HashSet<MessageId> {
        let mut missing: HashSet<_> = messages.iter().copied().collect();
        for chunk in messages.chunks(1000) {
            let ids: Vec<_> = chunk.iter().map(|id| format!("'{id}'")).collect();
            let (name, ids) = (self.id_column, ids.join(", "));
            let sql = format!("SELECT {name} FROM outbox WHERE {name} IN ({ids})");
            for id in column(&self.rig.db, &sql).await {
                missing.remove(&id.parse().unwrap());
            }
        }
        missing
    }
}
