//! A receiver's inbox. docs/guides/handle-a-message-once.md gives the same SQL to other languages, which can share the
//! tables with this code, so neither the tables nor the choice of a slot can change.

use std::time::Duration;

use crate::db::driver::{Driver, Sql};
use crate::db::{Dialect, errors};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Session;
use crate::store::sql::SqlStore;
use crate::{Table, time};

/// The rows of `_locks`, on MySQL and MariaDB.
const SLOTS: i64 = 10_000;
/// How many rows one transaction of a clean-up deletes.
const PAGE: u64 = 1000;
/// How many a clean-up meets in a row before it gives up.
const DEADLOCKS: u32 = 10;

/// Inserts the id in the caller's transaction, and tells whether it was new.
pub(crate) async fn record(
    driver: &mut dyn Driver,
    dialect: Dialect,
    table: &Table,
    consumer_and_id: [&str; 2],
) -> Result<bool> {
    let sql = |text| Sql {
        recurs: true,
        binds_bytes: dialect.syntax().binds_bytes(),
        ..Sql::new(text, consumer_and_id.map(Some))
    };
    let explain = |error| {
        let subject = format!("cannot record a message in {table}");
        with_remedy(table, errors::explain(&subject, error))
    };
    let row = format!(
        "{} (consumer, message_id) VALUES ({text}, {text})",
        dialect.quote(table.as_str()),
        text = dialect.syntax().exact_text(),
    );
    let insert = if dialect.is_mysql() {
        // Copies must not wait on each other's new row. When that is rolled back, InnoDB gives
        // each of them a lock on the gap: they deadlock, and the survivor stalls other messages.
        // So they queue on a row that is always there.
        let locks = dialect.quote(&format!("{table}_locks"));
        let lock = format!(
            "SELECT slot FROM {locks} WHERE slot = CRC32(CONCAT(?, ?)) % {SLOTS} FOR UPDATE"
        );
        driver.run(sql(lock)).await.map_err(explain)?;
        format!("INSERT IGNORE INTO {row}")
    } else {
        format!("INSERT INTO {row} ON CONFLICT (consumer, message_id) DO NOTHING")
    };
    Ok(driver.run(sql(insert)).await.map_err(explain)?.affected > 0)
}

impl SqlStore {
    pub async fn migrate_inbox(mut self) -> Result<()> {
        let result = self.create_inbox().await;
        self.close().await;
        result
    }

    pub async fn clean_inbox(mut self, keep: Duration) -> Result<u64> {
        let result = self.delete_old_ids(keep).await;
        self.close().await;
        result.map_err(|error| with_remedy(&self.connection.table, error))
    }

    async fn create_inbox(&mut self) -> Result<()> {
        // So that a refused connection is not taken for a missing column.
        self.connection.connect().await?;
        // An inbox that is complete needs neither a lock nor the right to run DDL.
        match self.inbox_is_complete().await {
            Ok(true) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::Database => {
                let text = format!(
                    "a table named {} exists, and is not an inbox; choose another table name",
                    self.connection.table
                );
                return Err(Error::new(ErrorKind::ForeignTable, text).caused_by(error));
            }
            Err(error) if error.kind() != ErrorKind::NotMigrated => return Err(error),
            _ => {}
        }
        self.lock_migrations().await?;
        let mysql = include_str!("../db/mysql/inbox.sql");
        let file = match self.dialect() {
            Dialect::MySql => mysql,
            Dialect::MariaDb => &mysql.replace("utf8mb4_0900_bin", "utf8mb4_nopad_bin"),
            Dialect::Postgres => include_str!("../db/postgres/inbox.sql"),
            Dialect::Sqlite => include_str!("../db/sqlite/inbox.sql"),
        };
        let sql = file.replace("{table}", self.connection.table.as_str());
        self.connection.run(sql).await?;
        self.commit().await
    }

    async fn inbox_is_complete(&mut self) -> Result<bool> {
        let columns = "consumer, message_id, received_at";
        let sql = format!("SELECT {columns} FROM {} WHERE 1 = 0", self.name(""));
        self.connection.run(sql).await?;
        if !self.dialect().is_mysql() {
            return Ok(true);
        }
        let sql = format!("SELECT COUNT(*) FROM {}", self.name("_locks"));
        Ok(self.connection.fetch(sql, |row| row.int(0)).await? == [SLOTS])
    }

    async fn delete_old_ids(&mut self, keep: Duration) -> Result<u64> {
        let (dialect, inbox) = (self.dialect(), self.name(""));
        let sql = format!("SELECT {}", dialect.now());
        let now = self.connection.fetch(sql, |row| row.int(0)).await?.pop();
        let oldest = format!(
            "FROM {inbox} WHERE received_at <= '{}' ORDER BY received_at LIMIT {PAGE}",
            dialect.time(now.unwrap_or(0) - time::span(keep))
        );
        let delete = match dialect {
            Dialect::MySql | Dialect::MariaDb => format!("DELETE {oldest}"),
            Dialect::Postgres => format!(
                "DELETE FROM {inbox} \
                 WHERE ctid = ANY (ARRAY(SELECT ctid {oldest} FOR UPDATE SKIP LOCKED))"
            ),
            Dialect::Sqlite => {
                format!("DELETE FROM {inbox} WHERE rowid IN (SELECT rowid {oldest})")
            }
        };
        let (mut total, mut deadlocks) = (0, 0);
        loop {
            self.begin().await?;
            let deleted = match self.connection.run(delete.clone()).await {
                // Two clean-ups can reach the same rows by different plans. The other goes on.
                Err(error) if error.kind() == ErrorKind::Conflict && deadlocks < DEADLOCKS => {
                    deadlocks += 1;
                    continue;
                }
                reply => reply?.affected,
            };
            deadlocks = 0;
            self.commit().await?;
            total += deleted;
            if deleted < PAGE {
                return Ok(total);
            }
        }
    }
}

/// The usual remedy for a missing table is the outbox's.
fn with_remedy(table: &Table, error: Error) -> Error {
    if error.kind() != ErrorKind::NotMigrated {
        return error;
    }
    let text = format!("the inbox {table} has not been set up; call `Inbox::migrate`");
    Error::new(ErrorKind::NotMigrated, text)
}
