//! SQLite.

pub(crate) mod adopted;
#[cfg(feature = "sqlite")]
mod driver;

use sendoff_core::enqueue::Syntax;

use super::Access;
use super::definition::{
    ArchiveSql, Capabilities, Definition, Fragments, InboxSql, MigrationFiles, SchemaSql,
    SessionSql,
};
use super::dialect::assignments;

pub(super) const DEFINITION: Definition = Definition {
    name: "SQLite",
    // SQLite is compiled in, so it is never too old.
    oldest_version: &[],
    syntax: Syntax::Sqlite,
    capabilities: Capabilities {
        has_one_writer: true,
        has_notify: false,
        locks_scanned_rows: false,
        locks_index_entries: false,
        text_can_hold_nul: true,
        has_transaction_settings: false,
        needs_rollback_on_release: false,
    },
    session: SESSION,
    fragments: FRAGMENTS,
    schema: SCHEMA,
    archive: ARCHIVE,
    inbox: INBOX,
};

const SESSION: SessionSql = SessionSql {
    dialect_of_version: None,
    set_up: |_, lock_wait| vec![format!("PRAGMA busy_timeout = {}", lock_wait.as_millis())],
    begin: |_, _| "BEGIN IMMEDIATE".into(),
    prelude: |_| String::new(),
    set_lock_wait: None,
    savepoint: "SAVEPOINT part",
};

const FRAGMENTS: Fragments = Fragments {
    // A transaction has locked the whole file already.
    for_update: "",
    skip_locked: "",
    bound_json: "?",
    bound_bytes: "CAST(? AS BLOB)",
    ordered_join: "JOIN",
    unindexed_status: "status",
    lowercase_id: "LOWER(message_id)",
    by_primary_key: |_| String::new(),
    has_rows: |_, rows| format!("id IN ({rows})"),
    index_name: |table, index| format!("{table}_{index}"),
    access: |table, access| match access {
        Access::Row => "NOT INDEXED".into(),
        Access::Key => String::new(),
        Access::Index(name) => format!("INDEXED BY {table}_{name}"),
    },
    delete_from: |table| format!("DELETE FROM {table}"),
    delete_by_join: None,
    or_update: |key, columns| {
        let assignments = assignments(columns, |column| format!("excluded.{column}"));
        format!("ON CONFLICT ({key}) DO UPDATE SET {assignments}")
    },
    bytes: |column| format!("COALESCE(length(CAST({column} AS BLOB)), 0)"),
    text: str::to_owned,
    contains: |column| format!("INSTR({column}, ?) > 0"),
    integer: |number| format!("CAST({number} AS BIGINT)"),
    greatest: "MAX",
    now: "'now'",
    micros: |time| {
        format!("CAST(round((julianday({time}) - 2440587.5) * 86400000) AS INTEGER) * 1000")
    },
    has_text_times: true,
};

const SCHEMA: SchemaSql = SchemaSql {
    migrations: [
        MigrationFiles {
            outbox: include_str!("migrations/0001_outbox.sql"),
            adopted: include_str!("migrations/0001_adopted.sql"),
            log: "",
            side_tables: include_str!("migrations/0001_side_tables.sql"),
            schedules: include_str!("migrations/0001_schedules.sql"),
        },
        MigrationFiles {
            outbox: concat!(
                include_str!("migrations/0002_archive_native.sql"),
                "\n",
                include_str!("migrations/0002_outbox.sql")
            ),
            adopted: include_str!("migrations/0002_archive_adopted.sql"),
            log: "",
            side_tables: concat!(
                include_str!("migrations/0002_side_tables.sql"),
                "\n",
                include_str!("migrations/0002_archive.sql"),
            ),
            schedules: include_str!("migrations/0002_schedules.sql"),
        },
    ],
    // The write-ahead log lets readers and the one writer work at the same time.
    prepare: Some("PRAGMA journal_mode = WAL"),
    lock: None,
    grantee: None,
};

const ARCHIVE: ArchiveSql = ArchiveSql {
    // An adopted table can have a column of its own named `rowid`.
    id_column: "_rowid_",
    select_generated: None,
    override_identity: "",
};

const INBOX: InboxSql = InboxSql {
    create: || include_str!("inbox.sql").into(),
    locks: None,
    insert_if_new: |row| format!("INSERT INTO {row} ON CONFLICT (consumer, message_id) DO NOTHING"),
    delete: |table, selection| {
        format!("DELETE FROM {table} WHERE rowid IN (SELECT rowid {selection})")
    },
};
