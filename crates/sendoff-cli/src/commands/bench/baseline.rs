//! What the relay is measured against: the same table, on one connection, with no delivery, order
//! or lease.

use futures_util::TryStreamExt;
use sendoff::{Dialect, Table};
use sqlx::{AssertSqlSafe, Pool, Row};

use super::{failed, go_on};
use crate::error::Result;
use crate::shutdown::Shutdown;

/// Plain statements on a pool of one connection, so that a transaction can span them.
pub trait Plain {
    async fn run(&self, sql: String) -> sqlx::Result<()>;
    /// Fetches whole rows, and gives their first column.
    async fn ids(&self, sql: String) -> sqlx::Result<Vec<i64>>;
    async fn texts(&self, sql: String) -> sqlx::Result<Vec<String>>;
    /// Runs two prepared statements for each id, in one transaction with the query that gave them.
    async fn each_twice(&self, select: &str, updates: [&str; 2]) -> sqlx::Result<usize>;
}

macro_rules! plain {
    ($($database:ty),+) => {$(
        impl Plain for Pool<$database> {
            async fn run(&self, sql: String) -> sqlx::Result<()> {
                sqlx::raw_sql(AssertSqlSafe(sql)).execute(self).await.map(drop)
            }

            async fn ids(&self, sql: String) -> sqlx::Result<Vec<i64>> {
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(self);
                rows.and_then(async |row| row.try_get::<i64, _>(0)).try_collect().await
            }

            async fn texts(&self, sql: String) -> sqlx::Result<Vec<String>> {
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(self).await?;
                rows.iter().map(|row| row.try_get_unchecked(0)).collect()
            }

            async fn each_twice(&self, select: &str, updates: [&str; 2]) -> sqlx::Result<usize> {
                let mut tx = self.begin().await?;
                let rows = sqlx::raw_sql(AssertSqlSafe(select)).fetch_all(&mut *tx).await?;
                for row in &rows {
                    for update in updates {
                        let query = sqlx::query(AssertSqlSafe(update)).bind(row.try_get::<i64, _>(0)?);
                        query.execute(&mut *tx).await?;
                    }
                }
                tx.commit().await.map(|()| rows.len())
            }
        }
    )+};
}

plain!(sqlx::MySql, sqlx::Postgres, sqlx::Sqlite);

pub struct Baselines<'a, P> {
    pub pool: &'a P,
    pub dialect: Dialect,
    pub table: &'a Table,
    pub shutdown: &'a Shutdown,
}

impl<P: Plain> Baselines<'_, P> {
    /// Reads 1,000 rows, and finishes them with one statement.
    pub async fn floor(&self) -> Result<()> {
        loop {
            let ids = self.pool.ids(self.select(1000)).await.map_err(failed)?;
            if ids.is_empty() {
                return Ok(());
            }
            let ids = ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
            let update = format!("{}{} WHERE id IN ({ids})", self.plans(), self.finish());
            self.pool.run(update).await.map_err(failed)?;
            go_on(self.shutdown)?;
        }
    }

    /// Claims and finishes each of 100 rows on its own, in one transaction, and never sleeps.
    pub async fn textbook(&self) -> Result<()> {
        let lock = if self.dialect == Dialect::Sqlite {
            ""
        } else {
            "FOR UPDATE SKIP LOCKED"
        };
        let id = if self.dialect == Dialect::Postgres {
            "$1"
        } else {
            "?"
        };
        let select = format!("{} {lock}", self.select(100));
        let claim = format!(
            "UPDATE {} SET status = 'PROCESSING' WHERE id = {id}",
            self.table
        );
        let finish = format!("{} WHERE id = {id}", self.finish());
        while self
            .pool
            .each_twice(&select, [&claim, &finish])
            .await
            .map_err(failed)?
            > 0
        {
            go_on(self.shutdown)?;
        }
        Ok(())
    }

    /// A new table has no statistics, and the baselines should not suffer for that.
    fn plans(&self) -> &'static str {
        match self.dialect {
            Dialect::Postgres => {
                "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;"
            }
            _ => "",
        }
    }

    fn index(&self, name: &str) -> String {
        match self.dialect {
            Dialect::MySql | Dialect::MariaDb => format!("{} FORCE INDEX ({name})", self.table),
            _ => self.table.to_string(),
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
