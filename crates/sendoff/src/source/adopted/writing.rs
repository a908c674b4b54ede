//! Records outcomes in an adopted table's own columns and words, and in full beside it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Layout;
use super::column::Column;
use super::view::OUTCOMES;
use crate::Status::{self, Completed, Failed, Pending, Processing};
use crate::db::CHUNK;
use crate::db::dialect::{list, nullable};
use crate::db::driver::{Row, Sql};
use crate::error::Result;
use crate::model::{MessageKey, RowId, StatusUpdate};
use crate::source::message_row::message_key;
use crate::store::MessageRows;
use crate::store::sql::SqlStore;
use crate::time::Micros;

/// With the longest errors, so many still fit MariaDB's default packet.
const ROWS_PER_WRITE: usize = 1000;
const OUTCOME: &str = "message_id, status, retry_count, processed_at, error, routed_to";

impl Layout {
    /// The `UPDATE` for summaries that differ in nothing but their errors and routing.
    fn update<'a>(&self, rows: &[&'a (MessageKey, StatusUpdate)], now: Micros) -> Sql<'a> {
        let StatusUpdate {
            status,
            retry_count,
            ..
        } = rows[0].1;
        let (mut sets, mut errors) = (Vec::new(), Vec::new());
        for (&ours, column) in &self.columns {
            let name = self.dialect.quote(&column.name);
            let count = retry_count.min(column.largest());
            let value = match (ours, &self.words) {
                ("status", Some(words)) => words.literal(words.written(status)),
                // The old worker's failures stay on record.
                ("retry_count", _) if status == Completed => {
                    format!("CASE WHEN {name} > {count} THEN {name} ELSE {count} END")
                }
                ("retry_count", _) => count.to_string(),
                // It is often called `sent_at`, so a failure does not fill it.
                ("processed_at", _) if status == Completed => self.time(column, now),
                ("processed_at", _) if column.is_nullable => "NULL".into(),
                ("error_message", _) => {
                    let mut cases = String::new();
                    for (message, update) in rows {
                        if let Some(error) = &update.error {
                            cases += &format!("WHEN {} THEN ? ", message.row);
                            errors.push(Some(fitted(column, error)));
                        }
                    }
                    let none = if column.is_nullable { "NULL" } else { "''" };
                    match cases.is_empty() {
                        true => none.into(),
                        false => format!("CASE {} {cases}ELSE {none} END", self.row_column()),
                    }
                }
                ("updated_at", _) => self.time(column, now),
                ("version", _) => format!("COALESCE({name}, 0) + 1"),
                _ => continue,
            };
            sets.push(format!("{name} = {value}"));
        }
        let text = format!(
            "UPDATE {} SET {} WHERE {} IN ({})",
            self.table_via("AS t", Some(&self.row_index)),
            sets.join(", "),
            self.row_column(),
            list(rows.iter().map(|(message, _)| message.row)),
        );
        Sql::new(text, errors)
    }
}

/// As much of an error as the column is sure to take.
fn fitted(column: &Column, error: &str) -> String {
    let storable = |c: char| {
        if column.is_unicode || c.is_ascii() {
            c
        } else {
            '?'
        }
    };
    let mut text: String = error.chars().map(storable).collect();
    text.truncate(text.floor_char_boundary(column.length()));
    text
}

impl SqlStore {
    /// Those of the rows that exist, each with whether the table gives it one of `statuses`.
    pub(crate) async fn adopted_rows(
        &mut self,
        layout: &Layout,
        rows: &[RowId],
        statuses: &[Status],
        locking: &str,
    ) -> Result<Vec<(MessageKey, bool)>> {
        let (mut found, row) = (Vec::new(), layout.of(&layout.id));
        for chunk in rows.chunks(CHUNK) {
            let sql = format!(
                "SELECT {row}, {}, CASE WHEN {} THEN 1 ELSE 0 END FROM {} WHERE {row} IN ({}) {locking}",
                layout.message_id(),
                layout.says(statuses),
                layout.by_row(),
                list(chunk),
            );
            let read = |row: &dyn Row| Ok((message_key(row)?, row.int(2)? != 0));
            found.extend(self.connection.fetch(sql, read).await?);
        }
        Ok(found)
    }

