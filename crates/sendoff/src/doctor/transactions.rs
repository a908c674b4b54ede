//! Transactions that have been open for long. While one is, the database keeps every old version
//! of every row, and the relay's scans pass over them. Their statements are never read, since
//! those can hold payloads.

use std::time::Duration;

use crate::db::Dialect;
use crate::error::{ErrorKind, Result};
use crate::store::sql::SqlStore;
use crate::{Finding, Severity};

const CHECK: &str = "transactions";
const MOST_NAMED: usize = 5;
/// SQLite checkpoints at this size, so more pages than that wait only for a reader.
const STUCK_PAGES: i64 = 1000;

impl SqlStore {
    pub(crate) async fn old_transactions(&mut self, old_after: Duration) -> Result<Vec<Finding>> {
        let seconds = old_after.as_secs().min(u32::MAX.into());
        let findings = match self.dialect() {
            Dialect::MySql | Dialect::MariaDb => self.old_on_mysql(seconds).await?,
            Dialect::Postgres => self.old_on_postgres(seconds).await?,
            Dialect::Sqlite => return self.old_on_sqlite().await,
        };
        Ok(match findings.is_empty() {
            true => vec![Finding::ok(
                CHECK,
                format!("none has been open for {seconds} s"),
            )],
            false => findings,
        })
    }

    /// Purging is for the whole server, so those of other databases count too, after our own.
    async fn old_on_mysql(&mut self, seconds: u64) -> Result<Vec<Finding>> {
        // InnoDB gives the start in the system's zone, whatever the session's is.
        let zone = "SET time_zone = 'SYSTEM'".to_owned();
        self.connection.run(zone).await?;
        let sql = format!(
            "SELECT TIMESTAMPDIFF(SECOND, t.trx_started, NOW()) AS age, \
             CONCAT('session ', t.trx_mysql_thread_id, COALESCE(CONCAT(' of ', p.user, ' from ', p.host), '')), \
             IF(t.trx_mysql_thread_id = 0, 'XA RECOVER, and then XA ROLLBACK', CONCAT('KILL ', t.trx_mysql_thread_id)) \
             FROM information_schema.innodb_trx t \
             LEFT JOIN information_schema.processlist p ON p.id = t.trx_mysql_thread_id \
             WHERE t.trx_started <= NOW() - INTERVAL {seconds} SECOND AND t.trx_mysql_thread_id <> CONNECTION_ID() \
             ORDER BY p.db <=> DATABASE() DESC, age DESC LIMIT {MOST_NAMED}"
        );
        match self.name_them(sql).await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => {
                Ok(vec![unseen("the PROCESS right")])
            }
            other => other,
        }
    }

    /// Only one that has written or holds a snapshot keeps vacuum back, and only in its database.
    async fn old_on_postgres(&mut self, seconds: u64) -> Result<Vec<Finding>> {
        let sql = format!(
            "SELECT * FROM (SELECT CAST(floor(EXTRACT(EPOCH FROM clock_timestamp() - since)) AS bigint) AS age, who, cure FROM ( \
             SELECT xact_start AS since, concat('session ', pid, ' of ', usename, ' from ' || host(client_addr)) AS who, \
             format('SELECT pg_terminate_backend(%s)', pid) AS cure FROM pg_stat_activity \
             WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid() \
             AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL) \
             UNION ALL SELECT prepared, concat('a two-phase commit of ', owner), format('ROLLBACK PREPARED %L', gid) \
             FROM pg_prepared_xacts WHERE database = current_database()) found) aged \
             WHERE age >= {seconds} ORDER BY age DESC LIMIT {MOST_NAMED}"
        );
        let mut findings = self.name_them(sql).await?;
        let sql = "SELECT 'no' WHERE NOT pg_has_role('pg_read_all_stats', 'USAGE')";
        if !self.texts(sql.to_owned()).await?.is_empty() {
            findings.push(unseen("the role pg_read_all_stats"));
        }
        Ok(findings)
    }

    /// The query gives an age in seconds, whose it is, and the statement that ends it.
    async fn name_them(&mut self, sql: String) -> Result<Vec<Finding>> {
        let found = self.connection.fetch(sql, |row| {
            let (age, who, cure) = (row.int(0)?, row.text(1)?, row.text(2)?);
            Ok(Finding::new(
                CHECK,
                Severity::Warning,
                format!("{who} has had a transaction open for {age} s, which slows the relay more and more"),
                format!("have its owner end it, or roll it back with: {cure}"),
            ))
        });
        found.await
    }

    /// SQLite cannot list its readers. But a checkpoint, which any connection may run at any time,
    /// stops at the oldest one's snapshot.
    async fn old_on_sqlite(&mut self) -> Result<Vec<Finding>> {
        let sql = "PRAGMA wal_checkpoint(PASSIVE)".to_owned();
        let left = self
            .connection
            .fetch(sql, |row| Ok(row.int(1)? - row.int(2)?));
        Ok(vec![match left.await?.pop() {
            Some(pages) if pages > STUCK_PAGES => Finding::new(
                CHECK,
                Severity::Warning,
                format!(
                    "a reader has had a transaction open while {pages} pages were written, \
                     so the write-ahead log keeps growing"
                ),
                format!(
                    "end it; `fuser {}` lists the processes that have the file open",
                    self.connection.address()
                ),
            ),
            _ => Finding::ok(CHECK, "no reader holds the write-ahead log back"),
        }])
    }
}

fn unseen(right: &str) -> Finding {
    Finding::new(
        CHECK,
        Severity::Unchecked,
        "this user cannot see the transactions of others",
        format!("to have them checked, run this as a user with {right}"),
    )
}
