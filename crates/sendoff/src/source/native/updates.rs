//! Writes statuses to the native table. A healthy message is completed by one of these `UPDATE`s.

use std::collections::BTreeMap;

use crate::Status;
use crate::db::dialect::{list, quoted_list};
use crate::db::driver::Sql;
use crate::db::{Access, CHUNK, Connection, Dialect};
use crate::error::Result;
use crate::model::{MessageKey, RowId, StatusUpdate};
use crate::source::message_row::routed_to_literal;
use crate::source::reads::{SHORT_RUN, dense_range};
use crate::time::Micros;

/// Sends one statement for each group of updates that differ only in their errors.
pub(super) async fn update_statuses(
    connection: &mut Connection,
    updates: &[(MessageKey, StatusUpdate)],
    now: Micros,
) -> Result<u64> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for row @ (_, update) in updates {
        let shared = (update.status, update.retry_count, &update.routed_to);
        groups.entry(shared).or_default().push(row);
    }
    // Until the connection has opened, MariaDB looks like MySQL.
    connection.connect().await?;
    let mut updated = 0;
    for chunk in groups.values().flat_map(|group| group.chunks(CHUNK)) {
        updated += update_alike(connection, chunk, now).await?;
    }
    Ok(updated)
}

/// Writes one group. A row whose present status cannot become the new one is left alone.
async fn update_alike(
    connection: &mut Connection,
    rows: &[&(MessageKey, StatusUpdate)],
    now: Micros,
) -> Result<u64> {
    let (dialect, shared) = (connection.dialect, &rows[0].1);
    let status = shared.status;
    let from = quoted_list(Status::ALL.iter().filter(|from| from.can_become(status)));
    if from.is_empty() {
        return Ok(0);
    }
    let errors = rows
        .iter()
        .filter_map(|(message, update)| Some((message.row, update.error.as_deref()?)));
    let cases: String = errors
        .clone()
        .map(|(row, _)| format!("WHEN {row} THEN ? "))
        .collect();
    let error = match cases.is_empty() {
        true => "NULL".into(),
        false => format!("CASE id {cases}END"),
    };
    let time = match status.is_finished() {
        true => format!("'{}'", dialect.time(now)),
        false => "NULL".into(),
    };
    let (set_routing, routing) = match shared.routed_to.as_deref() {
        ids @ Some(_) => (", routed_to = ", routed_to_literal(ids)),
        None => ("", String::new()),
    };
    // Emptying the padding makes room for the new values, so that the row fits where it is.
    let padding = match dialect {
        Dialect::MySql if status.is_finished() && !connection.table.reads_log() => ", padding = ''",
        _ => "",
    };
    let text = format!(
        "UPDATE {outbox} SET status = '{status}', retry_count = {retry_count}, processed_at = {time}, \
         error_message = {error}{set_routing}{routing}{padding} WHERE {matching} AND {current} IN ({from})",
        outbox = connection.via("", Access::Row),
        retry_count = shared.retry_count.min(i32::MAX.unsigned_abs()),
        matching = matching(connection, rows.iter().map(|(message, _)| message)),
        current = dialect.unindexed_status(),
    );
    let sql = Sql::new(text, errors.map(|(_, error)| Some(error)));
    Ok(connection.run(sql).await?.affected)
}

pub(super) async fn reopen(connection: &mut Connection, messages: &[MessageKey]) -> Result<()> {
    for chunk in messages.chunks(CHUNK) {
        let sql = format!(
            "UPDATE {} SET status = 'PROCESSING', processed_at = NULL WHERE {} AND {} IN ('COMPLETED', 'FAILED')",
            connection.via("", Access::Row),
            matching(connection, chunk.iter()),
            connection.dialect.unindexed_status(),
        );
        connection.run(sql).await?;
    }
    Ok(())
}

/// The condition that finds messages by row number. It compares their ids too, in case another
/// message has since been given one of the numbers.
pub(super) fn matching<'a>(
    connection: &Connection,
    messages: impl Iterator<Item = &'a MessageKey> + Clone,
) -> String {
    let dialect = connection.dialect;
    let (rows, ids) = (
        Vec::from_iter(messages.clone().map(|m| m.row)),
        messages.map(|m| m.id),
    );
    let rows = match dialect.capabilities().locks_scanned_rows {
        true => exactly(rows),
        false => dense_range("id", &rows)
            .unwrap_or_else(|| dialect.has_rows(&connection.name(""), &list(&rows))),
    };
    format!(
        "{rows} AND {} IN ({})",
        dialect.lowercase_id(),
        quoted_list(ids)
    )
}

/// A condition whose scan touches these rows and no others, so that it cannot wait for a producer's
/// uncommitted row. There must be at least one row.
///
/// A long run of consecutive numbers becomes a range, which is cheaper than a lookup for each. The
/// scan of a range also reads the row after it, so each range stops one short of its run.
fn exactly(mut rows: Vec<RowId>) -> String {
    rows.sort_unstable();
    let (mut ranges, mut singles) = (String::new(), Vec::new());
    for run in rows.chunk_by(|a, b| b.abs_diff(*a) == 1) {
        match *run {
            [first, .., before_last, last] if run.len() > SHORT_RUN => {
                ranges += &format!("id BETWEEN {first} AND {before_last} OR ");
                singles.push(last);
            }
            _ => singles.extend(run),
        }
    }
    format!("({ranges}id IN ({}))", list(singles))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_stops_one_short_of_its_run() {
        let rows = [3, 1].into_iter().chain(10..=40).chain([42, 43]).collect();
        assert_eq!(
            exactly(rows),
            "(id BETWEEN 10 AND 39 OR id IN (1,3,40,42,43))"
        );
    }
}