    pub(crate) async fn adopted_summarize(
        &mut self,
        layout: &Layout,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        let rows: Vec<_> = updates.iter().map(|(message, _)| message.row).collect();
        let locking = self.dialect().for_update();
        let found = self
            .adopted_rows(layout, &rows, &[Pending, Processing, Failed], locking)
            .await?;
        let (open, closed): (Vec<_>, Vec<_>) = found.into_iter().partition(|&(_, is_open)| is_open);
        self.let_go(&closed).await?;

        let open: FxHashSet<_> = open.into_iter().map(|(message, _)| message).collect();
        let mut updates = updates.to_vec();
        updates.retain(|(message, update)| open.contains(message) && update.status != Pending);
        let unsaid = updates
            .iter()
            .filter(|(_, update)| update.routed_to.is_none());
        let unsaid: Vec<_> = unsaid.map(|(message, _)| message.row).collect();
        let metadata = self.metadata(&unsaid).await?.into_iter();
        let mut earlier: FxHashMap<_, _> =
            metadata.map(|meta| (meta.key, meta.routed_to)).collect();
        for (message, update) in &mut updates {
            if let Some(routed_to) = earlier.remove(message) {
                update.routed_to = routed_to;
            }
        }
        self.write_outcomes(layout, &updates, now).await
    }

    /// The caller has locked the rows.
    pub(crate) async fn adopted_reopen(
        &mut self,
        layout: &Layout,
        messages: &[MessageKey],
    ) -> Result<()> {
        let messages: FxHashSet<_> = messages.iter().collect();
        let rows: Vec<_> = messages.iter().map(|message| message.row).collect();
        let mut updates = Vec::new();
        for meta in self.metadata(&rows).await? {
            if meta.record.status.is_finished() && messages.contains(&meta.key) {
                let update = StatusUpdate {
                    retry_count: meta.record.retry_count,
                    routed_to: meta.routed_to,
                    ..StatusUpdate::of(Processing)
                };
                updates.push((meta.key, update));
            }
        }
        if updates.is_empty() {
            return Ok(());
        }
        let now = self.number(&self.dialect().now()).await?;
        self.write_outcomes(layout, &updates, now).await.map(drop)
    }

    /// Follows the end of some rows' postponement, which writes no summary for one that someone
    /// has finished or cancelled meanwhile.
    pub(crate) async fn adopted_resumed(&mut self, layout: &Layout, rows: &[RowId]) -> Result<()> {
        let mut found = self
            .adopted_rows(layout, rows, &[Pending, Processing], "")
            .await?;
        found.retain(|&(_, is_unsent)| !is_unsent);
        self.let_go(&found).await
    }

    /// Gives up rows that someone else has finished or cancelled while they were in hand. Otherwise
    /// one that was made pending again would never be seen.
    async fn let_go(&mut self, rows: &[(MessageKey, bool)]) -> Result<()> {
        for chunk in rows.chunks(CHUNK) {
            let sql = format!(
                "{} WHERE row_id IN ({}) AND {} = 'PROCESSING'",
                self.delete_from(OUTCOMES),
                list(chunk.iter().map(|(message, _)| message.row)),
                self.dialect().unindexed_status(),
            );
            self.connection.run(sql).await?;
        }
        Ok(())
    }

    /// The caller has locked the rows.
    async fn write_outcomes(
        &mut self,
        layout: &Layout,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row @ (_, update) in updates {
            groups
                .entry((update.status, update.retry_count))
                .or_default()
                .push(row);
        }
        let mut updated = 0;
        for chunk in groups
            .values()
            .flat_map(|group| group.chunks(ROWS_PER_WRITE))
        {
            let reply = self.connection.run(layout.update(chunk, now)).await?;
            updated += reply.affected;
        }
        for chunk in updates.chunks(ROWS_PER_WRITE) {
            let values = chunk.iter().map(|(message, update)| {
                format!(
                    "({}, {now}, '{}', '{}', {}, {}, {}, {})",
                    message.row,
                    message.id,
                    update.status,
                    update.retry_count,
                    nullable(update.status.is_finished().then_some(now)),
                    if update.error.is_some() { "?" } else { "NULL" },
                    (update.routed_to.as_ref())
                        .map_or("NULL".into(), |ids| format!("'{}'", list(ids))),
                )
            });
            let text = format!(
                "INSERT INTO {} (row_id, seen_at, {OUTCOME}) VALUES {} {}",
                self.name(OUTCOMES),
                list(values),
                self.dialect().or_update("row_id", OUTCOME),
            );
            let errors = chunk
                .iter()
                .filter_map(|(_, update)| update.error.as_deref());
            self.connection
                .run(Sql::new(text, errors.map(Some)))
                .await?;
        }
        Ok(updated)
    }
}
