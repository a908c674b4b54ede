//! `sendoff list`

mod errors;
mod rows;

use sendoff::operations::{MessageFilter, MessageSummary, Paging, Story};
use sendoff::{ErrorKind, Status};

pub(super) use self::errors::table as error_table;
pub(super) use self::rows::table as message_table;
use super::filter::Filter;
use super::outboxes::Outbox;
use super::{Common, Outboxes, show};
use crate::error::Result;
use crate::output::{self, escape, print};

const DEFAULT_LIMIT: u64 = 50;
/// Loading a message's details needs a few queries, so only a list of at most this many shows them.
const MAX_DETAILED: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// Count the failed and retrying messages by their last error
    #[arg(long, value_name = "WHAT", value_parser = ["error"])]
    group_by: Option<String>,

    #[command(flatten)]
    common: Common,

    #[command(flatten)]
    filter: Filter,
}

type Selected<'a> = [(&'a Outbox, MessageFilter)];

pub async fn execute(args: Args, outboxes: &Outboxes) -> Result<()> {
    let (table, filter) = (
        args.common.table.as_deref(),
        args.filter.to_message_filter(),
    );
    let selected = outboxes.select(table, filter.clone()).await?;
    let unlimited = args.filter.all || !filter.ids.is_empty();
    let limit = (args.filter.limit).unwrap_or(if unlimited { u64::MAX } else { DEFAULT_LIMIT });
    if args.group_by.is_some() {
        return errors::print_groups(outboxes, &selected, limit, args.common.json).await;
    }
    if args.common.json {
        return print_json(&selected, limit).await;
    }
    let mut any = false;
    for (outbox, filter) in &selected {
        let heading = outboxes.heading(outbox, any);
        any |= print_text(outbox, filter, limit, heading).await?;
    }
    match (any, &filter.aggregate_id) {
        (true, _) => Ok(()),
        (false, Some(id)) if filter == of_aggregate(id) => print(format!(
            "No message has the aggregate id \"{}\". Ids must match exactly.\n\
             Either none was committed, or [retention] has cleaned them up. It deletes completed \
             messages, and moves failed messages to the archive table.",
            escape(id)
        )),
        (false, _) => print("No message matches."),
    }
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
}

impl<'a> Pages<'a> {
    pub fn new(outbox: &'a Outbox, filter: &'a MessageFilter, paging: Paging, limit: u64) -> Self {
        Self {
            outbox,
            filter,
            paging: Some(paging),
            left: limit,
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
async fn print_json(selected: &Selected<'_>, limit: u64) -> Result<()> {
    const START: &str = r#"{"messages":["#;
    let (mut before, mut more) = (START, false);
    for (outbox, filter) in selected {
        let mut pages = Pages::new(outbox, filter, Paging::default(), limit);
        while let messages @ [_, ..] = pages.next().await?.as_slice() {
            let items = messages.iter().map(|m| output::json(&outbox.label(m)));
            let items = items.collect::<Result<Vec<_>>>()?;
            print(format!("{before}{}", items.join(",\n")))?;
            before = ",";
        }
        more |= pages.may_have_more();
    }
    let start = if before == START { START } else { "" };
    print(format!(r#"{start}],"more":{more}}}"#))
}

/// Prints one table's messages, followed by advice. Returns whether there were any messages.
async fn print_text(
    outbox: &Outbox,
    filter: &MessageFilter,
    limit: u64,
    mut before: String,
) -> Result<bool> {
    let mut pages = Pages::new(outbox, filter, Paging::default(), limit);
    let (mut all_details, mut example) = (Vec::new(), None);
    while let messages @ [newest, ..] = pages.next().await?.as_slice() {
        if example.is_none() && filter.aggregate_id.is_some() && messages.len() <= MAX_DETAILED {
            all_details = load_details(outbox, messages).await?;
        }
        print(format!("{before}{}", rows::table(messages, &all_details)))?;
        before = "\n".to_owned();
        let oldest_failed = messages.iter().rfind(|m| m.status == Status::Failed);
        example = Some(oldest_failed.unwrap_or(newest).row);
    }
    let Some(example) = example else {
        return Ok(false);
    };
    if pages.may_have_more() {
        print("There may be older messages. To see them, raise --limit or pass --all.")?;
    }
    let problems = show::explain_problems(outbox, &all_details);
    print(match problems.is_empty() {
        true => {
            let show = outbox.command(format!("show {example}"));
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
                details.payload = None;
                all_details.push(details);
            }
        }
    }
    Ok(all_details)
}
