//! Judges a run at one destination, from what the writers and the receiver saw.

use std::collections::{BTreeMap, BTreeSet};

use sendoff_core::{FailureKind, MessageId};
use sendoff_testkit::Checker;

use crate::operations::Action;
use crate::simulation::operator::{Act, Deed};
use crate::simulation::receiver::{Event, Fate};
use crate::time::Micros;

/// A message that a writer inserted. An aggregate's are in the order of their commits.
#[derive(Clone, Debug)]
pub(crate) struct Written {
    pub id: MessageId,
    pub aggregate: String,
    pub event_type: &'static str,
    pub payload: String,
    pub is_committed: bool,
    pub scheduled_at: Option<Micros>,
    /// Its commit, plus the minimum age.
    pub of_age_at: Micros,
}

/// What a destination was promised.
pub(super) struct Terms {
    pub ordered: bool,
    /// After this many charges a message may be passed. `None` if it holds its aggregate.
    pub released_after: Option<u32>,
    /// The messages that were visibly `FAILED` and then removed.
    pub given_up: BTreeSet<MessageId>,
    /// No process crashed or froze, and no lease or reply was lost.
    pub is_calm: bool,
    /// Nothing held up the relays' rounds.
    pub is_prompt: bool,
    /// How many times a crash or a lost lease could have charged a message.
    pub crashes: u32,
    /// What the operator did here, in order.
    pub deeds: Vec<Deed>,
    pub replayed_anywhere: BTreeSet<MessageId>,
}

impl Terms {
    /// Whether it goes to the end of its line as that is then, where an elder may not be yet.
    fn joins_late(&self, message: &Written) -> bool {
        let was = |action| self.count(action, message.id, Micros::MAX) > 0;
        message.scheduled_at.is_some() || was(Action::Skip) && was(Action::Replay)
    }

    /// A replay does not wait for the minimum age, which only the router knows.
    fn not_before(&self, message: &Written, sent_at: Micros) -> Micros {
        let is_replayed = self.count(Action::Replay, message.id, sent_at) > 0;
        let of_age_at = if is_replayed { 0 } else { message.of_age_at };
        of_age_at.max(message.scheduled_at.unwrap_or(0))
    }

    /// How often the operator had begun to do this to a message by a time.
    fn count(&self, action: Action, id: MessageId, by: Micros) -> usize {
        let is_it = |deed: &&Deed| deed.act == Act::Change(action, id) && deed.began_at <= by;
        self.deeds.iter().filter(is_it).count()
    }
}

pub(super) struct Verdict {
    pub problems: Vec<String>,
    pub duplicates: usize,
}

/// How many charges a message's sends can justify.
pub(super) fn charges(events: &[(Micros, Event)], id: MessageId) -> u32 {
    let of = |(_, event): &(Micros, Event)| match event {
        Event::Sent(sent, fate) if *sent == id => weight(fate),
        _ => 0,
    };
    events.iter().map(of).sum()
}

fn weight(fate: &Fate) -> u32 {
    match fate {
        Fate::Fail(failure)
            if matches!(
                failure.kind(),
                FailureKind::Unreachable | FailureKind::Throttled
            ) =>
        {
            0
        }
        Fate::Fail(failure) if failure.kind() == FailureKind::Permanent => 1000,
        // Even an accepted message can be charged, if another in its batch hangs.
        _ => 1,
    }
}

/// `written` has the messages that match the destination's filter, rolled back or not.
pub(super) fn judge(written: &[&Written], events: &[(Micros, Event)], terms: &Terms) -> Verdict {
    let by_id: BTreeMap<_, _> = written
        .iter()
        .enumerate()
        .map(|(index, message)| (message.id, (index, *message)))
        .collect();
    let (checker, mut problems) = (Checker::new(), Vec::new());
    let (mut in_flight, mut passed) = (BTreeSet::new(), BTreeSet::new());
    let mut accepted = BTreeMap::<MessageId, usize>::new();
    let (mut charged, mut unheard) = (BTreeMap::<MessageId, u32>::new(), BTreeSet::new());

    for (at, event) in events {
        match event {
            Event::Sent(id, fate) => {
                let Some(&(index, message)) = by_id.get(id) else {
                    problems.push(format!("invented: {id} is not for this destination"));
                    continue;
                };
                let too_soon = terms.not_before(message, *at) - at;
                if too_soon > 0 {
                    problems.push(format!("early: {id} was sent {too_soon} µs too soon"));
                }
                let is_repeat = accepted
                    .get(id)
                    .is_some_and(|&times| times > terms.count(Action::Replay, *id, *at));
                if terms.is_calm && is_repeat && !unheard.contains(id) {
                    problems.push(format!("duplicated without a fault: {id}"));
                }
                if terms.ordered && !in_flight.insert(&message.aggregate) && terms.is_calm {
                    problems.push(format!(
                        "overlap: {id} was sent while another of its aggregate was in flight"
                    ));
                }
                let is_in_line =
                    |m: &Written| terms.ordered && m.is_committed && !terms.joins_late(m);
                let elders = written[..index].iter().filter(|m| {
                    m.aggregate == message.aggregate && is_in_line(m) && is_in_line(message)
                });
                for elder in elders.filter(|elder| !accepted.contains_key(&elder.id)) {
                    let count = charged.get(&elder.id).copied().unwrap_or(0) + terms.crashes;
                    let is_released = terms.released_after.is_some_and(|limit| count >= limit)
                        || terms.count(Action::Skip, elder.id, *at) > 0;
                    if passed.insert(elder.id)
                        && !is_released
                        && !terms.given_up.contains(&elder.id)
                    {
                        problems.push(format!(
                            "reordered: {id} was sent before {} was accepted",
                            elder.id
                        ));
                    }
                }
                *charged.entry(*id).or_default() += weight(fate);
                if !matches!(fate, Fate::Accept | Fate::Fail(_)) {
                    unheard.insert(*id);
                }
            }
            Event::Accepted(id, body) => {
                *accepted.entry(*id).or_default() += 1;
                checker.accepted(*id, body);
            }
            Event::Ended(id) => {
                _ = by_id
                    .get(id)
                    .map(|(_, message)| in_flight.remove(&message.aggregate))
            }
        }
    }

    for message in written {
        let has_own_line =
            !terms.ordered || terms.joins_late(message) || passed.contains(&message.id);
        let line = if has_own_line {
            message.id.to_string()
        } else {
            message.aggregate.clone()
        };
        if terms.count(Action::Skip, message.id, Micros::MAX) > 0 {
            checker.failed(message.id);
        }
        if message.is_committed {
            checker.committed(message.id, &line, &message.payload);
        } else {
            checker.rolled_back(message.id);
        }
    }
    terms.given_up.iter().for_each(|&id| checker.failed(id));
    let report = checker.report();
    problems.extend(report.examples);
    Verdict {
        problems,
        duplicates: report.duplicated,
    }
}
