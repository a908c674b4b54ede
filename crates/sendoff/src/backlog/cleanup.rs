//! Removes finished messages whose time is up, a page at a time.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Status;
use crate::error::Result;
use crate::model::{DeliveryRow, DeliveryState, Finished, MessageKey, QueueKey, QueueRow};
use crate::store::bisection::{Bisection, FEW_ROWS};
use crate::store::statuses::DeferredStatuses;
use crate::store::{Store, read};
use crate::time::Micros;

/// Small enough that a producer who reuses a key waits only briefly.
const PAGE: usize = 500;

/// One pass over the messages of one status that were finished by a time.
pub(crate) struct CleanupPass {
    status: Status,
    by: Micros,
    archive_at: Option<Micros>,
    cursor: Option<Finished>,
    /// How many could not be removed yet.
    pub kept: usize,
    /// Names one that the database would not delete, and its error.
    pub refusal: Option<String>,
    page: usize,
}

impl CleanupPass {
    pub fn new(status: Status, by: Micros, archive_at: Option<Micros>) -> Self {
        Self {
            status,
            by,
            archive_at,
            cursor: None,
            kept: 0,
            refusal: None,
            page: PAGE,
        }
    }

    pub async fn finish(&mut self, store: &mut impl Store) -> Result<()> {
        while self.step(store).await? {}
        Ok(())
    }

    /// Does one page, and tells whether there may be another.
    async fn step(&mut self, store: &mut impl Store) -> Result<bool> {
        let page = store
            .finished(self.status, self.by, self.cursor, self.page)
            .await?;
        let Some(&last) = page.last() else {
            return Ok(false);
        };
        let messages: Vec<_> = page.iter().map(|&(_, message)| message).collect();
        store.begin().await?;
        let removal = match self.status {
            Status::Failed => Some(remove_failed(store, messages, self.archive_at).await?),
            _ => remove_completed(store, messages, self.archive_at).await?,
        };
        let Some(removal) = removal else {
            store.close().await;
            return Ok(true);
        };
        store.commit().await?;

        // Too many were refused to tell them from the others, so go through them in small pages.
        let is_unsorted = removal.is_unsorted && self.page > FEW_ROWS;
        let may_be_more = is_unsorted || page.len() == self.page;
        if !is_unsorted {
            self.cursor = Some(last);
            self.kept += page.len().saturating_sub(removal.removed.len());
        }
        self.page = removal.refusal.as_ref().map_or(PAGE, |_| FEW_ROWS);
        self.refusal = self.refusal.take().or(removal.refusal);
        Ok(may_be_more)
    }
}

/// What became of some outbox rows that were to be deleted.
#[derive(Default)]
pub(super) struct Removal {
    removed: Vec<MessageKey>,
    refusal: Option<String>,
    /// Whether rows that could have gone may be among the refused ones.
    is_unsorted: bool,
}

impl Removal {
    /// Removes what is kept of the messages' deliveries. A skipped delivery that is still in a
    /// line stays, until the line reaches it and finds its message gone.
    pub async fn remove_deliveries(&self, store: &mut impl Store) -> Result<()> {
        let ids: Vec<_> = self.removed.iter().map(|message| message.id).collect();
        store.remove_deliveries(&ids, None).await
    }
}

/// Deletes the rows that the database lets go. A foreign key or a trigger can keep one.
pub(super) async fn remove_rows(
    store: &mut impl Store,
    messages: &[MessageKey],
    status: Status,
    archive_at: Option<Micros>,
) -> Result<Removal> {
    let (mut removal, mut parts) = (Removal::default(), Bisection::new(messages));
    while let Some(part) = parts.next(store).await? {
        let outcome = store.remove_messages(part, status, archive_at).await;
        let removed = parts.end(store, outcome).await?;
        removal.removed.extend(removed.into_iter().flatten());
    }
    removal.is_unsorted = parts.refused.iter().any(|(part, _)| part.len() > 1);
    removal.refusal = (parts.refused.first())
        .map(|(part, error)| format!("row {} cannot be deleted: {error}", part[0].row));
    Ok(removal)
}

