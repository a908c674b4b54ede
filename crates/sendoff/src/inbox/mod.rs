//! The inbox, with which a receiver handles each message once.

mod sql;

use std::fmt;
use std::time::Duration;

use sendoff_core::limits::KEY_CHARS;
use sqlx::{Pool, Transaction};

use crate::db::Connection;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::{Database, Table};

/// The ids of the messages that a receiver has handled, so that a repeat has no effect.
///
/// The inbox lives in the receiver's database, and needs no outbox there. It is cheap to clone.
///
/// ```
/// use sendoff::{Arrival, Inbox};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// let inbox = Inbox::new(pool.clone());
/// inbox.migrate().await?;
///
/// let mut handled = 0;
/// for message_id in ["evt_1", "evt_1"] {
///     let mut tx = pool.begin().await?;
///     if inbox.record(&mut tx, "stock", message_id).await? == Arrival::First {
///         // The receiver's own writes go here, in the same transaction.
///         handled += 1;
///     }
///     tx.commit().await?;
/// }
/// assert_eq!(handled, 1);
/// # Ok(()) }
/// ```
pub struct Inbox<DB: Database> {
    pool: Pool<DB>,
    table: Table,
}

/// What [`Inbox::record`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a repeat must not be handled again"]
pub enum Arrival {
    /// The message is new. Do the work, in the same transaction.
    First,
    /// The work has been done and committed. Accept the message, and do nothing.
    Repeat,
}

impl<DB: Database> Inbox<DB> {
    /// The inbox in the table `inbox`.
    pub fn new(pool: Pool<DB>) -> Self {
        let table = Table::inbox();
        Self { pool, table }
    }

    /// Uses another table.
    #[must_use]
    pub fn with_table(mut self, table: Table) -> Self {
        self.table = table;
        self
    }

    /// Creates the table, and on MySQL and MariaDB `<table>_locks` beside it.
    ///
    /// It is safe to run again, and from several processes at once.
    ///
    /// # Errors
    /// `ForeignTable` if the name belongs to another kind of table, and other
    /// [database errors](crate::ErrorKind#database-errors).
    pub async fn migrate(&self) -> Result<()> {
        let mut connection = self.connection();
        let result = sql::create_tables(&mut connection).await;
        connection.close().await;
        result
    }

    /// Records in the caller's transaction that `consumer` has received a message, and returns
    /// whether it had received the same message before. Make this the transaction's first
    /// statement.
    ///
    /// If another open transaction has recorded the same message, this call waits for it to end. If
    /// that transaction rolls back, this call returns [`Arrival::First`].
    ///
    /// `consumer` names the work, such as `stock`. Each consumer handles a message once.
    ///
    /// # Errors
    /// `InvalidInput`, before the database sees anything, for a text that is blank, has a NUL or
    /// has over 255 characters. After [database errors](crate::ErrorKind#database-errors), roll
    /// back and let the sender try again.
    pub async fn record(
        &self,
        tx: &mut Transaction<'_, DB>,
        consumer: &str,
        message_id: impl fmt::Display,
    ) -> Result<Arrival> {
        let id = message_id.to_string();
        let key = [valid("consumer", consumer)?, valid("message id", &id)?];
        let connector = DB::connector(self.pool.clone());
        let is_new = sql::record(DB::driver(tx), &*connector, &self.table, key).await?;
        Ok(if is_new {
            Arrival::First
        } else {
            Arrival::Repeat
        })
    }

    /// Deletes the ids that are older than `keep`, and returns how many it deleted. A message that
    /// arrives again after that is handled again, so keep ids longer than the sender keeps
    /// messages.
    ///
    /// It deletes in small batches, on a connection of its own, so receivers can keep working.
    ///
    /// # Errors
    /// [Database errors](crate::ErrorKind#database-errors).
    pub async fn clean_up(&self, keep: Duration) -> Result<u64> {
        let mut connection = self.connection();
        let result = sql::delete_old_ids(&mut connection, keep).await;
        connection.close().await;
        result.map_err(|error| sql::with_remedy(&self.table, error))
    }

    fn connection(&self) -> Connection {
        Connection::for_commands(DB::connector(self.pool.clone()), self.table.clone())
    }
}

/// MySQL would truncate a long text, and could then mistake two different messages for one.
fn valid<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.trim().is_empty() || text.contains('\0') || text.chars().nth(KEY_CHARS).is_some() {
        let text = quoted(text);
        let text = format!(
            "the {what} {text} cannot be recorded; use 1 to {KEY_CHARS} characters, \
             not all white space, and no NUL"
        );
        return Err(Error::new(ErrorKind::InvalidInput, text));
    }
    Ok(text)
}

impl<DB: Database> Clone for Inbox<DB> {
    fn clone(&self) -> Self {
        Self::new(self.pool.clone()).with_table(self.table.clone())
    }
}

impl<DB: Database> fmt::Debug for Inbox<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox")
            .field("table", &self.table)
            .finish_non_exhaustive()
    }
}
