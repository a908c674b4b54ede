//! Joins an adopted table `t` to its outcomes `s`, as a derived table `o` that has the native
//! table's columns. The view's times are in microseconds.
//!
//! The table's marker column says whether a row has been sent. For an unsent row, its outcome says
//! whether Sendoff is working on it. If not, the row is pending, even if the old worker had begun it.

use std::time::SystemTime;

use super::Layout;
use super::column::Column;
use crate::Status::{self, Completed, Failed, Pending, Processing};
use crate::db::adopted::ColumnKind;
use crate::db::dialect::list;
use crate::db::{Access, Dialect};
use crate::error::{Error, ErrorKind, Result};
use crate::model::RowId;
use crate::source::MessageView;
use crate::source::reads;
use crate::time::{self, Micros};

pub(super) const OUTCOMES: &str = "_outcomes";
/// Takes the place of the outcomes table before the migration.
const NO_OUTCOMES: &str = "(SELECT 0 AS row_id, '' AS message_id, '' AS status, 0 AS retry_count, 0 AS seen_at, \
                           0 AS processed_at, '' AS error, '' AS routed_to)";
const FAILED_BEFORE: &str = "your previous worker marked this row as failed";

impl MessageView for Layout {
    fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Leaves out the rows whose status value belongs to no status, and those that the filter does not choose.
    fn by_row(&self) -> String {
        // The CASE keeps the planner from choosing the status index.
        let is_known = self.and_is_chosen(self.marker_is(&Status::ALL));
        let is_known = format!("CASE WHEN {is_known} THEN 1 ELSE 0 END = 1");
        self.derived_table(&self.table_by_row(), &is_known)
    }

    fn by_row_as_o(&self) -> String {
        self.by_row()
    }

    fn by_status(&self, status: Status) -> String {
        self.derived_table(&self.table_by_marker("t"), &self.marker_allows(status))
    }

    /// Includes only the rows that Sendoff finished, because only their times have an index.
    fn recently_finished(&self, status: Status, since: Micros, limit: u64) -> String {
        format!(
            "(SELECT id AS recent {} ORDER BY finished_at DESC LIMIT {limit}) r {} {} ON o.id = r.recent",
            self.rows_with(status, Some(since)),
            self.dialect.ordered_join(),
            self.by_row()
        )
    }

    fn rows_with(&self, status: Status, finished_since: Option<Micros>) -> String {
        match finished_since {
            Some(since) => format!(
                "FROM (SELECT row_id AS id, processed_at AS finished_at FROM {} \
                 WHERE status = '{status}' AND processed_at > {since}) f",
                self.outcomes_via(Access::Index("by_status"))
            ),
            // The marker alone decides these statuses, so the join is not needed.
            None if status == Completed || status == Failed && self.has_failed_value() => format!(
                "FROM (SELECT {} AS id FROM {} WHERE {}) f",
                self.row(),
                self.table_by_marker("t"),
                self.marker_allows(status)
            ),
            None => format!("FROM {} WHERE status = '{status}'", self.by_status(status)),
        }
    }

    /// The table's index provides roughly that order, and a sort would read every row.
    fn oldest_first(&self) -> &'static str {
        ""
    }

    fn row_column(&self) -> String {
        self.dialect.quote(&self.id.name)
    }

    fn row_column_name(&self) -> &str {
        &self.id.name
    }

    /// The column may be unsigned, which the driver would misread.
    fn selected_row(&self) -> String {
        self.dialect.integer("o.id")
    }

    fn update_payload(&self, row: RowId) -> Result<String> {
        let (column, fragments) = (
            &self.columns["payload"],
            &self.dialect.definition().fragments,
        );
        if !column.path.is_empty() {
            let text = format!(
                "cannot edit row {row}, because its payload is a field of the column {}; change it with SQL",
                column.name
            );
            return Err(Error::new(ErrorKind::IllegalChange, text));
        }
        let value = match column.kind {
            ColumnKind::Json => fragments.bound_json,
            ColumnKind::Binary => fragments.bound_bytes,
            _ => "?",
        };
        Ok(format!(
            "UPDATE {} SET {} = {value} WHERE {} = {row}",
            self.table_via("AS t", Some(&self.row_index)),
            self.dialect.quote(&column.name),
            self.row_column(),
        ))
    }

    fn micros(&self, time: &str) -> String {
        time.to_owned()
    }

    fn instant(&self, at: Micros) -> String {
        at.to_string()
    }

    fn compare_time(&self, column: &str, comparison: &str, at: Micros) -> String {
        format!("{column} {comparison} {at}")
    }
}

