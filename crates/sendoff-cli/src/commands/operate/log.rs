//! `sendoff log`

use serde_json::json;

use super::change::confirm::{self, Confirmation};
use super::{Common, Outboxes};
use crate::commands::attribution::Attribution;
use crate::error::Result;
use crate::output::{escape, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,

    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Give up the messages of a transaction that the relay cannot read, so that it can go on
    Skip {
        /// The transaction, as the relay's error names it
        transaction: String,

        #[command(flatten)]
        by: Attribution,
    },
    /// Forget the position in the log, and drop PostgreSQL's slot. Stop the relays first
    Remove {
        #[command(flatten)]
        confirm: Confirmation,

        #[command(flatten)]
        by: Attribution,
    },
}

pub async fn execute(Args { verb, common }: Args, outboxes: &Outboxes) -> Result<()> {
    let outbox = outboxes.only("the log")?;
    let (name, run, migrate) = (
        outbox.name(),
        outbox.command("run"),
        outbox.command("migrate"),
    );
    let what = format!(
        "forget the position of {name} in the log, give up what has not been read, and on PostgreSQL drop its slot"
    );
    let (text, is_changed) = match &verb {
        Verb::Skip { transaction, by } => {
            let operations = by.operations(&outbox.operations);
            operations.skip_log_transaction(transaction.trim()).await?;
            let text = format!(
                "Relays now pass what they cannot read of {transaction}. Start them again: {run}"
            );
            (text, true)
        }
        Verb::Remove { confirm, .. } if confirm.dry_run => {
            (format!("Would {what}. Nothing was changed."), false)
        }
        Verb::Remove { confirm, by } => {
            if confirm.must_ask(&what)? {
                confirm::ask(&escape(&format!("This will {what}. Go on?")))?;
            }
            match by
                .operations(&outbox.operations)
                .remove_log_position()
                .await?
            {
                true => (
                    format!(
                        "{name} no longer follows the log. To start again from the present: {migrate}"
                    ),
                    true,
                ),
                false => (format!("{name} had no position in the log."), false),
            }
        }
    };
    match common.json {
        true => print_json(&json!({ "changed": is_changed })),
        false => print(escape(&text)),
    }
}
