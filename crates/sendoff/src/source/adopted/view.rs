//! An adopted table `t` and its outcomes `s`, as one table `o` that has our own table's columns.
//! Its times are in microseconds.
//!
//! The table's own word says whether a row is sent. Of an unsent row, its outcome says whether
//! Sendoff has it in hand. If not it is pending, whatever the old worker had begun with it.

use std::time::SystemTime;

use super::Layout;
use crate::Status::{self, Completed, Failed, Pending, Processing};
use crate::db::Dialect;
use crate::db::dialect::{Access, list};
use crate::time::{self, Micros};

pub(super) const OUTCOMES: &str = "_outcomes";
const NO_OUTCOMES: &str = "(SELECT 0 AS row_id, '' AS message_id, '' AS status, 0 AS retry_count, 0 AS seen_at, \
                           0 AS processed_at, '' AS error, '' AS routed_to)";
const FAILED_BEFORE: &str = "it failed before Sendoff relayed this table";

impl Layout {
    /// The table under an alias. Only MySQL needs the index, and is sure to be able to use it.
    pub(super) fn table_via(&self, alias: &str, index: Option<&str>) -> String {
        let dialect = self.dialect;
        let hint = index.filter(|_| dialect.is_mysql());
        let hint = hint.map(|name| format!(" FORCE INDEX ({})", dialect.quote(name)));
        format!(
            "{} {alias}{}",
            dialect.quote(self.table.as_str()),
            hint.unwrap_or_default()
        )
    }

    pub(super) fn by_row(&self) -> String {
        self.table_via("t", Some(&self.row_index))
    }

    pub(super) fn by_sign(&self, alias: &str) -> String {
        self.table_via(
            alias,
            self.unsent_index.as_ref().map(|(name, _)| name.as_str()),
        )
    }

    /// The quoted name of the row number's column.
    pub fn row_column(&self) -> String {
        self.dialect.quote(&self.id.name)
    }

    fn outcomes_via(&self, alias: &str, access: Access) -> String {
        let name = format!("{}{OUTCOMES}", self.table);
        format!(
            "{} {alias} {}",
            self.dialect.quote(&name),
            self.dialect.access(&name, access)
        )
    }

    /// Joins the outcome that has a row's number, if it meets a condition.
    pub(super) fn join_outcome(&self, row: &str, condition: &str) -> String {
        let outcomes = self.outcomes_via("s", Access::Key);
        match self.dialect {
            _ if !self.has_outcomes => format!("LEFT JOIN {NO_OUTCOMES} s ON 1 = 0"),
            // The limit leaves it no other plan than a look-up for each row.
            Dialect::Postgres => {
                format!(
                    "LEFT JOIN LATERAL (SELECT * FROM {outcomes} WHERE s.row_id = {row} LIMIT 1) s ON {condition}"
                )
            }
            _ => format!("LEFT JOIN {outcomes} ON s.row_id = {row} AND {condition}"),
        }
    }

    /// Whether the table's own column gives a row one of these statuses.
    pub(super) fn says(&self, statuses: &[Status]) -> String {
        self.says_in(&self.of(&self.sign), statuses)
    }

    /// Likewise, where a statement has another name for that column.
    pub(super) fn says_in(&self, sign: &str, statuses: &[Status]) -> String {
        let Some(words) = &self.words else {
            return match (statuses.contains(&Pending), statuses.contains(&Completed)) {
                (true, true) => "1 = 1".into(),
                (true, false) => format!("{sign} IS NULL"),
                (false, true) => format!("{sign} IS NOT NULL"),
                (false, false) => "1 = 0".into(),
            };
        };
        let all = statuses.iter().flat_map(|&status| words.of(status));
        match list(all.map(|word| words.literal(word))) {
            none if none.is_empty() => "1 = 0".into(),
            all => format!("{sign} IN ({all})"),
        }
    }

    fn can_say_failed(&self) -> bool {
        self.words
            .as_ref()
            .is_some_and(|words| !words.of(Failed).is_empty())
    }

