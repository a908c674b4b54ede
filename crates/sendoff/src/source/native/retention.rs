//! Finds and removes the native table's finished messages.

use super::updates::matching;
use super::{BY_STATUS, archive};
use crate::Status;
use crate::db::dialect::{list, quoted_list};
use crate::db::driver::{Row, Sql};
use crate::db::{Access, CHUNK, Connection};
use crate::error::Result;
use crate::model::{Finished, MessageKey, RowId};
use crate::source::message_row::message_key;
use crate::source::reads::in_range_to_change;
use crate::time::Micros;

pub(super) async fn finished(
    connection: &mut Connection,
    status: Status,
    by: Micros,
    after: Option<Finished>,
    limit: usize,
) -> Result<Vec<Finished>> {
    let dialect = connection.dialect;
    let cursor = after.map(|(at, message)| {
        let (at, row) = (dialect.time(at), message.row);
        format!("AND processed_at >= '{at}' AND (processed_at > '{at}' OR id > {row})")
    });
    let sql = format!(
        "SELECT id, message_id, {} FROM {} WHERE status = '{status}' AND processed_at <= '{}' {} \
         ORDER BY processed_at, id LIMIT {limit}",
        dialect.micros("processed_at"),
        connection.via("", BY_STATUS),
        dialect.time(by),
        cursor.unwrap_or_default(),
    );
    let read = |row: &dyn Row| Ok((row.int(2)?, message_key(row)?));
    connection.fetch(sql, read).await
}

pub(super) async fn remove(
    connection: &mut Connection,
    messages: &[MessageKey],
    status: Status,
    archive_at: Option<Micros>,
) -> Result<Vec<MessageKey>> {
    let mut removed = Vec::new();
    for chunk in messages.chunks(CHUNK) {
        let has_producers = !connection.table.reads_log();
        let locked = match has_producers && connection.dialect.capabilities().locks_index_entries {
            true => lock_through_unique_indexes(connection, chunk, status).await?,
            false => lock_rows(connection, chunk, status).await?,
        };
        if locked.is_empty() {
            continue;
        }
        let rows = Vec::from_iter(locked.iter().map(|message| message.row));
        if let Some(at) = archive_at {
            archive::copy_in(connection, &list(&rows), at).await?;
        }
        let sql = delete_statement(connection, &rows);
        let deleted = connection.run(sql).await?.affected;
        connection
            .require_deleted("", deleted, locked.len())
            .await?;
        removed.extend(locked);
    }
    Ok(removed)
}

fn delete_statement(connection: &Connection, rows: &[RowId]) -> String {
    let (dialect, table, listed) = (connection.dialect, connection.name(""), list(rows));
    dialect.delete_by_join(&table, &listed).unwrap_or_else(|| {
        let condition = in_range_to_change(dialect, "id", rows)
            .unwrap_or_else(|| dialect.has_rows(&table, &listed));
        format!("{} WHERE {condition}", connection.delete_from(""))
    })
}

/// Locks and returns the messages that still have the status and that nobody else has locked.
async fn lock_rows(
    connection: &mut Connection,
    messages: &[MessageKey],
    status: Status,
) -> Result<Vec<MessageKey>> {
    let dialect = connection.dialect;
    let sql = format!(
        "SELECT id, message_id FROM {} WHERE {} AND {} = '{status}' {}",
        connection.via("", Access::Row),
        matching(connection, messages.iter()),
        dialect.unindexed_status(),
        dialect.skip_locked()
    );
    connection.fetch(sql, message_key).await
}

/// Does the same as [`lock_rows`] for a database that also locks index entries.
///
/// A producer that reuses a message id or an idempotency key locks that key's entry. If the
/// `DELETE` waited for the entry and deadlocked, InnoDB would roll the producer back. So the entries
/// in both unique indexes are locked first, without waiting.
async fn lock_through_unique_indexes(
    connection: &mut Connection,
    messages: &[MessageKey],
    status: Status,
) -> Result<Vec<MessageKey>> {
    let sql = format!(
        "SELECT id, message_id, idempotency_key FROM {} WHERE message_id IN ({}) AND status = '{status}' \
         FOR UPDATE SKIP LOCKED",
        connection.via("", Access::Index("by_message_id")),
        quoted_list(messages.iter().map(|message| message.id)),
    );
    let with_key =
        |row: &dyn Row| Ok((message_key(row)?, row.optional_text(2)?.map(str::to_owned)));
    let rows = connection.fetch(sql, with_key).await?;
    let (keyed, unkeyed): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(_, key)| key.is_some());
    let mut locked: Vec<_> = unkeyed.into_iter().map(|(message, _)| message).collect();
    if !keyed.is_empty() {
        let text = format!(
            "SELECT id, message_id FROM {} WHERE idempotency_key IN ({}) FOR UPDATE SKIP LOCKED",
            connection.via("", Access::Index("by_idempotency_key")),
            list(keyed.iter().map(|_| '?')),
        );
        let sql = Sql::new(text, keyed.into_iter().map(|(_, key)| key));
        locked.extend(connection.fetch(sql, message_key).await?);
    }
    Ok(locked)
}
