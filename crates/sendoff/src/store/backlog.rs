//! Applies changes to the backlog: reads the rows concerned, edits them in memory, and writes
//! the difference. The caller holds the lock, so no wake-up can be lost between two relays.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use sendoff_core::MessageId;

use super::{Store, Summary};
use crate::Status;
use crate::error::Result;
use crate::model::{
    Change, DeliveryRow, DeliveryState, DestinationId, LineKey, LineRow, MessageKey, Outcome,
    Progress,
};
use crate::time::Micros;

#[derive(Clone, Default)]
struct Rows {
    lines: BTreeMap<LineKey, LineRow>,
    deliveries: BTreeMap<(MessageId, DestinationId), DeliveryRow>,
}

pub(super) struct Backlog {
    before: Rows,
    rows: Rows,
    messages: Vec<MessageKey>,
    /// Rises to the present with each change, so that lines that are due now keep their order.
    stamp: Micros,
}

impl Backlog {
    pub async fn read(store: &mut impl Store, changes: &[Change], now: Micros) -> Result<Self> {
        let (mut lines, mut messages) = (Vec::new(), Vec::new());
        for (line, message) in changes.iter().filter_map(subject) {
            lines.push(line);
            messages.extend(message);
        }
        let stamp = now - lines.len() as Micros;
        lines.sort_unstable();
        lines.dedup();
        messages.sort_unstable();
        messages.dedup();

        let ids: Vec<_> = messages.iter().map(|message| message.id).collect();
        let (lines, deliveries) = (store.lines(&lines).await?, store.deliveries_of(&ids).await?);
        let rows = Rows {
            lines: lines.into_iter().map(|row| (row.key, row)).collect(),
            deliveries: deliveries
                .into_iter()
                .map(|row| ((row.message.id, row.line.destination), row))
                .collect(),
        };
        Ok(Self {
            before: rows.clone(),
            rows,
            messages,
            stamp,
        })
    }

    pub fn apply(&mut self, change: &Change) {
        let Some((key, message)) = subject(change) else {
            return;
        };
        self.stamp += 1;
        let now = self.stamp;
        let line = self
            .rows
            .lines
            .entry(key)
            .or_insert_with(|| LineRow::empty(key));
        let slot = message.map(|message| (message.id, key.destination));
        let found = slot.and_then(|slot| self.rows.deliveries.remove(&slot));
        let is_first =
            |row: &DeliveryRow, line: &LineRow| row.line == key && row.position == Some(line.head);

        let kept = match (change, found) {
            (&Change::Append { message, .. }, found) => {
                // A row that someone has reset to `PENDING` keeps the place that it has.
                let place = found
                    .filter(|row| row.line == key)
                    .and_then(|row| row.position);
                let position = place
                    .filter(|at| (line.head..line.end()).contains(at))
                    .unwrap_or_else(|| push(line));
                if position == line.head {
                    (line.due_at, line.tried) = (Some(now), false);
                }
                let (state, progress) = (DeliveryState::Waiting, Progress::default());
                Some(DeliveryRow {
                    message,
                    line: key,
                    position: Some(position),
                    state,
                    progress,
                    error: None,
                })
            }
            (
                Change::Attempt {
                    outcome,
                    progress,
                    error,
                    ..
                },
                Some(mut row),
            ) if is_first(&row, line) => {
                row.progress = *progress;
                row.error = error.clone().or(row.error);
                conclude(line, &mut row, *outcome, now);
                Some(row).filter(|row| {
                    row.state != DeliveryState::Delivered || row.progress.attempts > 1
                })
            }
            (&Change::Vanished { position, .. }, _) if position == line.head && line.length > 0 => {
                pop(line, now);
                None
            }
            (&Change::Refund { released, .. }, Some(mut row))
                if row.state != DeliveryState::Delivered =>
            {
                row.progress.refund();
                if released && row.position.is_none() {
                    row.position = Some(push(line));
                }
                if row.position.is_some() {
                    row.state = DeliveryState::Waiting;
                }
                if is_first(&row, line) {
                    (line.due_at, line.tried) = (Some(now), true);
                }
                Some(row)
            }
            (_, found) => found,
        };
        self.rows.deliveries.extend(slot.zip(kept));
    }

