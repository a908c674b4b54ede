//! Writes each status update twice, in one transaction and under the row's lock: to the columns
//! that the adopted table has, and in full to `<table>_outcomes`.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Layout;
use super::column::Column;
use super::view::OUTCOMES;
use crate::Status::{self, Completed, Failed, Pending, Processing};
use crate::db::dialect::{list, nullable};
use crate::db::driver::{Row, Sql};
use crate::db::{CHUNK, Connection};
use crate::error::Result;
use crate::model::{MessageKey, RowId, StatusUpdate};
use crate::source::message_row::{message_key, routed_to_literal};
use crate::source::{MessageView, reads};
use crate::time::Micros;

/// This many rows still fit MariaDB's default packet size when each has the longest error.
const ROWS_PER_WRITE: usize = 1000;
/// The columns that a later update overwrites.
const OUTCOME: &str = "message_id, status, retry_count, processed_at, error, routed_to";

type Update = (MessageKey, StatusUpdate);

/// Locks the rows, and updates those that the table does not show as sent or cancelled.
pub(super) async fn update_statuses(
    connection: &mut Connection,
    layout: &Layout,
    updates: &[Update],
    now: Micros,
) -> Result<u64> {
    let rows: Vec<_> = updates.iter().map(|(message, _)| message.row).collect();
    let (changeable, lock_clause) = ([Pending, Processing, Failed], layout.dialect.for_update());
    let (open, closed) = split_rows(connection, layout, &rows, &changeable, lock_clause).await?;
    release(connection, &closed).await?;

    let open: FxHashSet<_> = open.into_iter().collect();
    let mut updates = updates.to_vec();
    updates.retain(|(message, update)| open.contains(message) && update.status != Pending);

    // An outcome is overwritten as a whole, so an update that keeps the routing must repeat it.
    let keeping = updates
        .iter()
        .filter(|(_, update)| update.routed_to.is_none());
    let keeping: Vec<_> = keeping.map(|(message, _)| message.row).collect();
    let stored = reads::metadata(connection, layout, &keeping).await?;
    let mut routing: FxHashMap<_, _> = stored.into_iter().map(|m| (m.key, m.routed_to)).collect();
    for (message, update) in &mut updates {
        if let Some(routed_to) = routing.remove(message) {
            update.routed_to = routed_to;
        }
    }
    write(connection, layout, &updates, now).await
}

/// The caller must have locked the rows.
pub(super) async fn reopen(
    connection: &mut Connection,
    layout: &Layout,
    messages: &[MessageKey],
) -> Result<()> {
    let messages: FxHashSet<_> = messages.iter().collect();
    let rows: Vec<_> = messages.iter().map(|message| message.row).collect();
    let mut updates = Vec::new();
    for stored in reads::metadata(connection, layout, &rows).await? {
        if stored.record.status.is_finished() && messages.contains(&stored.key) {
            let update = StatusUpdate {
                retry_count: stored.record.retry_count,
                routed_to: stored.routed_to,
                ..StatusUpdate::of(Processing)
            };
            updates.push((stored.key, update));
        }
    }
    if updates.is_empty() {
        return Ok(());
    }
    let now = connection.fetch_number(&layout.dialect.now()).await?;
    write(connection, layout, &updates, now).await.map(drop)
}

/// Locks and returns the rows that exist and that nobody else has locked.
pub(super) async fn lock_free_rows(
    connection: &mut Connection,
    layout: &Layout,
    rows: &[RowId],
) -> Result<Vec<RowId>> {
    let lock_clause = layout.dialect.skip_locked();
    let (_, locked) = split_rows(connection, layout, rows, &[], lock_clause).await?;
    Ok(locked.iter().map(|message| message.row).collect())
}

pub(super) async fn release_unless_unsent(
    connection: &mut Connection,
    layout: &Layout,
    rows: &[RowId],
) -> Result<()> {
    let (_, closed) = split_rows(connection, layout, rows, &[Pending, Processing], "").await?;
    release(connection, &closed).await
}

/// Reads rows from the stored table. Returns those whose marker stands for one of the statuses, and
/// then the others.
async fn split_rows(
    connection: &mut Connection,
    layout: &Layout,
    rows: &[RowId],
    statuses: &[Status],
    lock_clause: &str,
) -> Result<(Vec<MessageKey>, Vec<MessageKey>)> {
    let (mut matching, mut others, row) = (Vec::new(), Vec::new(), layout.row());
    for chunk in rows.chunks(CHUNK) {
        let sql = format!(
            "SELECT {row}, {}, CASE WHEN {} THEN 1 ELSE 0 END FROM {} WHERE {row} IN ({}) {} {lock_clause}",
            layout.message_id(),
            layout.and_is_chosen(layout.marker_is(statuses)),
            layout.table_by_row(),
            list(chunk),
            layout.dialect.by_primary_key(&row),
        );
        let read = |row: &dyn Row| Ok((message_key(row)?, row.int(2)? != 0));
        for (message, matches) in connection.fetch(sql, read).await? {
            if matches { &mut matching } else { &mut others }.push(message);
        }
    }
    Ok((matching, others))
}

