//! The status for programs. Its keys are an interface: add to them, and change none.

use sendoff::{DestinationOverview, Overview, RelayOverview, Table};
use serde_json::{Value, json};

pub fn render(tables: &[(&Table, Overview)]) -> Value {
    let overviews: Vec<_> = tables.iter().map(|(_, overview)| overview).collect();
    let mut status = figures(&overviews);
    status["tables"] = tables
        .iter()
        .map(|(name, overview)| table(name, overview))
        .collect();
    status
}

fn figures(overviews: &[&Overview]) -> Value {
    let sum = |figure: fn(&Overview) -> u64| overviews.iter().map(|o| figure(o)).sum::<u64>();
    let lag = overviews.iter().filter_map(|overview| overview.lag).max();
    json!({
        "pending": sum(|o| o.pending),
        "processing": sum(|o| o.processing),
        "completed": sum(|o| o.completed),
        "failed": sum(|o| o.failed),
        "held": sum(|o| o.held),
        "scheduled": sum(|o| o.scheduled),
        "completed_last_minute": sum(|o| o.completed_last_minute),
        "failed_last_minute": sum(|o| o.failed_last_minute),
        "lag_seconds": lag.map(|lag| lag.as_secs_f64()),
    })
}

fn table(name: &Table, overview: &Overview) -> Value {
    let mut table = figures(&[overview]);
    table["table"] = name.as_str().into();
    table["destinations"] = overview.destinations.iter().map(destination).collect();
    table["relays"] = overview.relays.iter().map(relay).collect();
    table
}

fn destination(destination: &DestinationOverview) -> Value {
    json!({
        "name": destination.name,
        "served": destination.served,
        "outage": destination.outage,
        "waiting": destination.waiting,
        "failed": destination.failed,
    })
}

fn relay(relay: &RelayOverview) -> Value {
    json!({
        "id": relay.id,
        "started_at": super::time(relay.started_at),
        "routing": relay.routing,
        "sending": relay.sending,
    })
}
