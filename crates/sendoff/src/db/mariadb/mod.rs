//! MariaDB, as its differences from MySQL. It uses MySQL's driver, error codes and checks.

pub(crate) mod adopted;

use super::definition::{Definition, Fragments, InboxSql, MigrationFiles, SchemaSql, SessionSql};
use super::mysql;

pub(super) const DEFINITION: Definition = Definition {
    name: "MariaDB",
    oldest_version: &[10, 11],
    session: SessionSql {
        // Otherwise MariaDB turns a list of 1,000 ids into a join, and scans in spite of the hint.
        set_up: |idle, lock_wait| {
            mysql::set_up(idle, lock_wait, ", in_predicate_conversion_threshold = 0")
        },
        ..mysql::SESSION
    },
    fragments: Fragments {
        delete_from: |table| format!("DELETE {table} FROM {table} FORCE INDEX (PRIMARY)"),
        // For a plain list of ids, MariaDB scans a small table in spite of the hint. An alias for
        // the table would need a default database.
        delete_by_join: Some(|table, rows| {
            format!(
                "DELETE {table} FROM JSON_TABLE('[{rows}]', '$[*]' COLUMNS (id BIGINT PATH '$')) AS `row list` \
                 STRAIGHT_JOIN {table} FORCE INDEX (PRIMARY) ON {table}.id = `row list`.id"
            )
        }),
        ..mysql::FRAGMENTS
    },
    schema: SchemaSql {
        migrations: [
            MigrationFiles {
                outbox: include_str!("migrations/0001_outbox.sql"),
                ..mysql::SCHEMA.migrations[0]
            },
            MigrationFiles {
                outbox: concat!(
                    include_str!("../mysql/migrations/0002_archive_native.sql"),
                    "\n",
                    include_str!("migrations/0002_outbox.sql")
                ),
                ..mysql::SCHEMA.migrations[1]
            },
        ],
        ..mysql::SCHEMA
    },
    inbox: InboxSql {
        create: || (mysql::INBOX.create)().replace("utf8mb4_0900_bin", "utf8mb4_nopad_bin"),
        ..mysql::INBOX
    },
    ..mysql::DEFINITION
};
