use sendoff_core::{Message, MessageId, SavedMessage};

use super::{MemoryStore, State, Tx};
use crate::error::Result;
use crate::model::{
    DeliveryRow, DestinationId, DestinationRow, Heading, LineKey, LineQuery, LineRow, LineSearch,
    MessageKey, MessageRow, PostponedRow, Pulse, Reason, RelayId, RelayRow, Roster, RowId, Scan,
    Standing,
};
use crate::store::{BacklogRows, Fence, Finished, MessageRows, RosterRows, Session, Summary};
use crate::time::{self, Micros};
use crate::{Record, Status};

fn key(record: &Record) -> MessageKey {
    MessageKey {
        row: record.row,
        id: record.message.id(),
    }
}

fn headings(state: &State, tx: Tx, rows: &[RowId]) -> Vec<Heading> {
    let records = state
        .outbox
        .rows(tx)
        .filter(|record| rows.contains(&record.row));
    let heading = |record: &Record| Heading {
        key: key(record),
        record: record.clone(),
        routed_to: state.routed_to.get(tx, record.row).cloned(),
    };
    records.map(heading).collect()
}

fn version(state: &State, tx: Tx) -> i64 {
    *state.version.get(tx, ()).unwrap()
}

fn first<T: Ord>(rows: impl Iterator<Item = T>, limit: usize) -> Vec<T> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable();
    rows.truncate(limit);
    rows
}

/// Like the real stores, makes no call for an empty list.
macro_rules! unless_empty {
    ($list:expr, $call:expr) => {
        if $list.is_empty() {
            Ok(Default::default())
        } else {
            $call.await
        }
    };
}

impl Session for MemoryStore {
    fn has_one_writer(&self) -> bool {
        false
    }

    async fn check_schema(&mut self) -> Result<()> {
        self.call(|_, _| Ok(())).await
    }

    async fn begin(&mut self) -> Result<()> {
        self.roll_back();
        self.tx = Some(self.server.state().begin());
        self.call(|_, _| Ok(())).await
    }

    async fn commit(&mut self) -> Result<()> {
        let is_late = {
            let state = &mut *self.server.state();
            let commits_at = state.now() + state.random.i64(0..time::span(self.idle));
            let is_late = state.random.f64() < state.weather.loss;
            let open = self
                .tx
                .and_then(|tx| state.open.get_mut(&tx))
                .filter(|_| is_late);
            open.map(|open| open.commits_at = Some(commits_at))
                .is_some()
        };
        if is_late {
            self.tx = None;
            return Err(self.break_off().await);
        }
        self.call(|state, tx| {
            state.end(tx, true);
            Ok(())
        })
        .await?;
        self.tx = None;
        Ok(())
    }

    async fn close(&mut self) {
        self.roll_back();
    }

    async fn lock(&mut self) -> Result<()> {
        self.call(|state, tx| state.version.edit(tx, ()).map(drop))
            .await
    }

    async fn pulse(&mut self) -> Result<Pulse> {
        self.call(|state, tx| {
            Ok(Pulse {
                version: version(state, tx),
                now: state.now(),
                first_expiry: state
                    .relays
                    .rows(tx)
                    .map(|(relay, _)| relay.expires_at)
                    .min(),
                first_postponed: state.postponed.rows(tx).map(|row| row.due_at).min(),
                any_lines: state.lines.rows(tx).next().is_some(),
            })
        })
        .await
    }

    async fn has_work(&mut self, now: Micros) -> Result<bool> {
        self.call(|state, tx| {
            let is_active = |id| {
                (state.destinations.get(tx, id)).is_some_and(|row| row.standing == Standing::Active)
            };
            Ok(state
                .outbox
                .rows(tx)
                .any(|record| record.status == Status::Pending)
                || state
                    .lines
                    .rows(tx)
                    .any(|line| line.due_at.is_some() && is_active(line.key.destination))
                || state
                    .postponed
                    .rows(tx)
                    .any(|row| row.reason == Reason::Unmatched || row.due_at <= now))
        })
        .await
    }
}

