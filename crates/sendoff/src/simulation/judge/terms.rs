//! What one destination was promised in a run, and which faults excuse what.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use sendoff_core::{Message, MessageId};

use crate::OnFailure;
use crate::model::DestinationId;
use crate::operations::Action;
use crate::simulation::operator::{Act, Deed};
use crate::simulation::run::{DRIFT, LATE, LEASE, Site, World};
use crate::simulation::writer::Written;
use crate::time::{self, Micros};

/// A relay can go this long without reading the database's clock, while it is frozen.
const LONGEST_WITHOUT_CLOCK: Duration = Duration::from_secs(6);

pub(super) struct Terms {
    pub ordered: bool,
    /// After this many counted failures a message may be passed. `None` if it holds its aggregate.
    pub released_after: Option<u32>,
    /// How many of each message's attempts were counted before they were made.
    pub counted_first: BTreeMap<MessageId, u32>,
    /// The messages that were visibly failed here, and then removed.
    pub given_up: BTreeSet<MessageId>,
    /// No process crashed or froze, and no lease or reply was lost.
    pub is_calm: bool,
    /// Nothing held up the relays' rounds.
    pub is_prompt: bool,
    /// When two relays could both think that they hold a line.
    pub confusions: Vec<RangeInclusive<Micros>>,
    /// When a relay's record of its last sends was lost with its lease.
    pub evictions: Vec<Micros>,
    /// How often a message may be repeated because its row only seemed to take its status.
    pub spare_repeats: BTreeMap<MessageId, usize>,
    /// What the operator did here, in order.
    pub deeds: Vec<Deed>,
    pub replayed_anywhere: BTreeSet<MessageId>,
    lost: BTreeSet<MessageId>,
    unroutable: BTreeSet<MessageId>,
    /// From when a destination took the event type [`LATE`].
    widened_at: Micros,
    min_age: Micros,
    /// How early a relay's drifting clock can make it send.
    drift: Micros,
}

impl Terms {
    pub fn new(world: &World, site: &Site, id: DestinationId, deeds: &[Deed]) -> Self {
        let (climate, state) = (world.climate, world.server.state());
        let log = &state.log;
        let replayed = |deed: &Deed| match deed.act {
            Act::Change(Action::Replay, id) => Some(id),
            _ => None,
        };
        let here = deeds
            .iter()
            .filter(|deed| deed.destination.is_none_or(|only| only == id));
        let given_up = log.given_up.iter().filter(|(_, place)| *place == id);
        let never_routed = log.unroutable.iter().filter(|(_, is_removed)| **is_removed);
        let counted_first = log
            .counted_first
            .iter()
            .filter(|((_, place), _)| *place == id);
        // A relay learns of a failover only once it gets through to the database.
        let all_know_by = world.healed_at.unwrap_or(0) + time::span(5 * LEASE);
        let failovers = log.lost_times.iter().map(|lost| *lost.end()..=all_know_by);
        let late = Message::new("ORDER", "", LATE, "");
        let mut changes = log.rule_changes.iter();
        let widening = changes.rfind(|(_, old, new)| !old.matches(&late) && new.matches(&late));
        Self {
            ordered: site.settings.ordered,
            released_after: (site.settings.on_failure == OnFailure::Continue)
                .then_some(world.max_retries),
            counted_first: counted_first
                .map(|(&(message, _), &count)| (message, count))
                .collect(),
            given_up: (given_up.map(|&(message, _)| message))
                .chain(never_routed.map(|(&message, _)| message))
                .collect(),
            is_calm: !(climate.crashes || climate.database || climate.hangs && site.max_batch > 1),
            is_prompt: !(climate.crashes || climate.database || climate.bad_rows),
            confusions: world.freezes.iter().cloned().chain(failovers).collect(),
            evictions: log.evictions.clone(),
            spare_repeats: (world.undoing_rows.iter())
                .map(|&message| (message, world.processes_started))
                .collect(),
            deeds: here.map(|deed| deed.surviving(&state)).collect(),
            replayed_anywhere: deeds.iter().filter_map(replayed).collect(),
            lost: log.lost.clone(),
            unroutable: log.unroutable.keys().copied().collect(),
            widened_at: widening.map_or(Micros::MAX, |&(at, ..)| at),
            min_age: time::span(world.settings.min_age),
            drift: time::span(LONGEST_WITHOUT_CLOCK.mul_f64(DRIFT)) * Micros::from(climate.drift),
        }
    }

    /// Whether it was committed, and no failover has lost it.
    pub fn is_kept(&self, message: &Written) -> bool {
        message.committed_at.is_some() && !self.lost.contains(&message.id)
    }

    /// Whether it keeps its place among its aggregate's. Otherwise it goes to the end of its line
    /// as that is then, where an elder may not be yet.
    pub fn is_in_queue(&self, message: &Written) -> bool {
        let was = |action| self.count(action, message.id, Micros::MAX) > 0;
        let joins_late = message.scheduled_at.is_some()
            || was(Action::Skip) && was(Action::Replay)
            || self.unroutable.contains(&message.id);
        self.ordered && self.is_kept(message) && !joins_late
    }

    /// Whether it was saved before any destination took its type.
    pub fn was_unmatched(&self, message: &Written) -> bool {
        message.event_type == LATE && message.committed_at <= Some(self.widened_at)
    }

    /// An unmatched message holds up nothing that can be routed before it can.
    pub fn must_precede(&self, elder: &Written, message: &Written) -> bool {
        let may_pass = self.was_unmatched(elder)
            && !self.was_unmatched(message)
            && message.committed_at <= Some(self.widened_at);
        elder.aggregate == message.aggregate
            && self.is_in_queue(elder)
            && self.is_in_queue(message)
            && !may_pass
    }

    /// A replay does not wait for the minimum age, which only the router knows.
    pub fn not_before(&self, message: &Written, sent_at: Micros) -> Micros {
        let is_replayed = self.count(Action::Replay, message.id, sent_at) > 0;
        let of_age_at = message
            .committed_at
            .filter(|_| !is_replayed)
            .map(|at| at + self.min_age);
        of_age_at.max(message.scheduled_at).unwrap_or(0) - self.drift
    }

    /// How often the operator had begun to do this to a message by a time.
    pub fn count(&self, action: Action, id: MessageId, by: Micros) -> usize {
        let is_it = |deed: &&Deed| deed.act == Act::Change(action, id) && deed.began_at <= by;
        self.deeds.iter().filter(is_it).count()
    }
}
