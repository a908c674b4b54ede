//! Deletes finished messages whose retention has ended, and restarts the queues that a deleted
//! message was holding.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Status;
use crate::error::Result;
use crate::model::{DeliveryRow, DeliveryState, Finished, MessageKey, QueueKey, QueueRow};
use crate::store::bisection::{Bisection, SMALL_BATCH};
use crate::store::statuses::DeferredStatuses;
use crate::store::{Store, reader};
use crate::time::Micros;

/// How many rows one transaction handles. A producer that reuses a deleted message's idempotency
/// key waits for that transaction, so it must be short.
const PAGE_SIZE: usize = 500;

/// One pass over the messages that reached one status by a given time, a page at a time.
pub(crate) struct CleanupPass {
    status: Status,
    finished_by: Micros,
    /// If set, each message is copied to the archive with this time before it is deleted.
    archive_at: Option<Micros>,
    cursor: Option<Finished>,
    /// How many messages could not be deleted in this pass.
    pub kept: usize,
    /// Describes the first row that the database refused to delete, with the error.
    pub refusal: Option<String>,
    page_size: usize,
}

impl CleanupPass {
    pub fn new(status: Status, finished_by: Micros, archive_at: Option<Micros>) -> Self {
        Self {
            status,
            finished_by,
            archive_at,
            cursor: None,
            kept: 0,
            refusal: None,
            page_size: PAGE_SIZE,
        }
    }

    pub async fn finish(&mut self, store: &mut impl Store) -> Result<()> {
        while self.step(store).await? {}
        Ok(())
    }

    /// Deletes one page in a transaction, and returns whether there may be another page.
    async fn step(&mut self, store: &mut impl Store) -> Result<bool> {
        let page = store
            .finished(self.status, self.finished_by, self.cursor, self.page_size)
            .await?;
        let Some(&last) = page.last() else {
            return Ok(false);
        };
        let messages: Vec<_> = page.iter().map(|&(_, message)| message).collect();
        store.begin().await?;
        let deletion = match self.status {
            Status::Failed => Some(delete_failed(store, messages, self.archive_at).await?),
            _ => delete_completed(store, messages, self.archive_at).await?,
        };
        let Some(deletion) = deletion else {
            // Roll back, and repeat the page.
            store.close().await;
            return Ok(true);
        };
        store.commit().await?;

        // Bisection can isolate every refused row only in a small page, so a refusal shrinks it.
        let size = self.page_size;
        self.page_size = deletion.refusal.as_ref().map_or(PAGE_SIZE, |_| SMALL_BATCH);
        self.refusal = self.refusal.take().or(deletion.refusal);
        if deletion.has_refused_group && size > SMALL_BATCH {
            // The cursor stays, so the small pages cover these rows again.
            return Ok(true);
        }
        self.cursor = Some(last);
        self.kept += page.len().saturating_sub(deletion.deleted.len());
        Ok(page.len() == size)
    }
}

/// The result of trying to delete some outbox rows.
#[derive(Default)]
pub(super) struct Deletion {
    pub deleted: Vec<MessageKey>,
    refusal: Option<String>,
    /// Whether several rows were refused together, so that some of them may be deletable.
    has_refused_group: bool,
}

impl Deletion {
    /// Deletes the deleted messages' deliveries. A skipped delivery that is still in a queue stays,
    /// until the relay reaches it and finds that its message is gone.
    pub async fn remove_deliveries(&self, store: &mut impl Store) -> Result<()> {
        let ids: Vec<_> = self.deleted.iter().map(|message| message.id).collect();
        store.remove_deliveries(&ids, None).await
    }
}

/// Deletes outbox rows, apart from any that the database refuses to delete, as the application's
/// foreign keys and triggers can make it.
pub(super) async fn delete_rows(
    store: &mut impl Store,
    messages: &[MessageKey],
    status: Status,
    archive_at: Option<Micros>,
) -> Result<Deletion> {
    let (mut deletion, mut parts) = (Deletion::default(), Bisection::new(messages));
    while let Some(part) = parts.start_part(store).await? {
        let outcome = store.remove_messages(part, status, archive_at).await;
        let deleted = parts.end_part(store, outcome).await?;
        deletion.deleted.extend(deleted.into_iter().flatten());
    }
    deletion.has_refused_group = parts.refused.iter().any(|(part, _)| part.len() > 1);
    deletion.refusal = (parts.refused.first())
        .map(|(part, error)| format!("row {} cannot be deleted: {error}", part[0].row));
    Ok(deletion)
}

/// Leaves out the messages that have a deferred status, because their real status may be unfinished.
async fn without_deferred(
    store: &mut impl Store,
    mut messages: Vec<MessageKey>,
) -> Result<Vec<MessageKey>> {
    let rows: Vec<_> = messages.iter().map(|message| message.row).collect();
    let deferred = DeferredStatuses::read(store, &rows).await?;
    messages.retain(|message| !deferred.contains(message));
    Ok(messages)
}

/// Deletes completed messages. Returns `None` if the caller must roll back.
///
/// It acquires the control lock only after deleting the rows, so that relays do not wait for the
/// deletion. Until then an operator can replay one of the messages. The replay finds the row locked
/// and defers its status, so the deferred statuses are checked again under the lock.
async fn delete_completed(
    store: &mut impl Store,
    messages: Vec<MessageKey>,
    archive_at: Option<Micros>,
) -> Result<Option<Deletion>> {
    let messages = without_deferred(store, messages).await?;
    let deletion = delete_rows(store, &messages, Status::Completed, archive_at).await?;
    if !deletion.deleted.is_empty() {
        store.lock().await?;
        if without_deferred(store, deletion.deleted.clone()).await? != deletion.deleted {
            return Ok(None);
        }
        deletion.remove_deliveries(store).await?;
    }
    Ok(Some(deletion))
}

