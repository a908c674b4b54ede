//! Keeps the stored destinations in step with what the relays offer.

use crate::model::{
    ClusterState, DestinationRow, DestinationSpec, DestinationStatus, Filter, RelayRow,
    RoutingRules,
};

/// Registers destinations for relays that have not started yet.
pub(crate) fn register(cluster: &mut ClusterState, dead: &[RelayRow], specs: &[DestinationSpec]) {
    for destination in &mut cluster.destinations {
        let shards: Vec<_> = dead
            .iter()
            .filter_map(|relay| relay.claims.shards.get(&destination.name))
            .flatten()
            .collect();
        set_deaths(destination, shards, |crash_counts| {
            crash_counts.saturating_add(1)
        });
    }
    let running = cluster.relays.iter().flat_map(|relay| &relay.specs);
    let mut names: Vec<_> = running.chain(specs).map(|spec| spec.name.clone()).collect();
    names.sort_unstable();
    names.dedup();

    for name in names {
        let offered = specs.iter().filter(|spec| spec.name == name);
        let mut versions = specs_of(cluster, &name);
        if versions.is_empty() {
            versions.extend(offered.clone());
        }
        let mut rules = RoutingRules {
            filters: Vec::new(),
            unserved: Vec::new(),
            ordered: false,
            shards: 1,
        };
        for spec in versions {
            if !rules.filters.contains(&spec.filter) {
                rules.filters.push(spec.filter.clone());
            }
            rules.ordered |= spec.ordered;
            rules.shards = spec.shards;
        }
        let stored = cluster.destinations.iter().filter(|row| row.name == name);
        let known = stored.flat_map(|row| row.rules.all_filters());
        rules.unserved = uncovered(
            known.chain(offered.map(|spec| &spec.filter)),
            &rules.filters,
        );
        let is_held = cluster
            .relays
            .iter()
            .any(|relay| relay.claims.shards.contains_key(&name));
        let id = cluster
            .destinations
            .iter()
            .map(|row| row.id)
            .max()
            .unwrap_or(0)
            + 1;
        match cluster.destinations.iter_mut().find(|row| row.name == name) {
            // The number of shards decides which lines are whose, so it changes only when free.
            Some(row) if is_held => {
                row.rules = RoutingRules {
                    shards: row.rules.shards,
                    ..rules
                }
            }
            Some(row) => row.rules = rules,
            None => cluster.destinations.push(DestinationRow {
                id,
                name,
                rules,
                crash_counts: Vec::new(),
                status: DestinationStatus::Active,
                epoch: 0,
            }),
        }
    }
    for destination in &mut cluster.destinations {
        destination.crash_counts.resize(destination.rules.shards, 0);
    }
}

/// A relay that stops may be about to restart, so its filter is kept until another covers it.
fn uncovered<'a>(known: impl Iterator<Item = &'a Filter>, served: &[Filter]) -> Vec<Filter> {
    let mut kept: Vec<Filter> = Vec::new();
    for filter in known {
        if !served.iter().chain(&kept).any(|other| other.covers(filter)) {
            kept.push(filter.clone());
        }
    }
    kept
}

pub(super) fn set_deaths<'a>(
    row: &mut DestinationRow,
    shards: impl IntoIterator<Item = &'a usize>,
    count: impl Fn(u32) -> u32,
) {
    for &shard in shards {
        if let Some(crash_counts) = row.crash_counts.get_mut(shard) {
            *crash_counts = count(*crash_counts);
        }
    }
}

/// The running relays' versions of a destination, oldest relay first.
pub(super) fn specs_of<'a>(cluster: &'a ClusterState, name: &str) -> Vec<&'a DestinationSpec> {
    let mut relays: Vec<_> = cluster.relays.iter().collect();
    relays.sort_by_key(|relay| (relay.started_at, relay.id));
    relays
        .into_iter()
        .filter_map(|relay| relay.spec(name))
        .collect()
}
