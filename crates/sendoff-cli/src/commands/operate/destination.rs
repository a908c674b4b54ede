//! `sendoff destination`

use std::collections::BTreeSet;

use serde_json::json;

use super::change::confirm::{self, Consent};
use super::change::progress::Progress;
use super::outboxes::Outbox;
use super::{Common, Outboxes, advice};
use crate::error::{Error, Result};
use crate::output::{count, escape, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show the registered destinations, with their state and backlog
    List,
    /// Stop all relays from sending to a destination. Its messages wait, in order
    Pause {
        /// The destination
        name: String,
    },
    /// Resume sending to a paused destination
    Resume {
        /// The destination
        name: String,
    },
    /// Rename a destination, keeping its undelivered messages. Stop its relays first
    Rename {
        /// The current name
        name: String,
        /// The new name
        new_name: String,
    },
    /// Drop the event types that a destination's relays no longer send, and skip their waiting
    /// messages
    Narrow {
        /// The destination
        name: String,

        #[command(flatten)]
        consent: Consent,
    },
    /// Remove a destination, and skip its undelivered messages. Stop its relays first
    Remove {
        /// The destination
        name: String,

        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn execute(Args { verb, common }: Args, outboxes: &Outboxes) -> Result<()> {
    let table = common.table.as_deref();
    let (name, (text, mut json)) = match &verb {
        Verb::List => return list(outboxes, &common).await,
        Verb::Pause { name } | Verb::Resume { name } => {
            let (having, pause) = (
                outboxes.having(table, name).await?,
                matches!(verb, Verb::Pause { .. }),
            );
            (name, set_paused(&having, name, pause).await?)
        }
        Verb::Rename { name, new_name } => {
            for outbox in outboxes.having(table, name).await? {
                outbox.operations.rename_destination(name, new_name).await?;
            }
            let text = format!("Renamed {name} to {new_name}.{}", reminder(outboxes, name));
            (name, (text, json!({"new_name": new_name})))
        }
        Verb::Narrow { name, consent } => (
            name,
            narrow(&outboxes.having(table, name).await?, name, consent).await?,
        ),
        Verb::Remove { name, consent } => {
            let (text, json) = remove(&outboxes.having(table, name).await?, name, consent).await?;
            (name, (text + &reminder(outboxes, name), json))
        }
    };
    json["name"] = name.as_str().into();
    match common.json {
        true => print_json(&json),
        false => print(escape(&text)),
    }
}

/// For people, and for programs.
type Outcome = (String, serde_json::Value);

async fn list(outboxes: &Outboxes, common: &Common) -> Result<()> {
    let (mut all, mut blocks) = (Vec::new(), Vec::new());
    for outbox in outboxes.chosen(common.table.as_deref())? {
        let found = outbox.operations.destinations().await?;
        blocks.push(outboxes.heading(outbox, !blocks.is_empty()) + &advice::destinations(&found));
        all.extend(found.into_iter().map(|one| outbox.label(one)));
    }
    match common.json {
        true => print_json(&json!({"destinations": all})),
        false => print(blocks.join("\n")),
    }
}

async fn set_paused(having: &[&Outbox], name: &str, pause: bool) -> Result<Outcome> {
    let mut changed = false;
    for outbox in having {
        changed |= match pause {
            true => outbox.operations.pause_destination(name).await?,
            false => outbox.operations.resume_destination(name).await?,
        };
    }
    let text = match (pause, changed) {
        (true, true) => format!("Paused {name}. Its messages wait until you resume it."),
        (true, false) => format!("{name} was already paused."),
        (false, true) => format!("Resumed {name}."),
        (false, false) => format!("{name} was not paused."),
    };
    Ok((text, json!({"paused": pause, "changed": changed})))
}

async fn narrow(having: &[&Outbox], name: &str, consent: &Consent) -> Result<Outcome> {
    let mut events = BTreeSet::new();
    for outbox in having {
        let all = outbox.operations.destinations().await?.into_iter();
        events.extend(
            all.filter(|found| found.name == name)
                .flat_map(|found| found.unserved_events),
        );
    }
    let listed = Vec::from_iter(events.iter().cloned()).join(", ");
    let deed =
        format!("collecting {listed} for {name}, and skip the waiting messages of those types");
    if !events.is_empty() && !consent.dry_run && consent.must_ask(&format!("stop {deed}"))? {
        confirm::ask(&escape(&format!("Stop {deed}?")))?;
    }
    // Also with nothing to drop, because an earlier run may have been interrupted.
    let mut changed = 0;
    for outbox in having.iter().filter(|_| !consent.dry_run) {
        changed += outbox.operations.narrow_destination(name).await?;
    }
    let skipped = count(changed, "message");
    let text = match (events.is_empty(), consent.dry_run) {
        (true, _) if changed > 0 => {
            format!("Skipped {skipped} that the filter of {name} no longer matches.")
        }
        (true, _) => format!(
            "{name} has no event types to drop. First restart all its relays with the narrower filter."
        ),
        (false, true) => format!("Would stop {deed}. Nothing was changed."),
        (false, false) => format!("{name} no longer gets {listed}. Skipped {skipped}."),
    };
    Ok((
        text,
        json!({"dry_run": consent.dry_run, "events": events, "changed": changed}),
    ))
}

async fn remove(having: &[&Outbox], name: &str, consent: &Consent) -> Result<Outcome> {
    let owed = owed_to(having, name).await?;
    let deed = format!("{name} and skip its {}", count(owed, "undelivered message"));
    let json =
        |changed: u64| json!({"dry_run": consent.dry_run, "count": owed, "changed": changed});
    if consent.dry_run {
        return Ok((
            format!("Would remove {deed}. Nothing was changed."),
            json(0),
        ));
    }
    if consent.must_ask(&format!("remove {deed}"))? {
        confirm::ask(&escape(&format!("Remove {deed}?")))?;
    }
    let mut progress = Progress::start(&escape(&format!("Removing {name}")), Some(owed))?;
    let outcome = remove_in_batches(having, name, &mut progress).await;
    let changed = progress.finish();
    outcome.map_err(|error| error.and("To finish, run the same command again."))?;
    let skipped = count(changed, "message");
    Ok((
        format!("Removed {name}, and skipped {skipped}."),
        json(changed),
    ))
}

/// Refuses here what the removal would refuse, so that nobody is asked in vain.
async fn owed_to(having: &[&Outbox], name: &str) -> Result<u64> {
    let mut owed = 0;
    for outbox in having {
        let all = outbox.operations.exact_overview().await?.destinations;
        match all.iter().find(|found| found.name == name) {
            Some(found) if !found.served => owed += found.waiting + found.failed,
            Some(_) => {
                return Err(Error::Failed(format!(
                    "a running relay is configured with {name}, and would register it again; \
                     remove it from that relay's configuration, and restart the relay"
                )));
            }
            None => {
                let list = outbox.command_for_all_tables("destination list");
                return Err(Error::Failed(format!(
                    "there is no destination {name:?}; `{list}` shows the destinations"
                )));
            }
        }
    }
    Ok(owed)
}

async fn remove_in_batches(having: &[&Outbox], name: &str, progress: &mut Progress) -> Result<()> {
    for outbox in having {
        let mut cursor = None;
        loop {
            progress.go_on()?;
            let batch = outbox
                .operations
                .remove_destination(name, cursor.as_deref())
                .await?;
            progress.add(batch.changed);
            cursor = batch.next;
            if cursor.is_none() {
                break;
            }
        }
    }
    Ok(())
}

fn reminder(outboxes: &Outboxes, name: &str) -> String {
    match outboxes.is_configured(name) {
        true => format!(
            " {name} is still in the configuration, so `migrate` or `run` would register it again."
        ),
        false => String::new(),
    }
}
