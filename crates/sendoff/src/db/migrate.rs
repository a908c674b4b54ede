//! Creates and upgrades the tables. Sendoff records its schema version in `<table>_migrations`,
//! apart from the application's own migrations.
//!
//! MySQL cannot roll DDL back, so every statement must be safe to repeat. A migration that was
//! killed midway then simply runs again. Never edit a migration that has been released.

use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

use super::old_relays::{self, LastStep};
use super::{Connection, Dialect, checks};
use crate::Table;
use crate::error::{Error, ErrorKind, Result, quoted};

/// For each migration, the lowest [`VERSION`] of a relay that can still run on its result. To add a
/// migration, add an entry here and its files to each database's `SchemaSql`.
const OLDEST_READERS: &[i64] = &[1, 1];
pub(super) const MIGRATION_COUNT: usize = OLDEST_READERS.len();
/// The schema version that this Sendoff needs.
const VERSION: i64 = MIGRATION_COUNT as i64;

const RETRY_FOR: Duration = Duration::from_secs(60);
/// The pause lets the inserts that queued behind an attempt go through.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const MAY_CHANGE_TABLES: &str =
    "check the database's name, and migrate as a user who can create and change tables";

pub(crate) const RESTORE_TABLE: &str = "restore it from a backup, or follow \"A table has been dropped\" \
     in the troubleshooting guide, because an empty one can leave waiting messages unsent";

/// Fails if a table of the outbox's name exists, and a relay could not read messages from it.
pub(crate) type TableCheck = fn(&mut Connection) -> BoxFuture<'_, Result<()>>;

/// Lists every table by its suffix, with the rights that a relay needs on it.
pub(crate) fn rights(table: &Table) -> Vec<(&'static str, &'static str)> {
    const ALL: &str = "SELECT, INSERT, UPDATE, DELETE";
    let own: &[_] = match table.source() {
        // A relay inserts into the outbox when a schedule fires.
        None => &[
            ("", ALL),
            ("_schedules", ALL),
            ("_schedule_history", "SELECT, INSERT"),
            ("_schedule_owners", "SELECT, INSERT, UPDATE"),
            ("_schedule_prefix", "SELECT"),
            ("_schedule_requests", ALL),
        ],
        Some(_) if table.reads_log() => &[("", ALL), ("_log_position", "SELECT, UPDATE, DELETE")],
        Some(_) => &[
            ("", "SELECT, UPDATE, DELETE"),
            ("_outcomes", ALL),
            ("_archive_outcomes", ALL),
        ],
    };
    let common = [
        ("_migrations", "SELECT"),
        ("_control", "SELECT, UPDATE"),
        ("_destinations", "SELECT, INSERT, UPDATE"),
        ("_relays", ALL),
        ("_scheduled", ALL),
        ("_lines", ALL),
        ("_deliveries", ALL),
        ("_deferred_status", ALL),
        ("_relay_stalls", ALL),
        ("_group_relays", ALL),
        ("_operator_log", ALL),
        ("_operator_log_ids", ALL),
        ("_archive", "SELECT, INSERT, DELETE"),
        ("_archive_deliveries", ALL),
    ];
    [own, &common].concat()
}

impl Dialect {
    /// The SQL that [`Outbox::migrate`](crate::Outbox::migrate) runs on an empty database, for
    /// applying the migrations with another tool. It is safe to run again, although SQLite then
    /// reports each `ADD COLUMN` as a duplicate.
    pub fn migration_sql(self, table: &Table) -> String {
        let all = self.statements(table, 1..=VERSION);
        script(
            self.preparation()
                .chain(all)
                .chain(old_relays::statements(self, table)),
        )
    }

    /// The same SQL as [`migration_sql`](Self::migration_sql) in steps, each with a name such as
    /// `sendoff_outbox_format_1`, for a tool that records which steps it has applied. A later
    /// release only adds steps at the end. The statements of a step are separated by a semicolon
    /// and an empty line.
    pub fn migration_steps(self, table: &Table) -> Vec<(String, String)> {
        let name = format!("sendoff_{}_format", table.prefix());
        let mut steps = Vec::new();
        for version in 1..=VERSION {
            let preparation = self.preparation().filter(|_| version == 1);
            let statements = preparation.chain(self.statements(table, version..=version));
            steps.push((format!("{name}_{version}"), script(statements)));
            let last_step = old_relays::statements(self, table);
            if version == old_relays::BINARY_FORMAT && !last_step.is_empty() {
                steps.push((format!("{name}_{version}_last_step"), script(last_step)));
            }
        }
        steps
    }

