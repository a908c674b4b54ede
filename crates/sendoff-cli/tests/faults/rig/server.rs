//! What the database itself says about the relays.

use sendoff_testkit::{Backend, eventually};

use super::Rig;
use crate::support::column;

impl Rig {
    /// The ids of the sessions of the relays' user.
    pub async fn relay_sessions(&self) -> Vec<String> {
        let sessions = match self.db.backend() {
            Backend::Postgres => "pid FROM pg_stat_activity WHERE usename",
            _ => "id FROM information_schema.processlist WHERE user",
        };
        let sql = format!("SELECT {sessions} = '{}'", self.db.user());
        column(&self.db, &sql).await
    }

    /// The ages, in seconds, of the open transactions of the relays' user.
    pub async fn relay_transactions(&self) -> Vec<f64> {
        let ages = match self.db.backend() {
            Backend::Postgres => {
                "EXTRACT(EPOCH FROM clock_timestamp() - xact_start) FROM pg_stat_activity \
                 WHERE xact_start IS NOT NULL AND usename"
            }
            Backend::MySql => {
                "timer_wait / 1e12 FROM performance_schema.events_transactions_current \
                 JOIN performance_schema.threads USING (thread_id) \
                 WHERE state = 'ACTIVE' AND processlist_user"
            }
            // In whole seconds. The table is refreshed only after 100 ms without a reader.
            _ => {
                "TIMESTAMPDIFF(SECOND, trx_started, NOW()) FROM information_schema.innodb_trx \
                 JOIN information_schema.processlist ON id = trx_mysql_thread_id WHERE user"
            }
        };
        let ages = column(&self.db, &format!("SELECT {ages} = '{}'", self.db.user())).await;
        ages.iter().map(|age| age.parse().unwrap()).collect()
    }

    /// How many rows have been read from all tables. MariaDB must have `userstat` on.
    ///
    /// Nothing may be connected, as PostgreSQL is sure to have a session's counts only at its end.
    pub async fn rows_read(&self) -> usize {
        if self.db.backend() == Backend::Postgres {
            self.db.disconnect();
            let sessions = "SELECT COUNT(*) FROM pg_stat_activity \
                            WHERE datname = current_database() AND backend_type = 'client backend'";
            eventually("the other sessions to end", async || {
                self.db.count(sessions).await == 1
            })
            .await;
        }
        let sql = match self.db.backend() {
            Backend::Postgres => {
                "SELECT (SELECT SUM(seq_tup_read) FROM pg_stat_user_tables) \
                 + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes)"
            }
            Backend::MySql => {
                "SELECT COALESCE(SUM(count_fetch), 0) \
                 FROM performance_schema.table_io_waits_summary_by_table \
                 WHERE object_schema = DATABASE()"
            }
            _ => {
                "SELECT COALESCE(SUM(rows_read), 0) FROM information_schema.table_statistics \
                 WHERE table_schema = DATABASE()"
            }
        };
        self.db.count(sql).await.try_into().unwrap()
    }

    /// Takes the planner's statistics of every table as it is now, and keeps them so.
    pub async fn pin_statistics(&self) {
        for suffix in ["", "_lines", "_deliveries", "_scheduled"] {
            let table = format!("outbox{suffix}");
            let sql = match self.db.backend() {
                Backend::Postgres => {
                    format!("ALTER TABLE {table} SET (autovacuum_enabled = off); ANALYZE {table}")
                }
                Backend::Sqlite => format!("ANALYZE {table}"),
                _ => format!("ALTER TABLE {table} STATS_AUTO_RECALC = 0; ANALYZE TABLE {table}"),
            };
            self.db.execute(sql).await;
        }
    }
}