// The tables, and the conditions on their statuses.
impl Layout {
    /// The stored table under an alias, with a hint for an index where the database accepts one.
    pub fn table_via(&self, alias: &str, index: Option<&str>) -> String {
        let hint = index.zip(self.sql().index_hint);
        let hint = hint.map(|(name, hint)| hint(&self.dialect.quote(name)));
        let table = self.dialect.table_name(&self.table, "");
        format!("{table} {alias}{}", hint.unwrap_or_default())
    }

    pub fn table_by_row(&self) -> String {
        self.table_via("t", Some(&self.row_index))
    }

    pub fn table_by_marker(&self, alias: &str) -> String {
        let index = self.unsent_index.as_ref().map(|(name, _)| name.as_str());
        self.table_via(alias, index)
    }

    /// The row number in the table `t`.
    pub fn row(&self) -> String {
        self.qualified(&self.id)
    }

    /// The condition of an `UPDATE` or a `DELETE` of these rows.
    pub fn has_rows(&self, rows: &[RowId]) -> String {
        let column = self.row_column();
        reads::in_range_to_change(self.dialect, &column, rows)
            .unwrap_or_else(|| format!("{column} IN ({})", list(rows)))
    }

    fn outcomes_via(&self, access: Access) -> String {
        let name = self.table.stored_name(OUTCOMES);
        let hint = self.dialect.access(&name, access);
        format!(
            "{} s {hint}",
            self.dialect.table_name(&self.table, OUTCOMES)
        )
    }

    /// Joins the outcome that has a row's number, if that outcome meets a condition.
    pub fn join_outcome(&self, row: &str, condition: &str) -> String {
        match self.has_outcomes {
            true => (self.sql().join_outcome)(&self.outcomes_via(Access::Key), row, condition),
            false => format!("LEFT JOIN {NO_OUTCOMES} s ON 1 = 0"),
        }
    }

    /// The condition that the marker of the table `t` stands for one of these statuses.
    pub fn marker_is(&self, statuses: &[Status]) -> String {
        self.named_marker_is(&self.qualified(&self.marker), statuses)
    }

    /// The same condition, for a statement that has another name for the marker.
    pub fn named_marker_is(&self, marker: &str, statuses: &[Status]) -> String {
        let Some(values) = &self.status_values else {
            return match (statuses.contains(&Pending), statuses.contains(&Completed)) {
                (true, true) => "1 = 1".into(),
                (true, false) => format!("{marker} IS NULL"),
                (false, true) => format!("{marker} IS NOT NULL"),
                (false, false) => "1 = 0".into(),
            };
        };
        let all = statuses.iter().flat_map(|&status| values.of(status));
        match list(all.map(|value| values.literal(value))) {
            none if none.is_empty() => "1 = 0".into(),
            all => format!("{marker} IN ({all})"),
        }
    }

    /// The condition that a stored row must meet to have a status in the view.
    pub fn marker_allows(&self, status: Status) -> String {
        self.and_is_chosen(match status {
            Failed if self.has_failed_value() => self.marker_is(&[Failed]),
            Completed => self.marker_is(&[Completed]),
            Pending | Processing | Failed => self.marker_is(&[Pending, Processing]),
        })
    }

    fn has_failed_value(&self) -> bool {
        (self.status_values.as_ref()).is_some_and(|values| !values.of(Failed).is_empty())
    }

    /// The condition that an outcome keeps an unsent row from being pending. If the table has a
    /// value for failed rows, a failed row that no longer has that value has been reset by hand,
    /// and is pending again.
    pub fn is_tracked(&self) -> &'static str {
        match self.has_failed_value() {
            true => "s.status = 'PROCESSING'",
            false => "s.status IN ('PROCESSING', 'FAILED')",
        }
    }
}

// The view's columns.
impl Layout {
    pub fn derived_table(&self, table: &str, condition: &str) -> String {
        let (row, message_id) = (self.row(), self.message_id());
        let join = self.join_outcome(&row, &format!("s.message_id = {message_id}"));
        let columns = (self.view_columns()).map(|(name, value)| format!("{value} AS {name}"));
        format!(
            "(SELECT {row} AS id, {message_id} AS message_id, {} FROM {table} {join} WHERE {condition}) o",
            columns.join(", ")
        )
    }