impl RosterRows for MemoryStore {
    async fn roster(&mut self) -> Result<Roster> {
        self.call(|state, tx| {
            Ok(Roster {
                version: version(state, tx),
                now: state.now(),
                relays: state
                    .relays
                    .rows(tx)
                    .map(|(relay, _)| relay.clone())
                    .collect(),
                destinations: state.destinations.rows(tx).cloned().collect(),
            })
        })
        .await
    }

    async fn removed_destinations(&mut self) -> Result<Vec<DestinationId>> {
        let mut rows = self.roster().await?.destinations;
        rows.retain(|row| row.standing.is_removed());
        Ok(rows.iter().map(|row| row.id).collect())
    }

    async fn raise_version(&mut self) -> Result<()> {
        self.call(|state, tx| state.version.set(tx, (), Some(version(state, tx) + 1)))
            .await
    }

    async fn put_destination(&mut self, row: &DestinationRow) -> Result<()> {
        self.call(|state, tx| state.destinations.set(tx, row.id, Some(row.clone())))
            .await
    }

    async fn put_relay(&mut self, row: &RelayRow) -> Result<()> {
        self.call(|state, tx| {
            let place = state.relays.edit(tx, row.id)?;
            *place = Some((row.clone(), place.as_ref().map_or(0, |&(_, write)| write)));
            Ok(())
        })
        .await
    }

    async fn remove_relay(&mut self, id: RelayId, expired_by: Micros) -> Result<bool> {
        self.call(|state, tx| {
            Ok(state
                .relays
                .edit(tx, id)?
                .take_if(|(relay, _)| relay.expires_at < expired_by)
                .is_some())
        })
        .await
    }

    async fn renew(&mut self, id: RelayId, lease: Micros) -> Result<bool> {
        self.call(|state, tx| {
            let expires_at = state.now() + lease;
            Ok(state
                .relays
                .edit(tx, id)?
                .as_mut()
                .map(|(relay, _)| relay.expires_at = expires_at)
                .is_some())
        })
        .await
    }

    async fn fence(&mut self, id: RelayId, write: u64) -> Result<Fence> {
        self.call(|state, tx| {
            state
                .open
                .entry(tx)
                .and_modify(|open| open.relay = Some(id));
            Ok(match state.relays.edit(tx, id)? {
                None => Fence::Evicted,
                Some((_, last)) if *last >= write => Fence::AlreadyWritten,
                Some((_, last)) => {
                    *last = write;
                    Fence::Open
                }
            })
        })
        .await
    }
}

impl MessageRows for MemoryStore {
    async fn pending(&mut self, limit: usize) -> Result<Scan> {
        self.call(|state, tx| {
            let pending = state
                .outbox
                .rows(tx)
                .filter(|record| record.status == Status::Pending);
            let rows: Vec<_> = pending.map(|record| record.row).take(limit).collect();
            let version = rows.first().map(|_| version(state, tx));
            Ok(Scan { rows, version })
        })
        .await
    }

    async fn messages(&mut self, rows: &[RowId], max_bytes: usize) -> Result<Vec<MessageRow>> {
        let read = |record: &Record| {
            let (mut record, bytes) = (record.clone(), record.message.payload().len());
            let (saved, omitted) = (&record.message, bytes > max_bytes);
            let defect = saved.validate().err().map(|invalid| invalid.to_string());
            if omitted {
                let bare = Message::new(
                    saved.aggregate_type(),
                    saved.aggregate_id(),
                    saved.event_type(),
                    "",
                );
                record.message = SavedMessage::new(saved.id(), saved.created_at(), bare);
            }
            MessageRow {
                record,
                bytes,
                omitted,
                defect,
            }
        };
        unless_empty!(
            rows,
            self.call(|state, tx| Ok(rows
                .iter()
                .filter_map(|&row| state.outbox.get(tx, row))
                .map(read)
                .collect()))
        )
    }

    async fn message_keys(&mut self, rows: &[RowId]) -> Result<Vec<MessageKey>> {
        unless_empty!(
            rows,
            self.call(|state, tx| Ok(rows
                .iter()
                .filter_map(|&row| state.outbox.get(tx, row))
                .map(key)
                .collect()))
        )
    }

    async fn headings(&mut self, rows: &[RowId]) -> Result<Vec<Heading>> {
        unless_empty!(rows, self.call(|state, tx| Ok(headings(state, tx, rows))))
    }

