//! The metrics that every relay reports about itself.

use std::fmt;

use sendoff::operations::StallKind;

use super::TableMetrics;
use super::writer::{Writer, destination_labels};

pub(super) fn write(writer: &mut Writer, readings: &[TableMetrics]) -> fmt::Result {
    let tables = || readings.iter().map(|r| (vec![("table", &*r.table)], r));
    writer.gauge(
        "sendoff_relay_ready",
        "1 if this relay holds a lease and can reach the database.",
        tables().map(|(labels, r)| (labels, r.is_ready.into())),
    )?;
    writer.gauge(
        "sendoff_relay_routing",
        "1 if this relay is the router, which reads new messages.",
        tables().map(|(labels, r)| (labels, r.is_routing.into())),
    )?;
    writer.gauge(
        "sendoff_relay_stalls",
        "Stalls that this relay has detected, by kind.",
        readings.iter().flat_map(|r| {
            StallKind::ALL.iter().map(|kind| {
                let count = r.stalls.iter().filter(|stall| stall.kind == *kind).count();
                (
                    vec![("table", &*r.table), ("kind", kind.as_str())],
                    count as f64,
                )
            })
        }),
    )?;
    writer.counter(
        "sendoff_leases_lost",
        "Times that this relay reset its state, because its lease expired or the database reverted to an earlier state.",
        tables().map(|(labels, r)| (labels, r.counters.leases_lost)),
    )?;
    writer.counter(
        "sendoff_database_errors",
        "Rounds of this relay's work that ended in a database error.",
        tables().map(|(labels, r)| (labels, r.counters.database_errors)),
    )?;
    writer.counter(
        "sendoff_unroutable",
        "Messages that failed because no destination matches them.",
        tables().map(|(labels, r)| (labels, r.counters.unroutable)),
    )?;

    let destinations = || {
        let all = readings.iter();
        all.flat_map(|r| r.counters.destinations.iter().map(|d| (&*r.table, d)))
    };
    writer.counter(
        "sendoff_deliveries",
        "Delivery outcomes: accepted, retried (counts towards the retry limit) or failed.",
        destinations().flat_map(|(table, d)| {
            let outcomes = [
                ("accepted", d.accepted),
                ("retried", d.retried),
                ("failed", d.failed),
            ];
            outcomes.map(|(outcome, n)| {
                (
                    destination_labels(table, &d.name, Some(("outcome", outcome))),
                    n,
                )
            })
        }),
    )?;
    writer.counter(
        "sendoff_send_errors",
        "Attempts that were not accepted, for any reason, including outages.",
        destinations().map(|(table, d)| (destination_labels(table, &d.name, None), d.errors)),
    )?;
    writer.histogram(
        "sendoff_delivery_seconds",
        "Time from when a message was due until the destination accepted it.",
        destinations()
            .map(|(table, d)| (destination_labels(table, &d.name, None), &d.delivery_time)),
    )?;
    writer.histogram(
        "sendoff_send_seconds",
        "Duration of one call to the destination.",
        destinations().map(|(table, d)| (destination_labels(table, &d.name, None), &d.send_time)),
    )
}
