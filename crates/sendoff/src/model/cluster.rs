//! Who is running, which destinations exist, and who holds what.

use std::collections::{BTreeMap, BTreeSet};

use sendoff_core::Message;
use serde::{Deserialize, Serialize};

use super::DestinationId;
use crate::time::Micros;

/// Random, and used for one lease only, so it is also the fencing token.
pub(crate) type RelayId = i64;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ClusterState {
    /// Rises with every change to the relays or destinations, but not with a renewal.
    pub version: i64,
    /// The database's time.
    pub now: Micros,
    pub relays: Vec<RelayRow>,
    pub destinations: Vec<DestinationRow>,
}

impl ClusterState {
    /// The destinations that have not been removed.
    pub fn registered(&self) -> impl Iterator<Item = &DestinationRow> {
        self.destinations
            .iter()
            .filter(|row| !row.status.is_removed())
    }

    /// Where a message would be routed now.
    pub fn matching(&self, message: &Message) -> Vec<DestinationId> {
        let matching = self.registered().filter(|row| row.rules.matches(message));
        matching.map(|row| row.id).collect()
    }

    pub fn destination(&self, id: DestinationId) -> Option<&DestinationRow> {
        self.destinations.iter().find(|row| row.id == id)
    }

    /// Leaves out the relays whose lease has expired. Their rows stay in the database until
    /// another relay evicts them.
    #[allow(dead_code)]
    pub fn without_expired_relays(mut self) -> Self {
        self.relays.retain(|relay| relay.expires_at >= self.now);
        self
    }

    /// Whether any relay is configured to send to the destination.
    pub fn is_served(&self, destination: &str) -> bool {
        (self.relays.iter()).any(|relay| relay.spec(destination).is_some())
    }

    /// The reason for the destination's outage, if a relay reports one.
    #[allow(dead_code)]
    pub fn outage(&self, destination: &str) -> Option<&str> {
        let mut relays = self.relays.iter();
        let reason = relays.find_map(|relay| relay.claims.outages.get(destination));
        reason.map(String::as_str)
    }
}

/// A relay's lease. What it claims is its own for as long as this row exists.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RelayRow {
    pub id: RelayId,
    pub started_at: Micros,
    pub expires_at: Micros,
    pub specs: Vec<DestinationSpec>,
    pub claims: Claims,
}

impl RelayRow {
    pub fn spec(&self, name: &str) -> Option<&DestinationSpec> {
        self.specs.iter().find(|spec| spec.name == name)
    }
}

/// A destination that a relay can send to, as that relay has it configured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DestinationSpec {
    pub name: String,
    pub filter: Filter,
    pub ordered: bool,
    pub shards: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Claims {
    pub router: bool,
    /// The shards that it holds, by destination name.
    pub shards: BTreeMap<String, Vec<usize>>,
    /// Why a destination that it holds is down, by name.
    pub outages: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DestinationRow {
    pub id: DestinationId,
    pub name: String,
    pub rules: RoutingRules,
    /// For each shard, how many relays in a row have died soon after taking it over.
    pub crash_counts: Vec<u32>,
    pub status: DestinationStatus,
    /// Rises when an operator skips what a relay may have in memory. It then reads all afresh.
    pub epoch: i64,
}

impl DestinationRow {
    /// What a removed destination's row is called, which frees its name. No real name has a `#`.
    pub fn name_when_removed(&self, name: &str) -> String {
        format!("#{} {name}", self.id).chars().take(64).collect()
    }

    /// Its name, or the one that it had before it was removed.
    pub fn known_as(&self) -> &str {
        self.name
            .split_once(' ')
            .map_or(&self.name, |(_, name)| name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DestinationStatus {
    Active,
    /// No relay holds it, so its messages go to the backlog.
    Paused,
    /// Nothing is routed to it, and what it was owed is being skipped.
    Removing,
    /// Its row stays, so that its id is never used again.
    Removed,
}

impl DestinationStatus {
    pub fn is_removed(self) -> bool {
        matches!(self, Self::Removing | Self::Removed)
    }
}

/// How a destination is routed to, merged from the offers of the running relays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RoutingRules {
    pub filters: Vec<Filter>,
    /// Filters that were registered, and that no running relay has. Messages that only these
    /// match wait for such a relay, until an operator narrows the destination.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unserved: Vec<Filter>,
    pub ordered: bool,
    pub shards: usize,
}

impl RoutingRules {
    pub fn matches(&self, message: &Message) -> bool {
        self.all_filters().any(|filter| filter.matches(message))
    }

    /// The patterns that only the unserved filters have, for people.
    pub fn unserved_events(&self) -> Vec<String> {
        let mut patterns = BTreeSet::new();
        for Filter { events, aggregates } in &self.unserved {
            for (event, aggregate) in events
                .iter()
                .flat_map(|e| aggregates.iter().map(move |a| (e, a)))
            {
                let pair = Filter {
                    events: vec![event.clone()],
                    aggregates: vec![aggregate.clone()],
                };
                if !self.filters.iter().any(|served| served.covers(&pair)) {
                    patterns.insert(match aggregate.as_str() {
                        "*" => event.clone(),
                        _ => format!("{event} of {aggregate}"),
                    });
                }
            }
        }
        patterns.into_iter().collect()
    }

    pub fn all_filters(&self) -> impl Iterator<Item = &Filter> {
        self.filters.iter().chain(&self.unserved)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filter {
    pub events: Vec<String>,
    pub aggregates: Vec<String>,
}

/// The aggregate type of the messages that keep the rules of schedules in step. They are Sendoff's
/// own, so no pattern matches them but this very name.
pub(crate) const RULE_CHANGES: &str = "sendoff.schedule";

impl Filter {
    pub fn matches(&self, message: &Message) -> bool {
        let any = |patterns: &[String], text| patterns.iter().any(|p| pattern_matches(p, text));
        any(&self.events, message.event_type())
            && match message.aggregate_type() {
                RULE_CHANGES => self.aggregates.iter().any(|name| name == RULE_CHANGES),
                other => any(&self.aggregates, other),
            }
    }

    /// Whether it matches every message that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        // A star in the other pattern is text that only a star in this one can stand for.
        let covers = |ours: &[String], theirs: &String| match theirs.as_str() {
            RULE_CHANGES => ours.contains(theirs),
            _ => ours.iter().any(|pattern| pattern_matches(pattern, theirs)),
        };
        (other.events.iter()).all(|theirs| covers(&self.events, theirs))
            && (other.aggregates.iter()).all(|theirs| covers(&self.aggregates, theirs))
    }
}

/// `*` stands for any text, and every other character for itself.
pub(crate) fn pattern_matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = text
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end));
    let skip_past = |rest, part| str::split_once(rest, part).map(|(_, after)| after);
    between
        .and_then(|rest| middle.split('*').try_fold(rest, skip_past))
        .is_some()
}

/// Some of a destination's shards. A line's shard is its hash modulo `of`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shards {
    pub of: usize,
    pub numbers: Vec<usize>,
}

