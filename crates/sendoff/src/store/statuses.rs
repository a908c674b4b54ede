//! Writes statuses to the outbox, without assuming that every update succeeds.
//!
//! The application shares the table. It can lock a row, and its constraints, triggers and policies
//! can refuse or ignore an update. The status is then *deferred*: it is stored in a side table,
//! overrides the row's own status for every reader, and is written to the row later. So one bad
//! row never holds up delivery.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Store;
use super::bisection::{Bisection, SMALL_BATCH};
use crate::error::Result;
use crate::model::{
    DeferredStatus, Locking, MessageKey, MessageMetadata, RowId, Scan, StallKind, StallRow,
    StatusUpdate,
};
use crate::time::Micros;
use crate::{Record, Status};

/// With this many deferred statuses, the router stops reading new messages. Every scan must pass
/// over the deferred rows, so their number needs a bound.
const MAX_DEFERRED: usize = 10_000;
/// How many deferred statuses a report lists one by one.
const MAX_LISTED: usize = 5;

const LOCKED: &str = "another transaction has locked it, or a security policy prevents the update";
const IGNORED: &str =
    "the update had no effect; check the table's triggers, rules and security policies";

const ADVICE: &str = "delivery continues, and the relay writes the status once the cause is fixed";

/// The deferred statuses of some messages.
#[derive(Default)]
pub(crate) struct DeferredStatuses(FxHashMap<MessageKey, DeferredStatus>);

impl DeferredStatuses {
    /// A caller without the control lock must call this before it reads the outbox rows. A status
    /// moves from the side table to its row, so reading in the other order could miss it in both.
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

    /// Why a message's row could not be updated, if its status is deferred.
    pub fn cause(&self, message: &MessageKey) -> Option<String> {
        self.0.get(message).map(|row| row.cause.clone())
    }

    /// Applies a message's deferred status to its record, and returns the update if there was one.
    pub fn apply(&self, message: MessageKey, record: &mut Record) -> Option<&StatusUpdate> {
        let update = &self.0.get(&message)?.update;
        update.applies_to(record.status).then(|| {
            (record.status, record.retry_count) = (update.status, update.retry_count);
            record.error_message.clone_from(&update.error);
            update
        })
    }

    /// Reads the metadata of `rows`, with these deferred statuses applied.
    pub async fn metadata(
        &self,
        store: &mut impl Store,
        rows: &[RowId],
    ) -> Result<Vec<MessageMetadata>> {
        let mut messages = store.metadata(rows).await?;
        for message in &mut messages {
            let update = self.apply(message.key, &mut message.record);
            if let Some(routed_to) = update.and_then(|update| update.routed_to.clone()) {
                message.routed_to = Some(routed_to);
            }
        }
        Ok(messages)
    }
}

/// Reads the metadata of `rows`, with any deferred statuses applied.
pub(crate) async fn metadata(
    store: &mut impl Store,
    rows: &[RowId],
) -> Result<Vec<MessageMetadata>> {
    let deferred = DeferredStatuses::read(store, rows).await?;
    deferred.metadata(store, rows).await
}

/// Like [`metadata`], but first locks the rows that no other transaction has locked. Completions
/// and the clean-up change rows without the control lock, and this keeps them out.
pub(crate) async fn lock_metadata(
    store: &mut impl Store,
    rows: &[RowId],
) -> Result<Vec<MessageMetadata>> {
    store.statuses(rows, Locking::SkipLocked).await?;
    metadata(store, rows).await
}

/// Scans for the lowest pending rows, leaving out rows that are `PENDING` only because their new
/// status is deferred.
pub(crate) async fn pending(store: &mut impl Store, limit: usize) -> Result<Scan> {
    let deferred = store.page_deferred(None, MAX_DEFERRED).await?;
    if deferred.len() == MAX_DEFERRED {
        return Ok(Scan::default());
    }
    let rows: Vec<_> = deferred.iter().map(|row| row.message.row).collect();
    // A new message that has reused the number of a deferred row must not be hidden.
    let present: FxHashSet<_> = store.message_keys(&rows).await?.into_iter().collect();
    let hidden = deferred.iter().filter(|row| present.contains(&row.message));
    let hidden: FxHashSet<_> = hidden.map(|row| row.message.row).collect();
    let mut scan = store.pending(limit + hidden.len()).await?;
    scan.rows.retain(|row| !hidden.contains(row));
    Ok(scan)
}

