//! `sendoff schedule`

mod args;
mod import;
mod text;

use sendoff::operations::Paging;
use sendoff::schedules::{Page, ScheduleFilter, ScheduleSummary, Schedules};
use serde::Serialize;
use serde_json::json;

pub use self::args::Args;
use self::args::{Limit, Selector, Verb, set};
use crate::config::Config;
use crate::database::with_outbox;
use crate::error::{Error, Result};
use crate::output::{print, print_json};

pub async fn execute(args: Args, config: Config) -> Result<()> {
    let table = config.one_table(args.table.as_deref())?;
    let settings = match args.verb {
        Verb::Sync { .. } => config.schedules.with_service().await?,
        _ => config.schedules.for_saving(),
    };
    let schedules = with_outbox!(&config.database, table, |outbox| outbox
        .with_schedules(settings)
        .schedules());
    let outcome = run(args.verb, &schedules, args.json).await;
    schedules.close().await;
    outcome
}

async fn run(verb: Verb, schedules: &Schedules, as_json: bool) -> Result<()> {
    let id = async |selector| find(schedules, selector).await;
    let schedule = match verb {
        Verb::Add {
            file: Some(path), ..
        } => {
            let imported = import::file(schedules, &path).await?;
            return print_result(&imported, as_json, text::imported);
        }
        Verb::Add { fields, .. } => schedules.add(&fields.into_schedule()).await?,
        Verb::Show(selector) => schedules.get(id(selector).await?).await?,
        Verb::Update {
            selector,
            changes,
            if_version,
        } => {
            let update = changes.into_update(if_version);
            schedules.update(id(selector).await?, &update).await?
        }
        Verb::Pause(selector) => schedules.pause(id(selector).await?).await?,
        Verb::Resume(selector) => schedules.resume(id(selector).await?).await?,
        Verb::Delete(selector) => {
            let id = id(selector).await?;
            schedules.delete(id).await?;
            return print_result(&json!({"deleted": id}), as_json, |_| {
                format!("Deleted schedule {id}.")
            });
        }
        Verb::List {
            owner,
            status,
            limit,
        } => {
            let filter = set(ScheduleFilter::default(), owner, ScheduleFilter::owner);
            let filter = set(filter, status, ScheduleFilter::status);
            let all = list(schedules, &filter, limit).await?;
            return print_result(&json!({"schedules": all}), as_json, |_| text::list(&all));
        }
        Verb::History { selector, limit } => {
            let id = id(selector).await?;
            let all = read_pages(limit, false, async |paging| {
                schedules.history(id, paging).await
            });
            let all = all.await?;
            return print_result(&json!({"history": all}), as_json, |_| text::history(&all));
        }
        Verb::Sync {
            dry_run,
            old_target,
        } => {
            let report = match old_target {
                Some(arn) => schedules.sync_from(&arn, dry_run).await?,
                None => schedules.sync(dry_run).await?,
            };
            print_result(&report, as_json, |report| text::sync(report, dry_run))?;
            let is_fixed = report.drift.iter().all(|drift| drift.error.is_none());
            return is_fixed.then_some(()).ok_or(Error::Logged);
        }
    };
    print_result(&schedule, as_json, text::schedule)
}

fn print_result<T: Serialize>(
    result: &T,
    as_json: bool,
    text: impl FnOnce(&T) -> String,
) -> Result<()> {
    match as_json {
        true => print_json(result),
        false => print(text(result)),
    }
}

async fn find(schedules: &Schedules, selector: Selector) -> Result<i64> {
    if let Some(id) = selector.id {
        return Ok(id);
    }
    let (owner, name) = selector.owner.zip(selector.name).unwrap_or_default();
    let found = schedules.find(&owner, &name).await?;
    found.map(|schedule| schedule.id).ok_or_else(|| {
        Error::Failed(format!(
            "the owner {owner:?} has no schedule named {name:?}; see `sendoff schedule list`"
        ))
    })
}

async fn list(
    schedules: &Schedules,
    filter: &ScheduleFilter,
    limit: Limit,
) -> Result<Vec<ScheduleSummary>> {
    read_pages(limit, true, async |paging| {
        schedules.list(filter, paging).await
    })
    .await
}

async fn read_pages<T>(
    Limit { limit }: Limit,
    oldest_first: bool,
    read: impl AsyncFn(&Paging) -> Result<Page<T>, sendoff::Error>,
) -> Result<Vec<T>> {
    let (mut all, mut paging) = (Vec::new(), Paging::default());
    let limit = limit.map_or(usize::MAX, |limit| limit as usize);
    paging.oldest_first = oldest_first;
    loop {
        paging.limit = Paging::MAX_LIMIT.min(limit - all.len());
        let page = read(&paging).await?;
        all.extend(page.items);
        paging.cursor = page.next;
        if paging.cursor.is_none() || all.len() == limit {
            return Ok(all);
        }
    }
}
