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
/// A story costs a few queries, so only a short list tells them.
const MOST_STORIES: usize = 50;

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

type Concerned<'a> = [(&'a Outbox, MessageFilter)];

pub async fn execute(args: Args, outboxes: &Outboxes) -> Result<()> {
    let (table, filter) = (args.common.table.as_deref(), args.filter.of_library());
    let concerned = outboxes.concerned(table, filter.clone()).await?;
    let unlimited = args.filter.all || !filter.ids.is_empty();
    let limit = (args.filter.limit).unwrap_or(if unlimited { u64::MAX } else { DEFAULT_LIMIT });
    if args.group_by.is_some() {
        return errors::print_groups(outboxes, &concerned, limit, args.common.json).await;
    }
    if args.common.json {
        return print_json(&concerned, limit).await;
    }
    let mut any = false;
    for (outbox, filter) in &concerned {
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
    /// `None` at the end of the list.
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

    /// Empty only at the end, though the library's pages can be empty before that.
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

async fn print_json(concerned: &Concerned<'_>, limit: u64) -> Result<()> {
    const START: &str = r#"{"messages":["#;
    let (mut before, mut more) = (START, false);
    for (outbox, filter) in concerned {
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

/// Tells whether there was anything to print.
async fn print_text(
    outbox: &Outbox,
    filter: &MessageFilter,
    limit: u64,
    mut before: String,
) -> Result<bool> {
    let mut pages = Pages::new(outbox, filter, Paging::default(), limit);
    let (mut stories, mut example) = (Vec::new(), None);
    while let messages @ [newest, ..] = pages.next().await?.as_slice() {
        if example.is_none() && filter.aggregate_id.is_some() && messages.len() <= MOST_STORIES {
            stories = stories_of(outbox, messages).await?;
        }
        print(format!("{before}{}", rows::table(messages, &stories)))?;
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
    let troubles = show::troubles(outbox, &stories);
    print(match troubles.is_empty() {
        true => {
            let show = outbox.command(format!("show {example}"));
            format!("\nTo see a message's details: {show}")
        }
        false => format!("\n{troubles}"),
    })?;
    Ok(true)
}

/// Oldest first, and without their payloads.
async fn stories_of(outbox: &Outbox, messages: &[MessageSummary]) -> Result<Vec<Story>> {
    let mut stories = Vec::new();
    for message in messages.iter().rev() {
        match outbox.operations.show(message.message_id.into()).await {
            // It has been cleaned up since it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            story => {
                let mut story = story?;
                story.payload = None;
                stories.push(story);
            }
        }
    }
    Ok(stories)
}
