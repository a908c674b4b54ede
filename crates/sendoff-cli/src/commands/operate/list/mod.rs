//! `sendoff list`

mod errors;
mod merged;
mod rows;

use sendoff::ErrorKind;
use sendoff::operations::{MessageFilter, MessageSummary, Paging, Story};
use serde::Serialize;

pub(super) use self::errors::{shared_table as shared_error_table, table as error_table};
pub(super) use self::rows::table as message_table;
use super::filter::Filter;
use super::outboxes::{Outbox, shell_quote};
use super::{Common, Outboxes, show};
use crate::error::Result;
use crate::output::{self, escape, print};

const DEFAULT_LIMIT: u64 = 50;
/// Loading a message's details needs a few queries, so only a list of at most this many shows them.
const MAX_DETAILED: usize = 50;
const MORE: &str = "There may be older messages. To see them, raise --limit or pass --all.";
const APPROXIMATE: &str = "The table is large, so a row with a back-dated time may be missing. To read every row, add --exact.";

#[derive(clap::Args)]
#[command(mut_arg("ids", |ids| ids.help("Message ids or row numbers, or a search such as ORDER 42")))]
pub struct Args {
    /// Count the failed and retrying messages by their last error
    #[arg(long, value_name = "WHAT", value_parser = ["error"])]
    group_by: Option<String>,

    /// Search for a message id, a row number, an aggregate id, or a type and an id such as 'ORDER 42'
    #[arg(
        long,
        value_name = "TEXT",
        conflicts_with = "ids",
        allow_negative_numbers = true
    )]
    search: Option<String>,

    /// Read every row of a large table for a time range, which also finds back-dated rows
    #[arg(long)]
    exact: bool,

    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    filter: Filter,
}

type Selected<'a> = [(&'a Outbox, MessageFilter)];

pub async fn execute(args: Args, outboxes: &Outboxes) -> Result<()> {
    let mut filter = args.filter.to_search_filter();
    filter.search = filter.search.or(args.search);
    let unlimited = args.filter.all || !filter.ids.is_empty();
    let limit = (args.filter.limit).unwrap_or(if unlimited { u64::MAX } else { DEFAULT_LIMIT });
    let mut paging = Paging::default();
    paging.exact = args.exact;
    if let Some(merged) = outboxes.merged() {
        outboxes.require_message_ids(&filter)?;
        let list = merged::List {
            outboxes,
            merged,
            paging,
            limit,
        };
        return match (args.group_by, args.common.json) {
            (Some(_), as_json) => errors::print_shared_groups(&list, &filter, as_json).await,
            (None, true) => list.print_json(&filter).await,
            (None, false) => list.print_text(&filter).await,
        };
    }
    let selected = outboxes.select(filter.clone()).await?;
    if args.group_by.is_some() {
        return errors::print_groups(outboxes, &selected, limit, args.common.json).await;
    }
    if args.common.json {
        return print_json(&selected, &paging, limit).await;
    }
    let mut any = false;
    for (outbox, filter) in &selected {
        let heading = outboxes.heading(outbox, any);
        any |= print_text(outbox, filter, &paging, limit, heading).await?;
    }
    // Someone who looks for a particular message also wants it if it has been archived.
    for (outbox, filter) in selected
        .iter()
        .filter(|_| is_lookup(&filter) && !filter.archived)
    {
        let mut archived = filter.clone();
        archived.archived = true;
        let gap = if any { "\n" } else { "" };
        let heading = format!("{gap}In the archive of {}:\n", outbox.table());
        any |= print_text(outbox, &archived, &paging, limit, heading).await?;
    }
    match any {
        true => Ok(()),
        false => print(no_match(&selected, &filter).await?),
    }
}

/// Whether someone is looking for particular messages, rather than browsing.
fn is_lookup(filter: &MessageFilter) -> bool {
    filter.aggregate_id.is_some() || filter.search.is_some()
}

/// Says that nothing matches, and where else to look.
async fn no_match(selected: &Selected<'_>, filter: &MessageFilter) -> Result<String> {
    let finds = async |outbox: &Outbox, filter: &MessageFilter| -> Result<bool> {
        let first = Pages::new(outbox, filter, Paging::default(), 1)
            .next()
            .await?;
        Ok(!first.is_empty())
    };
    let Some(id) = (filter.aggregate_id.as_ref()).filter(|id| *filter == of_aggregate(id)) else {
        for (outbox, filter) in selected.iter().filter(|_| !filter.archived) {
            let mut archived = filter.clone();
            archived.archived = true;
            // This is only a hint, and a filter may not be valid for the archive.
            if finds(outbox, &archived).await.unwrap_or(false) {
                return Ok("No message matches in the outbox. To see the matches in the archive, add --archived.".to_owned());
            }
        }
        return Ok("No message matches.".to_owned());
    };
    let text = format!("No message has the aggregate id \"{}\".", escape(id));
    let mut search = MessageFilter::default();
    search.search = Some(id.clone());
    // A search for a plain number would also find the row of that number.
    for (outbox, _) in selected.iter().filter(|_| id.parse::<i64>().is_err()) {
        if finds(outbox, &search).await? {
            let command = outbox.command(format!("list --search {}", shell_quote(id.trim())));
            return Ok(format!(
                "{text} That flag must match exactly, but a search finds some:\n  {command}"
            ));
        }
    }
    let causes = match selected.iter().any(|(it, _)| it.table().reads_log()) {
        true => "An outbox that is read from the log keeps only the messages that had to wait.",
        false => "Either none was committed, or [retention] has deleted them.",
    };
    Ok(format!("{text} Ids must match exactly.\n{causes}"))
}

