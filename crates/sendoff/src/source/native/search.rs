//! Narrows a search down through the native table's indexes.

use sendoff_core::MessageId;

use super::view::as_o;
use super::{BY_AGGREGATE, BY_STATUS};
use crate::Status;
use crate::db::dialect::quoted_list;
use crate::db::{Access, CHUNK, Connection};
use crate::error::Result;
use crate::model::{MessageKey, RowId};
use crate::source::message_row::message_key;
use crate::source::{Conditions, RowSearch};

/// The most rows that one call sorts. Sorting more for every page would take quadratic time.
const MOST_SORTED: usize = 100_000;
/// The row number, where the index does not provide its order. The sum keeps PostgreSQL from
/// walking the whole table to avoid a sort.
const SORTED_ROW: &str = "o.id + 0";

pub(super) async fn by_aggregate(
    connection: &mut Connection,
    search: &RowSearch<'_>,
) -> Result<Option<Vec<RowId>>> {
    let mut conditions = Conditions::new(connection.dialect);
    conditions.add_equal("aggregate_id", search.aggregate_id);
    conditions.add_equal("aggregate_type", search.aggregate_type);
    // The index is in row order only within one aggregate type.
    let row = match search.aggregate_type {
        Some(_) => "o.id",
        None if is_sortable(connection, BY_AGGREGATE, &conditions).await? => SORTED_ROW,
        None => return Ok(None),
    };
    conditions.add(search.span.condition(row));
    let (direction, limit) = (search.span.direction(), search.limit);
    let end = format!("ORDER BY {row} {direction} LIMIT {limit}");
    let rows = select_rows(connection, BY_AGGREGATE, &conditions, &end).await?;
    Ok(Some(rows))
}

pub(super) async fn by_status(
    connection: &mut Connection,
    search: &RowSearch<'_>,
) -> Result<Option<Vec<RowId>>> {
    // Most rows are completed, so the index would not narrow such a search down.
    if search.statuses.contains(&Status::Completed) {
        return Ok(None);
    }
    let (span, direction, mut rows) = (search.span, search.span.direction(), Vec::new());
    // The statuses come in the order of a message's life, so one that moves on meanwhile is seen.
    for status in search.statuses {
        let mut conditions = Conditions::new(connection.dialect);
        conditions.add(format!("o.status = '{status}'"));
        let order = if status.is_finished() {
            if !is_sortable(connection, BY_STATUS, &conditions).await? {
                return Ok(None);
            }
            conditions.add(span.condition(SORTED_ROW));
            format!("{SORTED_ROW} {direction}")
        } else {
            let within = span.condition("o.id");
            conditions.add(format!("o.processed_at IS NULL AND {within}"));
            format!("o.processed_at {direction}, o.id {direction}")
        };
        let end = format!("ORDER BY {order} LIMIT {}", search.limit);
        rows.extend(select_rows(connection, BY_STATUS, &conditions, &end).await?);
    }
    Ok(Some(rows))
}

pub(super) async fn keys_of(
    connection: &mut Connection,
    ids: &[MessageId],
) -> Result<Vec<MessageKey>> {
    let mut found = Vec::new();
    for chunk in ids.chunks(CHUNK / 4) {
        let (outbox, ids) = (connection.name(""), quoted_list(chunk));
        let sql = format!("SELECT id, message_id FROM {outbox} WHERE message_id IN ({ids})");
        found.extend(connection.fetch(sql, message_key).await?);
    }
    Ok(found)
}

async fn is_sortable(
    connection: &mut Connection,
    index: Access,
    conditions: &Conditions<'_>,
) -> Result<bool> {
    let end = format!("LIMIT 1 OFFSET {MOST_SORTED}");
    let beyond = select_rows(connection, index, conditions, &end).await?;
    Ok(beyond.is_empty())
}

async fn select_rows(
    connection: &mut Connection,
    index: Access,
    conditions: &Conditions<'_>,
    end: &str,
) -> Result<Vec<RowId>> {
    let outbox = as_o(connection.dialect, &connection.table, index);
    let sql = conditions.between(&format!("SELECT o.id FROM {outbox}"), end);
    connection.look_up(sql, |row| row.int(0)).await
}
