//! Changes the backlog: reads the rows concerned, edits them in memory, and writes the
//! difference. The caller holds the lock, so no wake-up can be lost between two writers.

pub(crate) mod cleanup;
pub(crate) mod commands;
mod operator;
mod relay;
pub(crate) mod removal;
pub(crate) mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use sendoff_core::MessageId;

use crate::Status;
use crate::error::Result;
use crate::model::{
    DeliveryRow, DeliveryState, DestinationId, MessageKey, QueueKey, QueueRow, StatusUpdate,
};
use crate::store::Store;
use crate::time::Micros;

/// A delivery's key.
type Slot = (MessageId, DestinationId);

#[derive(Clone, Default)]
struct Rows {
    queues: BTreeMap<QueueKey, QueueRow>,
    deliveries: BTreeMap<Slot, DeliveryRow>,
}

#[derive(Default)]
pub(crate) struct Backlog {
    before: Rows,
    rows: Rows,
    /// Rises to the present with each change, so that lines that are due now keep their order.
    stamp: Micros,
    /// The messages whose lines a relay's changes name.
    messages: Vec<MessageKey>,
    /// Those that an operator skipped while the router had them in memory.
    overtaken: BTreeSet<MessageId>,
    /// Those to make `PROCESSING`, whatever they are now.
    reopened: BTreeSet<MessageId>,
    removed: Vec<DestinationId>,
}

impl Backlog {
    fn new(queues: Vec<QueueRow>, deliveries: Vec<DeliveryRow>, stamp: Micros) -> Self {
        let rows = Rows {
            queues: queues.into_iter().map(|row| (row.key, row)).collect(),
            deliveries: deliveries
                .into_iter()
                .map(|row| (slot(&row), row))
                .collect(),
        };
        Self {
            before: rows.clone(),
            rows,
            stamp,
            ..Self::default()
        }
    }

    pub fn deliveries(&self, message: MessageId) -> impl Iterator<Item = &DeliveryRow> {
        self.rows.deliveries.range(of(message)).map(|(_, row)| row)
    }

    pub fn update(&self, message: MessageId) -> StatusUpdate {
        StatusUpdate {
            reopens: self.reopened.contains(&message),
            ..self.rows.update(message)
        }
    }

    pub async fn write(self, store: &mut impl Store) -> Result<()> {
        let Self {
            before, mut rows, ..
        } = self;
        rows.queues.retain(|_, queue| queue.length > 0);
        let (put, removed) = difference(&before.queues, rows.queues);
        store.remove_queues(&removed).await?;
        store.put_queues(&put).await?;

        let (put, removed) = difference(&before.deliveries, rows.deliveries);
        remove_deliveries(store, removed).await?;
        store.put_deliveries(&put).await
    }
}

impl Rows {
    /// A message's outcome over its deliveries. One that is not there has been accepted.
    fn update(&self, message: MessageId) -> StatusUpdate {
        let rows = || self.deliveries.range(of(message)).map(|(_, row)| row);
        let first_in = |state| rows().find(move |row| row.state == state);
        let (waiting, failed) = (
            first_in(DeliveryState::Waiting),
            first_in(DeliveryState::Failed),
        );
        StatusUpdate {
            status: match (waiting, failed) {
                (Some(_), _) => Status::Processing,
                (None, Some(_)) => Status::Failed,
                (None, None) => Status::Completed,
            },
            retry_count: rows()
                .map(|row| row.progress.retry_count)
                .max()
                .unwrap_or(0),
            error: failed
                .into_iter()
                .chain(rows().filter(|row| row.state.is_open()))
                .find_map(|row| row.error.clone()),
            routed_to: None,
            reopens: false,
        }
    }
}

pub(crate) fn slot(row: &DeliveryRow) -> Slot {
    (row.message.id, row.queue.destination)
}

pub(crate) async fn remove_deliveries(store: &mut impl Store, mut slots: Vec<Slot>) -> Result<()> {
    slots.sort_by_key(|&(_, destination)| destination);
    for group in slots.chunk_by(|a, b| a.1 == b.1) {
        let messages: Vec<_> = group.iter().map(|&(message, _)| message).collect();
        store.remove_deliveries(&messages, Some(group[0].1)).await?;
    }
    Ok(())
}

/// The keys of one message's deliveries.
fn of(message: MessageId) -> RangeInclusive<Slot> {
    (message, DestinationId::MIN)..=(message, DestinationId::MAX)
}

/// Lets a line's first delivery go, as one that has not been tried.
fn wake(queue: &mut QueueRow, now: Micros) {
    (queue.due_at, queue.tried) = (Some(now), false);
}

/// The line goes to the back of the due ones, so that a long line cannot starve the others.
fn pop(queue: &mut QueueRow, now: Micros) {
    queue.head += 1;
    queue.length -= 1;
    wake(queue, now);
}

/// The rows to put, and the keys to remove.
fn difference<K: Ord + Copy, V: PartialEq>(
    before: &BTreeMap<K, V>,
    after: BTreeMap<K, V>,
) -> (Vec<V>, Vec<K>) {
    let removed = before
        .keys()
        .filter(|key| !after.contains_key(key))
        .copied()
        .collect();
    let changed = after
        .into_iter()
        .filter(|(key, row)| before.get(key) != Some(row));
    (changed.map(|(_, row)| row).collect(), removed)
}
