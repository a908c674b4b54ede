//! MySQL. MariaDB shares its driver, its checks and most of its SQL.

pub(crate) mod adopted;
pub(super) mod checks;
pub(super) mod cluster;
#[cfg(feature = "mysql")]
mod driver;
pub(crate) mod write_times;

use std::time::Duration;

use sendoff_core::enqueue::Syntax;

use super::definition::{
    ArchiveSql, Capabilities, Definition, Fragments, InboxLocks, InboxSql, MigrationFiles,
    SchemaSql, SessionSql,
};
use super::dialect::assignments;
use super::{Access, Dialect};

pub(super) const DEFINITION: Definition = Definition {
    name: "MySQL",
    oldest_version: &[8, 0, 21],
    syntax: Syntax::MySql,
    capabilities: Capabilities {
        has_one_writer: false,
        has_notify: false,
        locks_scanned_rows: true,
        locks_index_entries: true,
        text_can_hold_nul: true,
        has_transaction_settings: false,
        needs_rollback_on_release: true,
    },
    session: SESSION,
    fragments: FRAGMENTS,
    schema: SCHEMA,
    archive: ARCHIVE,
    inbox: INBOX,
};

pub(super) const SESSION: SessionSql = SessionSql {
    dialect_of_version: Some(|version| match version.contains("MariaDB") {
        true => Dialect::MariaDb,
        false => Dialect::MySql,
    }),
    set_up: |idle, lock_wait| set_up(idle, lock_wait, ""),
    begin: |_, _| "START TRANSACTION".into(),
    prelude: |_| String::new(),
    set_lock_wait: Some(|wait| format!("SET SESSION innodb_lock_wait_timeout = {}", seconds(wait))),
    savepoint: "SAVEPOINT part",
};

/// Returns two queries, because ProxySQL refuses two `SET` statements in one.
///
/// The `sql_` settings switch off a server's guards against careless users, which would refuse
/// Sendoff's writes or cut its reads short.
pub(super) fn set_up(idle: Duration, lock_wait: Duration, more_settings: &str) -> Vec<String> {
    let (idle, lock_wait) = (seconds(idle), seconds(lock_wait));
    let isolation = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED".to_owned();
    let settings = format!(
        "SET SESSION autocommit = 1, wait_timeout = {idle}, net_read_timeout = {idle}, \
         net_write_timeout = {idle}, innodb_lock_wait_timeout = {lock_wait}, \
         lock_wait_timeout = {lock_wait}, sql_safe_updates = 0, sql_big_selects = 1, \
         sql_select_limit = {}{more_settings}",
        u64::MAX
    );
    vec![isolation, settings]
}

fn seconds(time: Duration) -> u128 {
    time.as_millis().div_ceil(1000)
}

pub(super) const FRAGMENTS: Fragments = Fragments {
    for_update: "FOR UPDATE",
    skip_locked: "FOR UPDATE SKIP LOCKED",
    bound_json: "?",
    bound_bytes: "?",
    ordered_join: "STRAIGHT_JOIN",
    unindexed_status: "status",
    // Bytes are compared without a collation, and the list needs no change of character set.
    lowercase_id: "CAST(LOWER(message_id) AS BINARY)",
    by_primary_key: |_| String::new(),
    has_rows: |_, rows| format!("id IN ({rows})"),
    index_name: |_, index| index.to_owned(),
    // Without a hint MySQL scans a small table, and so waits for the application's transactions.
    access: |_, access| match access {
        Access::Row | Access::Key => "FORCE INDEX (PRIMARY)".into(),
        Access::Index(name) => format!("FORCE INDEX ({name})"),
    },
    delete_from,
    delete_by_join: None,
    or_update: |_, columns| {
        let assignments = assignments(columns, |column| format!("VALUES({column})"));
        format!("ON DUPLICATE KEY UPDATE {assignments}")
    },
    bytes: |column| format!("COALESCE(LENGTH({column}), 0)"),
    text: str::to_owned,
    contains: |column| format!("INSTR({column}, ?) > 0"),
    integer: |number| format!("CAST({number} AS SIGNED)"),
    greatest: "GREATEST",
    now: "UTC_TIMESTAMP(6)",
    micros: |time| format!("TIMESTAMPDIFF(MICROSECOND, DATE '1970-01-01', {time})"),
    has_text_times: false,
};

fn delete_from(table: &str) -> String {
    format!("DELETE /*+ INDEX(t PRIMARY) */ FROM {table} t")
}

pub(super) const SCHEMA: SchemaSql = SchemaSql {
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
            log: include_str!("migrations/0002_log.sql"),
            side_tables: concat!(
                include_str!("migrations/0002_side_tables.sql"),
                "\n",
                include_str!("migrations/0002_archive.sql"),
            ),
            schedules: include_str!("migrations/0002_schedules.sql"),
        },
    ],
    prepare: None,
    // This lock lasts until the connection ends. Its name is global to the server.
    lock: Some(|key| {
        format!("SELECT GET_LOCK(CONCAT('sendoff ', CRC32(DATABASE()), ' {key}'), 500)")
    }),
    grantee: Some(|user| {
        let (name, host) = user.rsplit_once('@').unwrap_or((user, "%"));
        [name, host].map(|part| Syntax::MySql.quote(part)).join("@")
    }),
};

const ARCHIVE: ArchiveSql = ArchiveSql {
    id_column: "archive_id",
    select_generated: Some(|table| {
        format!(
            "SELECT column_name FROM information_schema.columns \
             WHERE {table} AND generation_expression <> ''"
        )
    }),
    override_identity: "",
};

const LOCK_ROWS: i64 = 10_000;

pub(super) const INBOX: InboxSql = InboxSql {
    create: || include_str!("inbox.sql").into(),
    // Copies of a message must not wait on each other's new row. If that row is rolled back,
    // InnoDB gives every waiter a lock on the gap, so they deadlock, and the survivor blocks other
    // messages. They wait instead on a row that always exists.
    locks: Some(InboxLocks {
        row_count: LOCK_ROWS,
        lock: |locks| {
            format!(
                "SELECT slot FROM {locks} WHERE slot = CRC32(CONCAT(?, ?)) % {LOCK_ROWS} FOR UPDATE"
            )
        },
    }),
    insert_if_new: |row| format!("INSERT IGNORE INTO {row}"),
    delete: |_, selection| format!("DELETE {selection}"),
};