/// A row with a deferred status may not be finished at all.
async fn without_deferred(
    store: &mut impl Store,
    mut messages: Vec<MessageKey>,
) -> Result<Vec<MessageKey>> {
    let rows: Vec<_> = messages.iter().map(|message| message.row).collect();
    let deferred = DeferredStatuses::read(store, &rows).await?;
    messages.retain(|message| !deferred.contains(message));
    Ok(messages)
}

/// It takes the lock last, so that relays do not wait for the deletion. `None` if it must be
/// undone, because a replay found one of the rows locked meanwhile and deferred its status.
async fn remove_completed(
    store: &mut impl Store,
    messages: Vec<MessageKey>,
    archive_at: Option<Micros>,
) -> Result<Option<Removal>> {
    let messages = without_deferred(store, messages).await?;
    let removal = remove_rows(store, &messages, Status::Completed, archive_at).await?;
    if !removal.removed.is_empty() {
        store.lock().await?;
        if without_deferred(store, removal.removed.clone()).await? != removal.removed {
            return Ok(None);
        }
        removal.remove_deliveries(store).await?;
    }
    Ok(Some(removal))
}

/// A failed message stays while another waits behind it. A line of nothing else goes with it, and
/// [`wake_orphans`] ends one that has only skipped deliveries besides.
async fn remove_failed(
    store: &mut impl Store,
    messages: Vec<MessageKey>,
    archive_at: Option<Micros>,
) -> Result<Removal> {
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
    let removal = remove_rows(store, &messages, Status::Failed, archive_at).await?;
    removal.remove_deliveries(store).await?;

    let ids: FxHashSet<_> = removal.removed.iter().map(|message| message.id).collect();
    in_queues.retain(|delivery| ids.contains(&delivery.message.id));
    let mut emptied: Vec<_> = in_queues.iter().map(|delivery| delivery.queue).collect();
    emptied.retain(|queue| lengths.get(queue) == Some(&1));
    store.remove_queues(&emptied).await?;
    let slots = in_queues.iter().map(super::slot).collect();
    super::remove_deliveries(store, slots).await?;
    Ok(removal)
}

/// Those of the lines in which no delivery is open after the first.
async fn without_followers(store: &mut impl Store, keys: &[QueueKey]) -> Result<Vec<QueueRow>> {
    let mut unsure = store.queues(keys).await?;
    unsure.sort_unstable_by_key(|queue| queue.key);
    let (mut found, mut seen) = (Vec::new(), 1);
    loop {
        found.extend(unsure.extract_if(.., |queue| queue.length <= seen));
        if unsure.is_empty() {
            return Ok(found);
        }
        // The second nearly always settles it, so the steps start small.
        let step = seen.min((4 * PAGE / unsure.len()).max(1) as i64);
        let mut followed = FxHashSet::default();
        for queues in unsure.chunk_by(|a, b| a.key.destination == b.key.destination) {
            let next = |queue: &QueueRow| {
                let (key, head) = (queue.key, queue.head);
                (seen..queue.length.min(seen + step)).map(move |ahead| (key, head + ahead))
            };
            let places: Vec<_> = queues.iter().flat_map(next).collect();
            let rows = read::deliveries_at(store, &places).await?;
            let open = rows.into_iter().flatten().filter(|row| row.state.is_open());
            followed.extend(open.map(|row| row.queue));
        }
        unsure.retain(|queue| !followed.contains(&queue.key));
        seen += step;
    }
}

/// Wakes the lines, of one page, that are held by a message that someone has deleted. Their
/// dispatcher then finds it gone, and goes on. Gives the cursor for the next page.
pub(crate) async fn wake_orphans(
    store: &mut impl Store,
    after: Option<QueueKey>,
    now: Micros,
) -> Result<Option<QueueKey>> {
    let mut page = store.page_queues(after, PAGE).await?;
    let cursor = page.get(PAGE - 1).map(|queue| queue.key);
    page.retain(|queue| queue.due_at.is_none());

    let mut orphans = Vec::new();
    for queues in page.chunk_by(|a, b| a.key.destination == b.key.destination) {
        let places: Vec<_> = queues.iter().map(|queue| (queue.key, queue.head)).collect();
        let firsts = read::deliveries_at(store, &places).await?;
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