    /// Whether an outcome keeps an unsent row from being pending. Where the table can say that a
    /// row has failed, one that no longer says so has been reset.
    pub(super) fn is_in_hand(&self) -> &'static str {
        match self.can_say_failed() {
            true => "s.status = 'PROCESSING'",
            false => "s.status IN ('PROCESSING', 'FAILED')",
        }
    }

    /// What the table's own column must say for a row to have a status.
    pub(super) fn may_have(&self, status: Status) -> String {
        match status {
            Failed if self.can_say_failed() => self.says(&[Failed]),
            Completed => self.says(&[Completed]),
            Pending | Processing | Failed => self.says(&[Pending, Processing]),
        }
    }

    /// For finding rows by number. A row with a word of no status is not there.
    pub fn view(&self) -> String {
        // In a form that no index serves.
        let is_known = format!(
            "CASE WHEN {} THEN 1 ELSE 0 END = 1",
            self.says(&Status::ALL)
        );
        self.view_from(&self.by_row(), &is_known)
    }

    /// For finding the rows of one status. It may have others too.
    pub fn view_with(&self, status: Status) -> String {
        self.view_from(&self.by_sign("t"), &self.may_have(status))
    }

    /// The newest rows that Sendoff has finished since a time.
    pub fn view_since(&self, status: Status, since: Micros, limit: u64) -> String {
        let join = if self.dialect.is_mysql() {
            "STRAIGHT_JOIN"
        } else {
            "JOIN"
        };
        format!(
            "(SELECT id AS recent {} ORDER BY finished_at DESC LIMIT {limit}) r {join} {} ON o.id = r.recent",
            self.rows_with(status, Some(since)),
            self.view()
        )
    }

    /// A `FROM` that gives the `id` of each row with a status, roughly the oldest first.
    pub fn rows_with(&self, status: Status, finished_since: Option<Micros>) -> String {
        match finished_since {
            Some(since) => format!(
                "FROM (SELECT row_id AS id, processed_at AS finished_at FROM {} \
                 WHERE status = '{status}' AND processed_at > {since}) f",
                self.outcomes_via("s", Access::Index("by_status"))
            ),
            None if status == Completed || status == Failed && self.can_say_failed() => format!(
                "FROM (SELECT {} AS id FROM {} WHERE {}) f",
                self.of(&self.id),
                self.by_sign("t"),
                self.may_have(status)
            ),
            None => format!("FROM {} WHERE status = '{status}'", self.view_with(status)),
        }
    }

    fn view_from(&self, table: &str, condition: &str) -> String {
        let (row, message_id) = (self.of(&self.id), self.message_id());
        let join = self.join_outcome(&row, &format!("s.message_id = {message_id}"));
        let columns = self
            .view_columns()
            .map(|(name, value)| format!("{value} AS {name}"));
        format!(
            "(SELECT {row} AS id, {message_id} AS message_id, {} FROM {table} {join} WHERE {condition}) o",
            columns.join(", ")
        )
    }

    fn view_columns(&self) -> [(&'static str, String); 14] {
        let (no_text, no_number) = (self.as_text("NULL"), self.dialect.integer("NULL"));
        let text = |ours| {
            self.column(ours)
                .map_or(no_text.clone(), |c| format!("NULLIF({}, '')", self.text(c)))
        };
        let key =
            |ours, default: &str| self.exact(&format!("COALESCE({}, '{default}')", text(ours)));
        let number = |ours| {
            self.column(ours)
                .map_or(no_number.clone(), |c| self.dialect.integer(&self.of(c)))
        };
        let time = |ours| {
            self.column(ours)
                .map_or(no_number.clone(), |c| self.micros(c))
        };
        let (created_at, processed_at) = (time("created_at"), time("processed_at"));

        let (is_completed, is_in_hand) = (self.says(&[Completed]), self.is_in_hand());
        let is_failed = match self.can_say_failed() {
            true => self.says(&[Failed]),
            false => format!("NOT ({is_completed}) AND s.status = 'FAILED'"),
        };
        let error = format!(
            "COALESCE(s.error, {}, CASE WHEN {is_failed} THEN '{FAILED_BEFORE}' END)",
            text("error_message")
        );
        let now = time::from_system(SystemTime::now());
        [
            (
                "aggregate_type",
                key("aggregate_type", &self.aggregate_type),
            ),
            ("aggregate_id", key("aggregate_id", self.table.as_str())),
            ("event_type", key("event_type", "")),
            (
                "payload",
                self.column("payload")
                    .map_or(no_text.clone(), |c| self.payload(c)),
            ),
            ("idempotency_key", text("idempotency_key")),
            ("headers", format!("NULLIF({}, 'null')", text("headers"))),
            (
                "scheduled_at",
                self.column("scheduled_at")
                    .map_or(no_number.clone(), |c| self.scheduled_at(c)),
            ),
            (
                "max_retries",
                self.column("max_retries")
                    .map_or(no_number.clone(), |c| self.max_retries(c)),
            ),
            (
                "created_at",
                format!("COALESCE({created_at}, s.seen_at, {processed_at}, {now})"),
            ),
            (
                "status",
                format!(
                    "CASE WHEN {is_completed} THEN 'COMPLETED' WHEN {is_failed} THEN 'FAILED' \
                     WHEN {is_in_hand} THEN 'PROCESSING' ELSE 'PENDING' END"
                ),
            ),
            (
                "retry_count",
                format!("COALESCE({}, s.retry_count, 0)", number("retry_count")),
            ),
            (
                "processed_at",
                format!(
                    "CASE WHEN {is_completed} OR {is_failed} THEN COALESCE(s.processed_at, {processed_at}, {}, {created_at}) END",
                    time("updated_at")
                ),
            ),
            ("error_message", self.exact(&error)),
            ("routed_to", "s.routed_to".into()),
        ]
    }
}
