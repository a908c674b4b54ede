//! Reads messages, and writes their statuses.

use std::collections::BTreeMap;

use super::SqlStore;
use crate::Status;
use crate::db::dialect::{list, quoted_list};
use crate::db::driver::{Row, Sql};
use crate::db::{Access, CHUNK, parsed};
use crate::error::Result;
use crate::model::{
    Finished, Locking, MessageKey, MessageMetadata, MessageRow, RowId, Scan, StatusUpdate,
};
use crate::source::message_row::{message_key, message_row, meta};
use crate::store::MessageRows;
use crate::time::Micros;

impl SqlStore {
    /// Finds rows by number, and makes sure that no other message has since been given one.
    pub(crate) fn matching<'a>(
        &self,
        messages: impl ExactSizeIterator<Item = &'a MessageKey> + Clone,
    ) -> String {
        let (rows, ids) = (messages.clone().map(|m| m.row), messages.map(|m| m.id));
        // InnoDB locks what it passes over, and a producer's uncommitted row may be in the range.
        let range = close_together(rows.clone()).filter(|_| !self.dialect().is_mysql());
        let rows = range.unwrap_or_else(|| format!("id IN ({})", list(rows)));
        format!("{rows} AND LOWER(message_id) IN ({})", quoted_list(ids))
    }

    /// Writes summaries that differ in nothing but their errors.
    async fn update_alike(
        &mut self,
        rows: &[&(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        let StatusUpdate {
            status,
            retry_count,
            routed_to,
            ..
        } = &rows[0].1;
        let from = quoted_list(
            Status::ALL
                .into_iter()
                .filter(|from| from.can_become(*status)),
        );
        if from.is_empty() {
            return Ok(0);
        }
        let errors = rows
            .iter()
            .filter_map(|(message, update)| Some((message.row, update.error.as_deref()?)));
        let cases: String = errors
            .clone()
            .map(|(row, _)| format!("WHEN {row} THEN ? "))
            .collect();
        let text = format!(
            "UPDATE {outbox} SET status = '{status}', retry_count = {retry_count}, processed_at = {time}, \
             error_message = {error}{routing} WHERE {matching} AND {current} IN ({from})",
            outbox = self.via("", Access::Row),
            retry_count = (*retry_count).min(i32::MAX.unsigned_abs()),
            time = if status.is_finished() {
                format!("'{}'", self.dialect().time(now))
            } else {
                "NULL".into()
            },
            error = if cases.is_empty() {
                "NULL".into()
            } else {
                format!("CASE id {cases}END")
            },
            routing = routed_to
                .as_ref()
                .map(|ids| format!(", routed_to = '{}'", list(ids)))
                .unwrap_or_default(),
            matching = self.matching(rows.iter().map(|(message, _)| message)),
            current = self.dialect().unindexed_status(),
        );
        let sql = Sql::new(text, errors.map(|(_, error)| Some(error)));
        Ok(self.connection.run(sql).await?.affected)
    }
}

impl MessageRows for SqlStore {
    async fn pending(&mut self, limit: usize) -> Result<Scan> {
        if let Some(layout) = self.fit().await? {
            return self.adopted_pending(&layout, limit).await;
        }
        // No pending row has a `processed_at`. Naming it lets the index give the order.
        let sql = format!(
            "SELECT id, (SELECT version FROM {} c WHERE c.id = 1) FROM {} WHERE status = 'PENDING' \
             ORDER BY processed_at, id LIMIT {limit}",
            self.name("_control"),
            self.via("", Access::Index("by_status")),
        );
        let found = self
            .connection
            .fetch(sql, |row| Ok((row.int(0)?, row.int(1)?)))
            .await?;
        Ok(Scan {
            version: found.first().map(|&(_, version)| version),
            rows: found.into_iter().map(|(row, _)| row).collect(),
        })
    }

    async fn messages(&mut self, rows: &[RowId], max_bytes: usize) -> Result<Vec<MessageRow>> {
        self.fit().await?;
        let mut found = Vec::with_capacity(rows.len());
        for chunk in rows.chunks(CHUNK) {
            let (columns, outbox) = (self.message_columns(max_bytes), self.via("", Access::Row));
            let condition = match close_together(chunk.iter().copied()) {
                Some(range) => format!("{range} AND id + 0 IN ({})", list(chunk)),
                None => format!("id IN ({})", list(chunk)),
            };
            let sql = format!("SELECT {columns} FROM {outbox} WHERE {condition}");
            found.extend(self.connection.fetch(sql, message_row).await?);
        }
        Ok(found)
    }

    async fn message_keys(&mut self, rows: &[RowId]) -> Result<Vec<MessageKey>> {
        self.fit().await?;
        let mut found = Vec::new();
        for chunk in rows.chunks(CHUNK) {
            let sql = format!(
                "SELECT id, message_id FROM {} WHERE id IN ({})",
                self.via("", Access::Row),
                list(chunk)
            );
            found.extend(self.connection.fetch(sql, message_key).await?);
        }
        Ok(found)
    }

    async fn metadata(&mut self, rows: &[RowId]) -> Result<Vec<MessageMetadata>> {
        self.fit().await?;
        let mut found = Vec::new();
        for chunk in rows.chunks(CHUNK) {
            let sql = format!(
                "SELECT {}, routed_to FROM {} WHERE id IN ({})",
                self.columns_around("NULL, NULL, 0, 0"),
                self.via("", Access::Row),
                list(chunk)
            );
            found.extend(self.connection.fetch(sql, meta).await?);
        }
        found.sort_by_key(|meta| meta.key);
        Ok(found)
    }

    async fn statuses(
        &mut self,
        rows: &[RowId],
        locking: Locking,
    ) -> Result<Vec<(MessageKey, Status)>> {
        let mut rows = rows.to_vec();
        let mut locking = match locking {
            Locking::None => "",
            Locking::SkipLocked => self.dialect().skip_locked(),
        };
        // An adopted table's status comes from a join, which cannot be locked.
        if let Some(layout) = self.fit().await?.filter(|_| !locking.is_empty()) {
            let locked = self.adopted_rows(&layout, &rows, &[], locking).await?;
            rows = locked.iter().map(|(message, _)| message.row).collect();
            locking = "";
        }
        let mut found = Vec::new();
        for chunk in rows.chunks(CHUNK) {
            let sql = format!(
                "SELECT id, message_id, status FROM {} WHERE id IN ({}) {locking}",
                self.via("", Access::Row),
                list(chunk)
            );
            let read = |row: &dyn Row| Ok((message_key(row)?, parsed(row.text(2)?.parse())?));
            found.extend(self.connection.fetch(sql, read).await?);
        }
        Ok(found)
    }

    async fn reopen(&mut self, messages: &[MessageKey]) -> Result<()> {
        if let Some(layout) = self.fit().await? {
            return self.adopted_reopen(&layout, messages).await;
        }
        for chunk in messages.chunks(CHUNK) {
            let sql = format!(
                "UPDATE {} SET status = 'PROCESSING', processed_at = NULL WHERE {} AND {} IN ('COMPLETED', 'FAILED')",
                self.via("", Access::Row),
                self.matching(chunk.iter()),
                self.dialect().unindexed_status(),
            );
            self.connection.run(sql).await?;
        }
        Ok(())
    }

    async fn update_statuses(
        &mut self,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        if let Some(layout) = self.fit().await? {
            return self.adopted_summarize(&layout, updates, now).await;
        }
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row @ (_, update) in updates {
            groups
                .entry((update.status, update.retry_count, &update.routed_to))
                .or_default()
                .push(row);
        }
        let mut updated = 0;
        for chunk in groups.values().flat_map(|group| group.chunks(CHUNK)) {
            updated += self.update_alike(chunk, now).await?;
        }
        Ok(updated)
    }

    async fn finished(
        &mut self,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        if let Some(layout) = self.fit().await? {
            return self
                .adopted_finished(&layout, status, by, after, limit)
                .await;
        }
        self.own_finished(status, by, after, limit).await
    }

    async fn remove_messages(
        &mut self,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> Result<Vec<MessageKey>> {
        if let Some(layout) = self.fit().await? {
            return self
                .adopted_remove(&layout, messages, status, archive_at.is_some())
                .await;
        }
        self.own_remove(messages, status, archive_at).await
    }

    async fn forget_deleted(&mut self) -> Result<()> {
        match self.fit().await? {
            Some(_) => self.sweep_outcomes().await,
            None => Ok(()),
        }
    }
}

/// The range of rows that are mostly neighbours. One pass over it is cheaper than a search each.
fn close_together(rows: impl ExactSizeIterator<Item = RowId> + Clone) -> Option<String> {
    let (count, low, high) = (rows.len() as u64, rows.clone().min()?, rows.max()?);
    (count > 16 && high.abs_diff(low) < 2 * count).then(|| format!("id BETWEEN {low} AND {high}"))
}
