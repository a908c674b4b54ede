//! Deferred statuses, and the relays' reports of stalls.

use super::SqlStore;
use crate::db::dialect::list;
use crate::db::driver::{Row, Sql};
use crate::db::{Access, parsed};
use crate::error::Result;
use crate::model::{DeferredStatus, RowId, StallRow, StatusUpdate};
use crate::source::message_row::{message_key, routed_to, routed_to_literal};
use crate::store::ProblemRows;
use crate::time::Micros;

const DEFERRED: &str = "_deferred_status";
const STALLS: &str = "_relay_stalls";
const COLUMNS: &str =
    "message_id, status, retry_count, error, routed_to, reopens, cause, deferred_at";
/// This many rows still fit MariaDB's default packet size when each has the longest error and cause.
const ROWS_PER_INSERT: usize = 500;

impl SqlStore {
    fn select_deferred(&self) -> String {
        let table = self.connection.via(DEFERRED, Access::Key);
        format!("SELECT row_id, {COLUMNS} FROM {table}")
    }
}

impl ProblemRows for SqlStore {
    async fn deferred_of(&mut self, rows: &[RowId]) -> Result<Vec<DeferredStatus>> {
        let select = self.select_deferred();
        let sql = |rows: &[_]| format!("{select} WHERE row_id IN ({})", list(rows));
        self.connection.fetch_chunked(rows, sql, deferred_row).await
    }

    async fn page_deferred(
        &mut self,
        after: Option<RowId>,
        limit: usize,
    ) -> Result<Vec<DeferredStatus>> {
        let (select, after) = (self.select_deferred(), after.unwrap_or(-RowId::MAX));
        let sql = format!("{select} WHERE row_id > {after} ORDER BY row_id LIMIT {limit}");
        self.connection.fetch(sql, deferred_row).await
    }

    async fn put_deferred(&mut self, rows: &[DeferredStatus]) -> Result<()> {
        for chunk in rows.chunks(ROWS_PER_INSERT) {
            let values = chunk.iter().map(deferred_values);
            let text = self.connection.upsert(DEFERRED, "row_id", COLUMNS, values);
            let texts = chunk
                .iter()
                .flat_map(|row| [row.update.error.as_deref(), Some(row.cause.as_str())]);
            let sql = Sql::new(text, texts);
            self.connection.run(sql).await?;
        }
        Ok(())
    }

    async fn remove_deferred(&mut self, rows: &[RowId]) -> Result<()> {
        self.connection.delete_by_row(DEFERRED, rows).await
    }

    async fn stalls(&mut self) -> Result<Vec<StallRow>> {
        let (table, now) = (self.connection.name(STALLS), self.connection.dialect.now());
        let sql = format!("SELECT stalls FROM {table} WHERE expires_at >= {now} ORDER BY reporter");
        let read = |row: &dyn Row| parsed(serde_json::from_str::<Vec<StallRow>>(row.text(0)?));
        Ok(self.connection.fetch(sql, read).await?.concat())
    }

    async fn put_stalls(
        &mut self,
        reporter: i64,
        stalls: &[StallRow],
        lasts: Micros,
    ) -> Result<()> {
        let (table, now) = (self.connection.name(STALLS), self.connection.dialect.now());
        self.connection.begin().await?;
        let sql = format!(
            "{} WHERE reporter = {reporter} OR expires_at < {now}",
            self.connection.delete_from(STALLS)
        );
        self.connection.run(sql).await?;
        if !stalls.is_empty() {
            let text = format!(
                "INSERT INTO {table} (reporter, expires_at, stalls) VALUES ({reporter}, {now} + {lasts}, ?)"
            );
            let sql = Sql::new(text, [serde_json::to_string(stalls).ok()]);
            self.connection.run(sql).await?;
        }
        self.connection.commit().await
    }
}

fn deferred_values(row: &DeferredStatus) -> String {
    let (message, update) = (row.message, &row.update);
    format!(
        "({}, '{}', '{}', {}, ?, {}, {}, ?, {})",
        message.row,
        message.id,
        update.status,
        update.retry_count,
        routed_to_literal(update.routed_to.as_deref()),
        u8::from(update.reopens),
        row.since,
    )
}

fn deferred_row(row: &dyn Row) -> sqlx::Result<DeferredStatus> {
    Ok(DeferredStatus {
        message: message_key(row)?,
        update: StatusUpdate {
            status: parsed(row.text(2)?.parse())?,
            retry_count: row.count(3)?,
            error: row.optional_text(4)?.map(str::to_owned),
            routed_to: routed_to(row, 5)?,
            reopens: row.int(6)? != 0,
        },
        cause: row.text(7)?.to_owned(),
        since: row.int(8)?,
    })
}