    fn preparation(self) -> impl Iterator<Item = String> {
        self.definition()
            .schema
            .prepare
            .map(str::to_owned)
            .into_iter()
    }

    /// The statements that give `user` what a relay and a producer need, and no more.
    ///
    /// On MySQL and MariaDB, `user` can be `name@host`. A name alone may connect from any host.
    pub fn grants_sql(self, table: &Table, user: &str) -> String {
        let Some(grantee) = self.definition().schema.grantee else {
            let name = self.definition().name;
            return format!(
                "-- {name} has no grants. Allow writing to the file and to its folder.\n"
            );
        };
        let user = grantee(user);
        let grant = |rights: &str, suffix: &str| {
            format!(
                "GRANT {rights} ON {} TO {user};\n",
                self.table_name(table, suffix)
            )
        };
        let mut sql = match (self, table.schema()) {
            (Self::Postgres, Some(schema)) => format!(
                "-- Every user needs this line.\nGRANT USAGE ON SCHEMA {} TO {user};\n",
                self.quote(schema)
            ),
            _ => String::new(),
        };
        if table.source().is_none() {
            sql += "-- A producer needs only this line. SELECT is for idempotency keys.\n";
            sql += &grant("SELECT, INSERT", "");
        }
        sql += "-- A relay needs these, and so does whoever operates it or changes schedules.\n";
        sql.extend(
            rights(table)
                .iter()
                .map(|(suffix, rights)| grant(rights, suffix)),
        );
        if table.reads_log() {
            let application = self.table_name(&table.application_table(), "");
            sql += &match self {
                Self::MySql | Self::MariaDb | Self::Sqlite => format!(
                    "-- A relay needs these to read the log, and the defaults of the table's columns.\n\
                     GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user};\n\
                     GRANT SELECT ON {application} TO {user};\n"
                ),
                Self::Postgres => format!(
                    "-- A relay needs this to read the log. On RDS, write: GRANT rds_replication TO {user}\n\
                     ALTER ROLE {user} REPLICATION;\n"
                ),
            };
        }
        sql
    }

    /// The statements that create the table of versions, and then apply the migrations of `versions`.
    fn statements(self, table: &Table, versions: RangeInclusive<i64>) -> Vec<String> {
        let name = |suffix: &str| self.table_name(table, suffix);
        let mut statements = vec![format!(
            "CREATE TABLE IF NOT EXISTS {} (\n  version INTEGER PRIMARY KEY,\n  oldest_reader INTEGER NOT NULL,\n  applied_at BIGINT NOT NULL\n)",
            name("_migrations")
        )];
        if versions.contains(&1) && table.source().is_some() {
            statements.push(self.draw_id_seed(table));
        }
        let migrations = self
            .definition()
            .schema
            .migrations
            .iter()
            .zip(OLDEST_READERS);
        for (version, (files, oldest_reader)) in (1..).zip(migrations) {
            if !versions.contains(&version) {
                continue;
            }
            let files = match table.source() {
                None if version == 1 => vec![files.outbox, files.side_tables, files.schedules],
                // The outbox is altered last, because PostgreSQL keeps it locked until the commit.
                None => vec![files.side_tables, files.schedules, files.outbox],
                Some(_) if table.reads_log() => vec![files.log, files.side_tables],
                Some(_) => vec![files.adopted, files.side_tables],
            };
            let new_cluster_version = format!(
                "UPDATE {} SET version = version + 1 WHERE id = 1",
                name("_control")
            );
            // Relays lock this row before any other, so an upgrade that does too cannot deadlock with them.
            statements.extend((version > 1).then(|| new_cluster_version.clone()));
            statements.extend(files.iter().flat_map(|file| split(self, file, table)));
            // A new version of the cluster state makes running relays check the schema again.
            statements.push(new_cluster_version);
            statements.push(format!(
                "INSERT INTO {} (version, oldest_reader, applied_at)\nVALUES ({version}, {oldest_reader}, {})\n{}",
                name("_migrations"),
                self.now(),
                self.or_update("version", "oldest_reader"),
            ));
        }
        self.in_schema(table, statements)
    }
}

fn script(statements: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(statements.into_iter().map(|sql| sql + ";\n")).join("\n")
}

/// The statements of a migration's file, for one table.
pub(super) fn split(dialect: Dialect, file: &str, table: &Table) -> Vec<String> {
    let parts = file
        .split(";\n\n")
        .map(|sql| sql.trim().trim_end_matches(';'));
    let parts = parts.filter(|sql| !sql.is_empty());
    // Alone in quotes, the placeholder is the outbox table itself. Anywhere else it is a prefix.
    let (placeholder, own_name) = (dialect.quote("{table}"), dialect.quote(table.name()));
    let fill = |sql: &str| {
        let pieces = sql.split(&placeholder);
        Vec::from_iter(pieces.map(|piece| piece.replace("{table}", table.prefix()))).join(&own_name)
    };
    parts.map(fill).collect()
}

