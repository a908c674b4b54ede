//! Finds messages. One call looks at a bounded number of rows, whatever the filter.

use sendoff_core::{MessageId, limits};

use super::conditions::{Conditions, Search};
use crate::db::dialect::{list, quoted_list};
use crate::db::driver::Sql;
use crate::db::{Access, CHUNK};
use crate::error::Result;
use crate::model::{HEADER_TEXT_BYTES, MessageKey, RowId};
use crate::source::message_row::{message_key, message_row};
use crate::store::Session;
use crate::store::sql::SqlStore;
use crate::{Record, Status};

/// How many rows one call looks at: of those that an index gave, or of neighbours in the table.
const INDEXED_WINDOW: usize = 5_000;
const PLAIN_WINDOW: RowId = 25_000;
/// The most rows that one call sorts. To sort more at every call would be quadratic.
const MOST_SORTED: usize = 100_000;

/// The row numbers between two, without those, and the end to start from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub after: RowId,
    pub before: RowId,
    pub oldest_first: bool,
}

impl Span {
    pub fn all(oldest_first: bool) -> Self {
        Self {
            after: -RowId::MAX,
            before: RowId::MAX,
            oldest_first,
        }
    }

    /// What is left once a row has been passed.
    pub fn past(self, row: RowId) -> Self {
        match self.oldest_first {
            true => Self { after: row, ..self },
            false => Self {
                before: row,
                ..self
            },
        }
    }

    pub(crate) fn condition(self, column: &str) -> String {
        format!("{column} > {} AND {column} < {}", self.after, self.before)
    }

    pub(crate) fn direction(self) -> &'static str {
        if self.oldest_first { "ASC" } else { "DESC" }
    }
}

impl SqlStore {
    /// The first matches in a span, and the last row that was looked at unless that was all.
    pub async fn search(
        &mut self,
        search: &Search,
        span: Span,
        limit: usize,
    ) -> Result<(Vec<RowId>, Option<RowId>)> {
        self.fit().await?;
        let (ranges, reached) = match self.candidates(search, span).await? {
            Some(mut rows) => {
                rows.sort_unstable();
                rows.dedup();
                if !span.oldest_first {
                    rows.reverse();
                }
                rows.truncate(INDEXED_WINDOW);
                let ranges = rows
                    .chunks(CHUNK / 2)
                    .map(|rows| format!("o.id IN ({})", list(rows)));
                (ranges.collect(), rows.get(INDEXED_WINDOW - 1).copied())
            }
            None => self.plain_window(span).await?,
        };
        let mut found = Vec::new();
        for range in ranges {
            let mut conditions = self.conditions(search);
            conditions.add(range);
            // One more than is wanted tells whether there is another page.
            let end = format!("ORDER BY o.id {} LIMIT {}", span.direction(), limit + 1);
            found.extend(self.select_rows(Access::Row, &conditions, &end).await?);
            if found.len() > limit {
                found.truncate(limit);
                let last = found.last().copied();
                return Ok((found, last));
            }
        }
        Ok((found, reached))
    }

    async fn select_rows(
        &mut self,
        access: Access,
        conditions: &Conditions<'_>,
        end: &str,
    ) -> Result<Vec<RowId>> {
        // An adopted table's may be unsigned, which the driver would misread.
        let row = self
            .layout()
            .map_or("o.id".into(), |_| self.dialect().integer("o.id"));
        let start = format!("SELECT {row} FROM {}", self.outbox_via(access));
        self.connection
            .look_up(conditions.between(&start, end), |row| row.int(0))
            .await
    }

    async fn is_sortable(&mut self, access: Access, conditions: &Conditions<'_>) -> Result<bool> {
        let end = format!("LIMIT 1 OFFSET {MOST_SORTED}");
        Ok(self.select_rows(access, conditions, &end).await?.is_empty())
    }