    pub fn view_columns(&self) -> [(&'static str, String); 16] {
        // A role that has no column is a null of the right type.
        let text_or_null = |role, value: fn(&Self, &Column) -> String| match self.column(role) {
            Some(column) => value(self, column),
            None => (self.sql().as_text)("NULL"),
        };
        let number_or_null = |role, value: fn(&Self, &Column) -> String| match self.column(role) {
            Some(column) => value(self, column),
            None => self.dialect.integer("NULL"),
        };
        let text = |role| text_or_null(role, Self::text_unless_empty);
        let key = |role, default| {
            let default = self.dialect.literal(default);
            self.exact(&format!("COALESCE({}, {default})", text(role)))
        };
        let [created_at, processed_at, updated_at] = ["created_at", "processed_at", "updated_at"]
            .map(|role| number_or_null(role, Self::utc_micros));

        let (is_completed, is_tracked) = (self.marker_is(&[Completed]), self.is_tracked());
        let is_failed = match self.has_failed_value() {
            true => self.marker_is(&[Failed]),
            false => format!("NOT ({is_completed}) AND s.status = 'FAILED'"),
        };
        let status = format!(
            "CASE WHEN {is_completed} THEN 'COMPLETED' WHEN {is_failed} THEN 'FAILED' \
             WHEN {is_tracked} THEN 'PROCESSING' ELSE 'PENDING' END"
        );
        let finished_at = format!(
            "CASE WHEN {is_completed} OR {is_failed} THEN \
             COALESCE(s.processed_at, {processed_at}, {updated_at}, {created_at}) END"
        );
        let error = format!(
            "COALESCE(s.error, {}, CASE WHEN {is_failed} THEN '{FAILED_BEFORE}' END)",
            text("error_message")
        );
        let now = time::from_system(SystemTime::now());
        let created_at = format!("COALESCE({created_at}, s.seen_at, {processed_at}, {now})");
        let scheduled_at = number_or_null("scheduled_at", Self::scheduled_at);
        let max_retries = number_or_null("max_retries", Self::max_retries);
        let retries = number_or_null("retry_count", Self::integer);
        let aggregate_type = key("aggregate_type", self.aggregate_type.as_str());
        let [payload, content_type, payload_bytes] = self.payload_columns();
        [
            ("aggregate_type", aggregate_type),
            (
                "aggregate_id",
                key("aggregate_id", self.aggregate_id.as_str()),
            ),
            ("event_type", key("event_type", self.event_type.as_str())),
            ("payload", payload),
            ("content_type", content_type),
            ("payload_bytes", payload_bytes),
            ("idempotency_key", text("idempotency_key")),
            ("headers", format!("NULLIF({}, 'null')", text("headers"))),
            ("scheduled_at", scheduled_at),
            ("max_retries", max_retries),
            ("created_at", created_at),
            ("status", status),
            (
                "retry_count",
                format!("COALESCE({retries}, s.retry_count, 0)"),
            ),
            ("processed_at", finished_at),
            ("error_message", self.exact(&error)),
            ("routed_to", "s.routed_to".into()),
        ]
    }

    pub fn text(&self, column: &Column) -> String {
        let name = self.qualified(column);
        if column.kind != ColumnKind::BinaryUuid {
            return (self.sql().as_text)(&name);
        }
        let part = |(from, length)| format!("SUBSTR(LOWER(HEX({name})), {from}, {length})");
        let parts = [(1, 8), (9, 4), (13, 4), (17, 4), (21, 12)].map(part);
        format!("CONCAT({})", parts.join(", '-', "))
    }

    pub fn text_unless_empty(&self, column: &Column) -> String {
        format!("NULLIF({}, '')", self.text(column))
    }

    /// Makes a text equal only to itself, whatever its column's collation is.
    pub fn exact(&self, text: &str) -> String {
        let text = (self.sql().as_text)(text);
        format!("{text} COLLATE {}", self.sql().exact_collation)
    }

    fn integer(&self, column: &Column) -> String {
        self.dialect.integer(&self.qualified(column))
    }

    /// The limit is null where the producer chose none, so that the configured limit applies.
    fn max_retries(&self, column: &Column) -> String {
        match column.unset_max_retries() {
            Some(unset) => format!("NULLIF({}, {unset})", self.integer(column)),
            None => self.integer(column),
        }
    }
}
