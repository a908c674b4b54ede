//! The commands that would get a message delivered.

use std::collections::BTreeSet;

use sendoff::operations::{Remedy, RemedyKind, Stage, Story};

use super::stage;
use crate::commands::operate::outboxes::{Outbox, shell_word};
use crate::output::escape;

/// One block for each, apart from those that [`start_relay`] tells together.
pub fn of_story(outbox: &Outbox, story: &Story) -> Vec<String> {
    let texts = story
        .remedies
        .iter()
        .filter_map(|remedy| text(outbox, story, remedy));
    texts
        .chain(start_relay(outbox, std::slice::from_ref(story)))
        .collect()
}

fn start_relay(outbox: &Outbox, stories: &[Story]) -> Option<String> {
    let all = stories.iter().flat_map(|story| &story.remedies);
    let mut unserved = all
        .filter(|remedy| remedy.kind == RemedyKind::StartRelay)
        .peekable();
    unserved.peek()?;
    let names = unserved.filter_map(|remedy| remedy.destination.as_deref().map(shell_word));
    let there = match Vec::from_iter(BTreeSet::from_iter(names)).as_slice() {
        [] => "its destinations".to_owned(),
        names => names.join(" or "),
    };
    Some(format!(
        "No running relay sends to {there}. Start the application that contains the relay, or run:\n  {}",
        outbox.command_for_all_tables("run")
    ))
}

fn text(outbox: &Outbox, story: &Story, remedy: &Remedy) -> Option<String> {
    let name = remedy.destination.as_deref().map(shell_word);
    let there = name.as_deref().unwrap_or("its destinations");
    Some(match remedy.kind {
        RemedyKind::Retry => {
            let id = remedy.message_id.unwrap_or(story.message.message_id);
            let only =
                (name.as_ref()).map_or(String::new(), |name| format!(" --destination {name}"));
            let (what, skipping) = match id == story.message.message_id {
                true => ("this message", "Or give up on it"),
                false => ("the failed message", "Or give up on that message"),
            };
            format!(
                "After fixing the cause, retry {what}. The aggregate's later messages follow in order:\n  {}\n\
                 {skipping}, so that the later messages can be sent:\n  {}",
                outbox.command(format!("retry {id}{only}")),
                outbox.command(format!("skip {id}{only}")),
            )
        }
        RemedyKind::Resume => format!(
            "{there} is paused. To resume it:\n  {}",
            outbox.command(format!("destination resume {there}"))
        ),
        RemedyKind::StartRelay => return None,
        RemedyKind::MendDestination => format!(
            "{there} is down. Delivery resumes automatically when it is back. To check it:\n  {}",
            outbox.command("doctor")
        ),
        RemedyKind::AddDestination => format!(
            "No destination matches {}. Add a destination or widen an `events` filter, then restart the relays.",
            escape(&story.message.event_type)
        ),
        _ => format!("To find the cause: {}", outbox.command("doctor")),
    })
}

/// Why some messages have not arrived, and what to do. A cause that several share is told once,
/// for the first of them. Empty if none is in trouble.
pub fn troubles(outbox: &Outbox, stories: &[Story]) -> String {
    let (mut causes, mut told, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
    for story in stories {
        let row = story.message.row;
        for d in &story.deliveries {
            let (culprit, error) = match (&d.behind, d.stage) {
                (_, Stage::Delivered | Stage::Skipped) => continue,
                (Some(first), _) => (first.row, &first.last_error),
                (None, _) => (row, &d.last_error),
            };
            let cause = match (error, &d.outage) {
                (Some(error), _) => (Some(culprit), &d.destination, error),
                (None, Some(outage)) => (None, &d.destination, outage),
                (None, None) => continue,
            };
            if !causes.contains(&cause) {
                causes.push(cause);
                let (_, name, why) = cause;
                let headline = stage::headline(d);
                blocks.push(escape(&format!("Row {row} at {name}: {headline}: {why}")));
            }
        }
        for remedy in &story.remedies {
            let is_about_its_type = remedy.kind == RemedyKind::AddDestination;
            let subject = (
                remedy,
                is_about_its_type.then_some(&story.message.event_type),
            );
            if !told.contains(&subject) {
                told.push(subject);
                blocks.extend(text(outbox, story, remedy));
            }
        }
    }
    blocks.extend(start_relay(outbox, stories));
    blocks.join("\n\n")
}