/// Fails unless the schema is at a version that this Sendoff can use.
pub(crate) async fn require_migrated(connection: &mut Connection) -> Result<()> {
    let found = match schema_version(connection).await {
        Err(error) if error.kind() == ErrorKind::NotMigrated => 0,
        other => other?,
    };
    if found < VERSION {
        if connection.dialect.select_schema("").is_none() {
            require_schema(connection).await?;
        }
        let state = match found {
            0 => "has not been set up".to_owned(),
            _ => format!("is at schema version {found}, and this Sendoff needs {VERSION}"),
        };
        let text = format!(
            "the table {} in the database {} {state}; run `sendoff migrate`, or call `Outbox::migrate`",
            connection.table,
            connection.address(),
        );
        return Err(Error::new(ErrorKind::NotMigrated, text));
    }
    Ok(())
}

/// The names of the tables that a migration has created, and that have been dropped since. A table
/// that this user may not read is taken to exist.
pub(crate) async fn missing_tables(connection: &mut Connection) -> Result<Vec<String>> {
    let mut missing = Vec::new();
    for (suffix, _) in rights(&connection.table) {
        let sql = format!("SELECT 1 FROM {} WHERE 1 = 0", connection.name(suffix));
        match connection.run(sql).await {
            Err(error) if error.kind() == ErrorKind::NotMigrated => {
                missing.push(connection.table.stored_name(suffix));
            }
            Err(error) if error.kind() != ErrorKind::AccessDenied => return Err(error),
            _ => {}
        }
    }
    Ok(missing)
}

/// A dropped table is not created again, because an empty one would hide the loss of its rows.
async fn require_tables(connection: &mut Connection) -> Result<()> {
    let Some(name) = missing_tables(connection).await?.into_iter().next() else {
        return Ok(());
    };
    let text = format!("the table {name} has been dropped since it was migrated; {RESTORE_TABLE}");
    Err(Error::new(ErrorKind::NotMigrated, text))
}

/// Fails if the table names a schema that the server does not have.
pub(crate) async fn require_schema(connection: &mut Connection) -> Result<()> {
    let table = connection.table.clone();
    let Some(schema) = table.schema() else {
        return Ok(());
    };
    let cause = match connection.dialect.select_schema(schema) {
        Some(sql) => match connection.run(sql).await?.rows.is_empty() {
            true => format!(
                "the database {} has no schema {} that this user can see; create it, or correct its name",
                connection.address(),
                quoted(schema)
            ),
            false => return Ok(()),
        },
        None => "SQLite has no schemas; use a file or a table name for each outbox".to_owned(),
    };
    let text = format!("cannot use the table {table}: {cause}");
    Err(Error::new(ErrorKind::Settings, text))
}

/// Reads the schema version, and fails if the schema is too new for this Sendoff.
async fn schema_version(connection: &mut Connection) -> Result<i64> {
    let sql = format!(
        "SELECT MAX(version), MAX(oldest_reader) FROM {}",
        connection.name("_migrations")
    );
    let rows = connection
        .fetch(sql, |row| Ok((row.int(0)?, row.int(1)?)))
        .await?;
    let (version, oldest_reader) = rows.first().copied().unwrap_or_default();
    if oldest_reader > VERSION {
        let text = format!(
            "the table {} is at schema version {version}, which is too new for this Sendoff (version {VERSION}); \
                 upgrade Sendoff",
            connection.table,
        );
        return Err(Error::new(ErrorKind::SchemaTooNew, text));
    }
    Ok(version)
}

