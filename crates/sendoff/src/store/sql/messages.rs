use std::collections::BTreeMap;

use sendoff_core::{Message, SavedMessage, limits};

use super::dialect::{list, quoted_list};
use super::driver::{Row, Sql};
use super::{Access, CHUNK, SqlStore, by_word, parsed};
use crate::error::Result;
use crate::model::{Heading, MessageKey, MessageRow, RowId, Scan};
use crate::store::read::HEADER_TEXT_BYTES;
use crate::store::{Finished, MessageRows, Summary};
use crate::time::{self, Micros};
use crate::{Record, Status};

/// The columns that the archive shares with the outbox.
const ARCHIVED: &str = "id, message_id, aggregate_type, aggregate_id, event_type, payload, idempotency_key, \
                        headers, scheduled_at, max_retries, created_at, status, retry_count, processed_at, \
                        error_message, routed_to";

impl SqlStore {
    /// The columns that [`message_row`] reads.
    pub(super) fn message_columns(&self, max_bytes: usize) -> String {
        let dialect = self.dialect();
        let (payload_bytes, header_bytes) = (dialect.bytes("payload"), dialect.bytes("headers"));
        let if_small = |column| {
            format!(
                "CASE WHEN {payload_bytes} + {header_bytes} <= {max_bytes} THEN {} END",
                dialect.text(column)
            )
        };
        let (payload, headers) = (if_small("payload"), if_small("headers"));
        self.columns_around(&format!(
            "{payload}, {headers}, {payload_bytes}, {header_bytes}"
        ))
    }

    /// `contents` gives the payload, the headers, and the size of each.
    fn columns_around(&self, contents: &str) -> String {
        format!(
            "id, message_id, aggregate_type, aggregate_id, event_type, {contents}, \
             idempotency_key, {}, max_retries, {}, status, retry_count, {}, error_message",
            self.micros("scheduled_at"),
            self.micros("created_at"),
            self.micros("processed_at"),
        )
    }

    async fn select_headings(&mut self, rows: &[RowId], locking: &str) -> Result<Vec<Heading>> {
        self.fit().await?;
        let mut found = Vec::new();
        for chunk in rows.chunks(CHUNK) {
            let sql = format!(
                "SELECT {}, routed_to FROM {} WHERE id IN ({}) {locking}",
                self.columns_around("NULL, NULL, 0, 0"),
                self.via("", Access::Row),
                list(chunk)
            );
            found.extend(self.connection.fetch(sql, heading).await?);
        }
        found.sort_by_key(|heading| heading.key);
        Ok(found)
    }

