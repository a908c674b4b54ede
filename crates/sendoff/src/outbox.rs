use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sendoff_core::{IntoMessage, Message, enqueue};
use sqlx::{Pool, Transaction};

use crate::clock::{Clock, InjectedClock};
use crate::db::{Connector, Producer};
use crate::error::{Error, ErrorKind, Result};
use crate::relay::WakeSignal;
use crate::schedules::{ScheduleSettings, Schedules};
use crate::store::sql::SqlStore;
use crate::{Adoption, Database, Enqueued, Finding, Operations, Record, Relay, Table};

/// One outbox table: where an application saves messages, and what a [`Relay`] reads.
///
/// It is cheap to clone. Everything but enqueueing runs on connections of Sendoff's own, opened
/// with the pool's options, so that no setting or open transaction of ours reaches the pool.
///
/// ```
/// use sendoff::Outbox;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// let outbox = Outbox::new(pool).with_table("order_outbox".parse()?);
/// outbox.migrate().await?;
/// outbox.check().await?;
/// # Ok(()) }
/// ```
pub struct Outbox<DB: Database> {
    pool: Pool<DB>,
    table: Table,
    clock: InjectedClock,
    wake_signal: WakeSignal,
    schedules: ScheduleSettings,
}

impl<DB: Database> Outbox<DB> {
    /// The outbox in the table `outbox`. Make the pool with [`pool_options`](crate::pool_options),
    /// so that a transaction on it is safe to cancel.
    pub fn new(pool: Pool<DB>) -> Self {
        Self {
            pool,
            table: Table::default(),
            clock: InjectedClock::default(),
            wake_signal: WakeSignal::default(),
            schedules: ScheduleSettings::default(),
        }
    }

    /// Uses another table. One database can hold many outboxes.
    #[must_use]
    pub fn with_table(mut self, table: Table) -> Self {
        self.table = table;
        self
    }

    /// Uses this clock in place of the database's, here and in relays made from here.
    #[must_use]
    pub fn with_clock(mut self, clock: impl Clock) -> Self {
        self.clock = InjectedClock(Some(Arc::new(clock)));
        self
    }

    /// Says how schedules are run, here and in relays made from here.
    #[must_use]
    pub fn with_schedules(mut self, settings: ScheduleSettings) -> Self {
        self.schedules = settings;
        self
    }

    /// The table's name.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Creates or upgrades the tables, and tells how many migrations that took.
    ///
    /// It is safe to run again, and from several processes at once.
    ///
    /// # Errors
    /// `ForeignTable` if Sendoff did not make the table of this name, `SchemaTooNew` if a newer
    /// Sendoff did, and other [database errors](crate::ErrorKind#database-errors).
    pub async fn migrate(&self) -> Result<usize> {
        self.store().migrate().await
    }

    /// Reads an existing table of this name, and guesses the [`Source`](crate::Source) for relaying
    /// from it. It keeps what the table's source says already, and changes nothing.
    ///
    /// # Errors
    /// `UnfitTable`, with the reasons, if no added column would make it an outbox.
    #[doc(hidden)]
    pub async fn adopt(&self) -> Result<Adoption> {
        self.store().adopt().await
    }

    /// Checks that the database answers and that its tables suit this version of Sendoff.
    ///
    /// # Errors
    /// `NotMigrated`, `SchemaTooNew`, and other
    /// [database errors](crate::ErrorKind#database-errors).
    pub async fn check(&self) -> Result<()> {
        self.store().check().await
    }

    /// What `sendoff doctor` says of the database: its version, settings and clock, and the
    /// transactions that have been open for `old_after` or longer.
    ///
    /// # Errors
    /// When there is no connection. Anything else that goes wrong is a finding.
    #[doc(hidden)]
    pub async fn diagnose_server(&self, old_after: Duration) -> Result<Vec<Finding>> {
        let store = SqlStore::for_diagnosis(self.connector(), self.table.clone());
        store.diagnose_server(old_after).await
    }

    /// What `sendoff doctor` says of this table: its schema, and the user's rights on it.
    #[doc(hidden)]
    pub async fn diagnose_table(&self) -> Vec<Finding> {
        let store = SqlStore::for_diagnosis(self.connector(), self.table.clone());
        store.diagnose_table().await
    }

    /// Saves a [`Message`] or an [`Event`](crate::Event) in the caller's
    /// transaction. It is delivered if the transaction commits, and never if it rolls back.
    ///
    /// A repeated idempotency key saves nothing, gives the first message's id, and leaves the
    /// transaction usable.
    ///
    /// ```
    /// use sendoff::Message;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// # let outbox = sendoff::Outbox::new(pool.clone());
    /// # outbox.migrate().await?;
    /// let paid = Message::new("ORDER", "42", "ORDER_PAID", "{}").with_idempotency_key("pay-42");
    /// let mut tx = pool.begin().await?;
    /// let first = outbox.enqueue(&mut tx, paid.clone()).await?;
    /// let again = outbox.enqueue(&mut tx, paid).await?;
    /// tx.commit().await?;
    /// assert!(again.is_duplicate() && again.id() == first.id());
    /// # Ok(()) }
    /// ```
    ///
    /// There is no way to enqueue outside a transaction:
    ///
    /// ```compile_fail,E0308
    /// # async fn f(mut pool: sqlx::MySqlPool, message: sendoff::Message) {
    /// sendoff::Outbox::new(pool.clone()).enqueue(&mut pool, message).await;
    /// # }
    /// ```
    ///
    /// # Errors
    /// `InvalidMessage`, or `Settings` for an adopted table, before the database sees anything.
    /// `DuplicateId` and [database errors](crate::ErrorKind#database-errors), after which the
    /// transaction must be rolled back.
    pub async fn enqueue(
        &self,
        tx: &mut Transaction<'_, DB>,
        message: impl IntoMessage,
    ) -> Result<Enqueued> {
        self.refuse_adopted()?;
        let message = valid(message)?;
        self.producer(tx).enqueue(&message).await
    }

