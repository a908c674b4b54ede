//! Finds and removes the finished messages of our own table.

use crate::Status;
use crate::db::dialect::{list, quoted_list};
use crate::db::driver::{Row, Sql};
use crate::db::{Access, CHUNK};
use crate::error::Result;
use crate::model::{Finished, MessageKey};
use crate::source::message_row::message_key;
use crate::store::sql::SqlStore;
use crate::time::Micros;

/// The columns that the archive shares with the outbox.
const ARCHIVED: &str = "id, message_id, aggregate_type, aggregate_id, event_type, payload, idempotency_key, \
                        headers, scheduled_at, max_retries, created_at, status, retry_count, processed_at, \
                        error_message, routed_to";

impl SqlStore {
    pub(crate) async fn own_finished(
        &mut self,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        let dialect = self.dialect();
        let cursor = after.map(|(at, message)| {
            let (at, row) = (dialect.time(at), message.row);
            format!("AND processed_at >= '{at}' AND (processed_at > '{at}' OR id > {row})")
        });
        let sql = format!(
            "SELECT id, message_id, {} FROM {} WHERE status = '{status}' AND processed_at <= '{}' {} \
             ORDER BY processed_at, id LIMIT {limit}",
            dialect.micros("processed_at"),
            self.via("", Access::Index("by_status")),
            dialect.time(by),
            cursor.unwrap_or_default(),
        );
        self.connection
            .fetch(sql, |row| Ok((row.int(2)?, message_key(row)?)))
            .await
    }

    pub(crate) async fn own_remove(
        &mut self,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> Result<Vec<MessageKey>> {
        let mut removed = Vec::new();
        for chunk in messages.chunks(CHUNK) {
            let locked = self.lock_for_removal(chunk, status).await?;
            if locked.is_empty() {
                continue;
            }
            let rows = list(locked.iter().map(|message| message.row));
            if let Some(at) = archive_at {
                let sql = format!(
                    "INSERT INTO {} ({ARCHIVED}, archived_at) SELECT {ARCHIVED}, '{}' FROM {} WHERE id IN ({rows})",
                    self.name("_archive"),
                    self.dialect().time(at),
                    self.via("", Access::Row),
                );
                self.connection.run(sql).await?;
            }
            let sql = self
                .dialect()
                .delete_rows(self.connection.table.as_str(), &rows);
            let deleted = self.connection.run(sql).await?.affected;
            self.require_deleted("", deleted, locked.len()).await?;
            removed.extend(locked);
        }
        Ok(removed)
    }

    /// InnoDB would roll a producer back if it deadlocked with us over a key that it reuses. So
    /// each unique index's entries are locked without waiting, before anything is deleted.
    async fn lock_for_removal(
        &mut self,
        messages: &[MessageKey],
        status: Status,
    ) -> Result<Vec<MessageKey>> {
        let dialect = self.dialect();
        if !dialect.is_mysql() {
            let condition = format!(
                "{} AND {} = '{status}'",
                self.matching(messages.iter()),
                dialect.unindexed_status()
            );
            let sql = format!(
                "SELECT id, message_id FROM {} WHERE {condition} {}",
                self.via("", Access::Row),
                dialect.skip_locked()
            );
            return self.connection.fetch(sql, message_key).await;
        }
        let sql = format!(
            "SELECT id, message_id, idempotency_key FROM {} WHERE message_id IN ({}) AND status = '{status}' \
             FOR UPDATE SKIP LOCKED",
            self.via("", Access::Index("by_message_id")),
            quoted_list(messages.iter().map(|message| message.id)),
        );
        let with_key =
            |row: &dyn Row| Ok((message_key(row)?, row.optional_text(2)?.map(str::to_owned)));
        let rows = self.connection.fetch(sql, with_key).await?;
        let (keyed, unkeyed): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|(_, key)| key.is_some());
        let mut locked: Vec<_> = unkeyed.into_iter().map(|(message, _)| message).collect();
        if !keyed.is_empty() {
            let text = format!(
                "SELECT id, message_id FROM {} WHERE idempotency_key IN ({}) FOR UPDATE SKIP LOCKED",
                self.via("", Access::Index("by_idempotency_key")),
                list(keyed.iter().map(|_| '?')),
            );
            let sql = Sql::new(text, keyed.into_iter().map(|(_, key)| key));
            locked.extend(self.connection.fetch(sql, message_key).await?);
        }
        Ok(locked)
    }
}