impl Shards {
    pub fn contains(&self, hash: i64) -> bool {
        let shard = hash.unsigned_abs().checked_rem(self.of as u64);
        shard.is_some_and(|shard| self.numbers.contains(&(shard as usize)))
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    pub fn is_all(&self) -> bool {
        self.numbers.len() == self.of
    }

    /// These shards' part of a whole. The parts of all shards add up to it exactly.
    pub fn part_of(&self, whole: usize) -> usize {
        let part = |&shard: &usize| whole / self.of + usize::from(shard < whole % self.of);
        self.numbers.iter().map(part).sum()
    }
}

/// One cheap read that tells a relay which other reads are worth making.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoreSnapshot {
    pub version: i64,
    pub now: Micros,
    pub first_expiry: Option<Micros>,
    pub first_postponed: Option<Micros>,
    pub any_queues: bool,
    pub any_deferred: bool,
    /// The number of the asking relay's last write, if that relay is in the roster.
    pub last_write: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_the_only_wildcard() {
        for (pattern, text, expected) in [
            ("*", "", true),
            ("ORDER_*", "ORDER_CREATED", true),
            ("ORDER_*", "ORDERS", false),
            ("ORDER", "order", false),
            ("*_DONE", "파일_DONE", true),
            ("a*a", "a", false),
            ("a*b*c*d", "a-c-b-c-d", true),
            ("a*b*c*d", "a-c-b-d", false),
            ("a**", "a", true),
            ("a?%", "ab_", false),
        ] {
            assert_eq!(
                pattern_matches(pattern, text),
                expected,
                "{pattern} on {text}"
            );
        }
    }

    #[test]
    fn a_filter_covers_only_what_it_always_matches() {
        let filter = |events: &str, aggregates: &str| Filter {
            events: events.split(' ').map(str::to_owned).collect(),
            aggregates: vec![aggregates.into()],
        };
        for (wide, narrow) in [
            (filter("*", "*"), filter("A B*", "ORDER")),
            (filter("A_*", "*"), filter("A_*_DONE", "*")),
            (filter("B A", "*"), filter("A", "*")),
        ] {
            assert!(wide.covers(&narrow) && !narrow.covers(&wide), "{wide:?}");
        }
        assert!(!filter("*", "*").covers(&filter("*", RULE_CHANGES)));
    }

    #[test]
    fn the_shards_parts_add_up() {
        let part = |numbers: &[usize]| {
            Shards {
                of: 3,
                numbers: numbers.to_vec(),
            }
            .part_of(32)
        };
        assert_eq!((part(&[0]), part(&[1, 2]), part(&[0, 1, 2])), (11, 21, 32));
    }
}
