//! `sendoff show`

mod remedy;
mod stage;

use sendoff::operations::{MessageFilter, MessageRef, Story};

pub(super) use self::remedy::explain_problems;
use super::{Common, Outboxes, time};
use crate::error::{Error, Result};
use crate::output::{escape, labelled, print, print_json, shorten};

const PAYLOAD_CHARACTERS: usize = 2000;
const LABEL_WIDTH: usize = 17;

#[derive(clap::Args)]
pub struct Args {
    /// A message id or a row number
    id: MessageRef,

    #[command(flatten)]
    common: Common,
}

pub async fn execute(Args { id, common }: Args, outboxes: &Outboxes) -> Result<()> {
    let selected = outboxes.select(common.table.as_deref(), MessageFilter::id(id));
    let [(outbox, _)] = selected.await?[..] else {
        return Err(Error::Usage(format!(
            "several tables have a message {id}; choose one with --table"
        )));
    };
    let details = outbox.operations.show(id).await?;
    if common.json {
        return print_json(&outbox.label(&details));
    }
    let mut blocks = vec![fields(&details, outbox.table().as_str())];
    blocks.extend(details.deliveries.iter().map(stage::block));
    let old_worker = match outbox.table().source() {
        Some(_) => ", or your previous worker handled the message",
        None => "",
    };
    blocks.extend(details.not_routed_to.iter().map(|name| {
        escape(&format!(
            "{name}: not routed, because its filter does not match this message, or it was added later{old_worker}"
        ))
    }));
    blocks.extend(remedy::for_message(outbox, &details));
    print(blocks.join("\n\n"))
}

fn fields(details: &Story, table: &str) -> String {
    let m = &details.message;
    let headers =
        (details.headers.iter()).map(|(name, value)| ("Header", Some(format!("{name}: {value}"))));
    let payload = match &details.payload {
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
        ("Row not updated", details.row_error.clone()),
        // If a delivery has an error, it is shown in that destination's block instead.
        (
            "Error",
            m.error
                .clone()
                .filter(|_| details.deliveries.iter().all(|d| d.last_error.is_none())),
        ),
        ("Created", Some(time::moment(m.created_at))),
        ("Scheduled", m.scheduled_at.map(time::moment)),
        ("Finished", m.processed_at.map(time::moment)),
        ("Idempotency key", details.idempotency_key.clone()),
        ("Max retries", details.max_retries.map(|n| n.to_string())),
    ];
    let fields = fields.into_iter().chain(headers);
    labelled("", LABEL_WIDTH, fields.chain([("Payload", Some(payload))]))
}
