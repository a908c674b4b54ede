//! Retention on an adopted table, and tidying up after the application's own.

use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::Layout;
use super::view::OUTCOMES;
use crate::Status;
use crate::db::dialect::{list, quoted_list};
use crate::db::driver::Row;
use crate::db::{Access, CHUNK, Dialect};
use crate::error::Result;
use crate::model::{Finished, MessageKey, RowId};
use crate::source::message_row::message_key;
use crate::store::sql::SqlStore;
use crate::store::{BacklogRows, MessageRows};
use crate::time::Micros;

const PAGE: usize = 500;
/// No index gives the rows by the time of their end, so a pass rests this many times its length.
const REST_FACTOR: u32 = 50;

impl SqlStore {
    /// Goes by row number, as far as the first page whose finished rows are all too young.
    pub(crate) async fn adopted_finished(
        &mut self,
        layout: &Layout,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        let (started, pass) = (Instant::now(), usize::from(status == Status::Failed));
        if after.is_none() && self.adopted.passes_at[pass].is_some_and(|at| started < at) {
            return Ok(Vec::new());
        }
        // Failed rows are few, and can lie behind any number that are kept.
        let (view, row) = match status {
            Status::Failed if layout.unsent_index.is_some() => (layout.view_with(status), "id + 0"),
            _ => (layout.view(), "id"),
        };
        let (mut found, mut after) = (
            Vec::new(),
            after.map_or(-RowId::MAX, |(_, message)| message.row),
        );
        while found.len() < limit {
            let sql = format!(
                "SELECT id, message_id, CASE WHEN status = '{status}' THEN processed_at END FROM {view} \
                 WHERE {row} > {after} ORDER BY {row} LIMIT {PAGE}"
            );
            let read = |row: &dyn Row| Ok((row.optional_int(2)?, message_key(row)?));
            let page = self.connection.fetch(sql, read).await?;
            let finished = || {
                page.iter()
                    .filter_map(|&(at, message)| Some((at?, message)))
            };
            found.extend(finished().filter(|&(at, _)| at <= by));
            let is_too_young = finished().min().is_some_and(|(at, _)| at > by);
            match page.get(PAGE - 1) {
                Some((_, last)) if !is_too_young => after = last.row,
                _ => break,
            }
        }
        self.adopted.passes_at[pass] = Some(started + REST_FACTOR * started.elapsed());
        found.truncate(limit);
        Ok(found)
    }

    pub(crate) async fn adopted_remove(
        &mut self,
        layout: &Layout,
        messages: &[MessageKey],
        status: Status,
        archives: bool,
    ) -> Result<Vec<MessageKey>> {
        let wanted: FxHashSet<_> = messages.iter().collect();
        let rows: Vec<_> = messages.iter().map(|message| message.row).collect();
        let locking = self.dialect().skip_locked();
        let locked = self.adopted_rows(layout, &rows, &[], locking).await?;
        let locked: Vec<_> = locked.iter().map(|(message, _)| message.row).collect();
        let mut metadata = self.metadata(&locked).await?;
        metadata.retain(|meta| meta.record.status == status && wanted.contains(&meta.key));
        let removed: Vec<_> = metadata.iter().map(|meta| meta.key).collect();

        for chunk in removed.chunks(CHUNK) {
            let rows = list(chunk.iter().map(|message| message.row));
            if archives {
                self.archive(layout, &rows).await?;
            }
            let (table, row) = (self.name(""), layout.row_column());
            // As for our own table, nothing less keeps them from scanning a small one.
            let sql = match self.dialect() {
                Dialect::MySql => format!(
                    "DELETE /*+ INDEX({table} {}) */ FROM {table} WHERE {row} IN ({rows})",
                    self.dialect().quote(&layout.row_index)
                ),
                Dialect::MariaDb => format!(
                    "DELETE t FROM JSON_TABLE('[{rows}]', '$[*]' COLUMNS (id BIGINT PATH '$')) j \
                     STRAIGHT_JOIN {} ON t.{row} = j.id",
                    layout.by_row()
                ),
                Dialect::Postgres | Dialect::Sqlite => {
                    format!("DELETE FROM {table} WHERE {row} IN ({rows})")
                }
            };
            let deleted = self.connection.run(sql).await?.affected;
            self.require_deleted("", deleted, chunk.len()).await?;
            self.remove_outcomes(chunk).await?;
        }
        Ok(removed)
    }

    /// Copies the columns that both tables have, since either may have been altered.
    async fn archive(&mut self, layout: &Layout, rows: &str) -> Result<()> {
        let (kept, mut columns) = (
            self.columns_of("_archive").await?,
            self.columns_of("").await?,
        );
        // If there is no archive, the database says so.
        columns
            .retain(|column| kept.is_empty() || kept.iter().any(|kept| kept.name == column.name));
        let columns = list(
            columns
                .iter()
                .map(|column| self.dialect().quote(&column.name)),
        );
        let sql = format!(
            "INSERT INTO {} ({columns}) SELECT {columns} FROM {} WHERE {} IN ({rows})",
            self.name("_archive"),
            layout.by_row(),
            layout.row_column(),
        );
        self.connection.run(sql).await.map(drop)
    }

    async fn remove_outcomes(&mut self, messages: &[MessageKey]) -> Result<()> {
        let sql = format!(
            "{} WHERE row_id IN ({}) AND message_id IN ({})",
            self.delete_from(OUTCOMES),
            list(messages.iter().map(|message| message.row)),
            quoted_list(messages.iter().map(|message| message.id)),
        );
        self.connection.run(sql).await.map(drop)
    }

    /// Looks at the next page of outcomes, and goes on for as long as their messages are gone.
    pub(crate) async fn sweep_outcomes(&mut self) -> Result<()> {
        // A sweep ends at the row that was last when it began, so that it does end.
        let (mut after, last) = match self.adopted.sweep {
            Some(sweep) => sweep,
            None => (
                -RowId::MAX,
                self.number(&format!("MAX(row_id) FROM {}", self.name(OUTCOMES)))
                    .await?,
            ),
        };
        loop {
            let sql = format!(
                "SELECT row_id, message_id FROM {} WHERE row_id > {after} AND row_id <= {last} ORDER BY row_id LIMIT {PAGE}",
                self.via(OUTCOMES, Access::Key)
            );
            let mut page = self.connection.fetch(sql, message_key).await?;
            let rows: Vec<_> = page.iter().map(|message| message.row).collect();
            let present: FxHashSet<_> = self.message_keys(&rows).await?.into_iter().collect();
            page.retain(|message| !present.contains(message));
            if !page.is_empty() {
                let ids: Vec<_> = page.iter().map(|message| message.id).collect();
                self.connection.begin().await?;
                self.remove_outcomes(&page).await?;
                self.remove_deliveries(&ids, None).await?;
                self.connection.commit().await?;
            }
            self.adopted.sweep = rows.get(PAGE - 1).map(|&row| (row, last));
            match self.adopted.sweep {
                Some((row, _)) if !page.is_empty() => after = row,
                _ => return Ok(()),
            }
        }
    }
}
