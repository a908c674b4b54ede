use super::*;
use crate::model::ReadingScan;

impl MessageRows for MemoryStore {
    async fn pending(&mut self, limit: usize) -> Result<Scan> {
        self.call(|state, tx| {
            let pending = state
                .outbox
                .rows(tx)
                .filter(|record| record.status == Status::Pending);
            let rows: Vec<_> = pending.map(|record| record.row).take(limit).collect();
            let version = rows.first().map(|_| version(state, tx));
            Ok(Scan {
                rows,
                version,
                messages: Vec::new(),
            })
        })
        .await
    }

    async fn pending_messages(&mut self, scan: &ReadingScan) -> Result<Option<Scan>> {
        self.call(|state, tx| {
            let is_new =
                |it: &&Record| it.status == Status::Pending && !scan.known.contains(&it.row);
            let new = state.outbox.rows(tx).filter(is_new).take(scan.limit);
            let messages = Vec::from_iter(new.map(|it| message_row(it, scan.max_bytes)));
            Ok(Some(Scan {
                rows: messages.iter().map(|it| it.record.row).collect(),
                version: messages.first().map(|_| version(state, tx)),
                messages,
            }))
        })
        .await
    }

    async fn messages(&mut self, rows: &[RowId], max_bytes: usize) -> Result<Vec<MessageRow>> {
        unless_empty!(
            rows,
            self.call(|state, tx| Ok(rows
                .iter()
                .filter_map(|&row| state.outbox.get(tx, row))
                .map(|record| message_row(record, max_bytes))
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

    async fn metadata(&mut self, rows: &[RowId]) -> Result<Vec<MessageMetadata>> {
        unless_empty!(rows, self.call(|state, tx| Ok(metadata(state, tx, rows))))
    }

    async fn statuses(
        &mut self,
        rows: &[RowId],
        locking: Locking,
    ) -> Result<Vec<(MessageKey, Status)>> {
        let read = |state: &mut State, tx| {
            let mut found = Vec::new();
            for &row in rows {
                let status = state
                    .outbox
                    .get(tx, row)
                    .map(|record| (key(record), record.status));
                found
                    .extend(status.filter(|_| {
                        locking == Locking::None || state.outbox.edit(tx, row).is_ok()
                    }));
            }
            Ok(found)
        };
        unless_empty!(rows, self.call(read))
    }

    async fn reopen(&mut self, messages: &[MessageKey]) -> Result<()> {
        let reopen = |state: &mut State, tx| {
            update(
                state,
                tx,
                messages,
                |_, record| record.status.is_finished(),
                |_, record| {
                    (record.status, record.processed_at) = (Status::Processing, None);
                    None
                },
            )
        };
        if !messages.is_empty() {
            let reply = self.call(reopen).await?;
            self.unless_refused(reply)?;
        }
        Ok(())
    }

    async fn update_statuses(
        &mut self,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        let messages: Vec<_> = updates.iter().map(|&(message, _)| message).collect();
        let is_legal =
            |index: usize, record: &Record| record.status.can_become(updates[index].1.status);
        let write = |index: usize, record: &mut Record| {
            let update = &updates[index].1;
            record.status = update.status;
            record.retry_count = update.retry_count;
            record.error_message.clone_from(&update.error);
            record.processed_at = update.status.is_finished().then(|| time::to_system(now));
            update.routed_to.clone()
        };
        let reply = self
            .call(|state, tx| update(state, tx, &messages, is_legal, write))
            .await?;
        self.unless_refused(reply)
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
        let remove = |state: &mut State, tx| {
            let mut removed = Vec::new();
            for message in messages {
                if state.outbox.get(tx, message.row).is_none() {
                    continue;
                }
                let is_faulty = state.row_faults.contains_key(&message.id);
                let place = state.outbox.edit(tx, message.row).ok();
                let is_meant =
                    |record: &mut Record| key(record) == *message && record.status == status;
                if let Some(record) = place.and_then(|place| place.take_if(is_meant)) {
                    if is_faulty {
                        return Ok(None);
                    }
                    state
                        .archive
                        .set(tx, message.row, archive_at.map(|_| record))?;
                    removed.push(*message);
                }
            }
            Ok(Some(removed))
        };
        let reply = self.call(remove).await?;
        self.unless_refused(reply)
    }
}

/// Changes those of the messages that meet a condition, and counts them. `None` if one refuses.
/// `change` gives the new `routed_to`, if any.
fn update(
    state: &mut State,
    tx: Tx,
    messages: &[MessageKey],
    condition: impl Fn(usize, &Record) -> bool,
    change: impl Fn(usize, &mut Record) -> Option<Vec<DestinationId>>,
) -> Result<Option<u64>, Blocked> {
    // A statement that waits for a lock is run again, so it must change nothing before it has all.
    let mut present = Vec::from_iter(messages.iter().enumerate());
    present.retain(|(_, message)| state.outbox.get(tx, message.row).is_some());
    for (_, message) in &present {
        state.outbox.edit(tx, message.row)?;
    }
    let mut count = 0;
    for (index, message) in present {
        let fault = state.row_faults.get(&message.id).copied();
        let record = state.outbox.edit(tx, message.row)?.as_mut();
        let Some(record) =
            record.filter(|record| key(record) == *message && condition(index, record))
        else {
            continue;
        };
        match fault {
            Some(RowFault::Refuses) => return Ok(None),
            Some(RowFault::Ignores) => continue,
            Some(RowFault::Undoes) => {}
            None => {
                if let Some(routed_to) = change(index, record) {
                    state.routed_to.set(tx, message.row, Some(routed_to))?;
                }
            }
        }
        count += 1;
    }
    Ok(Some(count))
}

fn message_row(record: &Record, max_bytes: usize) -> MessageRow {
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
}
