//! The reads that must go by an adopted table's own indexes.

use std::time::Duration;

use sendoff_core::{MessageId, limits};
use tokio::time::Instant;

use super::Layout;
use super::column::Kind;
use super::layout::Order;
use super::values::rows_behind;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::db::{CHUNK, Dialect};
use crate::error::Result;
use crate::model::{HEADER_TEXT_BYTES, MessageKey, RowId, Scan};
use crate::operations::MessageFilter;
use crate::operations::sql::conditions::Conditions;
use crate::operations::sql::{Search, Span};
use crate::store::MessageRows;
use crate::store::sql::SqlStore;
use crate::{Record, Status};

/// Only the old worker leaves rows half done. Looking for them passes over all that wait, so
/// once there is none it rests for this long, and for so many times what it took.
const LEFTOVERS_REST: Duration = Duration::from_secs(5);
const LEFTOVERS_REST_FACTOR: u32 = 100;

impl Layout {
    /// The lowest pending rows that have one word, or that have no time of sending.
    fn scan(&self, word: Option<String>, limit: usize) -> String {
        let is_mysql = self.dialect.is_mysql();
        // With a second look at the table, MySQL sorts what the index has and reads no other row.
        let alias = if is_mysql { "i" } else { "t" };
        let again = match is_mysql {
            true => format!(
                "LEFT JOIN {} ON {} = s.row_id",
                self.by_row(),
                self.of(&self.id)
            ),
            false => String::new(),
        };
        let row = format!("{alias}.{}", self.row_column());
        let sign = format!("{alias}.{}", self.dialect.quote(&self.sign.name));
        let order = self.unsent_index.as_ref().map(|&(_, order)| order);
        let is_pinned = self.dialect == Dialect::Postgres && order == Some(Order::SignThenRows);
        let is_unsent = match word {
            None => format!("{sign} IS NULL"),
            // With an equality, the primary key would give the order too.
            Some(word) if is_pinned => format!("{sign} >= {word} AND {sign} <= {word}"),
            Some(word) => format!("{sign} = {word}"),
        };
        let order = match order {
            _ if is_pinned => format!("{sign}, {row}"),
            // The sum keeps a planner from walking every sent row to save itself a sort.
            Some(Order::Other | Order::Time) if !is_mysql => format!("{row} + 0"),
            _ => row.clone(),
        };
        format!(
            "SELECT {row} AS id FROM {} {} {again} WHERE {is_unsent} AND (s.row_id IS NULL OR s.message_id <> {}) \
             ORDER BY {order} LIMIT {limit}",
            self.by_sign(alias),
            self.join_outcome(&row, self.is_in_hand()),
            self.message_id(),
        )
    }

    /// At least the rows of an aggregate id, in a form that an index serves.
    fn aggregate_conditions<'a>(&self, filter: &'a MessageFilter) -> Option<Conditions<'a>> {
        let mut conditions = Conditions::new(self.dialect);
        let (id, column) = (
            filter.aggregate_id.as_deref()?,
            self.column("aggregate_id")?,
        );
        // That one stands for a blank.
        if !self.has_aggregate_index || id == self.table.as_str() {
            return None;
        }
        let theirs = self.of(column);
        match column.kind {
            Kind::Text if column.is_unicode || id.is_ascii() => {
                conditions.add_text(format!("{theirs} = ?"), id)
            }
            Kind::Integer => conditions.add(format!("{theirs} = {}", id.parse::<i64>().ok()?)),
            Kind::Uuid | Kind::BinaryUuid => conditions.add(format!(
                "{theirs} IN ({})",
                Self::spellings(column, id.parse().ok()?)
            )),
            _ => return None,
        }
        if let Some((name, column)) = filter
            .aggregate_type
            .as_deref()
            .zip(self.column("aggregate_type"))
            && column.kind == Kind::Text
            && name.is_ascii()
            && name != self.aggregate_type
        {
            conditions.add_text(format!("{} = ?", self.of(column)), name);
        }
        Some(conditions)
    }
}