    /// Saves many messages, in order and in as few statements as their size allows. The results
    /// are in the same order.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # #[derive(serde::Serialize, serde::Deserialize)]
    /// # struct OrderCreated { order_id: u64 }
    /// # impl sendoff::Event for OrderCreated {
    /// #     const AGGREGATE_TYPE: &str = "ORDER";
    /// #     const EVENT_TYPE: &str = "ORDER_CREATED";
    /// #     fn aggregate_id(&self) -> String { self.order_id.to_string() }
    /// # }
    /// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// # let outbox = sendoff::Outbox::new(pool.clone());
    /// # outbox.migrate().await?;
    /// let events = [OrderCreated { order_id: 1 }, OrderCreated { order_id: 2 }];
    /// let mut tx = pool.begin().await?;
    /// let saved = outbox.enqueue_all(&mut tx, &events).await?;
    /// tx.commit().await?;
    /// assert_eq!(saved.len(), 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`enqueue`](Self::enqueue). If one message is invalid, none is saved.
    pub async fn enqueue_all(
        &self,
        tx: &mut Transaction<'_, DB>,
        messages: impl IntoIterator<Item = impl IntoMessage>,
    ) -> Result<Vec<Enqueued>> {
        self.refuse_adopted()?;
        let messages = messages
            .into_iter()
            .map(valid)
            .collect::<Result<Vec<_>>>()?;
        self.producer(tx).enqueue_all(&messages).await
    }

    /// Tells the relays made from this outbox and its clones to look for messages now, and not at
    /// their next poll. Call it after a commit that should be delivered sooner. It never waits,
    /// and nothing is lost without it.
    pub fn wake(&self) {
        self.wake_signal.ring();
    }

    /// An aggregate's kept messages, oldest first: at most `limit`, with row numbers above
    /// `after_row`. Start with 0, and pass the last [`Record::row`] for the next page.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// # let outbox = sendoff::Outbox::new(pool.clone());
    /// # outbox.migrate().await?;
    /// # let mut tx = pool.begin().await?;
    /// # outbox.enqueue(&mut tx, sendoff::Message::new("ORDER", "42", "ORDER_CREATED", r#"{"order_id":42}"#)).await?;
    /// # tx.commit().await?;
    /// let records = outbox.find_by_aggregate("ORDER", "42", 0, 100).await?;
    /// assert_eq!(records[0].message.event_type(), "ORDER_CREATED");
    /// assert_eq!(records[0].status, sendoff::Status::Pending);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [Database errors](crate::ErrorKind#database-errors).
    pub async fn find_by_aggregate(
        &self,
        aggregate_type: &str,
        aggregate_id: &str,
        after_row: i64,
        limit: u32,
    ) -> Result<Vec<Record>> {
        self.store()
            .find_by_aggregate(aggregate_type, aggregate_id, after_row, limit)
            .await
    }

    /// What an operator can see and do. Keep the result, because it keeps its connections.
    pub fn operations(&self) -> Operations {
        Operations::new(
            self.connector(),
            self.table.clone(),
            self.clock.clone(),
            self.schedules(),
        )
    }

    /// The outbox's cron schedules. Keep the result, because it keeps its connections.
    pub fn schedules(&self) -> Schedules {
        let (clock, settings) = (self.clock.clone(), self.schedules.clone());
        Schedules::new(self.connector(), self.table.clone(), clock, settings)
    }

    /// Starts to describe a relay for this outbox.
    pub fn relay(&self) -> Relay {
        let relay = Relay::new(
            self.connector(),
            self.table.clone(),
            self.clock.clone(),
            self.wake_signal.clone(),
        );
        self.schedules().join(relay)
    }

    /// Such a table can demand columns that Sendoff knows nothing of.
    fn refuse_adopted(&self) -> Result<()> {
        if self.table.source().is_none() {
            return Ok(());
        }
        let text = format!(
            "cannot enqueue into {}, which is an adopted table; insert the row as the application does",
            self.table
        );
        Err(Error::new(ErrorKind::Settings, text))
    }

    fn connector(&self) -> Arc<dyn Connector> {
        DB::connector(self.pool.clone())
    }

    pub(crate) fn store(&self) -> SqlStore {
        SqlStore::for_commands(self.connector(), self.table.clone())
    }

    fn producer<'a>(&'a self, tx: &'a mut Transaction<'_, DB>) -> Producer<'a> {
        Producer::new(
            DB::driver(tx),
            self.connector(),
            &self.table,
            self.clock.now(),
        )
    }
}

fn valid(message: impl IntoMessage) -> Result<Message> {
    let message = enqueue::valid(message)?;
    #[cfg(feature = "opentelemetry")]
    let message = crate::traces::carry(message);
    Ok(message)
}

impl<DB: Database> Clone for Outbox<DB> {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
            table: self.table.clone(),
            clock: self.clock.clone(),
            wake_signal: self.wake_signal.clone(),
            schedules: self.schedules.clone(),
        }
    }
}

impl<DB: Database> fmt::Debug for Outbox<DB> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbox")
            .field("table", &self.table)
            .finish_non_exhaustive()
    }
}
