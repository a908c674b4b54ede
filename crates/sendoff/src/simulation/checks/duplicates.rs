//! Checks that a fault explains every duplicate and every overlapping send at one destination.

use std::collections::BTreeMap;

use sendoff_core::MessageId;

use super::guarantees::Guarantees;
use crate::operations::Action;
use crate::simulation::receiver::{Event, Response};
use crate::simulation::writer::Written;
use crate::time::Micros;

pub(super) fn unexplained(
    written: &[&Written],
    events: &[(Micros, Event)],
    guarantees: &Guarantees,
) -> Vec<String> {
    let aggregates: BTreeMap<_, _> = written.iter().map(|m| (m.id, &m.aggregate)).collect();
    let had_split_brain = |from: Micros, to: Micros| {
        (guarantees.split_brain_periods.iter())
            .any(|time| from <= *time.end() && to >= *time.start())
    };
    let (mut problems, mut in_flight) = (Vec::new(), BTreeMap::<_, usize>::new());
    // The start times of accepted sends, before and after the sender gets the answer.
    let (mut awaiting_reply, mut acknowledged) =
        (BTreeMap::new(), BTreeMap::<MessageId, Vec<Micros>>::new());

    for (at, event) in events {
        match event {
            Event::Sent(id, response) => {
                let others = in_flight.entry(aggregates.get(id)).or_default();
                if guarantees.ordered && *others > 0 && !had_split_brain(*at, *at) {
                    problems.push(format!(
                        "overlap: {id} was sent while another of its aggregate was in flight"
                    ));
                }
                *others += 1;

                let is_known = |sent_at: &&Micros| {
                    !had_split_brain(**sent_at, *at)
                        && !guarantees
                            .evictions
                            .iter()
                            .any(|time| (*sent_at..=at).contains(&time))
                };
                let known = acknowledged
                    .get(id)
                    .into_iter()
                    .flatten()
                    .filter(is_known)
                    .count();
                let allowed = guarantees.allowed_duplicates.get(id).unwrap_or(&0);
                if known > guarantees.count(Action::Replay, *id, *at) + allowed {
                    problems.push(format!("duplicated without a fault: {id}"));
                }
                if matches!(response, Response::Accept) {
                    awaiting_reply.insert(*id, *at);
                }
            }
            Event::Delayed(_) | Event::Accepted(..) => {}
            Event::Ended(id, is_answered) => {
                *in_flight.entry(aggregates.get(id)).or_default() -= 1;
                let sent_at = awaiting_reply.remove(id).filter(|_| *is_answered);
                acknowledged.entry(*id).or_default().extend(sent_at);
            }
        }
    }
    problems
}
