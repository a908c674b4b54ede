//! Formats the results of `sendoff schedule` as text.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sendoff::schedules::{
    HistoryEntry, Runner, Schedule, ScheduleStatus, ScheduleSummary, SyncReport,
};
use serde_json::json;

use super::import::Imported;
use crate::commands::operate::time::{instant, moment};
use crate::output::{columns, count, labelled, shorten};

pub fn schedule(schedule: &Schedule) -> String {
    let status = match schedule.status {
        ScheduleStatus::Pending => "PENDING, until a relay creates its AWS rule",
        other => other.as_str(),
    };
    let payload = schedule.payload.as_deref().map(|json| shorten(json, 2000));
    let overdue = schedule
        .next_at
        .filter(|at| schedule.next.first().is_none_or(|next| at < next));
    let mut fields = vec![
        (
            "Schedule",
            Some(format!("{}, version {}", schedule.id, schedule.version)),
        ),
        ("Owner", Some(schedule.owner.clone())),
        ("Name", Some(schedule.name.clone())),
        ("Status", Some(status.to_owned())),
        (
            "Cron",
            Some(format!("{} in {}", schedule.cron, schedule.time_zone)),
        ),
        ("Event type", Some(schedule.event_type.clone())),
        ("Payload", payload),
        ("Runner", Some(schedule.runner.to_string())),
        ("Rule", schedule.rule_name.clone()),
        ("Error", schedule.error.clone()),
        ("Warning", schedule.warning.clone()),
        ("Changed", Some(moment(schedule.updated_at))),
        (
            "Due since",
            overdue.map(|at| format!("{}, waiting for a relay", moment(at))),
        ),
    ];
    let mut next = schedule.next.iter().map(|&at| in_zone(at, schedule));
    fields.push(("Next", next.next().or(Some("none".to_owned()))));
    fields.extend(next.map(|time| ("", Some(time))));
    labelled("", 12, fields)
}

pub fn imported(imported: &Imported) -> String {
    let added = format!("Added {}.", count(imported.added as u64, "schedule"));
    let warnings = imported
        .warnings
        .iter()
        .map(|text| format!("\nWarning, {text}"));
    added + &String::from_iter(warnings)
}

pub fn list(all: &[ScheduleSummary]) -> String {
    if all.is_empty() {
        return "No schedule matches. Add one with `sendoff schedule add`.".to_owned();
    }
    let rows = all.iter().map(|one| {
        let suffix = if one.error.is_some() {
            ", with an error"
        } else {
            ""
        };
        [
            one.id.to_string(),
            shorten(&one.owner, 40),
            shorten(&one.name, 40),
            shorten(&one.cron, 40),
            one.time_zone.clone(),
            one.next_at.map_or("-".to_owned(), |at| in_zone(at, one)),
            format!("{}{suffix}", one.status),
        ]
    });
    columns(
        ["ID", "OWNER", "NAME", "CRON", "TIME ZONE", "NEXT", "STATUS"],
        rows,
    )
}

pub fn history(all: &[HistoryEntry]) -> String {
    let value = |text: &Option<String>| {
        text.as_deref()
            .map_or("-".to_owned(), |text| shorten(text, 60))
    };
    let rows = all.iter().map(|one| {
        let (old, new) = (value(&one.old_value), value(&one.new_value));
        [instant(one.changed_at), one.field.clone(), old, new]
    });
    columns(["TIME", "FIELD", "FROM", "TO"], rows)
}

pub fn sync(report: &SyncReport, dry_run: bool) -> String {
    let mut lines = Vec::new();
    if !report.drift.is_empty() {
        let rows = report.drift.iter().map(|drift| {
            let label = |difference| {
                json!(difference)
                    .as_str()
                    .unwrap_or_default()
                    .replace('_', " ")
            };
            let outcome = match &drift.error {
                Some(error) => format!("not fixed: {error}"),
                None if dry_run => "would be fixed".to_owned(),
                None => "fixed".to_owned(),
            };
            let differences = Vec::from_iter(drift.differences.iter().map(label)).join(", ");
            [
                drift.schedule_id.to_string(),
                drift.rule_name.clone(),
                differences,
                outcome,
            ]
        });
        lines.push(columns(["SCHEDULE", "RULE", "DIFFERENCE", "OUTCOME"], rows));
    }
    let (checked, runner) = (count(report.checked, "schedule"), report.runner);
    lines.push(match runner {
        Runner::Local => format!(
            "The local runner has {checked}. It uses no AWS rules, so there is nothing to sync."
        ),
        _ => {
            let differed = count(report.drift.len() as u64, "rule");
            format!("Checked {checked} at {runner}: {differed} differed.")
        }
    });
    if report.elsewhere > 0 {
        let others = count(report.elsewhere, "schedule");
        lines.push(format!(
            "Did not check {others} with another runner. To move one: `sendoff schedule update ID --runner {runner}`"
        ));
    }
    lines.join("\n")
}

/// Formats a time in the schedule's time zone, with the day of the week.
fn in_zone(time: SystemTime, schedule: &ScheduleSummary) -> String {
    let zone = TimeZone::get(&schedule.time_zone).unwrap_or(TimeZone::UTC);
    let time = Timestamp::try_from(time).unwrap_or_default();
    let offset = zone.to_offset(time);
    let weekday = offset.to_datetime(time).strftime("%a");
    format!("{weekday} {}", time.display_with_offset(offset))
}
