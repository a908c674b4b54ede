//! Reads messages by row number. These statements go through a view, so all sources share them.

use super::MessageView;
use super::message_row::{self, message_key, message_metadata, message_row};
use crate::Status;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::db::{CHUNK, Connection, parsed};
use crate::error::Result;
use crate::model::{Locking, MessageKey, MessageMetadata, MessageRow, RowId};

pub(super) async fn messages(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
    max_bytes: usize,
) -> Result<Vec<MessageRow>> {
    let mut found = Vec::with_capacity(rows.len());
    for chunk in rows.chunks(CHUNK) {
        let condition = match dense_range(chunk.iter().copied()) {
            // The sum keeps the planner from looking up each listed row as well.
            Some(range) => format!("{range} AND id + 0 IN ({})", list(chunk)),
            None => format!("id IN ({})", list(chunk)),
        };
        let (columns, outbox) = (message_row::columns(view, max_bytes), view.by_row());
        let sql = format!("SELECT {columns} FROM {outbox} WHERE {condition}");
        found.extend(connection.fetch(sql, message_row).await?);
    }
    Ok(found)
}

pub(super) async fn message_keys(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
) -> Result<Vec<MessageKey>> {
    let mut found = Vec::new();
    for chunk in rows.chunks(CHUNK) {
        let (outbox, rows) = (view.by_row(), list(chunk));
        let sql = format!("SELECT id, message_id FROM {outbox} WHERE id IN ({rows})");
        found.extend(connection.fetch(sql, message_key).await?);
    }
    Ok(found)
}

pub(super) async fn metadata(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
) -> Result<Vec<MessageMetadata>> {
    let mut found = Vec::new();
    for chunk in rows.chunks(CHUNK) {
        let (columns, outbox) = (message_row::metadata_columns(view), view.by_row());
        let sql = format!(
            "SELECT {columns} FROM {outbox} WHERE id IN ({})",
            list(chunk)
        );
        found.extend(connection.fetch(sql, message_metadata).await?);
    }
    found.sort_by_key(|metadata| metadata.key);
    Ok(found)
}

pub(super) async fn statuses(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
    lock_clause: &str,
) -> Result<Vec<(MessageKey, Status)>> {
    let mut found = Vec::new();
    for chunk in rows.chunks(CHUNK) {
        let (outbox, rows) = (view.by_row(), list(chunk));
        let sql = format!(
            "SELECT id, message_id, status FROM {outbox} WHERE id IN ({rows}) {lock_clause}"
        );
        let read = |row: &dyn Row| Ok((message_key(row)?, parsed(row.text(2)?.parse())?));
        found.extend(connection.fetch(sql, read).await?);
    }
    Ok(found)
}

/// Up to this many rows are looked up one by one, even if they are neighbours.
pub(super) const SHORT_RUN: usize = 16;

/// Returns the condition for the range that covers the rows, if they fill most of it. One pass over
/// such a range is cheaper than a lookup for each row.
pub(super) fn dense_range(rows: impl ExactSizeIterator<Item = RowId> + Clone) -> Option<String> {
    let (count, low, high) = (rows.len() as u64, rows.clone().min()?, rows.max()?);
    (count > SHORT_RUN as u64 && high.abs_diff(low) < 2 * count)
        .then(|| format!("id BETWEEN {low} AND {high}"))
}

/// The end of a `SELECT`. It is empty on a database that has no row locks.
pub(super) fn lock_clause(connection: &Connection, locking: Locking) -> &'static str {
    match locking {
        Locking::None => "",
        Locking::SkipLocked => connection.dialect.skip_locked(),
    }
}
