//! What `doctor` and `adopt` say of a table that can be relayed from.

use super::Layout;
use super::column::{Column, Kind};
use super::layout::Order;
use super::zone::ObservedOffset;
use crate::Severity::{Advice, Warning};
use crate::db::Dialect;
use crate::db::driver::Row;
use crate::error::Result;
use crate::store::sql::SqlStore;
use crate::time::{HOUR, Micros, SECOND};
use crate::{Finding, Status};

const INDEXES: &str = "indexes";
pub(super) const SOURCE: &str = "source";
const NAME_THE_ZONE: &str =
    r#"set source.time_zone to the zone that it is written in, such as "Asia/Seoul""#;
/// More than a clock is ever off, and less than any zone.
const AHEAD: Micros = 15 * 60 * SECOND;

impl Layout {
    /// The columns of the best index for the unsent rows, and its condition.
    pub(super) fn best_index(&self) -> String {
        let (sign, row) = (self.dialect.quote(&self.sign.name), self.row_column());
        match self.dialect {
            // It ends every index with the row number, and refuses to be told so.
            Dialect::Sqlite if self.row_index == "PRIMARY" => format!("({sign})"),
            Dialect::Postgres if self.words.is_none() => format!("({row}) WHERE {sign} IS NULL"),
            _ => format!("({sign}, {row})"),
        }
    }

    fn create_index(&self, name: &str, columns: &str) -> String {
        let how = if self.dialect == Dialect::Postgres {
            " CONCURRENTLY"
        } else {
            ""
        };
        let table = &self.table;
        format!(
            "CREATE INDEX{how} {table}_{name} ON {} {columns}",
            self.dialect.quote(table.as_str())
        )
    }

    pub(super) fn advice(&self) -> Vec<Finding> {
        let (table, sign, row) = (&self.table, &self.sign.name, &self.id.name);
        let (mut findings, create) = (Vec::new(), self.create_index("unsent", &self.best_index()));
        match &self.unsent_index {
            None => findings.push(Finding::new(
                INDEXES,
                Warning,
                format!("{table} has no index on {sign}, so each look for unsent rows reads the whole table"),
                create,
            )),
            Some((_, Order::Other | Order::Time)) => findings.push(Finding::new(
                INDEXES,
                Advice,
                format!("{table} has no index on ({sign}, {row}), so a long queue is sorted at each look"),
                create,
            )),
            Some(_) => {}
        }
        match self.column("aggregate_id") {
            Some(column) if !self.has_aggregate_index => findings.push(Finding::new(
                INDEXES,
                Advice,
                format!(
                    "{table} has no index on {}, so a search by aggregate reads the whole table",
                    column.name
                ),
                self.create_index(
                    "by_aggregate",
                    &format!("({})", self.dialect.quote(&column.name)),
                ),
            )),
            Some(_) => {}
            None => findings.push(Finding::new(
                SOURCE,
                Advice,
                format!("{table} has no aggregate id, so a type's messages all go one at a time"),
                "set source.columns.aggregate_id, or `ordered = false` on the destinations",
            )),
        }
        if !self.id.is_numbered {
            findings.push(Finding::new(
                SOURCE,
                Warning,
                format!("messages go in the order of {row}, which the database does not assign"),
                "make sure that an aggregate's later message always has the higher number",
            ));
        }
        if self
            .column("message_id")
            .or(self.column("created_at"))
            .is_none()
        {
            findings.push(Finding::new(
                SOURCE,
                Advice,
                format!("message ids come from {row} alone, so they repeat if its numbers do"),
                "never restart the numbering, or add a created_at before the first run",
            ));
        }
        findings
    }
}

impl SqlStore {
    /// Some of the different values of a column, as text.
    pub(super) async fn values_of(&mut self, column: &Column) -> Result<Vec<Option<String>>> {
        self.values_in(column, "").await
    }

    /// Likewise, in the rows that meet a condition on the table `t` and its outcomes `s`.
    pub(super) async fn values_where(
        &mut self,
        layout: &Layout,
        column: &Column,
        condition: &str,
    ) -> Result<Vec<Option<String>>> {
        let join = layout.join_outcome(&layout.of(&layout.id), "1 = 1");
        let clauses = format!("{join} WHERE {condition}");
        self.values_in(column, &clauses).await
    }

    async fn values_in(&mut self, column: &Column, clauses: &str) -> Result<Vec<Option<String>>> {
        let dialect = self.dialect();
        let text = match column.kind {
            Kind::Boolean => "CAST(CAST(word AS integer) AS text)",
            _ if !dialect.is_mysql() => "CAST(word AS text)",
            Kind::Integer => "CAST(word + 0 AS CHAR)",
            _ => "word",
        };
        let sql = format!(
            "SELECT {text} FROM (SELECT DISTINCT t.{} AS word FROM {} t {clauses} LIMIT 50) words ORDER BY 1",
            dialect.quote(&column.name),
            self.name("")
        );
        let read = |row: &dyn Row| Ok(row.optional_text(0)?.map(str::to_owned));
        self.connection.fetch(sql, read).await
    }

    /// What the table's definition shows, and what its rows do.
    pub(crate) async fn adopted_findings(&mut self, layout: &Layout) -> Result<Vec<Finding>> {
        let (mut findings, table) = (layout.advice(), &layout.table);
        if let Some(words) = &layout.words {
            let is_mysql = layout.dialect.is_mysql();
            let is_known = |found: &str| {
                let mut known = Status::ALL.iter().flat_map(|&status| words.of(status));
                known.any(|word| word == found || is_mysql && word.eq_ignore_ascii_case(found))
            };
            let found = self.values_of(&words.column).await?;
            let unknown = found
                .iter()
                .filter(|word| !word.as_deref().is_some_and(is_known));
            let spell = |word: &Option<String>| {
                word.as_ref()
                    .map_or("NULL".into(), |word| format!("{word:?}"))
            };
            let unknown: Vec<_> = unknown.map(spell).collect();
            if !unknown.is_empty() {
                findings.push(Finding::new(
                    SOURCE,
                    Warning,
                    format!(
                        "rows of {table} whose {} is {} are neither sent nor shown",
                        words.column.name,
                        unknown.join(" or ")
                    ),
                    "add each word to the list of its status, under source.statuses",
                ));
            }
        }
        let observed = self.observed_offset(layout).await?;
        // A row that only seems to be new may be an older one from a zone further east.
        let is_wrong =
            |observed: &ObservedOffset| observed.offset < 0 && !observed.fits(&layout.zone);
        if let Some(observed) = observed.filter(is_wrong) {
            let text = format!(
                "the newest row of {table} was written at {}",
                observed.label()
            );
            findings.push(Finding::new(SOURCE, Warning, text, NAME_THE_ZONE));
        } else if let Some(created) = layout.column("created_at") {
            let ahead = format!(
                "{} - {} FROM {} ORDER BY {} DESC LIMIT 1",
                layout.micros(created),
                layout.dialect.now(),
                layout.by_row(),
                layout.of(&layout.id)
            );
            let ahead = self.number(&ahead).await?;
            if ahead > AHEAD {
                let hours = ahead as f64 / HOUR as f64;
                findings.push(Finding::new(
                    SOURCE,
                    Warning,
                    format!(
                        "the newest row of {table} seems to be created {hours:.1} hours from now"
                    ),
                    NAME_THE_ZONE,
                ));
            }
        }
        Ok(findings)
    }
}
