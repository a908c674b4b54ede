//! Versioned migrations of our own, so that the application's stay its own.
//!
//! MySQL cannot roll DDL back, so every statement must be safe to repeat. A migration that was
//! killed midway then simply runs again. Never edit one that has been released.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::Dialect;
use crate::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::store::Session;
use crate::store::sql::SqlStore;

struct Migration {
    /// The lowest [`VERSION`] of a relay that can still run on the result.
    oldest_reader: i64,
    mysql: Files,
    mariadb: Files,
    postgres: Files,
    sqlite: Files,
}

struct Files {
    outbox: &'static str,
    /// Takes the place of `outbox` for an adopted table, which it must leave as it is.
    adopted: &'static str,
    side_tables: &'static str,
    /// Not for an adopted table, which cannot take their messages.
    schedules: &'static str,
}

/// One database's files of one format. A part that the format does not change has no file. MariaDB
/// has only its outbox table for itself, and shares the rest with MySQL.
macro_rules! files {
    ($format:literal, $($folder:literal: $($part:ident)+),+) => {{
        let mut files = Files { outbox: "", adopted: "", side_tables: "", schedules: "" };
        $($(files.$part = include_str!(concat!($folder, "/", $format, "_", stringify!($part), ".sql"));)+)+
        files
    }};
}

const MIGRATIONS: [Migration; 2] = [
    Migration {
        oldest_reader: 1,
        mysql: files!("0001", "mysql": outbox adopted side_tables schedules),
        mariadb: files!("0001", "mariadb": outbox, "mysql": adopted side_tables schedules),
        postgres: files!("0001", "postgres": outbox adopted side_tables schedules),
        sqlite: files!("0001", "sqlite": outbox adopted side_tables schedules),
    },
    Migration {
        oldest_reader: 1,
        mysql: files!("0002", "mysql": outbox side_tables),
        mariadb: files!("0002", "mariadb": outbox, "mysql": side_tables),
        postgres: files!("0002", "postgres": side_tables),
        sqlite: files!("0002", "sqlite": side_tables),
    },
];

const VERSION: i64 = MIGRATIONS.len() as i64;
const KEEP_TRYING: Duration = Duration::from_secs(60);
/// Lets the inserts that have queued behind a try through.
const BETWEEN_TRIES: Duration = Duration::from_secs(2);
/// Stays in the file. It lets readers and the one writer work at the same time.
const SQLITE_WAL: &str = "PRAGMA journal_mode = WAL";

/// Every table, by its suffix, and the rights that a relay needs on it.
pub(crate) fn rights(table: &Table) -> Vec<(&'static str, &'static str)> {
    const ALL: &str = "SELECT, INSERT, UPDATE, DELETE";
    let own: &[_] = match table.source() {
        // It inserts the ticks of schedules.
        None => &[
            ("", ALL),
            ("_schedules", ALL),
            ("_schedule_history", "SELECT, INSERT"),
            ("_schedule_owners", "SELECT, INSERT, UPDATE"),
            ("_schedule_prefix", "SELECT"),
        ],
        Some(_) => &[("", "SELECT, UPDATE, DELETE"), ("_outcomes", ALL)],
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
        ("_archive", "INSERT"),
    ];
    [own, &common].concat()
}

