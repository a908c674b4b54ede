//! Removes an adopted table's finished rows, and the outcomes of rows that the application deleted.

use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::outcomes::lock_free_rows;
use super::view::OUTCOMES;
use super::{Layout, archive};
use crate::Status;
use crate::db::adopted::RowDeletion;
use crate::db::dialect::{list, quoted_list};
use crate::db::driver::Row;
use crate::db::{Access, CHUNK, Connection};
use crate::error::Result;
use crate::model::{Finished, MessageKey, RowId};
use crate::source::message_row::message_key;
use crate::source::{DeleteDeliveries, MessageView, reads};
use crate::time::Micros;

const PAGE: usize = 500;
/// No index orders the rows by when they finished, so a search for them can be slow. The next
/// search waits for this many times the duration of the last.
const PAUSE_FACTOR: u32 = 50;

#[derive(Default)]
pub(super) struct Retention {
    /// When the next search for completed rows may start, and the next for failed rows.
    next_search: [Option<Instant>; 2],
    /// While a sweep is unfinished: the last outcome that it checked, and the one at which it ends.
    sweep: Option<(RowId, RowId)>,
}

impl Retention {
    /// Reads pages in row order, and stops at the first page whose finished rows are all too recent.
    pub async fn finished(
        &mut self,
        connection: &mut Connection,
        layout: &Layout,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>> {
        let started = Instant::now();
        let next_search = &mut self.next_search[usize::from(status == Status::Failed)];
        if after.is_none() && next_search.is_some_and(|at| started < at) {
            return Ok(Vec::new());
        }
        // Failed rows are few, and any number of completed rows that are kept can come before them.
        let (view, row) = match status {
            Status::Failed if layout.unsent_index.is_some() => (layout.by_status(status), "id + 0"),
            _ => (layout.by_row(), "id"),
        };
        let mut after = after.map_or(-RowId::MAX, |(_, message)| message.row);
        let mut found = Vec::new();
        while found.len() < limit {
            let sql = format!(
                "SELECT id, message_id, CASE WHEN status = '{status}' THEN processed_at END FROM {view} \
                 WHERE {row} > {after} ORDER BY {row} LIMIT {PAGE}"
            );
            let read = |row: &dyn Row| Ok((row.optional_int(2)?, message_key(row)?));
            let page = connection.fetch(sql, read).await?;
            let finished = page.iter().filter_map(|&(at, key)| Some((at?, key)));
            found.extend(finished.clone().filter(|&(at, _)| at <= by));
            let is_too_recent = finished.min().is_some_and(|(at, _)| at > by);
            match page.get(PAGE - 1) {
                Some((_, last)) if !is_too_recent => after = last.row,
                _ => break,
            }
        }
        *next_search = Some(started + PAUSE_FACTOR * started.elapsed());
        found.truncate(limit);
        Ok(found)
    }

    /// Checks the next page of outcomes, and deletes those whose messages are gone, together with
    /// their deliveries. It goes on to further pages for as long as it finds such outcomes.
    pub async fn sweep(
        &mut self,
        connection: &mut Connection,
        layout: &Layout,
        delete_deliveries: DeleteDeliveries,
    ) -> Result<()> {
        // A sweep ends at the outcome that was last when it began, or new rows would keep it going.
        let (mut after, last) = match self.sweep {
            Some(sweep) => sweep,
            None => {
                let last = format!("MAX(row_id) FROM {}", connection.name(OUTCOMES));
                (-RowId::MAX, connection.fetch_number(&last).await?)
            }
        };
        loop {
            let sql = format!(
                "SELECT row_id, message_id FROM {} WHERE row_id > {after} AND row_id <= {last} ORDER BY row_id LIMIT {PAGE}",
                connection.via(OUTCOMES, Access::Key)
            );
            let page = connection.fetch(sql, message_key).await?;
            let rows: Vec<_> = page.iter().map(|message| message.row).collect();
            let present = reads::message_keys(connection, layout, &rows).await?;
            let present: FxHashSet<_> = present.into_iter().collect();
            let gone: Vec<_> = page.into_iter().filter(|m| !present.contains(m)).collect();
            if !gone.is_empty() {
                let ids: Vec<_> = gone.iter().map(|message| message.id).collect();
                connection.begin().await?;
                remove_outcomes(connection, &gone).await?;
                connection.run(delete_deliveries(connection, &ids)).await?;
                connection.commit().await?;
            }
            self.sweep = rows.get(PAGE - 1).map(|&row| (row, last));
            match self.sweep {
                Some((row, _)) if !gone.is_empty() => after = row,
                _ => return Ok(()),
            }
        }
    }
}

pub(super) async fn remove(
    connection: &mut Connection,
    layout: &Layout,
    messages: &[MessageKey],
    status: Status,
    archive_at: Option<Micros>,
) -> Result<Vec<MessageKey>> {
    let wanted: FxHashSet<_> = messages.iter().collect();
    let rows: Vec<_> = messages.iter().map(|message| message.row).collect();
    let locked = lock_free_rows(connection, layout, &rows).await?;
    let mut stored = reads::metadata(connection, layout, &locked).await?;
    stored.retain(|message| message.record.status == status && wanted.contains(&message.key));
    let removed: Vec<_> = stored.iter().map(|message| message.key).collect();

    for (chunk, stored) in removed.chunks(CHUNK).zip(stored.chunks(CHUNK)) {
        let rows = Vec::from_iter(chunk.iter().map(|message| message.row));
        if let Some(at) = archive_at {
            archive::copy_in(connection, layout, stored, at).await?;
        }
        let sql = (layout.sql().delete_rows)(&RowDeletion {
            table: &connection.name(""),
            row_column: &layout.row_column(),
            row_index: &layout.dialect.quote(&layout.row_index),
            rows: &list(&rows),
            has_rows: &layout.has_rows(&rows),
        });
        let deleted = connection.run(sql).await?.affected;
        connection.require_deleted("", deleted, chunk.len()).await?;
        remove_outcomes(connection, chunk).await?;
    }
    Ok(removed)
}

async fn remove_outcomes(connection: &mut Connection, messages: &[MessageKey]) -> Result<()> {
    let sql = format!(
        "{} WHERE row_id IN ({}) AND message_id IN ({})",
        connection.delete_from(OUTCOMES),
        list(messages.iter().map(|message| message.row)),
        quoted_list(messages.iter().map(|message| message.id)),
    );
    connection.run(sql).await.map(drop)
}
