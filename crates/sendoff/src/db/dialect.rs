//! The pieces of SQL in which the databases differ.

use std::fmt::Write;
use std::time::Duration;

use sendoff_core::enqueue::Syntax;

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

/// An outbox swings between empty and huge, so its statistics mislead the planner. Every
/// statement of the relay has an index made for it, and these leave no other choice.
const POSTGRES_PLANS: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off;";

/// How a statement must reach a table's rows.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// By the outbox's row number.
    Row,
    /// By a side table's primary key.
    Key,
    Index(&'static str),
}

impl Dialect {
    pub(crate) fn is_mysql(self) -> bool {
        matches!(self, Self::MySql | Self::MariaDb)
    }

    pub(crate) fn syntax(self) -> Syntax {
        match self {
            Self::MySql | Self::MariaDb => Syntax::MySql,
            Self::Postgres => Syntax::Postgres,
            Self::Sqlite => Syntax::Sqlite,
        }
    }

    pub(crate) fn quote(self, name: &str) -> String {
        self.syntax().quote(name)
    }

    /// Numbers the `?`s where the database needs that.
    #[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
    pub(crate) fn placeholders(self, text: String) -> String {
        if self != Self::Postgres || !text.contains('?') {
            return text;
        }
        let mut numbered = String::with_capacity(text.len() * 2);
        for (number, part) in text.split('?').enumerate() {
            if number > 0 {
                let _ = write!(numbered, "${number}");
            }
            numbered.push_str(part);
        }
        numbered
    }

    /// What a connection of our own runs first. `idle` ends a frozen client's transaction.
    /// PostgreSQL has its settings in each transaction, so that none leaks through a pooler.
    /// Each is a query of its own, because ProxySQL refuses two `SET`s in one.
    pub(crate) fn set_up(self, idle: Duration, wait: Duration) -> Vec<String> {
        let seconds = |time: Duration| time.as_millis().div_ceil(1000);
        let (idle_seconds, wait_seconds) = (seconds(idle), seconds(wait));
        let isolation = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED".to_owned();
        // A server's guards against careless people would refuse our writes, or cut our reads short.
        let session = format!(
            "SET SESSION autocommit = 1, wait_timeout = {idle_seconds}, net_read_timeout = {idle_seconds}, \
             net_write_timeout = {idle_seconds}, innodb_lock_wait_timeout = {wait_seconds}, \
             lock_wait_timeout = {wait_seconds}, sql_safe_updates = 0, sql_big_selects = 1, \
             sql_select_limit = {}",
            u64::MAX
        );
        match self {
            Self::MySql => vec![isolation, session],
            // Or it turns a list of 1,000 ids into a join, and scans whatever the hint says.
            Self::MariaDb => vec![
                isolation,
                session + ", in_predicate_conversion_threshold = 0",
            ],
            Self::Postgres => Vec::new(),
            Self::Sqlite => vec![format!("PRAGMA busy_timeout = {}", wait.as_millis())],
        }
    }