impl Dialect {
    /// The SQL that [`Outbox::migrate`](crate::Outbox::migrate) runs on an empty database, for
    /// those who apply migrations with a tool of their own. It is safe to run again.
    pub fn migration_sql(self, table: &Table) -> String {
        let wal = (self == Self::Sqlite).then(|| SQLITE_WAL.to_owned());
        wal.into_iter()
            .chain(self.statements(table, 0))
            .map(|sql| sql + ";\n")
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The statements that give `user` what a relay and a producer need, and no more.
    ///
    /// On MySQL and MariaDB, `user` can be `name@host`. A bare name is from any host.
    pub fn grants_sql(self, table: &Table, user: &str) -> String {
        let user = match (self, user.rsplit_once('@').unwrap_or((user, "%"))) {
            (Self::Sqlite, _) => {
                return "-- SQLite has no grants. Allow writing to the file and to its folder.\n"
                    .into();
            }
            (Self::Postgres, _) => self.quote(user),
            (_, (name, host)) => format!("{}@{}", self.quote(name), self.quote(host)),
        };
        let grant = |rights: &str, suffix: &str| {
            format!(
                "GRANT {rights} ON {} TO {user};\n",
                self.quote(&format!("{table}{suffix}"))
            )
        };
        let mut sql = String::new();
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
        sql
    }

    /// What takes a database from the version `from` to ours.
    fn statements(self, table: &Table, from: i64) -> Vec<String> {
        let name = |suffix: &str| self.quote(&format!("{table}{suffix}"));
        let mut statements = vec![format!(
            "CREATE TABLE IF NOT EXISTS {} (\n  version INTEGER PRIMARY KEY,\n  oldest_reader INTEGER NOT NULL,\n  applied_at BIGINT NOT NULL\n)",
            name("_migrations")
        )];
        if from == 0 && table.source().is_some() {
            statements.push(self.draw_id_seed(table));
        }
        for (version, migration) in (1..)
            .zip(&MIGRATIONS)
            .filter(|&(version, _)| version > from)
        {
            let files = match self {
                Self::MySql => &migration.mysql,
                Self::MariaDb => &migration.mariadb,
                Self::Postgres => &migration.postgres,
                Self::Sqlite => &migration.sqlite,
            };
            let files = match table.source() {
                None => vec![files.outbox, files.side_tables, files.schedules],
                Some(_) => vec![files.adopted, files.side_tables],
            };
            let parts = files.iter().flat_map(|file| file.split(";\n\n"));
            let parts = parts.filter(|sql| !sql.trim().is_empty());
            statements.extend(parts.map(|sql| {
                sql.trim()
                    .trim_end_matches(';')
                    .replace("{table}", table.as_str())
            }));
            // The new roster version makes running relays check the schema again.
            statements.push(format!(
                "UPDATE {} SET version = version + 1 WHERE id = 1",
                name("_control")
            ));
            statements.push(format!(
                "INSERT INTO {} (version, oldest_reader, applied_at)\nVALUES ({version}, {}, {})\n{}",
                name("_migrations"),
                migration.oldest_reader,
                self.now(),
                self.or_update("version", "oldest_reader"),
            ));
        }
        statements
    }
}

impl SqlStore {
    pub async fn check(mut self) -> Result<()> {
        self.require_utf8().await?;
        let mut result = self.check_schema().await;
        if result.is_ok() {
            result = self.require_fit().await;
        }
        self.close().await;
        result
    }

    /// An adopted table has the same side tables, so those do not tell that its source is missing.
    /// This is not for use inside a transaction.
    pub async fn require_fit(&mut self) -> Result<()> {
        if self.fit().await?.is_some() {
            return Ok(());
        }
        match self.refuse_foreign_table().await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => Ok(()),
            other => other,
        }
    }

    /// In another encoding one character, in a payload or in an error, could stop the relay.
    pub(crate) async fn require_utf8(&mut self) -> Result<()> {
        if self.dialect() != Dialect::Postgres {
            return Ok(());
        }
        let sql = "SELECT current_setting('server_encoding')".to_owned();
        let encoding = self
            .connection
            .fetch(sql, |row| row.text(0).map(str::to_owned))
            .await?
            .concat();
        if encoding != "UTF8" {
            let address = self.connection.address();
            let text = format!(
                "the database {address} has the encoding {encoding}; use one that was created with UTF8"
            );
            return Err(Error::new(ErrorKind::Database, text));
        }
        Ok(())
    }

    pub(crate) async fn require_migrated(&mut self) -> Result<()> {
        let found = match self.schema_version().await {
            Err(error) if error.kind() == ErrorKind::NotMigrated => 0,
            other => other?,
        };
        if found < VERSION {
            let state = match found {
                0 => "has not been set up".to_owned(),
                _ => format!("is at schema version {found}, and this Sendoff needs {VERSION}"),
            };
            let text = format!(
                "the table {} in the database {} {state}; run `sendoff migrate`, or call `Outbox::migrate`",
                self.connection.table,
                self.connection.address(),
            );
            return Err(Error::new(ErrorKind::NotMigrated, text));
        }
        Ok(())
    }

    async fn schema_version(&mut self) -> Result<i64> {
        let sql = format!(
            "SELECT MAX(version), MAX(oldest_reader) FROM {}",
            self.name("_migrations")
        );
        let rows = self
            .connection
            .fetch(sql, |row| Ok((row.int(0)?, row.int(1)?)))
            .await?;
        let (version, oldest_reader) = rows.first().copied().unwrap_or_default();
        if oldest_reader > VERSION {
            let text = format!(
                "the table {} is at schema version {version}, which is too new for this Sendoff (version {VERSION}); \
                 upgrade Sendoff",
                self.connection.table,
            );
            return Err(Error::new(ErrorKind::SchemaTooNew, text));
        }
        Ok(version)
    }

