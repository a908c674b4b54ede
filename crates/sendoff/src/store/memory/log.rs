//! What the simulated server has seen, for the judge.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use sendoff_core::MessageId;

use super::table::{OUTSIDE, Tx};
use super::tables::Tables;
use crate::Status;
use crate::model::{DeliveryState, DestinationId, RelayId, RoutingRules};
use crate::time::Micros;

#[derive(Default)]
pub(crate) struct Log {
    /// The highest `retry_count` that each message's row has had.
    pub retry_counts: BTreeMap<MessageId, u32>,
    /// How many transactions have changed the outbox for a relay that had no lease.
    pub unfenced_writes: usize,
    /// How many deliveries have been written to the backlog.
    pub deliveries_stored: usize,
    /// The messages that were removed while they were failed at a destination.
    pub given_up: BTreeSet<(MessageId, DestinationId)>,
    /// The messages that have failed for want of a destination, and whether they were then removed.
    pub unroutable: BTreeMap<MessageId, bool>,
    /// How many attempts at a delivery were counted before they were made.
    pub counted_first: BTreeMap<(MessageId, DestinationId), u32>,
    /// When relays were removed because their lease had run out.
    pub evictions: Vec<Micros>,
    /// Each change of a destination's rules, as they were and as they became.
    pub rule_changes: Vec<(Micros, RoutingRules, RoutingRules)>,
    /// The messages and the stretches of time whose commits a failover has lost.
    pub lost: BTreeSet<MessageId>,
    pub lost_times: Vec<RangeInclusive<Micros>>,
    pub(super) inserted: Vec<MessageId>,
}

impl Log {
    /// Whether a failover may have lost a commit that was made between two times.
    pub fn may_have_lost(&self, from: Micros, to: Micros) -> bool {
        (self.lost_times.iter()).any(|lost| from <= *lost.end() && to >= *lost.start())
    }

    /// Notes a transaction that is about to commit.
    pub(super) fn note(&mut self, tables: &Tables, tx: Tx, relay: Option<RelayId>, now: Micros) {
        let has_no_lease = relay.is_some_and(|id| tables.relays.get(OUTSIDE, id).is_none());
        let mut note_failure = |id, status, error: &Option<String>| {
            let is_unroutable = error
                .as_ref()
                .is_some_and(|text| text.starts_with("no destination"));
            if status == Status::Failed && is_unroutable {
                self.unroutable.entry(id).or_default();
            }
        };
        for row in tables.deferred.changes(tx).filter_map(|(_, new)| new) {
            note_failure(row.message.id, row.update.status, &row.update.error);
        }
        for row in tables.outbox.changes(tx).filter_map(|(_, new)| new) {
            note_failure(row.message.id(), row.status, &row.error_message);
        }
        for change in tables.outbox.changes(tx) {
            self.unfenced_writes += usize::from(has_no_lease);
            match change {
                // A relay's insert is only a copy of a message from the log.
                (None, Some(new)) if relay.is_none() => self.inserted.push(new.message.id()),
                (_, Some(new)) => {
                    let highest = self.retry_counts.entry(new.message.id()).or_default();
                    *highest = new.retry_count.max(*highest);
                }
                (Some(old), None) if old.status == Status::Failed => {
                    self.note_removal(tables, old.message.id())
                }
                _ => {}
            }
        }
        for (old, new) in tables.deliveries.changes(tx) {
            self.deliveries_stored += usize::from(old.is_none() && new.is_some());
            let is_news = |row: &&_| Some(*row) != old;
            if let Some(row) = new.filter(is_news).filter(|row| row.progress.suspect) {
                let key = (row.message.id, row.queue.destination);
                *self.counted_first.entry(key).or_default() += 1;
            }
        }
        for (old, new) in tables.destinations.changes(tx) {
            let rules = old
                .zip(new)
                .map(|(old, new)| (now, old.rules.clone(), new.rules.clone()));
            self.rule_changes.extend(rules);
        }
    }

    fn note_removal(&mut self, tables: &Tables, id: MessageId) {
        let deliveries = || {
            tables
                .deliveries
                .rows(OUTSIDE)
                .filter(|row| row.message.id == id)
        };
        let failed = deliveries().filter(|row| row.state == DeliveryState::Failed);
        self.given_up
            .extend(failed.map(|row| (id, row.queue.destination)));
        if !deliveries().any(|row| row.state.is_open()) {
            self.unroutable
                .entry(id)
                .and_modify(|is_removed| *is_removed = true);
        }
    }
}
