//! The two baselines that the relay is compared with. They use the same table, one statement at a
//! time, and have no delivery, ordering or leases.

use sendoff::Dialect;

use super::Bench;
use crate::error::Result;

impl Bench {
    /// The least work that any poller must do: reads 1,000 rows, and completes them with one
    /// statement.
    pub async fn floor(self) -> Result<()> {
        let driver = &self.tables.driver;
        loop {
            let ids = driver.numbers(self.select(1000)).await?;
            if ids.is_empty() {
                return Ok(());
            }
            let ids = ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
            driver
                .run(format!(
                    "{}{} WHERE id IN ({ids})",
                    self.planner_settings(),
                    self.finish()
                ))
                .await?;
            self.check_shutdown()?;
        }
    }

    /// A typical hand-written poller: claims and completes 100 rows one by one in a transaction. It
    /// never sleeps.
    pub async fn textbook(self) -> Result<()> {
        let (lock, id) = match self.tables.dialect {
            Dialect::Sqlite => ("", "?"),
            Dialect::Postgres => ("FOR UPDATE SKIP LOCKED", "$1"),
            _ => ("FOR UPDATE SKIP LOCKED", "?"),
        };
        let select = format!("{} {lock}", self.select(100));
        let claim = format!(
            "UPDATE {} SET status = 'PROCESSING' WHERE id = {id}",
            self.tables.name
        );
        let finish = format!("{} WHERE id = {id}", self.finish());
        while self
            .tables
            .driver
            .update_each_row(&select, [&claim, &finish])
            .await?
            > 0
        {
            self.check_shutdown()?;
        }
        Ok(())
    }

    /// Makes PostgreSQL use the index. A new table has no statistics, and a bad query plan would be
    /// unfair to the baselines.
    fn planner_settings(&self) -> &'static str {
        match self.tables.dialect {
            Dialect::Postgres => {
                "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;"
            }
            _ => "",
        }
    }

    fn table_with_index(&self, name: &str) -> String {
        match self.tables.dialect {
            Dialect::MySql | Dialect::MariaDb => {
                format!("{} FORCE INDEX ({name})", self.tables.name)
            }
            _ => self.tables.name.to_string(),
        }
    }

    fn select(&self, limit: usize) -> String {
        format!(
            "{}SELECT id, message_id, aggregate_type, aggregate_id, event_type, payload FROM {} \
             WHERE status = 'PENDING' ORDER BY processed_at, id LIMIT {limit}",
            self.planner_settings(),
            self.table_with_index("by_status"),
        )
    }

    fn finish(&self) -> String {
        format!(
            "UPDATE {} SET status = 'COMPLETED', processed_at = CURRENT_TIMESTAMP",
            self.table_with_index("PRIMARY")
        )
    }
}
