//! Finds the lowest pending rows through the adopted table's own index.

use std::time::Duration;

use tokio::time::Instant;

use super::Layout;
use super::layout::IndexOrder;
use crate::Status;
use crate::db::Connection;
use crate::db::driver::Row;
use crate::error::Result;
use crate::model::Scan;
use crate::source::MessageView;

/// Once no abandoned row is found, the next check waits for this long, plus this many times the
/// duration of the scan.
const ABANDONED_PAUSE: Duration = Duration::from_secs(5);
const ABANDONED_PAUSE_FACTOR: u32 = 100;

/// Besides pending rows, the scan finds *abandoned* ones: rows that the old worker marked as
/// processing and never finished. Checking for them passes over every row that waits in the
/// backlog, so it is not done on every scan.
#[derive(Default)]
pub(super) struct Scanner {
    next_abandoned_check: Option<Instant>,
}

impl Scanner {
    /// Sends one statement, with a part for each status value, so that all parts see one snapshot.
    pub async fn scan(
        &mut self,
        connection: &mut Connection,
        layout: &Layout,
        limit: usize,
    ) -> Result<Scan> {
        let started = Instant::now();
        let checks_abandoned = self.next_abandoned_check.is_none_or(|at| at <= started);
        let control = connection.name("_control");
        let part = |literal: Option<String>, is_abandoned| {
            format!(
                "SELECT id, {}, (SELECT version FROM {control} c WHERE c.id = 1) FROM ({}) part",
                u8::from(is_abandoned),
                select_untracked(layout, literal, limit)
            )
        };
        let mut parts = Vec::new();
        match &layout.status_values {
            None => parts.push(part(None, false)),
            Some(values) => {
                for value in values.of(Status::Pending) {
                    parts.push(part(Some(values.literal(value)), false));
                }
                for value in (values.of(Status::Processing).iter()).filter(|_| checks_abandoned) {
                    parts.push(part(Some(values.literal(value)), true));
                }
            }
        }
        let read = |row: &dyn Row| Ok((row.int(0)?, row.int(1)? != 0, row.int(2)?));
        let mut found = connection.fetch(parts.join(" UNION ALL "), read).await?;
        if checks_abandoned && !found.iter().any(|&(_, is_abandoned, _)| is_abandoned) {
            let pause = ABANDONED_PAUSE + ABANDONED_PAUSE_FACTOR * started.elapsed();
            self.next_abandoned_check = Some(started + pause);
        }
        found.sort_unstable();
        found.truncate(limit);
        Ok(Scan {
            messages: Vec::new(),
            version: found.first().map(|&(.., version)| version),
            rows: found.into_iter().map(|(row, ..)| row).collect(),
        })
    }
}

/// Selects the lowest rows whose marker equals a literal, or is null if none is given, and that
/// Sendoff is not yet working on.
fn select_untracked(layout: &Layout, literal: Option<String>, limit: usize) -> String {
    let sql = layout.sql();
    // The message id is needed only for rows that have an outcome. If the table is joined again
    // for it, the first pass reads nothing but the index `i`.
    let (alias, join_again) = match sql.scan_joins_table_again && layout.filter.is_empty() {
        true => {
            let (table, row) = (layout.table_by_row(), layout.row());
            ("i", format!("LEFT JOIN {table} ON {row} = s.row_id"))
        }
        false => ("t", String::new()),
    };
    let row = format!("{alias}.{}", layout.row_column());
    let marker = format!("{alias}.{}", layout.dialect.quote(&layout.marker.name));
    let index_order = layout.unsent_index.as_ref().map(|&(_, order)| order);
    let uses_range = sql.scan_needs_range && index_order == Some(IndexOrder::MarkerThenRows);
    let is_unsent = match literal {
        None => format!("{marker} IS NULL"),
        Some(value) if uses_range => format!("{marker} >= {value} AND {marker} <= {value}"),
        Some(value) => format!("{marker} = {value}"),
    };
    let is_unsent = layout.and_is_chosen(is_unsent);
    let order = match index_order {
        _ if uses_range => format!("{marker}, {row}"),
        // Without a hint, only the sum keeps the planner from walking every sent row to avoid a sort.
        Some(IndexOrder::Other | IndexOrder::Time) if sql.index_hint.is_none() => {
            format!("{row} + 0")
        }
        _ => row.clone(),
    };
    format!(
        "SELECT {row} AS id FROM {} {} {join_again} WHERE {is_unsent} AND (s.row_id IS NULL OR s.message_id <> {}) \
         ORDER BY {order} LIMIT {limit}",
        layout.table_by_marker(alias),
        layout.join_outcome(&row, layout.is_tracked()),
        layout.message_id(),
    )
}
