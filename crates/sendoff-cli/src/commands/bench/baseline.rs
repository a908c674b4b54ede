//! What the relay is measured against: the same table, one statement at a time, with no delivery,
//! order or lease.

use sendoff::Dialect;

use super::Bench;
use crate::error::Result;

impl Bench {
    /// Reads 1,000 rows, and finishes them with one statement.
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
                    self.plans(),
                    self.finish()
                ))
                .await?;
            self.go_on()?;
        }
    }

    /// Claims and finishes each of 100 rows on its own, in one transaction, and never sleeps.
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
            .each_twice(&select, [&claim, &finish])
            .await?
            > 0
        {
            self.go_on()?;
        }
        Ok(())
    }

    /// A new table has no statistics, and the baselines should not suffer for that.
    fn plans(&self) -> &'static str {
        match self.tables.dialect {
            Dialect::Postgres => {
                "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;"
            }
            _ => "",
        }
    }

    fn index(&self, name: &str) -> String {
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
            self.plans(),
            self.index("by_status"),
        )
    }

    fn finish(&self) -> String {
        format!(
            "UPDATE {} SET status = 'COMPLETED', processed_at = CURRENT_TIMESTAMP",
            self.index("PRIMARY")
        )
    }
}