    /// At least the first window of the rows that can match, if an index gives them.
    async fn candidates(&mut self, search: &Search, span: Span) -> Result<Option<Vec<RowId>>> {
        if let Some(mut rows) = search.rows.clone() {
            rows.retain(|&row| span.after < row && row < span.before);
            return Ok(Some(rows));
        }
        if let Some(layout) = self.fit().await? {
            return self
                .adopted_candidates(&layout, search, span, INDEXED_WINDOW)
                .await;
        }
        // The sum keeps PostgreSQL from walking the whole table to save itself a sort.
        let (sorted, direction) = ("o.id + 0", span.direction());
        let filter = &search.filter;
        if let Some(id) = &filter.aggregate_id {
            let row = if filter.aggregate_type.is_some() {
                "o.id"
            } else {
                sorted
            };
            let mut conditions = Conditions::new(self.dialect());
            conditions.add_equal("aggregate_id", Some(id));
            conditions.add_equal("aggregate_type", filter.aggregate_type.as_deref());
            let access = Access::Index("by_aggregate");
            if row == sorted && !self.is_sortable(access, &conditions).await? {
                return Ok(None);
            }
            conditions.add(span.condition(row));
            let end = format!("ORDER BY {row} {direction} LIMIT {INDEXED_WINDOW}");
            return self.select_rows(access, &conditions, &end).await.map(Some);
        }

        let statuses = search.statuses();
        if statuses.contains(&Status::Completed) {
            return Ok(None);
        }
        // In the order of a message's life, so that one that moves on meanwhile is seen.
        let (mut rows, access) = (Vec::new(), Access::Index("by_status"));
        for status in statuses {
            let mut conditions = Conditions::new(self.dialect());
            conditions.add(format!("o.status = '{status}'"));
            let order = if status.is_finished() {
                if !self.is_sortable(access, &conditions).await? {
                    return Ok(None);
                }
                conditions.add(span.condition(sorted));
                format!("{sorted} {direction}")
            } else {
                conditions.add(format!(
                    "o.processed_at IS NULL AND {}",
                    span.condition("o.id")
                ));
                format!("o.processed_at {direction}, o.id {direction}")
            };
            let end = format!("ORDER BY {order} LIMIT {INDEXED_WINDOW}");
            rows.extend(self.select_rows(access, &conditions, &end).await?);
        }
        Ok(Some(rows))
    }

    /// The condition for the first rows of a span, and the last number in it unless that is all.
    async fn plain_window(&mut self, span: Span) -> Result<(Vec<String>, Option<RowId>)> {
        let (outbox, id) = (self.name(""), self.row_column());
        let within = span.condition(&id);
        let sql = format!(
            "SELECT (SELECT MIN({id}) FROM {outbox} WHERE {within}), (SELECT MAX({id}) FROM {outbox} WHERE {within})"
        );
        let ends = self.connection.fetch(sql, |row| {
            Ok(row.optional_int(0)?.zip(row.optional_int(1)?))
        });
        let Some((mut low, mut high)) = ends.await?.pop().flatten() else {
            return Ok((Vec::new(), None));
        };
        let mut reached = None;
        if high.saturating_sub(low) > PLAIN_WINDOW {
            match span.oldest_first {
                true => high = *reached.insert(low + PLAIN_WINDOW),
                false => low = *reached.insert(high - PLAIN_WINDOW),
            }
        }
        Ok((vec![format!("o.id BETWEEN {low} AND {high}")], reached))
    }

    /// Those of the messages that exist.
    pub async fn keys_of(&mut self, ids: &[MessageId]) -> Result<Vec<MessageKey>> {
        if let Some(layout) = self.fit().await? {
            return self.adopted_keys_of(&layout, ids).await;
        }
        let mut found = Vec::new();
        for chunk in ids.chunks(CHUNK / 4) {
            let (outbox, ids) = (self.name(""), quoted_list(chunk));
            let sql = format!("SELECT id, message_id FROM {outbox} WHERE message_id IN ({ids})");
            found.extend(self.connection.fetch(sql, message_key).await?);
        }
        Ok(found)
    }

    pub async fn find_by_aggregate(
        mut self,
        kind: &str,
        id: &str,
        after_row: i64,
        limit: u32,
    ) -> Result<Vec<Record>> {
        if self.fit().await?.is_some() {
            return self
                .adopted_aggregate(kind, id, after_row, limit as usize)
                .await;
        }
        let text = format!(
            "SELECT {} FROM {} WHERE aggregate_id = ? AND aggregate_type = ? AND id > {after_row} ORDER BY id LIMIT {limit}",
            self.message_columns(limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES),
            self.via("", Access::Index("by_aggregate")),
        );
        // No key has a NUL, and PostgreSQL would refuse to compare one.
        if kind.contains('\0') || id.contains('\0') {
            return Ok(Vec::new());
        }
        self.begin().await?;
        let rows = self
            .connection
            .fetch(Sql::new(text, [Some(id), Some(kind)]), message_row)
            .await?;
        self.commit().await?;
        self.close().await;
        Ok(rows.into_iter().map(|row| row.record).collect())
    }
}