impl SqlStore {
    /// One statement, and so one snapshot, with a part for each word.
    pub(crate) async fn adopted_pending(&mut self, layout: &Layout, limit: usize) -> Result<Scan> {
        let started = Instant::now();
        let wants_leftovers = self.adopted.leftovers_at.is_none_or(|at| at <= started);
        let mut parts = Vec::new();
        match &layout.words {
            None => parts.push((None, false)),
            Some(words) => {
                let of = |status| {
                    words
                        .of(status)
                        .iter()
                        .map(|word| Some(words.literal(word)))
                };
                parts.extend(of(Status::Pending).map(|word| (word, false)));
                parts.extend(
                    of(Status::Processing)
                        .filter(|_| wants_leftovers)
                        .map(|word| (word, true)),
                );
            }
        }
        let control = self.name("_control");
        let select = |(word, is_leftover)| {
            format!(
                "SELECT id, {}, (SELECT version FROM {control} c WHERE c.id = 1) FROM ({}) part",
                u8::from(is_leftover),
                layout.scan(word, limit)
            )
        };
        let parts: Vec<_> = parts.into_iter().map(select).collect();
        let read = |row: &dyn Row| Ok((row.int(0)?, row.int(1)? != 0, row.int(2)?));
        let mut found = self
            .connection
            .fetch(parts.join(" UNION ALL "), read)
            .await?;
        if wants_leftovers && !found.iter().any(|&(_, is_leftover, _)| is_leftover) {
            let rest = LEFTOVERS_REST + LEFTOVERS_REST_FACTOR * started.elapsed();
            self.adopted.leftovers_at = Some(started + rest);
        }
        found.sort_unstable();
        found.truncate(limit);
        Ok(Scan {
            version: found.first().map(|&(.., version)| version),
            rows: found.into_iter().map(|(row, ..)| row).collect(),
        })
    }

    /// At least the first `window` of the rows that can match, if an index gives them.
    pub(crate) async fn adopted_candidates(
        &mut self,
        layout: &Layout,
        search: &Search,
        span: Span,
        window: usize,
    ) -> Result<Option<Vec<RowId>>> {
        let statuses = search.statuses();
        let (table, mut conditions) = match layout.aggregate_conditions(&search.filter) {
            Some(conditions) => (layout.table_via("t", None), conditions),
            None if layout.unsent_index.is_none() || statuses.contains(&Status::Completed) => {
                return Ok(None);
            }
            None => {
                let mut conditions = Conditions::new(layout.dialect);
                let any = statuses
                    .iter()
                    .map(|&status| layout.may_have(status) + " OR ");
                conditions.add(format!("({}1 = 0)", any.collect::<String>()));
                (layout.by_sign("t"), conditions)
            }
        };
        let sorted = layout
            .dialect
            .integer(&format!("{} + 0", layout.of(&layout.id)));
        conditions.add(span.condition(&sorted));
        let start = format!("SELECT {sorted} FROM {table}");
        let end = format!("ORDER BY 1 {} LIMIT {window}", span.direction());
        let rows = self
            .connection
            .look_up(conditions.between(&start, &end), |row| row.int(0));
        rows.await.map(Some)
    }

    pub(crate) async fn adopted_keys_of(
        &mut self,
        layout: &Layout,
        ids: &[MessageId],
    ) -> Result<Vec<MessageKey>> {
        let mut rows: Vec<_> = ids.iter().flat_map(|&id| rows_behind(id)).collect();
        if let Some(column) = layout.column("message_id") {
            for chunk in ids.chunks(CHUNK / 4) {
                let sql = format!(
                    "SELECT {} FROM {} WHERE {} IN ({})",
                    layout.of(&layout.id),
                    layout.table_via("t", None),
                    layout.of(column),
                    list(chunk.iter().map(|&id| Layout::spellings(column, id)))
                );
                rows.extend(self.connection.fetch(sql, |row| row.int(0)).await?);
            }
        }
        let mut ids = ids.to_vec();
        ids.sort_unstable();
        let mut keys = self.message_keys(&rows).await?;
        keys.retain(|key| ids.binary_search(&key.id).is_ok());
        Ok(keys)
    }

    pub(crate) async fn adopted_aggregate(
        &mut self,
        kind: &str,
        id: &str,
        after_row: RowId,
        limit: usize,
    ) -> Result<Vec<Record>> {
        let search = Search::by(MessageFilter {
            aggregate_type: Some(kind.to_owned()),
            aggregate_id: Some(id.to_owned()),
            ..MessageFilter::default()
        });
        let (mut rows, mut rest) = (Vec::new(), Some(Span::all(true).past(after_row)));
        while let Some(span) = rest.filter(|_| rows.len() < limit) {
            let (found, reached) = self.search(&search, span, limit - rows.len()).await?;
            rows.extend(found);
            rest = reached.map(|row| span.past(row));
        }
        let mut found = self
            .messages(&rows, limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES)
            .await?;
        found.sort_by_key(|row| row.record.row);
        self.connection.close().await;
        Ok(found.into_iter().map(|row| row.record).collect())
    }
}
