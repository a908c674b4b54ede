//! Checks that the operator's pauses, skips and replays took effect at one destination.

use sendoff_core::MessageId;

use super::guarantees::Guarantees;
use crate::model::DestinationStatus;
use crate::operations::Action;
use crate::simulation::operator::Command;
use crate::simulation::receiver::Event;
use crate::time::{MILLISECOND, Micros};

/// Twice the longest time between two rounds of a relay.
const TIME_TO_NOTICE: Micros = 500 * MILLISECOND;

/// `is_routed` returns whether a message is meant for this destination.
pub(super) fn ignored_commands(
    events: &[(Micros, Event)],
    guarantees: &Guarantees,
    is_routed: impl Fn(MessageId) -> bool,
) -> Vec<String> {
    let mut problems = Vec::new();
    for (index, record) in guarantees.history.iter().enumerate() {
        let Some(done_at) = record.done_at else {
            continue;
        };
        let (earlier, later) = guarantees.history.split_at(index);
        let next = |command| {
            later
                .iter()
                .find(|record| record.command == command)
                .map(|record| record.began_at)
        };
        let sent_before = |command, only: Option<MessageId>| {
            let quiet = done_at + TIME_TO_NOTICE..next(command).unwrap_or(Micros::MAX);
            events.iter().find_map(|(at, event)| match *event {
                Event::Sent(id, _) if quiet.contains(at) && only.is_none_or(|only| only == id) => {
                    Some(id)
                }
                _ => None,
            })
        };
        problems.extend(match record.command {
            Command::Set(DestinationStatus::Paused) if guarantees.has_timely_rounds => {
                sent_before(Command::Set(DestinationStatus::Active), None)
                    .map(|id| format!("paused: {id} was sent"))
            }
            // A message that is replayed before the router has read it goes to every destination,
            // even one at which it was skipped.
            Command::Change(Action::Skip, id)
                if guarantees.has_timely_rounds && !guarantees.replayed_anywhere.contains(&id) =>
            {
                sent_before(Command::Change(Action::Replay, id), Some(id))
                    .map(|id| format!("skipped: {id} was sent"))
            }
            Command::Change(Action::Replay, id) if is_routed(id) => {
                let skip = Command::Change(Action::Skip, id);
                // An attempt from before a skip can count as the delivery of the replay that undoes
                // the skip.
                let was_skipped = earlier.iter().any(|record| record.command == skip);
                let arrived = events.iter().any(|(at, event)| {
                    matches!(event, Event::Accepted(of, _) if *of == id)
                        && (was_skipped || *at >= record.began_at)
                });
                let is_excused = next(skip).is_some() || guarantees.given_up.contains(&id);
                (!arrived && !is_excused).then(|| format!("lost: the replay of {id} never arrived"))
            }
            _ => None,
        });
    }
    problems
}
