//! The outbox table's rows, followed by the window's messages.

use super::{Window, WindowStore};
use crate::Status;
use crate::error::Result;
use crate::model::log::LoggedMessage;
use crate::model::{
    Finished, Locking, MessageKey, MessageMetadata, MessageRow, ReadingScan, RowId, Scan,
    StatusUpdate,
};
use crate::source::log::pending_row;
use crate::store::{MessageRows, Store};
use crate::time::Micros;

/// No cluster state has this version, so a scan that reports it makes the router read that state.
const ANOTHER_VERSION: i64 = -1;

fn key(row: RowId, message: &LoggedMessage) -> MessageKey {
    let id = message.id;
    MessageKey { row, id }
}

impl<S: Store> WindowStore<S> {
    /// Reads the rows that are in the window, and returns the others too.
    fn split<T>(
        &self,
        rows: &[RowId],
        read: impl Fn(RowId, &LoggedMessage) -> T,
    ) -> (Vec<T>, Vec<RowId>) {
        let split = |window: &mut Window| {
            let (mut found, mut others) = (Vec::new(), Vec::new());
            for &row in rows {
                match window.get(row) {
                    Some(message) => found.push(read(row, message)),
                    None => others.push(row),
                }
            }
            (found, others)
        };
        (self.window.with(split)).unwrap_or_else(|| (Vec::new(), rows.to_vec()))
    }
}

impl<S: Store> MessageRows for WindowStore<S> {
    async fn pending(&mut self, limit: usize) -> Result<Scan> {
        let mut scan = Scan::default();
        let reads_table = self.window.with(|it| it.may_have_stored_pending);
        if reads_table != Some(false) {
            scan = self.store.pending(limit).await?;
        }
        self.window.with(|window| {
            window.may_have_stored_pending &= !scan.rows.is_empty();
            let stored = scan.rows.len();
            (scan.rows).extend(window.rows().take(limit.saturating_sub(stored)));
            if scan.rows.len() > stored && window.has_cluster_changed() {
                scan.version = Some(ANOTHER_VERSION);
            }
        });
        Ok(scan)
    }

    async fn pending_messages(&mut self, scan: &ReadingScan) -> Result<Option<Scan>> {
        match self.window.with(|_| ()) {
            // Reading the window takes no statement, so there is none to save.
            Some(()) => Ok(None),
            None => self.store.pending_messages(scan).await,
        }
    }

    async fn messages(&mut self, rows: &[RowId], max_bytes: usize) -> Result<Vec<MessageRow>> {
        let (found, others) = self.split(rows, |row, it| pending_row(row, it, Some(max_bytes)));
        let mut messages = self.store.messages(&others, max_bytes).await?;
        messages.extend(found.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(messages)
    }

    async fn message_keys(&mut self, rows: &[RowId]) -> Result<Vec<MessageKey>> {
        let (mut keys, others) = self.split(rows, key);
        keys.extend(self.store.message_keys(&others).await?);
        Ok(keys)
    }

    async fn metadata(&mut self, rows: &[RowId]) -> Result<Vec<MessageMetadata>> {
        let (found, others) = self.split(rows, |row, it| pending_row(row, it, None));
        let mut all = self.store.metadata(&others).await?;
        for row in found {
            let row = row?;
            all.push(MessageMetadata {
                key: row.key(),
                record: row.record,
                routed_to: None,
            });
        }
        all.sort_by_key(|metadata| metadata.key);
        Ok(all)
    }

    async fn statuses(
        &mut self,
        rows: &[RowId],
        locking: Locking,
    ) -> Result<Vec<(MessageKey, Status)>> {
        let (mut statuses, mut unnoted) = (Vec::new(), Vec::new());
        for row in rows {
            match self.draft.statuses.get(row) {
                Some((message, update)) => statuses.push((*message, update.status)),
                None => unnoted.push(*row),
            }
        }
        let (pending, others) = self.split(&unnoted, |row, it| (key(row, it), Status::Pending));
        statuses.extend(pending);
        statuses.extend(self.store.statuses(&others, locking).await?);
        Ok(statuses)
    }

    async fn reopen(&mut self, messages: &[MessageKey]) -> Result<()> {
        self.store.reopen(messages).await
    }

    async fn update_statuses(
        &mut self,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        let (draft, mut others) = (&mut self.draft, Vec::new());
        let note = |window: &mut Window| {
            draft.now = now;
            for update @ (message, _) in updates {
                match window
                    .get(message.row)
                    .is_some_and(|it| it.id == message.id)
                {
                    true => drop(draft.statuses.insert(message.row, update.clone())),
                    false => others.push(update.clone()),
                }
            }
        };
        let stored = match self.window.with(note) {
            Some(()) => &others,
            None => updates,
        };
        let noted = (updates.len() - stored.len()) as u64;
        match stored.is_empty() {
            true => Ok(noted),
            false => Ok(noted + self.store.update_statuses(stored, now).await?),
        }
    }

    async fn finished(
        &mut self,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        self.store.finished(status, by, after, limit).await
    }

    async fn remove_messages(
        &mut self,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> Result<Vec<MessageKey>> {
        let mut stored = messages.to_vec();
        stored.retain(|message| !self.draft.statuses.contains_key(&message.row));
        match stored.is_empty() {
            true => Ok(stored),
            false => (self.store.remove_messages(&stored, status, archive_at)).await,
        }
    }

    async fn remove_archived(&mut self, by: Micros) -> Result<()> {
        self.store.remove_archived(by).await
    }

    async fn forget_deleted(&mut self) -> Result<()> {
        self.store.forget_deleted().await
    }
}