    /// Finds rows by number, and makes sure that no other message has since been given one.
    fn matching<'a>(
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
    async fn update_alike(&mut self, rows: &[&(MessageKey, Summary)], now: Micros) -> Result<()> {
        let Summary {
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
            return Ok(());
        }
        let errors = rows
            .iter()
            .filter_map(|(message, summary)| Some((message.row, summary.error.as_deref()?)));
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
        self.connection.run(sql).await.map(drop)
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
            let skip = if dialect.for_update().is_empty() {
                ""
            } else {
                "FOR UPDATE SKIP LOCKED"
            };
            let sql = format!(
                "SELECT id, message_id FROM {} WHERE {condition} {skip}",
                self.via("", Access::Row)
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

    async fn headings(&mut self, rows: &[RowId]) -> Result<Vec<Heading>> {
        self.select_headings(rows, "").await
    }

    async fn lock_headings(&mut self, rows: &[RowId]) -> Result<Vec<Heading>> {
        let locking = self.dialect().for_update();
        let Some(layout) = self.fit().await? else {
            return self.select_headings(rows, locking).await;
        };
        self.adopted_rows(&layout, rows, &[], locking).await?;
        self.select_headings(rows, "").await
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

    async fn summarize(&mut self, summaries: &[(MessageKey, Summary)], now: Micros) -> Result<()> {
        if let Some(layout) = self.fit().await? {
            return self.adopted_summarize(&layout, summaries, now).await;
        }
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row @ (_, summary) in summaries {
            groups
                .entry((summary.status, summary.retry_count, &summary.routed_to))
                .or_default()
                .push(row);
        }
        for chunk in groups.values().flat_map(|group| group.chunks(CHUNK)) {
            self.update_alike(chunk, now).await?;
        }
        Ok(())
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
            self.connection
                .run(self.dialect().delete_rows(self.table.as_str(), &rows))
                .await?;
            removed.extend(locked);
        }
        Ok(removed)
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

/// From the first two columns.
pub(super) fn message_key(row: &dyn Row) -> sqlx::Result<MessageKey> {
    Ok(MessageKey {
        row: row.int(0)?,
        id: parsed(row.text(1)?.parse())?,
    })
}

fn heading(row: &dyn Row) -> sqlx::Result<Heading> {
    let ids = |text: &str| text.split(',').filter_map(|id| id.parse().ok()).collect();
    let found = message_row(row)?;
    Ok(Heading {
        key: found.key(),
        record: found.record,
        routed_to: row.optional_text(17)?.map(ids),
    })
}

/// Whatever a producer has put in its columns, the row is read. What is wrong with it becomes a
/// defect, which fails that message alone.
pub(super) fn message_row(row: &dyn Row) -> sqlx::Result<MessageRow> {
    let key = message_key(row)?;
    let mut defect = None;
    let mut text = |column, name| {
        let unreadable = |_| defect = Some(format!("{name} is not UTF-8 text"));
        row.optional_text(column)
            .map_err(unreadable)
            .unwrap_or(Some(""))
    };
    let [kind, id, event] = [
        (2, "aggregate_type"),
        (3, "aggregate_id"),
        (4, "event_type"),
    ]
    .map(|(column, name)| text(column, name).unwrap_or_default());
    let (payload, headers, idempotency_key) = (
        text(5, "payload"),
        text(6, "headers"),
        text(9, "idempotency_key"),
    );
    let size = |column| {
        row.int(column)
            .map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX / 2))
    };
    let (payload_bytes, header_bytes) = (size(7)?, size(8)?);

    let mut message = Message::new(kind, id, event, payload.unwrap_or_default());
    if let Some(key) = idempotency_key {
        message = message.with_idempotency_key(key);
    }
    if let Some(at) = row.optional_int(10)? {
        message = message.with_scheduled_at(time::to_system(at));
    }
    if row.optional_int(11)?.is_some() {
        message = message.with_max_retries(row.count(11)?);
    }
    match headers.map(serde_json::from_str::<BTreeMap<String, String>>) {
        Some(Ok(headers)) => {
            message = headers
                .into_iter()
                .fold(message, |m, (name, value)| m.with_header(name, value))
        }
        Some(Err(_)) => defect = Some("headers is not a JSON object of strings".into()),
        None => {}
    }

    let too_large = |field, bytes, limit| {
        Some(format!(
            "{field} has {bytes} bytes, and the limit is {limit}; make it smaller"
        ))
    };
    if payload_bytes > limits::PAYLOAD_BYTES {
        defect = too_large("payload", payload_bytes, limits::PAYLOAD_BYTES);
    } else if header_bytes > HEADER_TEXT_BYTES {
        defect = too_large("headers", header_bytes, limits::HEADER_BYTES);
    } else if payload.is_some() && defect.is_none() {
        defect = message.validate().err().map(|invalid| invalid.to_string());
    }
    let record = Record {
        row: key.row,
        message: SavedMessage::new(key.id, time::to_system(row.int(12)?), message),
        status: by_word(&Status::ALL, Status::as_str, row.text(13)?)?,
        retry_count: row.count(14)?,
        processed_at: row.optional_int(15)?.map(time::to_system),
        error_message: row.optional_text(16)?.map(str::to_owned),
    };
    Ok(MessageRow {
        record,
        bytes: payload_bytes + header_bytes,
        omitted: payload.is_none(),
        defect,
    })
}
