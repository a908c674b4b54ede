//! PostgreSQL.

pub(crate) mod adopted;
pub(super) mod checks;
#[cfg(feature = "postgres")]
mod driver;

use std::time::Duration;

use sendoff_core::enqueue::Syntax;

use super::definition::{
    ArchiveSql, Capabilities, Definition, Fragments, InboxSql, MigrationFiles, SchemaSql,
    SessionSql,
};
use super::dialect::assignments;

pub(super) const DEFINITION: Definition = Definition {
    name: "PostgreSQL",
    oldest_version: &[14],
    syntax: Syntax::Postgres,
    capabilities: Capabilities {
        has_one_writer: false,
        has_notify: true,
        locks_scanned_rows: false,
        locks_index_entries: false,
        text_can_hold_nul: false,
        has_transaction_settings: true,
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
    // Every setting is local to a transaction, so that none leaks to another client of a pooler.
    set_up: |_, _| Vec::new(),
    begin: |idle, lock_wait| {
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {} SET LOCAL idle_in_transaction_session_timeout = {}",
            prelude(lock_wait),
            idle.as_millis()
        )
    },
    prelude,
    set_lock_wait: Some(|wait| format!("SET LOCAL lock_timeout = {}", wait.as_millis())),
    // A deferred constraint would otherwise fail the commit, when the row is no longer known.
    savepoint: "SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT part",
};

/// An outbox swings between empty and huge, so its statistics mislead the planner. Each of the
/// relay's statements has an index made for it, and these settings rule out most other plans.
///
/// Without the timeout, the server would go on waiting for a lock after its client had left, and
/// each retry would use up another connection. The driver reads bytes only in hexadecimal.
fn prelude(lock_wait: Duration) -> String {
    format!(
        "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; \
         SET LOCAL enable_sort = off; SET LOCAL jit = off; SET LOCAL bytea_output = hex; \
         SET LOCAL lock_timeout = {};",
        lock_wait.as_millis()
    )
}

const FRAGMENTS: Fragments = Fragments {
    for_update: "FOR UPDATE",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    bound_json: "CAST(? AS json)",
    bound_bytes: "convert_to(?, 'UTF8')",
    ordered_join: "JOIN",
    // When the statistics show only finished rows, the planner would choose the status index, and
    // read every unfinished row. PostgreSQL has no hints to prevent that.
    unindexed_status: "status || ''",
    lowercase_id: "LOWER(message_id)",
    // When the statistics show a nearly empty table, the planner may look for row numbers in an index
    // that only ends in them, and read all of that index for each number. With sorting turned off,
    // only the primary key gives this order.
    by_primary_key: |column| format!("ORDER BY {column}"),
    has_rows,
    index_name: |table, index| format!("{table}_{index}"),
    access: |_, _| String::new(),
    delete_from: |table| format!("DELETE FROM {table}"),
    delete_by_join: None,
    or_update: |key, columns| {
        let assignments = assignments(columns, |column| format!("excluded.{column}"));
        format!("ON CONFLICT ({key}) DO UPDATE SET {assignments}")
    },
    bytes: |column| format!("COALESCE(octet_length(CAST({column} AS text)), 0)"),
    text: |column| format!("CAST({column} AS text)"),
    contains: |column| format!("strpos({column}, ?) > 0"),
    integer: |number| format!("CAST({number} AS BIGINT)"),
    greatest: "GREATEST",
    // Citus refuses `clock_timestamp()` in an UPDATE or a DELETE, because it is volatile.
    now: "statement_timestamp()",
    micros: |time| format!("CAST(EXTRACT(EPOCH FROM {time}) * 1000000 AS bigint)"),
    has_text_times: false,
};

/// An `UPDATE` or a `DELETE` cannot ask for an order, so it goes by the message id, which is in one
/// index only.
fn has_rows(table: &str, rows: &str) -> String {
    let order = (FRAGMENTS.by_primary_key)("id");
    format!("message_id = ANY (ARRAY(SELECT message_id FROM {table} WHERE id IN ({rows}) {order}))")
}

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
            adopted: concat!(
                include_str!("migrations/0002_archive_adopted.sql"),
                "\n",
                include_str!("migrations/0002_json_paths.sql")
            ),
            log: concat!(
                include_str!("migrations/0002_log.sql"),
                "\n",
                include_str!("migrations/0002_archive_native.sql")
            ),
            side_tables: concat!(
                include_str!("migrations/0002_side_tables.sql"),
                "\n",
                include_str!("migrations/0002_archive.sql"),
            ),
            schedules: include_str!("migrations/0002_schedules.sql"),
        },
    ],
    prepare: None,
    lock: Some(|key| format!("SELECT 1 FROM pg_advisory_xact_lock({key})")),
    grantee: Some(|user| Syntax::Postgres.quote(user)),
};

const ARCHIVE: ArchiveSql = ArchiveSql {
    id_column: "archive_id",
    select_generated: Some(|table| {
        format!(
            "SELECT CAST(attname AS text) FROM pg_attribute \
             WHERE attrelid = {table} AND attgenerated <> ''"
        )
    }),
    override_identity: "OVERRIDING SYSTEM VALUE",
};

const INBOX: InboxSql = InboxSql {
    create: || include_str!("inbox.sql").into(),
    locks: None,
    insert_if_new: |row| format!("INSERT INTO {row} ON CONFLICT (consumer, message_id) DO NOTHING"),
    delete: |table, selection| {
        format!(
            "DELETE FROM {table} \
             WHERE ctid = ANY (ARRAY(SELECT ctid {selection} FOR UPDATE SKIP LOCKED))"
        )
    },
};