/// Deletes failed messages, apart from those that a queue still needs.
///
/// A failed message stays while a waiting or failed delivery is behind it, because deleting it would
/// let that delivery be sent out of order. It also stays while any of its own deliveries is in a
/// queue and has not failed.
///
/// A queue that contains only the failed delivery is deleted with it. A queue that also contains
/// skipped deliveries stays, and [`resume_orphaned_queues`] later makes a relay empty it.
async fn delete_failed(
    store: &mut impl Store,
    messages: Vec<MessageKey>,
    archive_at: Option<Micros>,
) -> Result<Deletion> {
    store.lock().await?;
    let mut messages = without_deferred(store, messages).await?;
    let ids: Vec<_> = messages.iter().map(|message| message.id).collect();
    let mut in_queues = store.deliveries_of(&ids).await?;
    in_queues.retain(|delivery| delivery.position.is_some());
    let keys: Vec<_> = in_queues.iter().map(|delivery| delivery.queue).collect();
    let lengths: FxHashMap<_, _> = without_followers(store, &keys)
        .await?
        .iter()
        .map(|queue| (queue.key, queue.length))
        .collect();

    let is_needed = |row: &&DeliveryRow| {
        row.state != DeliveryState::Failed || !lengths.contains_key(&row.queue)
    };
    let needed: FxHashSet<_> = in_queues
        .iter()
        .filter(is_needed)
        .map(|delivery| delivery.message.id)
        .collect();
    messages.retain(|message| !needed.contains(&message.id));
    let deletion = delete_rows(store, &messages, Status::Failed, archive_at).await?;
    deletion.remove_deliveries(store).await?;

    let ids: FxHashSet<_> = deletion.deleted.iter().map(|message| message.id).collect();
    in_queues.retain(|delivery| ids.contains(&delivery.message.id));
    let mut emptied: Vec<_> = in_queues.iter().map(|delivery| delivery.queue).collect();
    emptied.retain(|queue| lengths.get(queue) == Some(&1));
    store.remove_queues(&emptied).await?;
    let keys = in_queues.iter().map(super::delivery_key).collect();
    super::remove_deliveries(store, keys).await?;
    Ok(deletion)
}

/// Returns the queues in which no delivery after the first is waiting or failed.
///
/// It checks the positions behind the head in rounds, for all undecided queues at once. A queue is
/// decided when a waiting or failed delivery is found, or when all its positions have been checked.
async fn without_followers(store: &mut impl Store, keys: &[QueueKey]) -> Result<Vec<QueueRow>> {
    let mut undecided = store.queues(keys).await?;
    undecided.sort_unstable_by_key(|queue| queue.key);
    let (mut found, mut checked) = (Vec::new(), 1);
    loop {
        found.extend(undecided.extract_if(.., |queue| queue.length <= checked));
        if undecided.is_empty() {
            return Ok(found);
        }
        // The second position nearly always decides, so the step starts at one. It then doubles,
        // within a bound on the rows that one round reads.
        let step = checked.min((4 * PAGE_SIZE / undecided.len()).max(1) as i64);
        let mut followed = FxHashSet::default();
        for queues in undecided.chunk_by(|a, b| a.key.destination == b.key.destination) {
            let next = |queue: &QueueRow| {
                let (key, head) = (queue.key, queue.head);
                (checked..queue.length.min(checked + step)).map(move |ahead| (key, head + ahead))
            };
            let places: Vec<_> = queues.iter().flat_map(next).collect();
            let rows = reader::deliveries_at(store, &places).await?;
            let open = rows.into_iter().flatten().filter(|row| row.state.is_open());
            followed.extend(open.map(|row| row.queue));
        }
        undecided.retain(|queue| !followed.contains(&queue.key));
        checked += step;
    }
}

/// Checks one page of queues, and makes due any that is held by a message that has been deleted.
/// The dispatcher then finds that the message is gone, and continues with the next delivery.
/// Returns the cursor for the next page, or `None` after the last.
pub(crate) async fn resume_orphaned_queues(
    store: &mut impl Store,
    after: Option<QueueKey>,
    now: Micros,
) -> Result<Option<QueueKey>> {
    let mut page = store.page_queues(after, PAGE_SIZE).await?;
    let cursor = page.get(PAGE_SIZE - 1).map(|queue| queue.key);
    page.retain(|queue| queue.due_at.is_none());

    let mut orphans = Vec::new();
    for queues in page.chunk_by(|a, b| a.key.destination == b.key.destination) {
        let places: Vec<_> = queues.iter().map(|queue| (queue.key, queue.head)).collect();
        let firsts = reader::deliveries_at(store, &places).await?;
        let rows: Vec<_> = firsts
            .iter()
            .flatten()
            .map(|delivery| delivery.message.row)
            .collect();
        let present = store.message_keys(&rows).await?;
        let is_orphan = |first: &Option<DeliveryRow>| {
            first
                .as_ref()
                .is_none_or(|row| !present.contains(&row.message))
        };
        orphans.extend(
            places
                .into_iter()
                .zip(&firsts)
                .filter(|(_, first)| is_orphan(first))
                .map(|(place, _)| place),
        );
    }
    if !orphans.is_empty() {
        // The search ran without the lock, so check that each queue is still held at that position.
        store.begin().await?;
        store.lock().await?;
        let mut queues = store
            .queues(&orphans.iter().map(|&(key, _)| key).collect::<Vec<_>>())
            .await?;
        queues.retain(|queue| queue.due_at.is_none() && orphans.contains(&(queue.key, queue.head)));
        queues.iter_mut().for_each(|queue| queue.due_at = Some(now));
        store.put_queues(&queues).await?;
        store.commit().await?;
    }
    Ok(cursor)
}
