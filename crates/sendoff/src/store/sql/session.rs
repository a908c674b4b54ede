use std::time::Duration;

use super::SqlStore;
use crate::Status;
use crate::db::{Access, Dialect};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{RelayId, StoreSnapshot};
use crate::store::Session;
use crate::time::Micros;

/// The least that MySQL can be set to.
const SHORT_LOCK_WAIT: Duration = Duration::from_secs(1);

impl SqlStore {
    /// SQLite has no row locks, so its wait stays as it is.
    async fn set_lock_wait(&mut self, is_short: bool) -> Result<()> {
        if self.connection.has_short_lock_wait == is_short {
            return Ok(());
        }
        let usual = self.connection.lock_wait();
        let wait = if is_short { SHORT_LOCK_WAIT } else { usual };
        let millis = wait.min(usual).as_millis();
        let sql = match self.dialect() {
            Dialect::Sqlite => return Ok(()),
            Dialect::Postgres => format!("SET LOCAL lock_timeout = {millis}"),
            Dialect::MySql | Dialect::MariaDb => {
                let seconds = millis.div_ceil(1000);
                format!("SET SESSION innodb_lock_wait_timeout = {seconds}")
            }
        };
        self.connection.run(sql).await?;
        self.connection.has_short_lock_wait = is_short;
        Ok(())
    }

    /// Fails if a `DELETE` of rows that exist left some of them.
    pub(crate) async fn require_deleted(
        &mut self,
        suffix: &str,
        deleted: u64,
        expected: usize,
    ) -> Result<()> {
        match deleted < expected as u64 {
            true => Err(self.no_effect("a DELETE", suffix).await),
            false => Ok(()),
        }
    }

    /// The error for a statement that the database accepted and did not carry out.
    pub(crate) async fn no_effect(&mut self, statement: &str, suffix: &str) -> Error {
        if !self.connection.has_savepoint {
            self.connection.close().await;
        }
        let text = format!(
            "{statement} on {} had no effect; check that table's triggers, rules and security policies",
            self.name(suffix)
        );
        Error::new(ErrorKind::Database, text)
    }

    /// The control table has one row, which a migration inserts.
    pub(crate) fn control_row<T>(&self, mut rows: Vec<T>) -> Result<T> {
        rows.pop().ok_or_else(|| {
            let name = self.name("_control");
            let text = format!(
                "{name} is empty; mend it with INSERT INTO {name} (id, version) VALUES (1, 0)"
            );
            Error::new(ErrorKind::NotMigrated, text)
        })
    }
}

impl Session for SqlStore {
    fn has_one_writer(&self) -> bool {
        self.dialect() == Dialect::Sqlite
    }

    async fn check_schema(&mut self) -> Result<()> {
        self.fit().await?;
        self.require_every_row().await?;
        self.require_migrated().await
    }

    async fn begin(&mut self) -> Result<()> {
        self.connection.begin().await
    }

    async fn commit(&mut self) -> Result<()> {
        self.connection.commit().await
    }

    async fn close(&mut self) {
        self.connection.close().await;
    }

    async fn lock(&mut self) -> Result<()> {
        self.set_lock_wait(false).await?;
        let sql = format!(
            "SELECT id FROM {} WHERE id = 1 {}",
            self.name("_control"),
            self.dialect().for_update()
        );
        let rows = self.connection.run(sql).await?.rows;
        self.control_row(rows).map(drop)
    }

    async fn shorten_lock_wait(&mut self) -> Result<()> {
        self.set_lock_wait(true).await
    }

    async fn savepoint(&mut self) -> Result<()> {
        let sql = match self.dialect() {
            // A deferred constraint would otherwise refuse the commit, and name no row.
            Dialect::Postgres => "SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT part",
            _ => "SAVEPOINT part",
        };
        self.connection.run(sql.to_owned()).await?;
        self.connection.has_savepoint = true;
        Ok(())
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<()> {
        self.connection.has_savepoint = false;
        if !self.connection.is_in_transaction() {
            return Err(Error::new(ErrorKind::Conflict, "the transaction has ended"));
        }
        if !keep {
            let sql = "ROLLBACK TO SAVEPOINT part".to_owned();
            self.connection.run(sql).await?;
        }
        Ok(())
    }

    async fn snapshot(&mut self, relay: Option<RelayId>) -> Result<StoreSnapshot> {
        let sql = format!(
            "SELECT version, {now}, (SELECT MIN(expires_at) FROM {relays}), (SELECT MIN(due_at) FROM {scheduled}), \
             (SELECT MIN(destination) FROM {queues}), (SELECT MIN(row_id) FROM {deferred}), \
             (SELECT last_write FROM {relays} r WHERE r.id = {relay}) FROM {control} WHERE id = 1",
            relay = relay.unwrap_or(0),
            deferred = self.name("_deferred_status"),
            now = self.dialect().now(),
            relays = self.name("_relays"),
            scheduled = self.name("_scheduled"),
            queues = self.name("_lines"),
            control = self.name("_control"),
        );
        let rows = self.connection.fetch(sql, |row| {
            Ok(StoreSnapshot {
                version: row.int(0)?,
                now: row.int(1)?,
                first_expiry: row.optional_int(2)?,
                first_postponed: row.optional_int(3)?,
                any_queues: row.optional_int(4)?.is_some(),
                any_deferred: row.optional_int(5)?.is_some(),
                last_write: row.optional_int(6)?.map(i64::unsigned_abs),
            })
        });
        let rows = rows.await?;
        self.control_row(rows)
    }

    async fn has_work(&mut self, now: Micros) -> Result<bool> {
        self.fit().await?;
        // One statement, so that a message on its way from one table to another is seen.
        let sql = format!(
            "SELECT 1 FROM {control} WHERE EXISTS (SELECT 1 FROM {outbox} WHERE status = 'PENDING' \
               AND id NOT IN (SELECT row_id FROM {deferred})) \
             OR EXISTS (SELECT 1 FROM {destinations} d WHERE standing = 'ACTIVE' AND \
               (SELECT 1 FROM {queues} WHERE destination = d.id AND due_at IS NOT NULL LIMIT 1) = 1) \
             OR EXISTS (SELECT 1 FROM {scheduled} WHERE reason = 'UNMATCHED' OR due_at <= {now})",
            control = self.name("_control"),
            deferred = self.name("_deferred_status"),
            outbox = self.via_status(Status::Pending),
            destinations = self.name("_destinations"),
            queues = self.via("_lines", Access::Index("by_due")),
            scheduled = self.name("_scheduled"),
        );
        Ok(!self.connection.run(sql).await?.rows.is_empty())
    }
}
