//! The outbox table that Sendoff creates.

mod archive;
mod retention;
mod scan;
mod search;
mod updates;
mod view;

use sendoff_core::MessageId;

pub(super) use self::view::NativeView;
use super::archive::{Archive, ArchiveId};
use super::message_row::message_row;
use super::{Capabilities, DeleteDeliveries, MessageSource, RowSearch, View, reads};
use crate::db::driver::Sql;
use crate::db::{Access, Connection};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Finished, Locking, MessageKey, ReadingScan, RowId, Scan, StatusUpdate};
use crate::time::Micros;
use crate::{Finding, Record, Status};

const BY_STATUS: Access = Access::Index("by_status");
const BY_AGGREGATE: Access = Access::Index("by_aggregate");

#[derive(Default)]
pub(crate) struct NativeSource {
    view: Option<View>,
}

impl MessageSource for NativeSource {
    const CAPABILITIES: Capabilities = Capabilities {
        can_enqueue: true,
        has_schedules: true,
        has_default_retention: true,
        indexes: &["by_status", "by_aggregate"],
    };

    async fn view(&mut self, connection: &mut Connection) -> Result<View> {
        // The dialect changes when a connection finds that its server is MariaDB.
        self.view
            .take_if(|view| view.dialect() != connection.dialect);
        let new = || NativeView::shared(connection.dialect, &connection.table);
        Ok(self.view.get_or_insert_with(new).clone())
    }

    /// Refuses a hand-written table of the same name, which `CREATE TABLE IF NOT EXISTS` would
    /// accept. A table that is missing, or that this user may not read, passes.
    async fn verify(&mut self, connection: &mut Connection) -> Result<()> {
        match connection.connect().await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => return Ok(()),
            other => other?,
        }
        let sql = format!(
            "SELECT message_id, idempotency_key, routed_to FROM {} WHERE 1 = 0",
            connection.name("")
        );
        let Err(error) = connection.run(sql).await else {
            return Ok(());
        };
        match error.kind() {
            ErrorKind::NotMigrated | ErrorKind::AccessDenied => Ok(()),
            ErrorKind::Database if connection.table.reads_log() => {
                let text = format!(
                    "Sendoff needs the name {} for the messages of {} that must wait, and another table \
                     has it; rename that table",
                    connection.table.name(),
                    connection.table
                );
                Err(Error::new(ErrorKind::ForeignTable, text).caused_by(error))
            }
            ErrorKind::Database => {
                let text = format!(
                    "a table named {0} exists, and Sendoff did not make it; choose another table name, \
                     or relay from it with the [source] that `sendoff adopt {0}` prints",
                    connection.table
                );
                Err(Error::new(ErrorKind::ForeignTable, text).caused_by(error))
            }
            _ => Err(error),
        }
    }

    async fn diagnose(&mut self, connection: &mut Connection) -> Result<Vec<Finding>> {
        match connection.table.reads_log() {
            true => super::log::diagnose(connection).await,
            false => Ok(Vec::new()),
        }
    }

    fn allow_unmigrated(&mut self) -> bool {
        false
    }

    async fn pending(&mut self, connection: &mut Connection, limit: usize) -> Result<Scan> {
        scan::rows(connection, limit).await
    }

    async fn pending_messages(
        &mut self,
        connection: &mut Connection,
        scan: &ReadingScan,
    ) -> Result<Option<Scan>> {
        let view = self.view(connection).await?;
        scan::messages(connection, &*view, scan).await.map(Some)
    }

    async fn statuses(
        &mut self,
        connection: &mut Connection,
        rows: &[RowId],
        locking: Locking,
    ) -> Result<Vec<(MessageKey, Status)>> {
        let view = self.view(connection).await?;
        let lock_clause = reads::lock_clause(connection, locking);
        reads::statuses(connection, &*view, rows, lock_clause).await
    }

    async fn update_statuses(
        &mut self,
        connection: &mut Connection,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        updates::update_statuses(connection, updates, now).await
    }

    async fn reopen(&mut self, connection: &mut Connection, messages: &[MessageKey]) -> Result<()> {
        updates::reopen(connection, messages).await
    }

    async fn end_postponement(&mut self, _: &mut Connection, _: &[RowId]) -> Result<()> {
        Ok(())
    }

    async fn finished(
        &mut self,
        connection: &mut Connection,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        retention::finished(connection, status, by, after, limit).await
    }

    async fn remove_messages(
        &mut self,
        connection: &mut Connection,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> Result<Vec<MessageKey>> {
        retention::remove(connection, messages, status, archive_at).await
    }

    async fn forget_deleted(&mut self, _: &mut Connection, _: DeleteDeliveries) -> Result<()> {
        Ok(())
    }

    async fn archive(&mut self, connection: &mut Connection) -> Result<Archive> {
        let view = self.view(connection).await?;
        Ok(archive::open(connection, view))
    }

    async fn copy_from_archive(
        &mut self,
        connection: &mut Connection,
        ids: &[ArchiveId],
    ) -> Result<()> {
        archive::copy_back(connection, ids).await
    }

    async fn candidates(
        &mut self,
        connection: &mut Connection,
        search: &RowSearch<'_>,
    ) -> Result<Option<Vec<RowId>>> {
        match search.aggregate_id {
            Some(_) => search::by_aggregate(connection, search).await,
            None => search::by_status(connection, search).await,
        }
    }

    async fn keys_of(
        &mut self,
        connection: &mut Connection,
        ids: &[MessageId],
    ) -> Result<Vec<MessageKey>> {
        search::keys_of(connection, ids).await
    }

    async fn aggregate_records(
        &mut self,
        connection: &mut Connection,
        aggregate_type: &str,
        aggregate_id: &str,
        after_row: RowId,
        limit: u32,
    ) -> Result<Option<Vec<Record>>> {
        // No valid key contains a NUL, and PostgreSQL would refuse to compare one.
        if aggregate_type.contains('\0') || aggregate_id.contains('\0') {
            return Ok(Some(Vec::new()));
        }
        let text = format!(
            "SELECT {} FROM {} WHERE aggregate_id = ? AND aggregate_type = ? AND id > {after_row} ORDER BY id LIMIT {limit}",
            self.view(connection).await?.message_columns(),
            connection.via("", BY_AGGREGATE),
        );
        let sql = Sql::new(text, [Some(aggregate_id), Some(aggregate_type)]);
        connection.begin().await?;
        let rows = connection.fetch(sql, message_row).await?;
        connection.commit().await?;
        Ok(Some(rows.into_iter().map(|row| row.record).collect()))
    }
}
