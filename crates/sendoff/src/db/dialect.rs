//! Picks a database's definition, and builds the pieces of SQL in which the databases differ.

use std::fmt::Write;

use sendoff_core::enqueue::Syntax;

use super::definition::{ArchiveSql, Capabilities, Definition, Fragments};
use super::{mariadb, mysql, postgres, sqlite};
use crate::time::Micros;

/// A database's variety of SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// MySQL 8.0.21 or later.
    MySql,
    /// MariaDB 10.11 or later.
    MariaDb,
    /// PostgreSQL 14 or later.
    Postgres,
    /// SQLite.
    Sqlite,
}

/// The index through which a statement must reach a table's rows.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// By the outbox's row number.
    Row,
    /// By a side table's primary key.
    Key,
    Index(&'static str),
}

impl Dialect {
    /// What this database declares in its folder.
    pub(crate) fn definition(self) -> &'static Definition {
        match self {
            Self::MySql => &mysql::DEFINITION,
            Self::MariaDb => &mariadb::DEFINITION,
            Self::Postgres => &postgres::DEFINITION,
            Self::Sqlite => &sqlite::DEFINITION,
        }
    }

    pub(crate) fn capabilities(self) -> &'static Capabilities {
        &self.definition().capabilities
    }

    pub(crate) fn archive(self) -> &'static ArchiveSql {
        &self.definition().archive
    }

    fn fragments(self) -> &'static Fragments {
        &self.definition().fragments
    }

    pub(crate) fn syntax(self) -> Syntax {
        self.definition().syntax
    }

    pub(crate) fn quote(self, name: &str) -> String {
        self.syntax().quote(name)
    }

    /// The end of a `SELECT` that locks its rows.
    pub(crate) fn for_update(self) -> &'static str {
        self.fragments().for_update
    }

    /// The end of a `SELECT` that locks its rows, and leaves out rows that are locked already.
    pub(crate) fn skip_locked(self) -> &'static str {
        self.fragments().skip_locked
    }

    /// A `JOIN` that reads its left side first, where the planner has to be told.
    pub(crate) fn ordered_join(self) -> &'static str {
        self.fragments().ordered_join
    }

    /// The message id in lower case, in the form that is cheapest to compare with a long list.
    pub(crate) fn lowercase_id(self) -> &'static str {
        self.fragments().lowercase_id
    }

    /// What follows the conditions of a `SELECT` by row number, so that it uses the primary key.
    pub(crate) fn by_primary_key(self, row_column: &str) -> String {
        (self.fragments().by_primary_key)(row_column)
    }

    /// The condition that finds rows of Sendoff's own outbox by a comma-separated list of row numbers,
    /// with one lookup for each.
    pub(crate) fn has_rows(self, quoted_table: &str, rows: &str) -> String {
        (self.fragments().has_rows)(quoted_table, rows)
    }

    /// The status column, in a form for which the planner will not use an index.
    pub(crate) fn unindexed_status(self) -> &'static str {
        self.fragments().unindexed_status
    }

    /// The name under which the catalog lists one of the indexes that a migration creates.
    pub(crate) fn index_name(self, table: &str, index: &str) -> String {
        (self.fragments().index_name)(table, index)
    }

    /// The index hint that follows a table's name.
    pub(crate) fn access(self, table: &str, access: Access) -> String {
        (self.fragments().access)(table, access)
    }

    /// The start of a `DELETE` by primary key.
    pub(crate) fn delete_from(self, quoted_table: &str) -> String {
        (self.fragments().delete_from)(quoted_table)
    }

    /// Deletes outbox rows by a comma-separated list of row numbers, on a database where a `DELETE`
    /// with a condition would scan.
    pub(crate) fn delete_by_join(self, quoted_table: &str, rows: &str) -> Option<String> {
        (self.fragments().delete_by_join).map(|delete| delete(quoted_table, rows))
    }

    /// The end of an `INSERT` that overwrites `columns` in a row with the same `key`.
    pub(crate) fn or_update(self, key: &str, columns: &str) -> String {
        (self.fragments().or_update)(key, columns)
    }

    /// The size of a column's value in bytes, or 0 for `NULL`.
    pub(crate) fn bytes(self, column: &str) -> String {
        (self.fragments().bytes)(column)
    }

    /// A column, in a form that the driver can read as text.
    pub(crate) fn text(self, column: &str) -> String {
        (self.fragments().text)(column)
    }

    /// A condition that a column contains a bound text, in which no character is a wildcard.
    pub(crate) fn contains(self, column: &str) -> String {
        (self.fragments().contains)(column)
    }

    /// Casts a number to a signed 64-bit integer.
    pub(crate) fn integer(self, number: &str) -> String {
        (self.fragments().integer)(number)
    }

    /// Compares an instant with a column whose time a producer wrote.
    pub(crate) fn compare_time(self, column: &str, comparison: &str, instant: Micros) -> String {
        match self.fragments().has_text_times {
            true => format!("{} {comparison} {instant}", self.micros(column)),
            false => format!("{column} {comparison} '{}'", self.time(instant)),
        }
    }

    /// The greater of two numbers. Citus refuses a `CASE` that reads the time in an `UPDATE`.
    pub(crate) fn greatest(self, a: &str, b: &str) -> String {
        format!("{}({a}, {b})", self.fragments().greatest)
    }

    /// The database's current time, in microseconds since 1970.
    pub(crate) fn now(self) -> String {
        self.micros(self.fragments().now)
    }

    /// Converts a date-time expression to microseconds since 1970.
    pub(crate) fn micros(self, time: &str) -> String {
        (self.fragments().micros)(time)
    }

    /// An instant as the text of a date-time literal, without the quotes.
    pub(crate) fn time(self, instant: Micros) -> String {
        self.syntax().time(crate::time::to_system(instant))
    }
}

/// Joins values with commas. They must be safe to write into SQL, as numbers are.
pub(crate) fn list<T: std::fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    join(values, "")
}

/// Like [`list`], with each value in single quotes. Nothing is escaped.
pub(crate) fn quoted_list<T: std::fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    join(values, "'")
}

fn join<T: std::fmt::Display>(values: impl IntoIterator<Item = T>, quote: &str) -> String {
    let mut text = String::new();
    for value in values {
        let comma = if text.is_empty() { "" } else { "," };
        let _ = write!(text, "{comma}{quote}{value}{quote}");
    }
    text
}

/// Assigns each of the comma-separated `columns` the expression that `value` returns for it.
pub(super) fn assignments(columns: &str, value: fn(&str) -> String) -> String {
    let assign = |column| format!("{column} = {}", value(column));
    let assignments: Vec<_> = columns.split(", ").map(assign).collect();
    assignments.join(", ")
}

pub(crate) fn nullable(value: Option<i64>) -> String {
    value.map_or_else(|| "NULL".into(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_query_of_the_set_up_is_one_statement() {
        for dialect in [Dialect::MySql, Dialect::MariaDb] {
            let set_up = dialect.definition().session.set_up;
            let queries = set_up(Duration::from_secs(4), Duration::from_secs(5));
            assert!(!queries.is_empty() && queries.iter().all(|sql| !sql.contains(';')));
        }
    }
}
