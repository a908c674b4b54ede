//! Formats messages as a table.

use sendoff::operations::{MessageSummary, Story};

use crate::commands::operate::time;
use crate::output::{columns, shorten};

const ERROR_CHARACTERS: usize = 80;

/// A message whose details are in `all_details` shows its stage at every destination.
pub fn table(messages: &[MessageSummary], all_details: &[Story]) -> String {
    let rows = messages.iter().map(|m| {
        let details = all_details
            .iter()
            .find(|details| details.message.row == m.row);
        [
            m.row.to_string(),
            time::instant(m.created_at),
            format!("{} {}", m.aggregate_type, m.aggregate_id),
            m.event_type.clone(),
            details
                .map_or(m, |details| &details.message)
                .status
                .to_string(),
            details.map_or_else(|| note(m), stages),
        ]
    });
    let header = ["ROW", "CREATED", "AGGREGATE", "EVENT", "STATUS", "DETAIL"];
    columns(header, rows)
}

fn stages(details: &Story) -> String {
    let routed =
        (details.deliveries.iter()).map(|d| format!("{}: {}", d.destination, d.stage.as_str()));
    let others = (details.not_routed_to.iter()).map(|name| format!("{name}: not routed"));
    routed.chain(others).collect::<Vec<_>>().join(", ")
}

fn note(message: &MessageSummary) -> String {
    let mut parts = Vec::new();
    for (words, names) in [
        ("failed at", &message.failed_destinations),
        ("waiting for", &message.waiting_destinations),
    ] {
        if !names.is_empty() {
            parts.push(format!("{words} {}", names.join(", ")));
        }
    }
    if let (Some(at), None) = (message.scheduled_at, message.processed_at) {
        parts.push(format!("scheduled for {}", time::instant(at)));
    }
    if message.skipped {
        parts.push("skipped".to_owned());
    }
    if message.replays > 0 {
        parts.push("replayed".to_owned());
    }
    parts.extend((message.error.iter()).map(|error| shorten(error, ERROR_CHARACTERS)));
    parts.join("; ")
}
