//! Finds the native table's pending rows.

use super::BY_STATUS;
use crate::db::Connection;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::error::Result;
use crate::model::{ReadingScan, Scan};
use crate::source::MessageView;
use crate::source::message_row::{COLUMN_COUNT, columns, message_row};

pub(super) async fn rows(connection: &mut Connection, limit: usize) -> Result<Scan> {
    let sql = select(connection, "id", "", limit);
    let read = |row: &dyn Row| Ok((row.int(0)?, row.int(1)?));
    let found = connection.fetch(sql, read).await?;
    Ok(Scan {
        version: found.first().map(|&(_, version)| version),
        rows: found.into_iter().map(|(row, _)| row).collect(),
        messages: Vec::new(),
    })
}

pub(super) async fn messages(
    connection: &mut Connection,
    view: &dyn MessageView,
    scan: &ReadingScan,
) -> Result<Scan> {
    // The sum keeps the planner from turning the list into ranges.
    let is_new = format!("AND id + 0 NOT IN ({})", list(&scan.known));
    let is_new = if scan.known.is_empty() { "" } else { &is_new };
    let sql = select(
        connection,
        &columns(view, scan.max_bytes),
        is_new,
        scan.limit,
    );
    let read = |row: &dyn Row| Ok((message_row(row)?, row.int(COLUMN_COUNT)?));
    let found = connection.fetch(sql, read).await?;
    Ok(Scan {
        version: found.first().map(|&(_, version)| version),
        rows: found.iter().map(|(it, _)| it.record.row).collect(),
        messages: found.into_iter().map(|(message, _)| message).collect(),
    })
}

/// The last column is the version of the cluster state.
fn select(connection: &Connection, columns: &str, condition: &str, limit: usize) -> String {
    // No pending row has a `processed_at`. Naming that column lets the index provide the order.
    format!(
        "SELECT {columns}, (SELECT version FROM {} c WHERE c.id = 1) FROM {} \
         WHERE status = 'PENDING' {condition} ORDER BY processed_at, id LIMIT {limit}",
        connection.name("_control"),
        connection.via("", BY_STATUS),
    )
}