    /// Forgets how an earlier routing ended, for a message that someone has reset to `PENDING`.
    pub fn forget_finished(&mut self, message: MessageId) {
        let finished = self
            .rows
            .deliveries
            .extract_if(of(message), |_, row| row.position.is_none());
        finished.for_each(drop);
    }

    pub fn summary(&self, message: MessageId) -> Summary {
        self.rows.summary(message)
    }

    /// Each message that a change named, its summary, and whether that has changed.
    pub fn summaries(&self) -> impl Iterator<Item = (MessageKey, Summary, bool)> {
        self.messages.iter().map(|&message| {
            let summary = self.summary(message.id);
            let is_changed = summary != self.before.summary(message.id);
            (message, summary, is_changed)
        })
    }

    pub async fn write(self, store: &mut impl Store) -> Result<()> {
        let Self {
            before, mut rows, ..
        } = self;
        rows.lines.retain(|_, line| line.length > 0);
        let (put, removed) = difference(&before.lines, rows.lines);
        store.remove_lines(&removed).await?;
        store.put_lines(&put).await?;

        let (put, mut removed) = difference(&before.deliveries, rows.deliveries);
        removed.sort_by_key(|&(_, destination)| destination);
        for group in removed.chunk_by(|a, b| a.1 == b.1) {
            let messages: Vec<_> = group.iter().map(|&(message, _)| message).collect();
            store.remove_deliveries(&messages, Some(group[0].1)).await?;
        }
        store.put_deliveries(&put).await
    }
}

impl Rows {
    /// A message's outcome over its deliveries. One that is not there has been accepted.
    fn summary(&self, message: MessageId) -> Summary {
        let rows = || self.deliveries.range(of(message)).map(|(_, row)| row);
        let first_in = |state| rows().find(move |row| row.state == state);
        let (waiting, failed) = (
            first_in(DeliveryState::Waiting),
            first_in(DeliveryState::Failed),
        );
        let undelivered = rows().filter(|row| row.state != DeliveryState::Delivered);
        Summary {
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
                .chain(undelivered)
                .find_map(|row| row.error.clone()),
            routed_to: None,
        }
    }
}

/// The keys of one message's deliveries.
fn of(message: MessageId) -> RangeInclusive<(MessageId, DestinationId)> {
    (message, DestinationId::MIN)..=(message, DestinationId::MAX)
}

/// The line and the message that a change to the backlog is about.
fn subject(change: &Change) -> Option<(LineKey, Option<MessageKey>)> {
    match *change {
        Change::Append { line, message }
        | Change::Attempt { line, message, .. }
        | Change::Refund { line, message, .. } => Some((line, Some(message))),
        Change::Vanished { line, message, .. } => Some((line, message)),
        Change::Routed { .. }
        | Change::Postponed { .. }
        | Change::Resumed { .. }
        | Change::Unroutable { .. } => None,
    }
}

fn conclude(line: &mut LineRow, row: &mut DeliveryRow, outcome: Outcome, now: Micros) {
    row.state = match outcome {
        Outcome::Starting | Outcome::RetryAt(_) => DeliveryState::Waiting,
        Outcome::Delivered => DeliveryState::Delivered,
        Outcome::Hold | Outcome::Release => DeliveryState::Failed,
    };
    match outcome {
        Outcome::Starting => {}
        Outcome::RetryAt(at) => (line.due_at, line.tried) = (Some(at), true),
        Outcome::Hold => (line.due_at, line.tried) = (None, true),
        Outcome::Delivered | Outcome::Release => {
            row.position = None;
            pop(line, now);
        }
    }
}

fn push(line: &mut LineRow) -> i64 {
    line.length += 1;
    line.end() - 1
}

/// The line goes to the back of the due ones, so that a long line cannot starve the others.
fn pop(line: &mut LineRow, now: Micros) {
    line.head += 1;
    line.length -= 1;
    (line.due_at, line.tried) = (Some(now), false);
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