    pub async fn migrate(mut self) -> Result<usize> {
        let started = tokio::time::Instant::now();
        let mut result = self.apply_migrations().await;
        // An ALTER gives up soon behind an open transaction, because inserts queue behind it.
        while result
            .as_ref()
            .is_err_and(|e| e.kind() == ErrorKind::Conflict)
        {
            self.close().await;
            if started.elapsed() > KEEP_TRYING {
                let text = format!(
                    "cannot migrate {}, because another session keeps it locked; end the transaction \
                     that `sendoff doctor` names, or the other migration, and migrate again",
                    self.connection.table
                );
                return result.map_err(|e| Error::new(ErrorKind::Conflict, text).caused_by(e));
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
            result = self.apply_migrations().await;
        }
        self.close().await;
        result
    }

    async fn apply_migrations(&mut self) -> Result<usize> {
        self.require_utf8().await?;
        // A database that is up to date needs neither a lock nor the right to run DDL.
        match self.require_migrated().await {
            Err(error) if error.kind() == ErrorKind::NotMigrated => self.require_fit().await?,
            Err(error) => return Err(error),
            Ok(()) => return self.require_fit().await.map(|()| 0),
        }
        self.lock_migrations().await?;
        let dialect = self.dialect();
        for sql in dialect.statements(&self.connection.table, VERSION) {
            self.connection.run(sql).await?;
        }
        let found = self.schema_version().await?;
        for sql in dialect.statements(&self.connection.table, found) {
            self.connection.run(sql).await?;
        }
        self.commit().await?;
        Ok(usize::try_from(VERSION - found).unwrap_or(0))
    }

    /// `CREATE TABLE IF NOT EXISTS` would pass over a hand-written outbox of the same name.
    async fn refuse_foreign_table(&mut self) -> Result<()> {
        self.connection.connect().await?;
        let sql = format!(
            "SELECT message_id, idempotency_key, routed_to FROM {} WHERE 1 = 0",
            self.name("")
        );
        match self.connection.run(sql).await {
            Err(error) if error.kind() == ErrorKind::Database => {
                let text = format!(
                    "a table named {0} exists, and Sendoff did not make it; choose another table name, \
                     or relay from it with the [source] that `sendoff adopt {0}` prints",
                    self.connection.table
                );
                Err(Error::new(ErrorKind::ForeignTable, text).caused_by(error))
            }
            Err(error) if error.kind() != ErrorKind::NotMigrated => Err(error),
            _ => Ok(()),
        }
    }

    /// Held until the commit, or on MySQL until the connection ends.
    pub(crate) async fn lock_migrations(&mut self) -> Result<()> {
        let digest = Sha256::digest(format!("sendoff {}", self.connection.table));
        let key = digest
            .iter()
            .take(7)
            .fold(0, |key, &byte| key << 8 | i64::from(byte));
        if self.dialect() == Dialect::Sqlite {
            self.switch_to_wal().await?;
        }
        self.begin().await?;
        let sql = match self.dialect() {
            Dialect::MySql | Dialect::MariaDb => {
                format!("SELECT GET_LOCK(CONCAT('sendoff ', CRC32(DATABASE()), ' {key}'), 500)")
            }
            Dialect::Postgres => format!("SELECT 1 FROM pg_advisory_xact_lock({key})"),
            Dialect::Sqlite => return Ok(()),
        };
        if self.connection.fetch(sql, |row| row.int(0)).await? != [1] {
            let text = format!(
                "another process has been migrating {} for too long; wait for it, or end it",
                self.connection.table
            );
            return Err(Error::new(ErrorKind::Conflict, text));
        }
        Ok(())
    }

    /// SQLite refuses this at once, without its usual wait, while another process does the same.
    async fn switch_to_wal(&mut self) -> Result<()> {
        for _ in 0..200 {
            match self.connection.run(SQLITE_WAL.to_owned()).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    tokio::time::sleep(Duration::from_millis(25)).await
                }
                other => return other.map(drop),
            }
        }
        self.connection.run(SQLITE_WAL.to_owned()).await.map(drop)
    }
}
