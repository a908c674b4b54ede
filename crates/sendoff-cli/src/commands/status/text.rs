//! The status for people.

use std::time::Duration;

use sendoff::{DestinationOverview, Overview, RelayOverview, Table};

use crate::output::columns;

pub fn render(tables: &[(&Table, Overview)]) -> String {
    let blocks = tables.iter().map(|(table, overview)| {
        let blocks = [
            counts(table, overview),
            destinations(&overview.destinations),
            relays(&overview.relays),
        ];
        blocks.join("\n\n")
    });
    blocks.collect::<Vec<_>>().join("\n\n\n")
}

fn counts(table: &Table, o: &Overview) -> String {
    let header = [
        "TABLE",
        "PENDING",
        "PROCESSING",
        "COMPLETED",
        "FAILED",
        "HELD",
        "SCHEDULED",
        "LAG",
    ];
    let row = [
        table.to_string(),
        o.pending.to_string(),
        o.processing.to_string(),
        o.completed.to_string(),
        o.failed.to_string(),
        o.held.to_string(),
        o.scheduled.to_string(),
        o.lag.map_or("-".to_owned(), lag),
    ];
    format!(
        "{}\nIn the last minute: {} completed, {} failed.",
        columns(header, [row]),
        o.completed_last_minute,
        o.failed_last_minute
    )
}

fn lag(lag: Duration) -> String {
    let rounded = match lag.as_secs() {
        0 => Duration::from_millis(lag.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    };
    jiff::fmt::friendly::SpanPrinter::new().unsigned_duration_to_string(&rounded)
}

fn destinations(destinations: &[DestinationOverview]) -> String {
    if destinations.is_empty() {
        return "No destination is registered. Configure one, then `sendoff migrate`.".to_owned();
    }
    let rows = destinations.iter().map(|d| {
        let state = match (d.served, &d.outage) {
            (false, _) => "no running relay sends to it".to_owned(),
            (true, Some(reason)) => format!("down: {reason}"),
            (true, None) => "ok".to_owned(),
        };
        [
            d.name.clone(),
            d.waiting.to_string(),
            d.failed.to_string(),
            state,
        ]
    });
    columns(["DESTINATION", "WAITING", "FAILED", "STATE"], rows)
}

fn relays(relays: &[RelayOverview]) -> String {
    if relays.is_empty() {
        return "No relay is running. `sendoff run` starts one.".to_owned();
    }
    let rows = relays.iter().map(|relay| {
        let routing = if relay.routing { "yes" } else { "no" };
        let sending = match relay.sending.as_slice() {
            [] => "-".to_owned(),
            names => names.join(", "),
        };
        [
            relay.id.clone(),
            super::time(relay.started_at),
            routing.to_owned(),
            sending,
        ]
    });
    columns(["RELAY", "STARTED", "ROUTING", "SENDING TO"], rows)
}
