//! Everything that a database must declare in its folder.
//!
//! No field has a default, so the compiler lists whatever a new database still lacks.

use std::time::Duration;

use sendoff_core::enqueue::Syntax;

use super::migrate::MIGRATION_COUNT;
use super::{Access, Dialect};

pub(crate) struct Definition {
    /// The product's name, for messages to the user.
    pub name: &'static str,
    /// The oldest supported release, such as `[8, 0, 21]`.
    pub oldest_version: &'static [u32],
    /// Quoting, literals and the producer's statements, which `sendoff-core` declares.
    pub syntax: Syntax,
    pub capabilities: Capabilities,
    pub session: SessionSql,
    pub fragments: Fragments,
    pub schema: SchemaSql,
    pub archive: ArchiveSql,
    pub inbox: InboxSql,
}

/// The differences in behaviour that shared code must allow for.
pub(crate) struct Capabilities {
    /// A write transaction locks the whole database, and there are no row locks.
    pub has_one_writer: bool,
    /// `LISTEN` and `NOTIFY` can wake a relay.
    pub has_notify: bool,
    /// A locking statement waits for every row that it scans, even for a producer's uncommitted
    /// row that does not match.
    pub locks_scanned_rows: bool,
    /// Each entry of a unique index has a lock of its own, so a `DELETE` can deadlock with a
    /// producer that reuses a key.
    pub locks_index_entries: bool,
    /// Text can contain NUL. Without this, even a comparison with such a text is an error.
    pub text_can_hold_nul: bool,
    /// Sendoff's settings are made in each transaction, and end with it.
    pub has_transaction_settings: bool,
    /// After a cancelled call, sqlx can return a connection to its pool with a transaction open.
    pub needs_rollback_on_release: bool,
}

/// The statements that manage Sendoff's own connections and transactions.
///
/// `idle` is how long the server waits for a silent client before it releases the client's locks.
/// `lock_wait` is how long a statement waits for a lock.
pub(crate) struct SessionSql {
    /// Where databases share a driver, picks the dialect from the reply to `SELECT VERSION()`.
    pub dialect_of_version: Option<fn(version: &str) -> Dialect>,
    /// The statements that a new connection runs first, each as a query of its own.
    pub set_up: fn(idle: Duration, lock_wait: Duration) -> Vec<String>,
    pub begin: fn(idle: Duration, lock_wait: Duration) -> String,
    /// The text that goes before a statement outside a transaction.
    pub prelude: fn(lock_wait: Duration) -> String,
    /// Changes the wait for row locks, where there are any.
    pub set_lock_wait: Option<fn(lock_wait: Duration) -> String>,
    /// Sets the savepoint named `part`.
    pub savepoint: &'static str,
}

/// The pieces of ordinary statements. [`Dialect`] has a method for each, which explains it.
pub(crate) struct Fragments {
    pub for_update: &'static str,
    pub skip_locked: &'static str,
    /// A bound text as the value of a JSON column, and as the value of a column of bytes.
    pub bound_json: &'static str,
    pub bound_bytes: &'static str,
    pub ordered_join: &'static str,
    pub unindexed_status: &'static str,
    pub lowercase_id: &'static str,
    pub by_primary_key: fn(row_column: &str) -> String,
    pub has_rows: fn(quoted_table: &str, rows: &str) -> String,
    pub index_name: fn(table: &str, index: &str) -> String,
    pub access: fn(table: &str, access: Access) -> String,
    pub delete_from: fn(quoted_table: &str) -> String,
    pub delete_by_join: Option<fn(quoted_table: &str, rows: &str) -> String>,
    pub or_update: fn(key: &str, columns: &str) -> String,
    pub bytes: fn(column: &str) -> String,
    pub text: fn(column: &str) -> String,
    pub contains: fn(column: &str) -> String,
    pub integer: fn(number: &str) -> String,
    pub greatest: &'static str,
    pub now: &'static str,
    pub micros: fn(time: &str) -> String,
    /// Whether times are stored as text, in forms that do not compare correctly as they are.
    pub has_text_times: bool,
}

/// How the tables are created, and who may use them.
pub(crate) struct SchemaSql {
    /// One entry for each schema version, oldest first.
    pub migrations: [MigrationFiles; MIGRATION_COUNT],
    /// A lasting change to the database itself, made before a migration and outside a transaction.
    pub prepare: Option<&'static str>,
    /// A query that waits for the migration lock with this key, and returns 1 once it has the
    /// lock. `None` if beginning a transaction is enough to keep other migrations out.
    pub lock: Option<fn(key: i64) -> String>,
    /// How `GRANT` names a user. `None` for a database that is a file, and has no users.
    pub grantee: Option<fn(user: &str) -> String>,
}

/// The SQL files of one schema version. A part that the version does not change is empty.
pub(crate) struct MigrationFiles {
    pub outbox: &'static str,
    /// Replaces `outbox` for an adopted table, and must leave that table as it is.
    pub adopted: &'static str,
    /// Replaces it for a table that is read from the log.
    pub log: &'static str,
    pub side_tables: &'static str,
    /// Left out for an adopted table, because Sendoff cannot enqueue into one.
    pub schedules: &'static str,
}

/// The pieces of SQL for paging through the archive, and for restoring an adopted table's rows.
pub(crate) struct ArchiveSql {
    /// The column that numbers the archive's rows, in a native archive and in an adopted one.
    pub id_column: &'static str,
    /// Lists a table's generated columns, which an `INSERT` must leave out. `None` if the catalog's
    /// list of columns does not have them anyway.
    pub select_generated: Option<fn(in_catalog: &str) -> String>,
    /// What lets an `INSERT` set a column that is always numbered by the database.
    pub override_identity: &'static str,
}

/// The statements of a receiver's inbox.
pub(crate) struct InboxSql {
    /// Creates the tables, with `{table}` in place of the inbox's name.
    pub create: fn() -> String,
    pub locks: Option<InboxLocks>,
    /// Inserts `row`, which is a table, its columns and `VALUES`, unless the key exists already.
    pub insert_if_new: fn(row: &str) -> String,
    /// Deletes the rows that `selection` finds, which is a query from `FROM` to `LIMIT`.
    pub delete: fn(quoted_table: &str, selection: &str) -> String,
}

/// A table of fixed rows, `<inbox>_locks`, on which copies of one message wait for each other.
pub(crate) struct InboxLocks {
    pub row_count: i64,
    /// Locks the row for a consumer and a message id, which are bound in that order.
    pub lock: fn(quoted_table: &str) -> String,
}
