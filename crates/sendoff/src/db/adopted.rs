//! What each database declares so that Sendoff can relay from a table that it did not create.
//!
//! Each database's folder fills in one [`AdoptedSql`], and `source::adopted` builds its statements
//! from these parts.

use super::{Dialect, mariadb, mysql, postgres, sqlite};
use crate::Table;
use crate::time::Micros;

/// Builds a piece of SQL around one name or expression.
type Template = fn(&str) -> String;

pub(crate) struct AdoptedSql {
    // The catalog. Each query is built from a table's unquoted name.
    /// Returns a row for each column, in order: its name, its type, whether it can be null, a text
    /// that may contain `auto_increment` or `on update`, its default, and its character set.
    pub select_columns: Template,
    /// Returns a row for each column of each usable index, in order: the index's name, the column's
    /// name, whether the index is unique, and the condition of a partial index.
    pub select_indexes: Template,
    /// Returns the text of each `CHECK`, or the whole `CREATE TABLE` unless `lists_checks` is set.
    pub select_checks: Template,
    pub lists_checks: bool,
    /// Whether a table can be in another schema than the connection's default.
    pub has_schemas: bool,
    /// Returns the table's storage engine, where a database has more than one.
    pub select_engine: Option<Template>,
    /// Returns a row if the table is partitioned, where a database has such tables.
    pub select_partitioning: Option<Template>,

    // Types.
    /// Classifies the types that are peculiar to this database. It receives the type's first word
    /// and the whole type, both in lower case.
    pub special_type: fn(&str, &str) -> Option<ColumnKind>,
    /// Without time types, a time is stored as text, and its column accepts any other value too.
    pub has_time_types: bool,
    /// Whether a time type that names no precision keeps milliseconds.
    pub plain_time_keeps_milliseconds: bool,
    /// Whether the usual collations ignore case.
    pub compares_without_case: bool,
    /// Whether a table has a row number, `rowid`, that the catalog does not list. No index may name it.
    pub has_implicit_rowid: bool,

    // Query plans.
    /// Follows a table's alias, and forces the index with the given quoted name.
    pub index_hint: Option<Template>,
    /// Whether every index ends with the table's primary key.
    pub indexes_end_with_primary_key: bool,
    /// Whether the best index for `IS NULL` is a partial one.
    pub prefers_partial_index: bool,
    /// Whether the scan should name the table twice, so that the database sorts what the index
    /// holds and reads no other row.
    pub scan_joins_table_again: bool,
    /// Whether the scan must compare the status as a range. With an equality, the planner could
    /// take the order from the primary key and ignore the status index.
    pub scan_needs_range: bool,
    /// Joins the outcomes table, as `s`, by row number. The arguments are that table with its
    /// alias, the row number, and a further condition.
    pub join_outcome: fn(&str, &str, &str) -> String,
    /// Deletes rows by number without a scan, which would wait for producers' open transactions.
    pub delete_rows: fn(&RowDeletion) -> String,

    // Expressions.
    /// Casts a value to Unicode text.
    pub as_text: Template,
    /// Casts a text or a value of the kind [`ColumnKind::Binary`] to bytes. The second argument is
    /// the value's kind.
    pub as_bytes: fn(&str, ColumnKind) -> String,
    /// Reads bytes as UTF-8 text, and never fails the statement.
    pub bytes_as_text: Template,
    /// The JSON text at a path of keys, or null if the document is invalid or has nothing there. The
    /// last argument names the function that the migration creates, once it exists.
    pub json_at: fn(document: &str, keys: &[String], function: Option<&str>) -> String,
    /// The text that a JSON value stands for: a string without its quotes, and null for `null`.
    pub unquote_json: Template,
    /// Whether a text is the number of a large object, where a database has those.
    pub is_large_object: Option<Template>,
    /// The collation under which a text equals only itself.
    pub exact_collation: &'static str,
    /// Casts a text to the type that message ids have in the side tables, so that their indexes apply.
    pub as_message_id: Template,
    /// Turns the column `word` into the text that a configuration would have for that value.
    pub value_as_text: fn(ColumnKind) -> &'static str,
    /// Whether a payload that is already Unicode text is read without a cast.
    pub reads_payload_uncast: bool,
    pub is_hex: Template,
    /// A number's hexadecimal digits, in lower case.
    pub to_hex: Template,
    pub concat: fn(&[String]) -> String,
    /// A time column in microseconds, as if its zone were UTC.
    pub stored_micros: fn(&str, ColumnKind) -> String,
    /// Whether a stored time ends with its own offset, which `stored_micros` has then applied.
    pub has_own_offset: Option<Template>,
    /// A value for a column of the kind [`ColumnKind::Instant`].
    pub instant_literal: fn(Micros) -> String,
    /// A random number of at most 56 bits.
    pub random_seed: &'static str,