/// Deletes the `PROCESSING` outcomes of rows that someone else has finished or cancelled. If such a
/// row were later made pending again, its outcome would hide it from the scan for ever.
async fn release(connection: &mut Connection, messages: &[MessageKey]) -> Result<()> {
    for chunk in messages.chunks(CHUNK) {
        let sql = format!(
            "{} WHERE row_id IN ({}) AND {} = 'PROCESSING'",
            connection.delete_from(OUTCOMES),
            list(chunk.iter().map(|message| message.row)),
            connection.dialect.unindexed_status(),
        );
        connection.run(sql).await?;
    }
    Ok(())
}

/// Returns how many of the table's rows were updated. The caller must have locked them.
async fn write(
    connection: &mut Connection,
    layout: &Layout,
    updates: &[Update],
    now: Micros,
) -> Result<u64> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for row @ (_, update) in updates {
        let shared = (update.status, update.retry_count);
        groups.entry(shared).or_default().push(row);
    }
    let mut updated = 0;
    for chunk in groups.values().flat_map(|rows| rows.chunks(ROWS_PER_WRITE)) {
        let sql = update_table(layout, chunk, now);
        updated += connection.run(sql).await?.affected;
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
                routed_to_literal(update.routed_to.as_deref()),
            )
        });
        let text = format!(
            "INSERT INTO {} (row_id, seen_at, {OUTCOME}) VALUES {} {}",
            connection.name(OUTCOMES),
            list(values),
            layout.dialect.or_update("row_id", OUTCOME),
        );
        let errors = (chunk.iter()).filter_map(|(_, update)| update.error.as_deref());
        connection.run(Sql::new(text, errors.map(Some))).await?;
    }
    Ok(updated)
}

/// The `UPDATE` of the adopted table, for updates that share their status and their retry count.
fn update_table(layout: &Layout, rows: &[&Update], now: Micros) -> Sql<'static> {
    let (status, retry_count) = (rows[0].1.status, rows[0].1.retry_count);
    let (mut assignments, mut errors) = (Vec::new(), Vec::new());
    for (&role, column) in &layout.columns {
        let name = layout.dialect.quote(&column.name);
        let count = retry_count.min(column.largest_number());
        let value = match (role, &layout.status_values) {
            ("status", Some(values)) => values.written(status),
            // The count of the old worker's failures is kept.
            ("retry_count", _) if status == Completed => {
                format!("CASE WHEN {name} > {count} THEN {name} ELSE {count} END")
            }
            ("retry_count", _) => count.to_string(),
            // This column is often called `sent_at`, so a failure does not fill it.
            ("processed_at", _) if status == Completed => layout.time_literal(column, now),
            ("processed_at", _) if column.is_nullable => "NULL".into(),
            ("error_message", _) => error_value(layout, column, rows, &mut errors),
            ("updated_at", _) => layout.time_literal(column, now),
            ("version", _) => format!("COALESCE({name}, 0) + 1"),
            _ => continue,
        };
        assignments.push(format!("{name} = {value}"));
    }
    let text = format!(
        "UPDATE {} SET {} WHERE {}",
        layout.table_via("AS t", Some(&layout.row_index)),
        assignments.join(", "),
        layout.has_rows(&Vec::from_iter(rows.iter().map(|(message, _)| message.row))),
    );
    Sql::new(text, errors.into_iter().map(Some))
}

/// The expression that gives each row its error. The texts to bind are added to `errors`.
fn error_value(
    layout: &Layout,
    column: &Column,
    rows: &[&Update],
    errors: &mut Vec<String>,
) -> String {
    let mut cases = String::new();
    for (message, update) in rows {
        if let Some(error) = &update.error {
            cases += &format!("WHEN {} THEN ? ", message.row);
            errors.push(column.storable_text(error));
        }
    }
    let none = if column.is_nullable { "NULL" } else { "''" };
    match cases.is_empty() {
        true => none.into(),
        false => format!("CASE {} {cases}ELSE {none} END", layout.row_column()),
    }
}
