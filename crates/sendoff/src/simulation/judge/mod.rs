//! Judges a run, from what the writers, the operator, the store and the receivers saw.

mod destination;
mod orders;

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

pub(super) use self::destination::Written;
use self::destination::{Terms, charges};
use super::operator::{Act, Deed, Operator};
use super::receiver::Event;
use super::run::{Climate, Site, World};
use crate::operations::Action;
use crate::store::memory::OUTSIDE;
use crate::{OnFailure, Status};

#[derive(Default)]
pub(super) struct Outcome {
    pub problems: Vec<String>,
    pub messages: usize,
    pub sends: usize,
    pub duplicates: usize,
    pub faults: usize,
    pub orders: usize,
    /// A hash of all that the receivers saw, and when.
    pub trace: u64,
}

impl Outcome {
    pub fn add(&mut self, other: &Self) {
        self.messages += other.messages;
        self.sends += other.sends;
        self.duplicates += other.duplicates;
        self.faults += other.faults;
        self.orders += other.orders;
    }
}

/// `is_healed` tells whether all was settled in time once the faults had ended.
pub(super) fn judge(
    world: &World,
    operator: &Operator,
    written: &[Written],
    is_healed: bool,
) -> Outcome {
    let is_change = |deed: &&Deed| matches!(deed.act, Act::Change(..));
    let mut outcome = Outcome {
        problems: store_problems(world, is_healed),
        messages: written.len(),
        faults: world.faults,
        orders: operator.deeds.iter().filter(is_change).count(),
        ..Outcome::default()
    };
    outcome.problems.extend(operator.problems.iter().cloned());

    let mut trace = rustc_hash::FxHasher::default();
    for (id, site) in (1..).zip(&world.sites) {
        let terms = terms(world, site, id, &operator.deeds);
        let (settings, name, seen) = (&site.settings, site.receiver.name(), site.receiver.state());
        let matching: Vec<_> = written
            .iter()
            .filter(|m| settings.events[0] == "*" || settings.events[0] == m.event_type)
            .collect();
        let mut verdict = destination::judge(&matching, &seen.events, &terms);
        let is_routed = |id| matching.iter().any(|message| message.id == id);
        verdict
            .problems
            .extend(orders::disobeyed(&seen.events, &terms, is_routed));
        if terms.is_calm && seen.most_requests > settings.concurrency {
            verdict
                .problems
                .push(format!("{} requests at once", seen.most_requests));
        }
        outcome.problems.extend(
            verdict
                .problems
                .iter()
                .map(|problem| format!("{problem}, at {name}")),
        );
        outcome.duplicates += verdict.duplicates;
        for (at, event) in &seen.events {
            if let Event::Sent(id, _) = event {
                outcome.sends += 1;
                (at, id).hash(&mut trace);
            }
        }
    }
    outcome.trace = trace.finish();
    outcome.problems.dedup();
    if !outcome.problems.is_empty() {
        outcome.problems.push(format!("in {:?}", world.climate));
    }
    outcome
}

fn store_problems(world: &World, is_healed: bool) -> Vec<String> {
    let Climate {
        crashes,
        database,
        failures,
        hangs,
        ..
    } = world.climate;
    let (state, mut problems) = (world.server.state(), Vec::new());
    let mut require =
        |holds: bool, problem: &str| problems.extend((!holds).then(|| problem.to_owned()));
    require(
        is_healed,
        "stuck: work was left long after everything healed",
    );
    require(
        state.unfenced_writes == 0,
        "unfenced: a relay changed the outbox after it had lost its lease",
    );
    let open = state
        .deliveries
        .rows(OUTSIDE)
        .filter(|row| row.state.is_open());
    require(
        !is_healed
            || open
                .filter_map(|row| state.outbox.get(OUTSIDE, row.message.row))
                .next()
                .is_none(),
        "a completed message is still owed",
    );
    let is_innocent = !(crashes || database || failures || hangs);
    for (before, _) in &state.history {
        let justified = |site: &Site| charges(&site.receiver.state().events, before.message.id());
        let most = world.sites.iter().map(justified).max().unwrap_or(0) + world.crashes;
        require(
            before.retry_count <= if is_innocent { 0 } else { most },
            "charged: a message paid for a fault that was not its own",
        );
    }
    problems
}

fn terms(world: &World, site: &Site, id: i64, deeds: &[Deed]) -> Terms {
    let Climate {
        crashes,
        database,
        hangs,
        ..
    } = world.climate;
    let state = world.server.state();
    let removed = (state.history.iter())
        .filter(|(before, after)| before.status == Status::Failed && after.is_none());
    let replayed = |deed: &Deed| match deed.act {
        Act::Change(Action::Replay, id) => Some(id),
        _ => None,
    };
    let is_here = |deed: &&Deed| deed.destination.is_none_or(|only| only == id);
    Terms {
        ordered: site.settings.ordered,
        released_after: (site.settings.on_failure == OnFailure::Continue)
            .then_some(world.max_retries),
        given_up: removed.map(|(before, _)| before.message.id()).collect(),
        is_calm: !(crashes || database || hangs && site.max_batch > 1),
        is_prompt: !(crashes || database),
        crashes: world.crashes,
        deeds: deeds.iter().filter(is_here).copied().collect(),
        replayed_anywhere: deeds.iter().filter_map(replayed).collect::<BTreeSet<_>>(),
    }
}
