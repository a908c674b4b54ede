//! Checks that one destination received every message that it should, in order and not too early.

use std::collections::{BTreeMap, BTreeSet};

use sendoff_core::{FailureKind, MessageId};
use sendoff_testkit::Checker;

use super::guarantees::Guarantees;
use crate::operations::Action;
use crate::simulation::receiver::{Event, Response};
use crate::simulation::writer::Written;
use crate::time::Micros;

pub(super) struct CheckResult {
    pub problems: Vec<String>,
    pub duplicates: usize,
}

/// The highest retry count that a message's sends can justify.
pub(super) fn countable_failures(events: &[(Micros, Event)], id: MessageId) -> u32 {
    let of = |(_, event): &(Micros, Event)| match event {
        Event::Sent(sent, response) if *sent == id => weight(response),
        Event::Delayed(delayed) => u32::from(*delayed == id),
        _ => 0,
    };
    events.iter().map(of).sum()
}

/// The most that one send can count towards the retry limit. A permanent failure exceeds any limit.
fn weight(response: &Response) -> u32 {
    match response {
        Response::Fail(failure)
            if matches!(
                failure.kind(),
                FailureKind::Unreachable | FailureKind::Throttled
            ) =>
        {
            0
        }
        Response::Fail(failure) if failure.kind() == FailureKind::Permanent => 1000,
        // Even an accepted message can count a failure, if another message in its batch hangs.
        _ => 1,
    }
}

/// `written` has the messages that match the destination's filter, rolled back or not.
pub(super) fn check(
    written: &[&Written],
    events: &[(Micros, Event)],
    guarantees: &Guarantees,
) -> CheckResult {
    let by_id: BTreeMap<_, _> = written
        .iter()
        .enumerate()
        .map(|(index, message)| (message.id, (index, *message)))
        .collect();
    let (checker, mut problems) = (Checker::new(), Vec::new());
    let (mut accepted, mut passed) = (BTreeSet::new(), BTreeSet::new());
    let mut counted = guarantees.counted_first.clone();

    for (at, event) in events {
        match event {
            Event::Sent(id, response) => {
                let Some(&(index, message)) = by_id.get(id) else {
                    problems.push(format!("invented: {id} is not for this destination"));
                    continue;
                };
                let too_soon = guarantees.not_before(message, *at) - at;
                if too_soon > 0 {
                    problems.push(format!("early: {id} was sent {too_soon} µs too soon"));
                }
                let predecessors = written[..index]
                    .iter()
                    .filter(|m| guarantees.must_precede(m, message));
                for earlier in predecessors.filter(|earlier| !accepted.contains(&earlier.id)) {
                    let count = counted.get(&earlier.id).copied().unwrap_or(0);
                    let is_released = guarantees
                        .released_after
                        .is_some_and(|limit| count >= limit)
                        || guarantees.count(Action::Skip, earlier.id, *at) > 0;
                    if passed.insert(earlier.id)
                        && !is_released
                        && !guarantees.given_up.contains(&earlier.id)
                    {
                        problems.push(format!(
                            "reordered: {id} was sent before {} was accepted",
                            earlier.id
                        ));
                    }
                }
                *counted.entry(*id).or_default() += weight(response);
            }
            Event::Accepted(id, body) => {
                accepted.insert(*id);
                checker.accepted(*id, body);
            }
            Event::Delayed(id) => *counted.entry(*id).or_default() += 1,
            Event::Ended(..) => {}
        }
    }

    for message in written {
        let has_own_queue = !guarantees.is_in_queue(message)
            || guarantees.was_unmatched(message)
            || passed.contains(&message.id);
        let queue = if has_own_queue {
            message.id.to_string()
        } else {
            message.aggregate.clone()
        };
        if guarantees.count(Action::Skip, message.id, Micros::MAX) > 0
            || !guarantees.is_durable(message)
        {
            checker.failed(message.id);
        }
        if message.committed_at.is_some() {
            checker.committed(message.id, &queue, &message.payload);
        } else {
            checker.rolled_back(message.id);
        }
    }
    guarantees
        .given_up
        .iter()
        .for_each(|&id| checker.failed(id));
    let report = checker.report();
    problems.extend(report.examples);
    CheckResult {
        problems,
        duplicates: report.duplicated,
    }
}
