//! Judges whether one destination saw the operator obeyed.

use sendoff_core::MessageId;

use super::terms::Terms;
use crate::model::DestinationStatus;
use crate::operations::Action;
use crate::simulation::operator::Act;
use crate::simulation::receiver::Event;
use crate::time::{MILLISECOND, Micros};

/// Two of the longest gaps between rounds.
const TIME_TO_NOTICE: Micros = 500 * MILLISECOND;

/// `is_routed` tells whether a message is for this destination.
pub(super) fn disobeyed(
    events: &[(Micros, Event)],
    terms: &Terms,
    is_routed: impl Fn(MessageId) -> bool,
) -> Vec<String> {
    let mut problems = Vec::new();
    for (index, deed) in terms.deeds.iter().enumerate() {
        let Some(done_at) = deed.done_at else {
            continue;
        };
        let (earlier, later) = terms.deeds.split_at(index);
        let next = |act| {
            later
                .iter()
                .find(|deed| deed.act == act)
                .map(|deed| deed.began_at)
        };
        let sent_before = |act, only: Option<MessageId>| {
            let quiet = done_at + TIME_TO_NOTICE..next(act).unwrap_or(Micros::MAX);
            events.iter().find_map(|(at, event)| match *event {
                Event::Sent(id, _) if quiet.contains(at) && only.is_none_or(|only| only == id) => {
                    Some(id)
                }
                _ => None,
            })
        };
        problems.extend(match deed.act {
            Act::Set(DestinationStatus::Paused) if terms.is_prompt => {
                sent_before(Act::Set(DestinationStatus::Active), None)
                    .map(|id| format!("paused: {id} was sent"))
            }
            // A router that has yet to read it sends a replay to all, as it would have before.
            Act::Change(Action::Skip, id)
                if terms.is_prompt && !terms.replayed_anywhere.contains(&id) =>
            {
                sent_before(Act::Change(Action::Replay, id), Some(id))
                    .map(|id| format!("skipped: {id} was sent"))
            }
            Act::Change(Action::Replay, id) if is_routed(id) => {
                let skip = Act::Change(Action::Skip, id);
                // An attempt from before a skip can stand for the replay that undoes it.
                let was_skipped = earlier.iter().any(|deed| deed.act == skip);
                let arrived = events.iter().any(|(at, event)| {
                    matches!(event, Event::Accepted(of, _) if *of == id)
                        && (was_skipped || *at >= deed.began_at)
                });
                let is_excused = next(skip).is_some() || terms.given_up.contains(&id);
                (!arrived && !is_excused).then(|| format!("lost: the replay of {id} never arrived"))
            }
            _ => None,
        });
    }
    problems
}
