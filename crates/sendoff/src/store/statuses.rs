//! Writes statuses to the outbox, and does not assume that a row takes one.
//!
//! The table is shared with the application, which can lock a row, and whose checks, triggers and
//! policies can refuse or ignore an update. Such a status is deferred: it is stored in a side
//! table, counts in place of the row's own, and is written later. Nothing waits for that row.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Store;
use super::bisection::{Bisection, FEW_ROWS};
use crate::error::Result;
use crate::model::{
    DeferredStatus, Locking, MessageKey, MessageMetadata, RowId, Scan, StallKind, StallRow,
    StatusUpdate,
};
use crate::time::Micros;
use crate::{Record, Status};

/// Each scan passes over the deferred rows, so with this many the router reads no new ones.
pub(crate) const MOST_DEFERRED: usize = 10_000;
/// How many deferred rows a report names.
const MOST_NAMED: usize = 5;

const LOCKED: &str =
    "another transaction has locked it, or a security policy keeps updates from it";
const IGNORED: &str =
    "the update had no effect, as a trigger, a rule or a security policy can cause";

const OUTLOOK: &str =
    "delivery goes on, and the relay writes the status once you have put that right";

/// The deferred statuses of some messages.
#[derive(Default)]
pub(crate) struct DeferredStatuses(FxHashMap<MessageKey, DeferredStatus>);

impl DeferredStatuses {
    /// Without the lock, read this before the rows, because a status moves from here to there.
    pub async fn read(store: &mut impl Store, rows: &[RowId]) -> Result<Self> {
        if rows.is_empty() || store.page_deferred(None, 1).await?.is_empty() {
            return Ok(Self::default());
        }
        let found = store.deferred_of(rows).await?.into_iter();
        Ok(Self(found.map(|row| (row.message, row)).collect()))
    }

    pub fn contains(&self, message: &MessageKey) -> bool {
        self.0.contains_key(message)
    }

    /// Why a message's row does not show its status, if it does not.
    pub fn cause(&self, message: &MessageKey) -> Option<String> {
        self.0.get(message).map(|row| row.cause.clone())
    }

    /// Makes a record say what it will once its status is written, and gives that status.
    pub fn apply(&self, message: MessageKey, record: &mut Record) -> Option<&StatusUpdate> {
        let update = &self.0.get(&message)?.update;
        update.applies_to(record.status).then(|| {
            (record.status, record.retry_count) = (update.status, update.retry_count);
            record.error_message.clone_from(&update.error);
            update
        })
    }
}

/// The headings as they will be once their deferred statuses are written.
pub(crate) async fn metadata(
    store: &mut impl Store,
    rows: &[RowId],
) -> Result<Vec<MessageMetadata>> {
    let overlay = DeferredStatuses::read(store, rows).await?;
    let mut metadata = store.metadata(rows).await?;
    for meta in &mut metadata {
        let update = overlay.apply(meta.key, &mut meta.record);
        if let Some(routed_to) = update.and_then(|update| update.routed_to.clone()) {
            meta.routed_to = Some(routed_to);
        }
    }
    Ok(metadata)
}

/// Likewise, and keeps completions and clean-up off those rows that nobody else has locked.
pub(crate) async fn lock_metadata(
    store: &mut impl Store,
    rows: &[RowId],
) -> Result<Vec<MessageMetadata>> {
    store.statuses(rows, Locking::SkipLocked).await?;
    metadata(store, rows).await
}

/// The lowest pending rows, without those that are pending only because their status is deferred.
pub(crate) async fn pending(store: &mut impl Store, limit: usize) -> Result<Scan> {
    let deferred = store.page_deferred(None, MOST_DEFERRED).await?;
    if deferred.len() == MOST_DEFERRED {
        return Ok(Scan::default());
    }
    let rows: Vec<_> = deferred.iter().map(|row| row.message.row).collect();
    let present: FxHashSet<_> = store.message_keys(&rows).await?.into_iter().collect();
    let hidden = deferred.iter().filter(|row| present.contains(&row.message));
    let hidden: FxHashSet<_> = hidden.map(|row| row.message.row).collect();
    let mut scan = store.pending(limit + hidden.len()).await?;
    scan.rows.retain(|row| !hidden.contains(row));
    Ok(scan)
}

/// Writes each summary or defers it, and gives the messages that it completed. The caller holds
/// the lock.
pub(crate) async fn write(
    store: &mut impl Store,
    updates: Vec<(MessageKey, StatusUpdate)>,
    now: Micros,
) -> Result<Vec<MessageKey>> {
    let mut earlier = DeferredStatuses::read(store, &rows_of(&updates)).await?;
    let (mut deferred, mut fresh) = (Vec::new(), Vec::new());
    for (message, update) in updates {
        match earlier.0.remove(&message) {
            Some(row) => deferred.push(row.followed_by(update)),
            None => fresh.push((message, update)),
        }
    }
    let mut causes = try_write(store, &fresh, now).await?;
    let mut completed = Vec::new();
    for (message, update) in fresh {
        match causes.remove(&message) {
            Some(cause) => deferred.push(DeferredStatus {
                message,
                update,
                cause,
                since: now,
            }),
            None => completed.extend((update.status == Status::Completed).then_some(message)),
        }
    }
    store.put_deferred(&deferred).await?;
    Ok(completed)
}