/// Writes or defers each update, and returns the messages whose rows are now `COMPLETED`. The
/// caller holds the control lock.
///
/// If a message already has a deferred status, the update is merged into that. Writing it to the
/// row would let the older status overwrite it later.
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

/// Writes the updates that the database accepts, and returns the cause of each one that it did not.
pub(crate) async fn try_write(
    store: &mut impl Store,
    updates: &[(MessageKey, StatusUpdate)],
    now: Micros,
) -> Result<FxHashMap<MessageKey, String>> {
    let (mut causes, mut parts) = (FxHashMap::default(), Bisection::new(updates));
    while let Some(part) = parts.start_part(store).await? {
        let outcome = write_unlocked(store, part, now).await;
        let missed = parts.end_part(store, outcome).await?.into_iter().flatten();
        causes.extend(missed.map(|(message, cause)| (message, cause.to_owned())));
    }
    for (part, error) in parts.refused {
        causes.extend(part.iter().map(|(message, _)| (*message, error.clone())));
    }
    Ok(causes)
}

/// Updates the rows that no other transaction has locked, and returns each message whose update is
/// still needed, with the cause.
///
/// It reads the rows back, because a trigger or a policy can discard an update without an error.
/// A row that has been deleted, or whose status forbids the update, needs nothing more.
async fn write_unlocked(
    store: &mut impl Store,
    updates: &[(MessageKey, StatusUpdate)],
    now: Micros,
) -> Result<Vec<(MessageKey, &'static str)>> {
    let rows = rows_of(updates);
    let locked = FxHashMap::from_iter(store.statuses(&rows, Locking::SkipLocked).await?);
    let mut writable = updates.to_vec();
    writable.retain(|(message, _)| locked.contains_key(message));
    let reopened = writable.iter().filter(|(_, update)| update.reopens);
    let reopened: Vec<_> = reopened.map(|&(message, _)| message).collect();
    store.reopen(&reopened).await?;
    store.update_statuses(&writable, now).await?;

    let after = FxHashMap::from_iter(store.statuses(&rows, Locking::None).await?);
    let missed = |(message, update): &(MessageKey, StatusUpdate)| {
        let status = *after.get(message).filter(|&&now| update.applies_to(now))?;
        match locked.contains_key(message) {
            true => (status != update.status).then_some((*message, IGNORED)),
            false => Some((*message, LOCKED)),
        }
    };
    Ok(updates.iter().filter_map(missed).collect())
}

/// Retries the deferred statuses after row `after`, one small page to a transaction. It stops at
/// the end, or at a page of which nothing could be written. Returns the cursor for the next call,
/// and one status that is still deferred, for the log.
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
        let page = store.page_deferred(after, SMALL_BATCH).await?;
        after = page.get(SMALL_BATCH - 1).map(|row| row.message.row);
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

/// Reports the first deferred statuses as stalls, and sums up the rest in one more.
pub(crate) async fn report(store: &mut impl Store) -> Result<Vec<StallRow>> {
    let deferred = store.page_deferred(None, MAX_DEFERRED).await?;
    let stall = |row: &DeferredStatus, cause, kind| StallRow {
        destination: None,
        since: row.since,
        cause,
        kind,
    };
    let listed = deferred.iter().take(MAX_LISTED);
    let mut stalls: Vec<_> = listed
        .map(|row| {
            stall(
                row,
                format!("{}; {ADVICE}", row.describe()),
                StallKind::StuckRow,
            )
        })
        .collect();
    if let Some(next) = deferred.get(MAX_LISTED) {
        stalls.push(match deferred.len() {
            MAX_DEFERRED => {
                let cause = format!(
                    "{MAX_DEFERRED} rows cannot be updated, so no new message is read; fix the cause that is reported for the first rows"
                );
                stall(next, cause, StallKind::TooManyStuckRows)
            }
            all => {
                let cause = format!("{} more rows cannot be updated; {ADVICE}", all - MAX_LISTED);
                stall(next, cause, StallKind::StuckRow)
            }
        });
    }
    Ok(stalls)
}

impl DeferredStatus {
    /// Merges a later update into this one, so that the result has the effect of both in turn.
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