fn of_aggregate(id: &str) -> MessageFilter {
    let mut filter = MessageFilter::default();
    filter.aggregate_id = Some(id.to_owned());
    filter
}

/// Reads a list of any length in bounded memory.
pub(super) struct Pages<'a> {
    outbox: &'a Outbox,
    filter: &'a MessageFilter,
    /// The request for the next page, or `None` at the end of the list.
    paging: Option<Paging>,
    left: u64,
    /// Whether a page came from a search that can miss back-dated rows.
    is_approximate: bool,
}

impl<'a> Pages<'a> {
    pub fn new(outbox: &'a Outbox, filter: &'a MessageFilter, paging: Paging, limit: u64) -> Self {
        Self {
            outbox,
            filter,
            paging: Some(paging),
            left: limit,
            is_approximate: false,
        }
    }

    /// Returns the next page. It is empty only at the end of the list, although the library can
    /// return empty pages before the end.
    pub async fn next(&mut self) -> Result<Vec<MessageSummary>> {
        let wanted = self.left.min(Paging::MAX_LIMIT as u64) as usize;
        let mut messages = Vec::new();
        while messages.len() < wanted
            && let Some(mut paging) = self.paging.take()
        {
            paging.limit = wanted - messages.len();
            let page = self.outbox.operations.list(self.filter, &paging).await?;
            self.is_approximate |= page.approximate;
            messages.extend(page.messages);
            paging.cursor = page.next;
            self.paging = paging.cursor.is_some().then_some(paging);
        }
        self.left = self.left.saturating_sub(messages.len() as u64);
        Ok(messages)
    }

    fn may_have_more(&self) -> bool {
        self.paging.is_some()
    }
}

/// Prints one JSON document a page at a time, so that a long list is never all in memory.
#[derive(Default)]
struct JsonList {
    is_started: bool,
}

impl JsonList {
    const START: &str = r#"{"messages":["#;

    fn add(&mut self, items: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        let items = items.into_iter().map(|item| output::json(&item));
        let items = items.collect::<Result<Vec<_>>>()?;
        let before = if self.is_started { "," } else { Self::START };
        self.is_started = true;
        print(format!("{before}{}", items.join(",\n")))
    }

    fn finish(self, more: bool, approximate: bool) -> Result<()> {
        let start = if self.is_started { "" } else { Self::START };
        print(format!(
            r#"{start}],"more":{more},"approximate":{approximate}}}"#
        ))
    }
}

async fn print_json(selected: &Selected<'_>, paging: &Paging, limit: u64) -> Result<()> {
    let (mut json, mut more, mut approximate) = (JsonList::default(), false, false);
    for (outbox, filter) in selected {
        let mut pages = Pages::new(outbox, filter, paging.clone(), limit);
        while let messages @ [_, ..] = pages.next().await?.as_slice() {
            json.add(messages.iter().map(|message| outbox.label(message)))?;
        }
        more |= pages.may_have_more();
        approximate |= pages.is_approximate;
    }
    json.finish(more, approximate)
}

/// Prints one table's messages, followed by advice. Returns whether there were any messages.
async fn print_text(
    outbox: &Outbox,
    filter: &MessageFilter,
    paging: &Paging,
    limit: u64,
    mut before: String,
) -> Result<bool> {
    let mut pages = Pages::new(outbox, filter, paging.clone(), limit);
    let (mut all_details, mut example) = (Vec::new(), None);
    while let messages @ [newest, ..] = pages.next().await?.as_slice() {
        if example.is_none() && is_lookup(filter) && messages.len() <= MAX_DETAILED {
            all_details = load_details(outbox, messages).await?;
        }
        print(format!("{before}{}", rows::table(messages, &all_details)))?;
        before = "\n".to_owned();
        let oldest_failed = messages.iter().rfind(|m| m.state == "failed");
        example = Some(oldest_failed.unwrap_or(newest).clone());
    }
    if pages.is_approximate {
        print(APPROXIMATE)?;
    }
    let Some(example) = example else {
        return Ok(false);
    };
    if pages.may_have_more() {
        print(MORE)?;
    }
    let problems = show::explain_problems(outbox, &all_details);
    print(match problems.is_empty() {
        true => {
            // A row number may have been used again since its message was archived.
            let show = match example.archived {
                true => outbox.command(format!("show {}", example.message_id)),
                false => outbox.command(format!("show {}", example.row)),
            };
            format!("\nTo see a message's details: {show}")
        }
        false => format!("\n{problems}"),
    })?;
    Ok(true)
}

/// Loads the details of some messages, oldest first and without their payloads.
async fn load_details(outbox: &Outbox, messages: &[MessageSummary]) -> Result<Vec<Story>> {
    let mut all_details = Vec::new();
    for message in messages.iter().rev() {
        match outbox.operations.show(message.message_id.into()).await {
            // The message was cleaned up after it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            details => {
                let mut details = details?;
                (details.payload, details.payload_base64) = (None, None);
                all_details.push(details);
            }
        }
    }
    Ok(all_details)
}
