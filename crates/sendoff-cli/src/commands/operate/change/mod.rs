//! `sendoff retry`, `skip` and `replay`

pub(super) mod confirm;
pub(super) mod progress;

use sendoff::ErrorKind;
use sendoff::operations::{Action, MessageFilter, Paging};
use serde_json::json;

use self::confirm::Consent;
use self::progress::Progress;
use super::filter::Filter;
use super::list::{Pages, message_table};
use super::outboxes::{Outbox, shell_word};
use super::{Common, Outboxes, advice};
use crate::error::{Error, Result};
use crate::output::{count, escape, print, print_json, to_stderr};

const PREVIEW_MESSAGES: u64 = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    consent: Consent,

    /// Continue an interrupted command from the position that it printed
    #[arg(long, value_name = "PLACE", conflicts_with = "dry_run")]
    resume: Vec<String>,

    #[command(flatten)]
    common: Common,

    #[command(flatten)]
    filter: Filter,
}

/// One table's share of a change.
struct Part<'a> {
    outbox: &'a Outbox,
    filter: MessageFilter,
    /// `None` once it is done.
    cursor: Option<String>,
    /// Unknown for a change that is resumed.
    count: Option<u64>,
}

pub async fn execute(action: Action, args: Args, outboxes: &Outboxes) -> Result<()> {
    let filter = args.filter.of_library();
    if filter == MessageFilter::default() && !args.filter.all {
        return Err(Error::Usage(format!(
            "say which messages to {action}: pass their IDs, a filter such as --destination NAME, or --all"
        )));
    }
    let is_by_id = !filter.ids.is_empty();
    let concerned = outboxes
        .concerned(args.common.table.as_deref(), filter)
        .await?;
    let mut parts = match args.resume.as_slice() {
        [] => plan(action, concerned, args.filter.limit).await?,
        places => resume(concerned, places)?,
    };
    let total: Option<u64> = parts.iter().map(|part| part.count).sum();
    let messages = total.map_or("the remaining messages".to_owned(), |total| {
        count(total, "message")
    });
    let report = |changed: u64, text: String| match args.common.json {
        true => print_json(&json!({
            "action": action, "dry_run": args.consent.dry_run, "count": total, "changed": changed,
        })),
        false => print(text),
    };

    if args.consent.dry_run {
        let preview = preview(action, &parts, outboxes).await?;
        return report(
            0,
            format!("{preview}Would {action} {messages}. Nothing was changed."),
        );
    }
    if !is_by_id && args.consent.must_ask(&format!("{action} {messages}"))? {
        to_stderr(&preview(action, &parts, outboxes).await?);
        confirm::ask(&format!("{} {messages}?", words(action).0))?;
    }
    let mut progress = Progress::start(&format!("{} {messages}", words(action).1), total)?;
    let outcome = apply(action, &mut parts, &mut progress).await;
    let changed = progress.finish();
    let done = format!("{} {}.", words(action).2, count(changed, "message"));
    if let Err(error) = outcome {
        // A new plan would replay the same messages again, or take `limit` more.
        let needs_place = action == Action::Replay || args.filter.limit.is_some();
        return Err(error.and(&format!("{done} {}", how_to_go_on(&parts, needs_place))));
    }
    report(changed, done + &obstacles(action, &parts, outboxes).await)
}

fn words(action: Action) -> (&'static str, &'static str, &'static str) {
    match action {
        Action::Retry => ("Retry", "Retrying", "Retried"),
        Action::Skip => ("Skip", "Skipping", "Skipped"),
        Action::Replay => ("Replay", "Replaying", "Replayed"),
        _ => ("Change", "Changing", "Changed"),
    }
}