    // The SQL that `adopt` and `doctor` print.
    /// Starts a `CREATE INDEX` that lets writers go on.
    pub create_index: &'static str,
    /// The same for a partitioned table.
    pub create_partitioned_index: &'static str,
    /// The type of an added time column.
    pub time_type: &'static str,
    /// `None` if the database cannot add an auto-increment column.
    pub row_numbering: Option<RowNumbering>,
    /// Adds a column for the time of sending, and fills it in every existing row. No producer can
    /// insert between the statements, or its row would count as sent too.
    pub add_sent_at: fn(&SentAtColumn) -> Vec<String>,
}

/// What a column's type can be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnKind {
    Integer,
    /// PostgreSQL's boolean. The other databases store booleans as integers.
    Boolean,
    Text,
    Enum,
    Json,
    Uuid,
    BinaryUuid,
    Binary,
    /// A date and a time of day, in the source's time zone.
    LocalTime,
    /// A time whose zone the database knows.
    Instant,
    Other,
}

/// The parts of a `DELETE` by row number. The names are quoted.
pub(crate) struct RowDeletion<'a> {
    pub table: &'a str,
    pub row_column: &'a str,
    pub row_index: &'a str,
    /// The row numbers, separated by commas.
    pub rows: &'a str,
    /// The condition that finds those rows.
    pub has_rows: &'a str,
}

pub(crate) struct RowNumbering {
    /// Follows the name of a new auto-increment column.
    pub column_definition: &'static str,
    /// Builds the statements that add the column to a partitioned table, whose unique indexes must
    /// include the partition key. The arguments are the quoted table and the column.
    pub add_to_partitioned: fn(&str, &str) -> String,
    /// Whether writers then need a right on the column's sequence.
    pub partitioned_needs_grant: bool,
    /// Adds that column, and then gives the unsent rows the next numbers before any producer can insert.
    pub add_and_renumber: fn(&Renumbering) -> String,
}

pub(crate) struct Renumbering<'a> {
    /// The table's quoted name.
    pub table: &'a str,
    pub row_column: &'a str,
    /// The statement that adds the row column.
    pub add_column: &'a str,
    /// The `WHERE` and `ORDER BY` that select the unsent rows, oldest first.
    pub unsent_in_order: &'a str,
}

pub(crate) struct SentAtColumn<'a> {
    /// The table's quoted name.
    pub table: &'a str,
    pub name: &'a str,
    pub index_name: &'a str,
    /// The columns of the index for unsent rows, with any condition.
    pub index: &'a str,
}

impl SentAtColumn<'_> {
    pub(super) fn alter_table(&self, clauses: [String; 2]) -> String {
        format!("ALTER TABLE {}\n  {};", self.table, clauses.join(",\n  "))
    }

    pub(super) fn create_index(&self) -> String {
        let (name, table, index) = (self.index_name, self.table, self.index);
        format!("CREATE INDEX {name} ON {table} {index};")
    }
}

/// A relay of an earlier format would give the same rows other ids, so the seed locks it out.
const OLDEST_SEED_READER: i64 = 2;

impl Dialect {
    pub(crate) fn adopted(self) -> &'static AdoptedSql {
        match self {
            Self::MySql => &mysql::adopted::SQL,
            Self::MariaDb => &mariadb::adopted::SQL,
            Self::Postgres => &postgres::adopted::SQL,
            Self::Sqlite => &sqlite::adopted::SQL,
        }
    }

    /// Stores the random seed that sets one database's derived message ids apart from another's.
    ///
    /// This statement must run before the first migration. A table that was migrated earlier gets no
    /// seed, because its receivers already know its ids. The database draws the number, since one
    /// printed migration may be applied to many databases.
    ///
    /// The seed is kept in `<table>_migrations`, as the `applied_at` of version 0. Every relay's
    /// user can already read that table, whereas a new table would need a new grant.
    pub(crate) fn draw_id_seed(self, table: &Table) -> String {
        let random = self.adopted().random_seed;
        let migrations = self.table_name(table, "_migrations");
        format!(
            "-- Version 0 holds a random number, from which this database's message ids are made.\n\
             INSERT INTO {migrations} (version, oldest_reader, applied_at)\n\
             SELECT 0, {OLDEST_SEED_READER}, {random}\n\
             FROM (SELECT COUNT(*) AS applied FROM {migrations}) earlier WHERE applied = 0"
        )
    }
}

// The forms that more than one database declares.

pub(super) fn plain_join(outcomes: &str, row: &str, condition: &str) -> String {
    format!("LEFT JOIN {outcomes} ON s.row_id = {row} AND {condition}")
}

pub(super) fn plain_delete(deletion: &RowDeletion) -> String {
    format!("DELETE FROM {} WHERE {}", deletion.table, deletion.has_rows)
}

pub(super) fn is_hex_by_trimming(digits: &str) -> String {
    format!("LTRIM({digits}, '0123456789abcdefABCDEF') = ''")
}

/// A path in the form that MySQL and SQLite share, as a literal.
pub(super) fn dollar_path(keys: &[String]) -> String {
    let steps: String = keys.iter().map(|key| format!(".\"{key}\"")).collect();
    format!("'${steps}'")
}

pub(super) fn concat_with_bars(parts: &[String]) -> String {
    format!("({})", parts.join(" || "))
}