/// Applies the missing migrations, closes the connection, and returns how many were applied.
///
/// An `ALTER` waits only briefly for an open transaction, because the application's inserts queue
/// behind the `ALTER`. So a migration that times out on a lock is attempted again.
pub(crate) async fn run(connection: &mut Connection, check_table: TableCheck) -> Result<usize> {
    let started = Instant::now();
    loop {
        let result = apply(connection, check_table).await;
        connection.close().await;
        let conflict = match result {
            Err(error) if error.kind() == ErrorKind::Conflict => error,
            other => {
                return other.map_err(|error| super::errors::name_right(error, MAY_CHANGE_TABLES));
            }
        };
        if started.elapsed() > RETRY_FOR {
            let text = format!(
                "cannot migrate {}, because another session keeps it locked; end the transaction \
                 that `sendoff doctor` names, or the other migration, and migrate again",
                connection.table
            );
            return Err(Error::new(ErrorKind::Conflict, text).caused_by(conflict));
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn apply(connection: &mut Connection, check_table: TableCheck) -> Result<usize> {
    checks::require_utf8(connection).await?;
    // A schema that does not exist would otherwise be reported as a mistake in the database URL.
    match (connection.table.schema(), connection.table.source()) {
        (Some(_), Some(_)) => check_table(connection).await?,
        _ => require_schema(connection).await?,
    }
    match require_migrated(connection).await {
        Err(error) if error.kind() == ErrorKind::NotMigrated => {
            check_table(connection).await?;
            return apply_locked(connection).await;
        }
        Err(error) => return Err(error),
        Ok(()) => check_table(connection).await?,
    }
    require_tables(connection).await?;
    // A database that is up to date needs neither a lock nor the right to run DDL. Relays work
    // without the last step, so a user who lacks that right leaves the step to another.
    let applied = match old_relays::last_step(connection).await {
        Ok(LastStep::Due) => apply_locked(connection).await,
        other => other.map(|_| 0),
    };
    match applied {
        Err(error) if error.kind() == ErrorKind::AccessDenied => Ok(0),
        other => other,
    }
}

async fn apply_locked(connection: &mut Connection) -> Result<usize> {
    begin_locked(connection).await?;
    let dialect = connection.dialect;
    // With no migration to apply, this creates only the table of versions. The version is then read
    // again, because another process may have migrated while this one waited for the lock.
    for sql in dialect.statements(&connection.table, RangeInclusive::new(1, 0)) {
        connection.run(sql).await?;
    }
    let found = schema_version(connection).await?;
    for sql in dialect.statements(&connection.table, found + 1..=VERSION) {
        if !adds_existing_column(connection, &sql).await? {
            connection.run(sql).await?;
        }
    }
    let mut applied = usize::try_from(VERSION - found).unwrap_or(0);
    if let LastStep::Due = old_relays::last_step(connection).await? {
        for sql in old_relays::statements(dialect, &connection.table) {
            connection.run(sql).await?;
        }
        applied = applied.max(1);
    }
    connection.commit().await?;
    Ok(applied)
}

/// SQLite's `ADD COLUMN` is the one statement that cannot be written so that it can be repeated.
async fn adds_existing_column(connection: &mut Connection, sql: &str) -> Result<bool> {
    let first_line = sql.lines().find(|line| !line.starts_with("--"));
    let words: Vec<_> = first_line.unwrap_or(sql).split(' ').collect();
    let (Dialect::Sqlite, ["ALTER", "TABLE", table, "ADD", "COLUMN", column, ..]) =
        (connection.dialect, words.as_slice())
    else {
        return Ok(false);
    };
    let table = table.trim_matches('"');
    let count = format!("COUNT(*) FROM pragma_table_info('{table}') WHERE name = '{column}'");
    Ok(connection.fetch_number(&count).await? > 0)
}

/// Begins a transaction that holds the migration lock for this table. The caller must close the
/// connection afterwards, because on MySQL a commit does not release the lock.
pub(crate) async fn begin_locked(connection: &mut Connection) -> Result<()> {
    connection.keep_session();
    let schema = &connection.dialect.definition().schema;
    if let Some(sql) = schema.prepare {
        prepare(connection, sql).await?;
    }
    connection.begin().await?;
    let Some(lock) = schema.lock else {
        return Ok(());
    };
    // MySQL's lock is named after the current database, which the URL may not even name.
    for sql in connection.dialect.in_schema(&connection.table, Vec::new()) {
        connection.run(sql).await?;
    }
    let digest = Sha256::digest(format!("sendoff {}", connection.table));
    let key = (digest.iter().take(7)).fold(0, |key, &byte| key << 8 | i64::from(byte));
    if connection.fetch(lock(key), |row| row.int(0)).await? != [1] {
        let text = format!(
            "another process has been migrating {} for too long; wait for it, or end it",
            connection.table
        );
        return Err(Error::new(ErrorKind::Conflict, text));
    }
    Ok(())
}

/// Retries for five seconds. While another process changes SQLite's journal mode, SQLite refuses
/// the same change at once, without its usual wait.
async fn prepare(connection: &mut Connection, sql: &str) -> Result<()> {
    for _ in 0..200 {
        match connection.run(sql.to_owned()).await {
            Err(error) if error.kind() == ErrorKind::Conflict => {
                sleep(Duration::from_millis(25)).await
            }
            other => return other.map(drop),
        }
    }
    connection.run(sql.to_owned()).await.map(drop)
}
