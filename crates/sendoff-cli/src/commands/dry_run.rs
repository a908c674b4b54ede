//! `sendoff run --dry-run`

use sendoff::{DryRun, DryRunMessage, Table};

use super::migrate::with_placeholder_destinations;
use super::operate::{InTable, time};
use super::run::require_destinations;
use crate::config::Config;
use crate::database::with_outbox;
use crate::error::Result;
use crate::output::{columns, count, print, print_json};

const MAX_LISTED: usize = 100;

pub async fn execute(config: Config, as_json: bool) -> Result<()> {
    require_destinations(&config)?;
    for table in &config.tables {
        let relay = with_outbox!(&config.database, table, |outbox| outbox.relay());
        let relay = relay.with_settings(config.relay.settings.clone());
        let item = with_placeholder_destinations(relay, &config.destinations)
            .dry_run(MAX_LISTED)
            .await?;
        if as_json {
            let table = table.as_str();
            print_json(&InTable { table, item })?;
        } else {
            print(text(table, &item))?;
        }
    }
    Ok(())
}

fn text(table: &Table, run: &DryRun) -> String {
    let mut lines = Vec::new();
    if !run.messages.is_empty() {
        let header = ["ROW", "MESSAGE ID", "EVENT", "AGGREGATE", "WOULD"];
        lines.push(columns(header, run.messages.iter().map(cells)));
        let unlisted = run.total - run.messages.len() as u64;
        lines.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
        lines.push(String::new());
    }
    lines.push(format!(
        "{table} has {}.",
        count(run.total, "unfinished message")
    ));
    lines.extend(
        run.destinations
            .iter()
            .map(|(name, number)| format!("  {number} would go to {name}")),
    );
    let others = [
        (run.scheduled, "would wait for their scheduled time"),
        (
            run.unmatched,
            "would fail, because no destination matches them",
        ),
        (run.invalid, "would fail, because they are not valid"),
    ];
    let others = others.into_iter().filter(|&(number, _)| number > 0);
    lines.extend(others.map(|(number, outcome)| format!("  {number} {outcome}")));
    lines.push("Nothing was sent or changed.".into());
    lines.join("\n")
}

fn cells(message: &DryRunMessage) -> [String; 5] {
    let destinations = message.destinations.join(", ");
    [
        message.row.to_string(),
        message.message_id.to_string(),
        message.event_type.clone(),
        format!("{} {}", message.aggregate_type, message.aggregate_id),
        match (&message.error, message.scheduled_at) {
            (Some(error), _) => format!("fail: {error}"),
            (None, Some(at)) => format!("go to {destinations} at {}", time::instant(at)),
            (None, None) => format!("go to {destinations}"),
        },
    ]
}
