//! Reads a whole outbox, which only a test's is small enough for.

use sendoff_core::limits;

use crate::Record;
use crate::db::driver::Driver;
use crate::db::errors;
use crate::error::Result;
use crate::model::HEADER_TEXT_BYTES;
use crate::source::message_row::message_row;
use crate::store::Session;
use crate::store::sql::SqlStore;

impl SqlStore {
    /// Every committed row, oldest first.
    pub async fn all_records(mut self) -> Result<Vec<Record>> {
        let sql = self.select_all();
        let rows = self.connection.fetch(sql, message_row).await?;
        self.close().await;
        Ok(rows.into_iter().map(|row| row.record).collect())
    }

    /// Every row that the caller's transaction sees, oldest first.
    pub async fn all_records_within(self, driver: &mut dyn Driver) -> Result<Vec<Record>> {
        let reply = driver.run(self.select_all().into()).await;
        let records = reply.and_then(|reply| {
            let rows = reply.rows.iter();
            rows.map(|row| Ok(message_row(&**row)?.record)).collect()
        });
        records.map_err(|error| {
            errors::explain(&format!("cannot read {}", self.connection.table), error)
        })
    }

    fn select_all(&self) -> String {
        let columns = self.message_columns(limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES);
        format!("SELECT {columns} FROM {} ORDER BY id", self.name(""))
    }
}
