//! `sendoff show`

mod remedy;
mod stage;

use sendoff::operations::{MessageFilter, MessageRef, Story};

pub(super) use self::remedy::troubles;
use super::{Common, Outboxes, time};
use crate::error::{Error, Result};
use crate::output::{escape, print, print_json, shorten};

const PAYLOAD_CHARACTERS: usize = 2000;

#[derive(clap::Args)]
pub struct Args {
    /// A message id or a row number
    id: MessageRef,

    #[command(flatten)]
    common: Common,
}

pub async fn execute(Args { id, common }: Args, outboxes: &Outboxes) -> Result<()> {
    let concerned = outboxes.concerned(common.table.as_deref(), MessageFilter::id(id));
    let [(outbox, _)] = concerned.await?[..] else {
        return Err(Error::Usage(format!(
            "several tables have a message {id}; choose one with --table"
        )));
    };
    let story = outbox.operations.show(id).await?;
    if common.json {
        return print_json(&outbox.label(&story));
    }
    let mut blocks = vec![fields(&story, outbox.table().as_str())];
    blocks.extend(story.deliveries.iter().map(stage::block));
    blocks.extend(story.not_routed_to.iter().map(|name| {
        let why = "its filter does not match this message, or it was registered after the message \
                   was routed, or your previous worker handled the message";
        escape(&format!("{name}: not routed, because {why}"))
    }));
    blocks.extend(remedy::of_story(outbox, &story));
    print(blocks.join("\n\n"))
}

fn fields(story: &Story, table: &str) -> String {
    let m = &story.message;
    let headers =
        (story.headers.iter()).map(|(name, value)| ("Header", Some(format!("{name}: {value}"))));
    let payload = match &story.payload {
        Some(payload) => shorten(payload, PAYLOAD_CHARACTERS),
        None => "too large to load".to_owned(),
    };
    let fields = [
        ("Message", Some(m.message_id.to_string())),
        ("Row", Some(format!("{} of {table}", m.row))),
        (
            "Aggregate",
            Some(format!("{} {}", m.aggregate_type, m.aggregate_id)),
        ),
        ("Event", Some(m.event_type.clone())),
        ("Status", Some(m.status.to_string())),
        ("Row not updated", story.row_error.clone()),
        // Otherwise the destination's own part has it.
        (
            "Error",
            m.error
                .clone()
                .filter(|_| story.deliveries.iter().all(|d| d.last_error.is_none())),
        ),
        ("Created", Some(time::moment(m.created_at))),
        ("Scheduled", m.scheduled_at.map(time::moment)),
        ("Finished", m.processed_at.map(time::moment)),
        ("Idempotency key", story.idempotency_key.clone()),
        ("Max retries", story.max_retries.map(|n| n.to_string())),
    ];
    let fields = fields.into_iter().chain(headers);
    labelled("", fields.chain([("Payload", Some(payload))]))
}

/// A line for each value that there is, escaped.
fn labelled<'a>(
    indent: &str,
    fields: impl IntoIterator<Item = (&'a str, Option<String>)>,
) -> String {
    let width = 17 - indent.len();
    let line = |(label, value): (&str, Option<String>)| {
        Some(format!("{indent}{label:width$}{}", escape(&value?)))
    };
    let lines: Vec<_> = fields.into_iter().filter_map(line).collect();
    lines.join("\n")
}
