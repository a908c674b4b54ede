//! The outbox table's rows, which the source reads and writes.

use super::SqlStore;
use super::backlog::delete_deliveries;
use crate::Status;
use crate::error::Result;
use crate::model::{
    Finished, Locking, MessageKey, MessageMetadata, MessageRow, ReadingScan, RowId, Scan,
    StatusUpdate,
};
use crate::store::MessageRows;
use crate::time::Micros;

impl MessageRows for SqlStore {
    async fn pending(&mut self, limit: usize) -> Result<Scan> {
        self.source().pending(limit).await
    }

    async fn pending_messages(&mut self, scan: &ReadingScan) -> Result<Option<Scan>> {
        self.source().pending_messages(scan).await
    }

    async fn messages(&mut self, rows: &[RowId], max_bytes: usize) -> Result<Vec<MessageRow>> {
        self.source().messages(rows, max_bytes).await
    }

    async fn message_keys(&mut self, rows: &[RowId]) -> Result<Vec<MessageKey>> {
        self.source().message_keys(rows).await
    }

    async fn metadata(&mut self, rows: &[RowId]) -> Result<Vec<MessageMetadata>> {
        self.source().metadata(rows).await
    }

    async fn statuses(
        &mut self,
        rows: &[RowId],
        locking: Locking,
    ) -> Result<Vec<(MessageKey, Status)>> {
        self.source().statuses(rows, locking).await
    }

    async fn reopen(&mut self, messages: &[MessageKey]) -> Result<()> {
        self.source().reopen(messages).await
    }

    async fn update_statuses(
        &mut self,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        self.source().update_statuses(updates, now).await
    }

    async fn finished(
        &mut self,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        self.source().finished(status, by, after, limit).await
    }

    async fn remove_messages(
        &mut self,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> Result<Vec<MessageKey>> {
        let mut source = self.source();
        let removed = source.remove_messages(messages, status, archive_at).await?;
        if archive_at.is_some() {
            self.archive_deliveries(&removed).await?;
        }
        Ok(removed)
    }

    async fn remove_archived(&mut self, by: Micros) -> Result<()> {
        self.remove_archived_by(by).await
    }

    async fn forget_deleted(&mut self) -> Result<()> {
        let delete = |connection: &_, ids: &_| delete_deliveries(connection, ids, None);
        self.source().forget_deleted(delete).await
    }
}