    pub(crate) fn begin(self, idle: Duration, wait: Duration) -> String {
        match self {
            Self::MySql | Self::MariaDb => "START TRANSACTION".into(),
            Self::Postgres => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; {} SET LOCAL idle_in_transaction_session_timeout = {}",
                self.prelude(wait),
                idle.as_millis()
            ),
            Self::Sqlite => "BEGIN IMMEDIATE".into(),
        }
    }

    /// What goes before a statement that runs outside a transaction. PostgreSQL would go on
    /// waiting for a lock after its client has left, and each new try would take a connection.
    pub(crate) fn prelude(self, wait: Duration) -> String {
        match self {
            Self::Postgres => format!(
                "{POSTGRES_PLANS} SET LOCAL lock_timeout = {};",
                wait.as_millis()
            ),
            _ => String::new(),
        }
    }

    /// SQLite's transactions lock the whole file already.
    pub(crate) fn for_update(self) -> &'static str {
        if self == Self::Sqlite {
            ""
        } else {
            "FOR UPDATE"
        }
    }

    pub(crate) fn skip_locked(self) -> &'static str {
        if self == Self::Sqlite {
            ""
        } else {
            "FOR UPDATE SKIP LOCKED"
        }
    }

    /// Follows a table's name. Without it MySQL scans a small table, and so waits on the
    /// application's open transactions.
    pub(crate) fn access(self, table: &str, access: Access) -> String {
        match (self, access) {
            (Self::MySql | Self::MariaDb, Access::Row | Access::Key) => {
                "FORCE INDEX (PRIMARY)".into()
            }
            (Self::MySql | Self::MariaDb, Access::Index(name)) => format!("FORCE INDEX ({name})"),
            (Self::Sqlite, Access::Row) => "NOT INDEXED".into(),
            (Self::Sqlite, Access::Index(name)) => format!("INDEXED BY {table}_{name}"),
            (Self::Sqlite, Access::Key) | (Self::Postgres, _) => String::new(),
        }
    }

    /// The status, in a form that no index serves. PostgreSQL has no hints, and when its
    /// statistics have only finished rows it would go through all the unfinished ones.
    pub(crate) fn unindexed_status(self) -> &'static str {
        if self == Self::Postgres {
            "status || ''"
        } else {
            "status"
        }
    }

    /// The start of a `DELETE` by primary key.
    pub(crate) fn delete_from(self, table: &str) -> String {
        let quoted = self.quote(table);
        match self {
            Self::MySql => format!("DELETE /*+ INDEX({quoted} PRIMARY) */ FROM {quoted}"),
            Self::MariaDb => format!("DELETE {quoted} FROM {quoted} FORCE INDEX (PRIMARY)"),
            Self::Postgres | Self::Sqlite => format!("DELETE FROM {quoted}"),
        }
    }

    /// Deletes outbox rows by a list of numbers. MariaDB scans a small table for a plain list,
    /// whatever the hint says.
    pub(crate) fn delete_rows(self, table: &str, rows: &str) -> String {
        match self {
            Self::MariaDb => format!(
                "DELETE o FROM JSON_TABLE('[{rows}]', '$[*]' COLUMNS (id BIGINT PATH '$')) j \
                 STRAIGHT_JOIN {} o FORCE INDEX (PRIMARY) ON o.id = j.id",
                self.quote(table)
            ),
            _ => format!("{} WHERE id IN ({rows})", self.delete_from(table)),
        }
    }

    /// The end of an `INSERT` that overwrites `columns` in a row with the same `key`.
    pub(crate) fn or_update(self, key: &str, columns: &str) -> String {
        let assign = |column: &str| match self {
            Self::MySql | Self::MariaDb => format!("{column} = VALUES({column})"),
            Self::Postgres | Self::Sqlite => format!("{column} = excluded.{column}"),
        };
        let assignments = columns
            .split(", ")
            .map(assign)
            .collect::<Vec<_>>()
            .join(", ");
        match self {
            Self::MySql | Self::MariaDb => format!("ON DUPLICATE KEY UPDATE {assignments}"),
            Self::Postgres | Self::Sqlite => {
                format!("ON CONFLICT ({key}) DO UPDATE SET {assignments}")
            }
        }
    }

    pub(crate) fn bytes(self, column: &str) -> String {
        match self {
            Self::MySql | Self::MariaDb => format!("COALESCE(LENGTH({column}), 0)"),
            Self::Postgres => format!("COALESCE(octet_length(CAST({column} AS text)), 0)"),
            Self::Sqlite => format!("COALESCE(length(CAST({column} AS BLOB)), 0)"),
        }
    }

    pub(crate) fn text(self, column: &str) -> String {
        if self == Self::Postgres {
            format!("CAST({column} AS text)")
        } else {
            column.into()
        }
    }

    /// Whether a column contains a bound text, in which no character is special.
    pub(crate) fn contains(self, column: &str) -> String {
        let function = if self == Self::Postgres {
            "strpos"
        } else {
            "INSTR"
        };
        format!("{function}({column}, ?) > 0")
    }

    pub(crate) fn integer(self, number: &str) -> String {
        let kind = if self.is_mysql() { "SIGNED" } else { "BIGINT" };
        format!("CAST({number} AS {kind})")
    }

    /// Compares a producer's time, which on SQLite is text in one of several forms.
    pub(crate) fn compare_time(self, column: &str, comparison: &str, instant: Micros) -> String {
        match self {
            Self::Sqlite => format!("{} {comparison} {instant}", self.micros(column)),
            _ => format!("{column} {comparison} '{}'", self.time(instant)),
        }
    }

    /// The database's present, in microseconds.
    pub(crate) fn now(self) -> String {
        self.micros(match self {
            Self::MySql | Self::MariaDb => "UTC_TIMESTAMP(6)",
            Self::Postgres => "clock_timestamp()",
            Self::Sqlite => "'now'",
        })
    }

    /// A date-time expression in microseconds.
    pub(crate) fn micros(self, time: &str) -> String {
        match self {
            Self::MySql | Self::MariaDb => {
                format!("TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', {time})")
            }
            Self::Postgres => format!("CAST(EXTRACT(EPOCH FROM {time}) * 1000000 AS bigint)"),
            Self::Sqlite => {
                format!("CAST(round((julianday({time}) - 2440587.5) * 86400000) AS INTEGER) * 1000")
            }
        }
    }

    /// An instant as the text of a date-time.
    pub(crate) fn time(self, instant: Micros) -> String {
        self.syntax().time(crate::time::to_system(instant))
    }
}

/// Values that are safe to write into SQL, separated by commas.
pub(crate) fn list<T: std::fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    join(values, "")
}

/// Likewise, each in single quotes.
pub(crate) fn quoted_list<T: std::fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    join(values, "'")
}

fn join<T: std::fmt::Display>(values: impl IntoIterator<Item = T>, mark: &str) -> String {
    let mut text = String::new();
    for value in values {
        let comma = if text.is_empty() { "" } else { "," };
        let _ = write!(text, "{comma}{mark}{value}{mark}");
    }
    text
}

pub(crate) fn nullable(value: Option<i64>) -> String {
    value.map_or_else(|| "NULL".into(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_query_of_the_set_up_is_one_statement() {
        for dialect in [Dialect::MySql, Dialect::MariaDb] {
            let queries = dialect.set_up(Duration::from_secs(4), Duration::from_secs(5));
            assert!(!queries.is_empty() && queries.iter().all(|sql| !sql.contains(';')));
        }
    }
}
