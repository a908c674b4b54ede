//! Judges a run at one destination, from what the writers and the receiver saw.

use std::collections::{BTreeMap, BTreeSet};

use sendoff_core::{FailureKind, MessageId};
use sendoff_testkit::Checker;

use super::terms::Terms;
use crate::operations::Action;
use crate::simulation::receiver::{Event, Fate};
use crate::simulation::writer::Written;
use crate::time::Micros;

pub(super) struct Verdict {
    pub problems: Vec<String>,
    pub duplicates: usize,
}

/// How many charges a message's sends can justify.
pub(super) fn charges(events: &[(Micros, Event)], id: MessageId) -> u32 {
    let of = |(_, event): &(Micros, Event)| match event {
        Event::Sent(sent, fate) if *sent == id => weight(fate),
        Event::Delayed(delayed) => u32::from(*delayed == id),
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
    let (mut accepted, mut passed) = (BTreeSet::new(), BTreeSet::new());
    let mut charged = terms.counted_first.clone();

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
                let elders = written[..index]
                    .iter()
                    .filter(|m| terms.must_precede(m, message));
                for elder in elders.filter(|elder| !accepted.contains(&elder.id)) {
                    let count = charged.get(&elder.id).copied().unwrap_or(0);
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
            }
            Event::Accepted(id, body) => {
                accepted.insert(*id);
                checker.accepted(*id, body);
            }
            Event::Delayed(id) => *charged.entry(*id).or_default() += 1,
            Event::Ended(..) => {}
        }
    }

    for message in written {
        let has_own_queue = !terms.is_in_queue(message)
            || terms.was_unmatched(message)
            || passed.contains(&message.id);
        let queue = if has_own_queue {
            message.id.to_string()
        } else {
            message.aggregate.clone()
        };
        if terms.count(Action::Skip, message.id, Micros::MAX) > 0 || !terms.is_kept(message) {
            checker.failed(message.id);
        }
        if message.committed_at.is_some() {
            checker.committed(message.id, &queue, &message.payload);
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