    async fn lock_headings(&mut self, rows: &[RowId]) -> Result<Vec<Heading>> {
        let lock = |state: &mut State, tx| {
            for heading in headings(state, tx, rows) {
                state.outbox.edit(tx, heading.key.row)?;
            }
            Ok(headings(state, tx, rows))
        };
        unless_empty!(rows, self.call(lock))
    }

    async fn reopen(&mut self, messages: &[MessageKey]) -> Result<()> {
        let reopen = |state: &mut State, tx| {
            for message in messages {
                let record = state.outbox.edit(tx, message.row)?.as_mut();
                if let Some(record) =
                    record.filter(|record| key(record) == *message && record.status.is_finished())
                {
                    (record.status, record.processed_at) = (Status::Processing, None);
                }
            }
            Ok(())
        };
        unless_empty!(messages, self.call(reopen))
    }

    async fn summarize(&mut self, summaries: &[(MessageKey, Summary)], now: Micros) -> Result<()> {
        self.call(|state, tx| {
            for (message, summary) in summaries {
                let record = state.outbox.edit(tx, message.row)?.as_mut();
                if let Some(record) = record.filter(|record| {
                    key(record) == *message && record.status.can_become(summary.status)
                }) {
                    record.status = summary.status;
                    record.retry_count = summary.retry_count;
                    record.error_message.clone_from(&summary.error);
                    record.processed_at =
                        summary.status.is_finished().then(|| time::to_system(now));
                    if summary.routed_to.is_some() {
                        state
                            .routed_to
                            .set(tx, message.row, summary.routed_to.clone())?;
                    }
                }
            }
            Ok(())
        })
        .await
    }

    async fn finished(
        &mut self,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        self.call(|state, tx| {
            let records = state
                .outbox
                .rows(tx)
                .filter(|record| record.status == status);
            let finished = records
                .filter_map(|record| Some((time::from_system(record.processed_at?), key(record))));
            Ok(first(
                finished.filter(|&row| row.0 <= by && Some(row) > after),
                limit,
            ))
        })
        .await
    }

    async fn remove_messages(
        &mut self,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> Result<Vec<MessageKey>> {
        self.call(|state, tx| {
            let mut removed = Vec::new();
            for message in messages {
                let place = state.outbox.edit(tx, message.row).ok();
                if let Some(record) = place.and_then(|place| {
                    place.take_if(|record| key(record) == *message && record.status == status)
                }) {
                    state
                        .archive
                        .set(tx, message.row, archive_at.map(|_| record))?;
                    removed.push(*message);
                }
            }
            Ok(removed)
        })
        .await
    }
}

impl BacklogRows for MemoryStore {
    async fn postponed(&mut self, due_by: Micros, limit: usize) -> Result<Vec<PostponedRow>> {
        self.call(|state, tx| {
            let due = state.postponed.rows(tx).filter(|row| row.due_at <= due_by);
            let mut due: Vec<_> = due.copied().collect();
            due.sort_by_key(|row| (row.due_at, row.message));
            due.truncate(limit);
            Ok(due)
        })
        .await
    }

    async fn put_postponed(&mut self, rows: &[PostponedRow]) -> Result<()> {
        unless_empty!(
            rows,
            self.call(
                |state, tx| rows.iter().try_for_each(|row| state.postponed.set(
                    tx,
                    row.message.row,
                    Some(*row)
                ))
            )
        )
    }

    async fn remove_postponed(&mut self, rows: &[RowId]) -> Result<()> {
        unless_empty!(
            rows,
            self.call(|state, tx| rows
                .iter()
                .try_for_each(|&row| state.postponed.set(tx, row, None)))
        )
    }

    async fn lines(&mut self, keys: &[LineKey]) -> Result<Vec<LineRow>> {
        unless_empty!(
            keys,
            self.call(|state, tx| Ok(state
                .lines
                .rows(tx)
                .filter(|line| keys.contains(&line.key))
                .cloned()
                .collect()))
        )
    }

