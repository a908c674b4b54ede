//! Reads messages by row number. These statements go through a view, so all sources share them.

use super::MessageView;
use super::message_row::{self, message_key, message_metadata, message_row};
use crate::Status;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::db::{Connection, parsed};
use crate::error::Result;
use crate::model::{Locking, MessageKey, MessageMetadata, MessageRow, RowId};

pub(super) async fn messages(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
    max_bytes: usize,
) -> Result<Vec<MessageRow>> {
    let (columns, outbox) = (message_row::columns(view, max_bytes), view.by_row());
    let sql = |rows: &[RowId]| {
        let condition = match dense_range(rows.iter().copied()) {
            // The sum keeps the planner from looking up each listed row as well.
            Some(range) => format!("{range} AND id + 0 IN ({})", list(rows)),
            None => format!("id IN ({})", list(rows)),
        };
        format!("SELECT {columns} FROM {outbox} WHERE {condition}")
    };
    connection.fetch_chunked(rows, sql, message_row).await
}

pub(super) async fn message_keys(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
) -> Result<Vec<MessageKey>> {
    let sql = select(view, "id, message_id", "");
    connection.fetch_chunked(rows, sql, message_key).await
}

pub(super) async fn metadata(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
) -> Result<Vec<MessageMetadata>> {
    let columns = message_row::metadata_columns(view);
    let sql = select(view, &columns, "");
    let mut found = connection
        .fetch_chunked(rows, sql, message_metadata)
        .await?;
    found.sort_by_key(|metadata| metadata.key);
    Ok(found)
}

pub(super) async fn statuses(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
    lock_clause: &str,
) -> Result<Vec<(MessageKey, Status)>> {
    let sql = select(view, "id, message_id, status", lock_clause);
    let read = |row: &dyn Row| Ok((message_key(row)?, parsed(row.text(2)?.parse())?));
    connection.fetch_chunked(rows, sql, read).await
}

fn select(view: &dyn MessageView, columns: &str, lock_clause: &str) -> impl Fn(&[RowId]) -> String {
    move |rows| {
        let (outbox, rows) = (view.by_row(), list(rows));
        format!("SELECT {columns} FROM {outbox} WHERE id IN ({rows}) {lock_clause}")
    }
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
