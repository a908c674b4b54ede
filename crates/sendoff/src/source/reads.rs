//! Reads messages by row number. These statements go through a view, so all sources share them.

use super::MessageView;
use super::message_row::{self, message_key, message_metadata, message_row};
use crate::Status;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::db::{Connection, Dialect, parsed};
use crate::error::Result;
use crate::model::{Locking, MessageKey, MessageMetadata, MessageRow, RowId};

pub(super) async fn messages(
    connection: &mut Connection,
    view: &dyn MessageView,
    rows: &[RowId],
    max_bytes: usize,
) -> Result<Vec<MessageRow>> {
    let (columns, outbox) = (message_row::columns(view, max_bytes), view.by_row_as_o());
    let order = view.dialect().by_primary_key("o.id");
    let sql = |rows: &[RowId]| {
        let condition = in_range("id", rows).unwrap_or_else(|| format!("id IN ({})", list(rows)));
        format!("SELECT {columns} FROM {outbox} WHERE {condition} {order}")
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
        let (outbox, rows) = (view.by_row_as_o(), list(rows));
        let order = view.dialect().by_primary_key("o.id");
        format!("SELECT {columns} FROM {outbox} WHERE id IN ({rows}) {order} {lock_clause}")
    }
}

/// Up to this many rows are looked up one by one, even if they are neighbours.
pub(super) const SHORT_RUN: usize = 16;

/// Returns the condition for the range that covers the rows, if they fill most of it. One pass over
/// such a range is cheaper than a lookup for each row.
pub(super) fn dense_range(column: &str, rows: &[RowId]) -> Option<String> {
    let (low, high) = (*rows.iter().min()?, *rows.iter().max()?);
    (rows.len() > SHORT_RUN && high.abs_diff(low) < 2 * rows.len() as u64)
        .then(|| format!("{column} BETWEEN {low} AND {high}"))
}

/// Returns the condition that picks exactly these rows from their [`dense_range`].
fn in_range(column: &str, rows: &[RowId]) -> Option<String> {
    // The sum keeps the planner from looking up each listed row as well.
    dense_range(column, rows).map(|range| format!("{range} AND {column} + 0 IN ({})", list(rows)))
}

/// The same as [`in_range`] for an `UPDATE` or a `DELETE`, which must lock no other row.
pub(super) fn in_range_to_change(dialect: Dialect, column: &str, rows: &[RowId]) -> Option<String> {
    in_range(column, rows).filter(|_| !dialect.capabilities().locks_scanned_rows)
}

/// The end of a `SELECT`. It is empty on a database that has no row locks.
pub(super) fn lock_clause(connection: &Connection, locking: Locking) -> &'static str {
    match locking {
        Locking::None => "",
        Locking::SkipLocked => connection.dialect.skip_locked(),
    }
}
