//! The usual shapes of a query, built on a [`Connection`]'s plain calls.

use super::dialect::list;
use super::driver::{Row, Sql};
use super::{CHUNK, Connection};
use crate::error::Result;

impl Connection {
    /// Like [`fetch`](Self::fetch), for a query that may have bound values outside a transaction.
    ///
    /// A prepared statement cannot carry the prelude, so on PostgreSQL it gets a transaction, which
    /// applies the settings and keeps it on one connection of a pooler. The other databases need
    /// none, and on SQLite a transaction would block writers.
    pub async fn look_up<T>(
        &mut self,
        sql: Sql<'_>,
        map: impl Fn(&dyn Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        let needs_transaction = self.dialect.capabilities().has_transaction_settings;
        if !needs_transaction || self.has_begun() || sql.values.is_empty() {
            return self.fetch(sql, map).await;
        }
        self.begin().await?;
        let rows = self.fetch(sql, map).await?;
        self.commit().await.map(|()| rows)
    }

    /// Runs one query for each chunk of the keys, so that no statement grows too long.
    pub async fn fetch_chunked<K: Sync, T>(
        &mut self,
        keys: &[K],
        sql: impl Fn(&[K]) -> String,
        map: impl Fn(&dyn Row) -> sqlx::Result<T> + Copy,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        for chunk in keys.chunks(CHUNK) {
            found.extend(self.fetch(sql(chunk), map).await?);
        }
        Ok(found)
    }

    /// Deletes the rows of a side table whose primary key is `row_id`.
    pub async fn delete_by_row(&mut self, suffix: &str, rows: &[i64]) -> Result<()> {
        for chunk in rows.chunks(CHUNK) {
            let delete = self.delete_from(suffix);
            self.run(format!("{delete} WHERE row_id IN ({})", list(chunk)))
                .await?;
        }
        Ok(())
    }

    /// Fetches the first column of each row, as text.
    pub async fn fetch_texts(&mut self, sql: String) -> Result<Vec<String>> {
        self.fetch(sql, |row| row.text(0).map(str::to_owned)).await
    }

    /// Evaluates an integer expression. `NULL` reads as 0.
    pub async fn fetch_number(&mut self, expression: &str) -> Result<i64> {
        let rows = self.fetch(format!("SELECT {expression}"), |row| row.int(0));
        Ok(rows.await?.pop().unwrap_or(0))
    }

    /// Fails if a `DELETE` of rows that exist left some of them.
    pub async fn require_deleted(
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
}