/// Every table is planned before any is changed, so that bad input changes nothing.
async fn plan<'a>(
    action: Action,
    concerned: Vec<(&'a Outbox, MessageFilter)>,
    mut limit: Option<u64>,
) -> Result<Vec<Part<'a>>> {
    let (mut parts, mut refusals) = (Vec::new(), Vec::new());
    for (outbox, filter) in concerned {
        if limit == Some(0) {
            break;
        }
        match outbox.operations.plan(action, &filter, limit).await {
            Ok(plan) => {
                limit = limit.map(|limit| limit.saturating_sub(plan.count));
                parts.push(Part {
                    outbox,
                    filter,
                    cursor: Some(plan.cursor),
                    count: Some(plan.count),
                });
            }
            Err(error) if error.kind() == ErrorKind::NothingMatched => {
                refusals.push(error.to_string())
            }
            Err(error) => return Err(error.into()),
        }
    }
    if parts.is_empty() {
        refusals.dedup();
        return Err(Error::Failed(refusals.join("\n")));
    }
    Ok(parts)
}

fn resume<'a>(
    concerned: Vec<(&'a Outbox, MessageFilter)>,
    places: &[String],
) -> Result<Vec<Part<'a>>> {
    let part = |place: &String| {
        let (table, cursor) = place.split_once(':').unwrap_or_default();
        let found = (concerned.iter()).find(|(outbox, _)| outbox.table().as_str() == table);
        let (outbox, filter) = found.cloned().ok_or_else(|| {
            Error::Usage(format!(
                "--resume is {place:?}; it must be the position that the interrupted command printed"
            ))
        })?;
        Ok(Part {
            outbox,
            filter,
            cursor: Some(cursor.to_owned()),
            count: None,
        })
    };
    places.iter().map(part).collect()
}

/// The first messages that would change.
async fn preview(action: Action, parts: &[Part<'_>], outboxes: &Outboxes) -> Result<String> {
    let mut text = String::new();
    for part in parts {
        let Some(count) = part.count else { continue };
        let (mut filter, mut paging) = (part.filter.clone(), Paging::default());
        (filter.eligible_for, paging.oldest_first) = (Some(action), true);
        let mut pages = Pages::new(part.outbox, &filter, paging, count.min(PREVIEW_MESSAGES));
        let first = pages.next().await?;
        text += &outboxes.heading(part.outbox, !text.is_empty());
        text += &(message_table(&first, &[]) + "\n");
        if count > PREVIEW_MESSAGES {
            text += &format!("and {} more\n", count - PREVIEW_MESSAGES);
        }
    }
    Ok(text)
}

async fn apply(action: Action, parts: &mut [Part<'_>], progress: &mut Progress) -> Result<()> {
    for part in parts {
        while let Some(cursor) = &part.cursor {
            progress.go_on()?;
            let batch = part
                .outbox
                .operations
                .apply(action, &part.filter, cursor)
                .await?;
            progress.add(batch.changed);
            part.cursor = batch.next;
        }
    }
    Ok(())
}

fn how_to_go_on(parts: &[Part], needs_place: bool) -> String {
    if !needs_place {
        return "To continue, run the same command again.".to_owned();
    }
    let flag = |part: &Part| {
        let place = format!("{}:{}", part.outbox.table(), part.cursor.as_ref()?);
        Some(format!(" --resume {}", shell_word(&place)))
    };
    let flags: String = parts.iter().filter_map(flag).collect();
    format!("To continue, run the same command again with:{flags}")
}

/// What will keep the messages waiting even now. The change is made, so an error here is none.
async fn obstacles(action: Action, parts: &[Part<'_>], outboxes: &Outboxes) -> String {
    let mut text = String::new();
    for part in parts.iter().filter(|_| action != Action::Skip) {
        let destinations = part.outbox.operations.destinations().await;
        for d in destinations.iter().flatten().filter(|d| d.waiting > 0) {
            if (part.filter.destination.as_ref()).is_none_or(|name| *name == d.name)
                && let Some((what, remedy)) = advice::trouble(outboxes, part.outbox, d)
            {
                text += &format!(
                    "\nMessages are still waiting, because {}:\n  {remedy}",
                    escape(&what)
                );
            }
        }
    }
    text
}
