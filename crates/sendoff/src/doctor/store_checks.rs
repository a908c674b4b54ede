//! The checks that need both the database and the source of its messages.

use futures_util::FutureExt;

use crate::db::{Connection, checks, migrate};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Session;
use crate::store::sql::SqlStore;

impl SqlStore {
    pub async fn check(mut self) -> Result<()> {
        self.require_utf8().await?;
        let mut result = self.check_schema().await;
        if result.is_ok() {
            result = self.require_fit().await;
        }
        self.close().await;
        result
    }

    /// An adopted table has the same side tables, so those do not tell that its source is missing.
    /// This is not for use inside a transaction.
    pub async fn require_fit(&mut self) -> Result<()> {
        if self.fit().await?.is_some() {
            return Ok(());
        }
        match self.refuse_foreign_table().await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => Ok(()),
            other => other,
        }
    }

    /// `CREATE TABLE IF NOT EXISTS` would pass over a hand-written outbox of the same name.
    async fn refuse_foreign_table(&mut self) -> Result<()> {
        self.connection.connect().await?;
        let sql = format!(
            "SELECT message_id, idempotency_key, routed_to FROM {} WHERE 1 = 0",
            self.name("")
        );
        match self.connection.run(sql).await {
            Err(error) if error.kind() == ErrorKind::Database => {
                let text = format!(
                    "a table named {0} exists, and Sendoff did not make it; choose another table name, \
                     or relay from it with the [source] that `sendoff adopt {0}` prints",
                    self.connection.table
                );
                Err(Error::new(ErrorKind::ForeignTable, text).caused_by(error))
            }
            Err(error) if error.kind() != ErrorKind::NotMigrated => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn migrate(mut self) -> Result<usize> {
        migrate::run(&mut self.connection, |connection| {
            async move {
                let spare = Connection::for_commands(
                    connection.connector().clone(),
                    connection.table.clone(),
                );
                let mut store = SqlStore::new(std::mem::replace(connection, spare));
                let result = store.require_fit().await;
                *connection = store.connection;
                result
            }
            .boxed()
        })
        .await
    }

    /// For a relay that has an ordered destination.
    pub async fn require_rising_rows(mut self) -> Result<()> {
        let column = self.quoted_row_column().await?;
        let result = checks::require_rising_rows(&mut self.connection, &column).await;
        self.close().await;
        result
    }

    pub(crate) async fn quoted_row_column(&mut self) -> Result<String> {
        let layout = self.fit().await?;
        Ok(layout.map_or(self.dialect().quote("id"), |layout| layout.row_column()))
    }

    pub(crate) async fn require_utf8(&mut self) -> Result<()> {
        checks::require_utf8(&mut self.connection).await
    }

    pub(crate) async fn require_every_row(&mut self) -> Result<()> {
        checks::require_every_row(&mut self.connection).await
    }

    pub(crate) async fn require_migrated(&mut self) -> Result<()> {
        migrate::require_migrated(&mut self.connection).await
    }

    pub(crate) async fn texts(&mut self, sql: String) -> Result<Vec<String>> {
        self.connection.fetch_texts(sql).await
    }
}
