//! Formats the status as text.

use sendoff::operations::{Activity, Overview, Stall, StallKind};

use super::Status;
use crate::commands::operate::list::error_table;
use crate::commands::operate::outboxes::Outbox;
use crate::commands::operate::{Outboxes, advice, audit, time};
use crate::output::{columns, count, escape, some_of};

const MAX_EVENT_TYPES: usize = 5;

pub(super) fn render(outboxes: &Outboxes, outbox: &Outbox, status: &Status) -> String {
    let overview = &status.overview;
    let blocks = [
        Some(counts(outbox, overview) + &last_hour(&status.last_hour)),
        outbox.table().reads_log().then(|| log(outbox, overview)),
        (!overview.stalls.is_empty()).then(|| stalls(&overview.stalls)),
        Some(advice::destination_table(&overview.destinations)),
        Some(relays(overview)),
        (!status.errors.is_empty()).then(|| error_table(&status.errors)),
        next_steps(outboxes, outbox, status),
    ];
    let blocks: Vec<_> = blocks.into_iter().flatten().collect();
    blocks.join("\n\n")
}

fn counts(outbox: &Outbox, o: &Overview) -> String {
    let figure = |name, value: u64| match o.estimated.contains(&name) {
        true => format!("~{value}"),
        false => value.to_string(),
    };
    let header = [
        "TABLE",
        "PENDING",
        "PROCESSING",
        "COMPLETED",
        "FAILED",
        "HELD",
        "SCHEDULED",
        "ARCHIVED",
        "LAG",
    ];
    let row = [
        outbox.table().to_string(),
        figure("pending", o.pending),
        figure("processing", o.processing),
        figure("completed", o.completed),
        figure("failed", o.failed),
        figure("held", o.held),
        figure("scheduled", o.scheduled),
        figure("archived", o.archived),
        o.lag.map_or("-".to_owned(), time::format_duration),
    ];
    format!(
        "{}\nIn the last minute: {} completed, {} failed.",
        columns(header, [row]),
        figure("completed_last_minute", o.completed_last_minute),
        figure("failed_last_minute", o.failed_last_minute),
    )
}

fn log(outbox: &Outbox, overview: &Overview) -> String {
    let state = match overview.log_lag {
        None => format!(
            "It has no position there. To start: {}",
            outbox.command("migrate")
        ),
        Some(lag) if lag.is_zero() => "The log has been read up to a few seconds ago.".to_owned(),
        Some(lag) => format!(
            "The last {} of the log have not been read.",
            time::format_duration(lag)
        ),
    };
    format!(
        "This outbox is read from the database's log, so the counts cover only messages that had to wait.\n{state}"
    )
}

fn last_hour(activity: &Activity) -> String {
    let mut failing: Vec<_> = activity
        .event_types
        .iter()
        .filter(|t| t.failed > 0)
        .collect();
    failing.sort_by(|a, b| b.failure_rate.total_cmp(&a.failure_rate));
    let rates = failing.iter().take(MAX_EVENT_TYPES).map(|t| {
        let (percent, name) = (100.0 * t.failure_rate, escape(&t.event_type));
        format!("{percent:.1} % of {name} failed")
    });
    let mean = (activity.mean_completion)
        .map(|mean| format!("completion took {} on average", time::format_duration(mean)));
    let parts: Vec<_> = mean.into_iter().chain(rates).collect();
    match (parts.is_empty(), activity.sampled) {
        (true, _) => String::new(),
        (false, false) => format!("\nIn the last hour: {}.", parts.join("; ")),
        (false, true) => format!(
            "\nIn the last hour (estimated from the newest messages): {}.",
            parts.join("; ")
        ),
    }
}

fn stalls(stalls: &[Stall]) -> String {
    let line = |stall: &Stall| {
        let (since, cause) = (time::instant(stall.since), escape(&stall.cause));
        let label = match stall.kind {
            StallKind::StuckRow => "STUCK ROW",
            _ => "STALLED",
        };
        format!("{label} since {since}: {cause}")
    };
    stalls.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn relays(overview: &Overview) -> String {
    let relays = &overview.relays;
    match (relays.is_empty(), &overview.group_relay) {
        (true, None) => return advice::NO_RELAY.to_owned(),
        (true, Some(id)) => return format!("The relay {id} serves this outbox, which is idle."),
        (false, _) => {}
    }
    let rows = relays.iter().map(|relay| {
        let routing = if relay.routing { "yes" } else { "no" };
        let sending = match relay.sending.as_slice() {
            [] => "-".to_owned(),
            names => some_of(names),
        };
        [
            relay.id.clone(),
            time::instant(relay.started_at),
            routing.to_owned(),
            sending,
        ]
    });
    columns(["RELAY", "STARTED", "ROUTING", "SENDING TO"], rows)
}

fn next_steps(outboxes: &Outboxes, outbox: &Outbox, status: &Status) -> Option<String> {
    let (overview, mut steps) = (&status.overview, Vec::new());
    if let Some(most_common) = status.errors.first() {
        let show = outbox.command(format!("show {}", most_common.first_row));
        steps.push((
            "To see the oldest message with the most common error".to_owned(),
            show,
        ));
    }
    let mut retry = |failed, place: String, filter: String| {
        let what = format!(
            "{} failed{place}. After fixing the cause",
            count(failed, "message")
        );
        steps.push((what, outbox.command(format!("retry {filter}"))));
    };
    for d in overview.destinations.iter().filter(|d| d.failed > 0) {
        retry(
            d.failed,
            format!(" at {}", d.name),
            format!("--destination {}", d.name),
        );
    }
    if overview.failed > 0 && overview.destinations.iter().all(|d| d.failed == 0) {
        retry(overview.failed, String::new(), "--all".to_owned());
    }
    if overview.archived > 0 {
        let what = format!(
            "The archive has {}",
            count(overview.archived, "failed message")
        );
        steps.push((what, outbox.command("list --archived")));
    }
    steps.extend((status.unfinished_changes.iter()).map(|entry| audit::unfinished(outbox, entry)));
    // If no relay is running at all, the relay section already says so. It is not repeated for each
    // configured destination.
    let has_no_relay = overview.relays.is_empty() && overview.group_relay.is_none();
    let is_already_reported = |name| has_no_relay && outboxes.is_configured(name);
    let to_check =
        (overview.destinations.iter()).filter(|d| d.paused || !is_already_reported(&d.name));
    steps.extend(
        to_check.filter_map(|d| advice::problem(outboxes.is_configured(&d.name), &outbox.line, d)),
    );
    let line = |(what, remedy): &(String, String)| advice::step(what, remedy);
    (!steps.is_empty()).then(|| steps.iter().map(line).collect::<Vec<_>>().join("\n"))
}