    async fn search_lines(&mut self, query: &LineQuery) -> Result<Vec<LineRow>> {
        self.call(|state, tx| {
            let is_ours = |key: LineKey| {
                key.destination == query.destination && query.shards.contains(key.hash)
            };
            let is_due = |line: &&LineRow| {
                is_ours(line.key) && line.due_at.is_some_and(|at| at <= query.due_by)
            };
            let mut lines: Vec<_> = state.lines.rows(tx).filter(is_due).cloned().collect();
            lines.sort_by_key(|line| line.due_at);
            if let LineSearch::NewestUntried { after } = query.search {
                lines.retain(|line| !line.tried && line.due_at > Some(after));
                lines.reverse();
            }
            lines.truncate(query.limit);
            Ok(lines)
        })
        .await
    }

    async fn page_lines(&mut self, after: Option<LineKey>, limit: usize) -> Result<Vec<LineRow>> {
        self.call(|state, tx| {
            Ok(state
                .lines
                .rows(tx)
                .filter(|line| Some(line.key) > after)
                .take(limit)
                .cloned()
                .collect())
        })
        .await
    }

    async fn put_lines(&mut self, rows: &[LineRow]) -> Result<()> {
        unless_empty!(
            rows,
            self.call(|state, tx| rows.iter().try_for_each(|row| state.lines.set(
                tx,
                row.key,
                Some(row.clone())
            )))
        )
    }

    async fn remove_lines(&mut self, keys: &[LineKey]) -> Result<()> {
        unless_empty!(
            keys,
            self.call(|state, tx| keys
                .iter()
                .try_for_each(|&key| state.lines.set(tx, key, None)))
        )
    }

    async fn deliveries_of(&mut self, messages: &[MessageId]) -> Result<Vec<DeliveryRow>> {
        let is_wanted = |row: &&DeliveryRow| messages.contains(&row.message.id);
        unless_empty!(
            messages,
            self.call(|state, tx| Ok(state
                .deliveries
                .rows(tx)
                .filter(is_wanted)
                .cloned()
                .collect()))
        )
    }

    async fn deliveries_at(
        &mut self,
        destination: DestinationId,
        positions: &[i64],
    ) -> Result<Vec<DeliveryRow>> {
        let is_wanted = |row: &&DeliveryRow| {
            row.line.destination == destination
                && row.position.is_some_and(|at| positions.contains(&at))
        };
        self.call(|state, tx| {
            Ok(state
                .deliveries
                .rows(tx)
                .filter(is_wanted)
                .cloned()
                .collect())
        })
        .await
    }

    async fn deliveries_to(
        &mut self,
        destination: DestinationId,
        after: Option<MessageId>,
        limit: usize,
    ) -> Result<Vec<DeliveryRow>> {
        let is_wanted = |row: &&DeliveryRow| {
            row.line.destination == destination
                && Some(row.message.id) > after
                && (row.position.is_some() || row.state.is_open())
        };
        self.call(|state, tx| {
            Ok(state
                .deliveries
                .rows(tx)
                .filter(is_wanted)
                .take(limit)
                .cloned()
                .collect())
        })
        .await
    }

    async fn put_deliveries(&mut self, rows: &[DeliveryRow]) -> Result<()> {
        let put = |state: &mut State, tx, row: &DeliveryRow| {
            state.deliveries.set(
                tx,
                (row.message.id, row.line.destination),
                Some(row.clone()),
            )
        };
        unless_empty!(
            rows,
            self.call(|state, tx| rows.iter().try_for_each(|row| put(state, tx, row)))
        )
    }

    async fn remove_deliveries(
        &mut self,
        messages: &[MessageId],
        destination: Option<DestinationId>,
    ) -> Result<()> {
        let remove = |state: &mut State, tx| {
            let is_meant = |row: &&DeliveryRow| {
                let only = |destination| row.line.destination == destination;
                messages.contains(&row.message.id)
                    && destination.map_or(row.position.is_none(), only)
            };
            let rows = state.deliveries.rows(tx).filter(is_meant);
            let keys: Vec<_> = rows
                .map(|row| (row.message.id, row.line.destination))
                .collect();
            keys.into_iter()
                .try_for_each(|key| state.deliveries.set(tx, key, None))
        };
        unless_empty!(messages, self.call(remove))
    }
}