/// Writes what it can, and gives the cause for each message that did not take its summary.
pub(crate) async fn try_write(
    store: &mut impl Store,
    updates: &[(MessageKey, StatusUpdate)],
    now: Micros,
) -> Result<FxHashMap<MessageKey, String>> {
    let (mut causes, mut parts) = (FxHashMap::default(), Bisection::new(updates));
    while let Some(part) = parts.next(store).await? {
        let outcome = write_unlocked(store, part, now).await;
        let missed = parts.end(store, outcome).await?.into_iter().flatten();
        causes.extend(missed.map(|(message, cause)| (message, cause.to_owned())));
    }
    for (part, error) in parts.refused {
        causes.extend(part.iter().map(|(message, _)| (*message, error.clone())));
    }
    Ok(causes)
}

/// Writes to the rows that nobody has locked, and reads all back to see which took their summary.
async fn write_unlocked(
    store: &mut impl Store,
    updates: &[(MessageKey, StatusUpdate)],
    now: Micros,
) -> Result<Vec<(MessageKey, &'static str)>> {
    let rows = rows_of(updates);
    let ours = FxHashMap::from_iter(store.statuses(&rows, Locking::SkipLocked).await?);
    let mut writable = updates.to_vec();
    writable.retain(|(message, _)| ours.contains_key(message));
    let reopened = writable.iter().filter(|(_, update)| update.reopens);
    let reopened: Vec<_> = reopened.map(|&(message, _)| message).collect();
    store.reopen(&reopened).await?;
    store.update_statuses(&writable, now).await?;

    let after = FxHashMap::from_iter(store.statuses(&rows, Locking::None).await?);
    let missed = |(message, update): &(MessageKey, StatusUpdate)| {
        let status = *after.get(message).filter(|&&now| update.applies_to(now))?;
        match ours.contains_key(message) {
            true => (status != update.status).then_some((*message, IGNORED)),
            false => Some((*message, LOCKED)),
        }
    };
    Ok(updates.iter().filter_map(missed).collect())
}

/// Tries the deferred statuses again, from the cursor on, for as long as that gets some written.
/// Gives the cursor for the next call, and one status that is still deferred.
pub(crate) async fn write_deferred(
    store: &mut impl Store,
    mut after: Option<RowId>,
    now: Micros,
) -> Result<(Option<RowId>, Option<DeferredStatus>)> {
    if store.page_deferred(after, 1).await?.is_empty() {
        return Ok((None, None));
    }
    loop {
        store.begin().await?;
        store.lock().await?;
        let page = store.page_deferred(after, FEW_ROWS).await?;
        after = page.get(FEW_ROWS - 1).map(|row| row.message.row);
        let updates = page.iter().map(|row| (row.message, row.update.clone()));
        let mut causes = try_write(store, &updates.collect::<Vec<_>>(), now).await?;
        let (mut written, mut left) = (Vec::new(), Vec::new());
        for row in page {
            match causes.remove(&row.message) {
                Some(cause) => left.push(DeferredStatus { cause, ..row }),
                None => written.push(row.message.row),
            }
        }
        store.remove_deferred(&written).await?;
        store.put_deferred(&left).await?;
        store.commit().await?;
        if after.is_none() || written.is_empty() {
            return Ok((after, left.into_iter().next()));
        }
    }
}

/// The first deferred statuses, for an operator.
pub(crate) async fn report(store: &mut impl Store) -> Result<Vec<StallRow>> {
    let deferred = store.page_deferred(None, MOST_DEFERRED).await?;
    let stall = |row: &DeferredStatus, cause, kind| StallRow {
        destination: None,
        since: row.since,
        cause,
        kind,
    };
    let named = deferred.iter().take(MOST_NAMED);
    let mut stalls: Vec<_> = named
        .map(|row| {
            stall(
                row,
                format!("{}; {OUTLOOK}", row.describe()),
                StallKind::StuckRow,
            )
        })
        .collect();
    if let Some(next) = deferred.get(MOST_NAMED) {
        stalls.push(match deferred.len() {
            MOST_DEFERRED => {
                let cause = format!(
                    "{MOST_DEFERRED} rows cannot be updated, so no new message is read; remove the cause that is given for the first of them"
                );
                stall(next, cause, StallKind::TooManyStuckRows)
            }
            all => {
                let cause = format!("{} more rows cannot be updated; {OUTLOOK}", all - MOST_NAMED);
                stall(next, cause, StallKind::StuckRow)
            }
        });
    }
    Ok(stalls)
}

impl DeferredStatus {
    /// What the two summaries would do to the row, one after the other.
    fn followed_by(mut self, next: StatusUpdate) -> Self {
        if next.applies_to(self.update.status) {
            self.update = StatusUpdate {
                routed_to: next.routed_to.or(self.update.routed_to),
                reopens: next.reopens || self.update.reopens,
                ..next
            };
        }
        self
    }

    pub fn describe(&self) -> String {
        let (MessageKey { row, id }, status) = (self.message, self.update.status);
        format!(
            "row {row} (message {id}) cannot be marked {status}: {}",
            self.cause
        )
    }
}

fn rows_of(updates: &[(MessageKey, StatusUpdate)]) -> Vec<RowId> {
    updates.iter().map(|(message, _)| message.row).collect()
}
