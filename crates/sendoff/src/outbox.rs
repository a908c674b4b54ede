use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use sendoff_core::{IntoMessage, Message, enqueue};
use sqlx::{Pool, Transaction};

use crate::clock::{Clock, InjectedClock};
use crate::db::driver::credentials::CredentialsCache;
pub use crate::db::driver::credentials::{Credentials, CredentialsProvider};
use crate::db::driver::failover::FailoverConnector;
use crate::db::{Connection, ConnectionPool, Connector, Hosts, Producer};
use crate::error::{Error, ErrorKind, Result};
use crate::operations::sql::find_by_aggregate;
use crate::outbox_parts::OutboxParts;
use crate::relay::WakeSignal;
use crate::schedules::{ScheduleSettings, Schedules};
use crate::store::sql::SqlStore;
use crate::{
    Adoption, Database, Enqueued, Finding, Operations, Record, Relay, Table, doctor, source,
};

/// One outbox table: where an application saves messages, and what a [`Relay`] reads.
///
/// An outbox is cheap to clone. Only enqueueing uses your pool's connections. For everything else
/// Sendoff opens its own with the pool's options, so its session settings and open transactions
/// never reach your pool.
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
    credentials: CredentialsCache,
    hosts: Option<Hosts>,
    /// Stands for the pool's options, the credentials and the hosts.
    login: usize,
    connections: Option<ConnectionPool>,
    table: Table,
    clock: InjectedClock,
    wake_signal: WakeSignal,
    schedules: ScheduleSettings,
}

impl<DB: Database> Outbox<DB> {
    /// Creates a handle for the table `outbox`. Build the pool with
    /// [`pool_options`](crate::pool_options), so that its transactions are safe to cancel.
    pub fn new(pool: Pool<DB>) -> Self {
        Self {
            pool,
            credentials: CredentialsCache::default(),
            hosts: None,
            login: new_login(),
            connections: None,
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

    /// Uses this clock instead of the database's, in this outbox and in the relays created from it.
    #[must_use]
    pub fn with_clock(mut self, clock: impl Clock) -> Self {
        self.clock = InjectedClock(Some(Arc::new(clock)));
        self
    }

    /// Sets how schedules are run, in this outbox and in the relays created from it.
    #[must_use]
    pub fn with_schedules(mut self, settings: ScheduleSettings) -> Self {
        self.schedules = settings;
        self
    }

    /// Logs in with the provider's credentials, on every connection that Sendoff opens for this
    /// outbox and for the relays, operations and schedules that are created from it afterwards.
    /// See [`CredentialsProvider`] for an example. Your pool is not changed.
    #[must_use]
    pub fn with_credentials(mut self, provider: impl CredentialsProvider) -> Self {
        self.credentials = CredentialsCache::new(provider);
        self.login = new_login();
        self
    }

    /// Opens Sendoff's own connections to whichever of these hosts is the primary, and follows a
    /// failover. The pool's other options apply to each host, so they must not name a socket. Your
    /// pool is not changed, and enqueueing still uses it.
    ///
    /// ```
    /// use sendoff::{Hosts, Outbox};
    ///
    /// # fn f() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = sqlx::MySqlPool::connect_lazy("mysql://relay@db1/shop")?;
    /// let outbox = Outbox::new(pool).with_hosts("db1,db2,db3".parse::<Hosts>()?);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_hosts(mut self, hosts: Hosts) -> Self {
        self.hosts = Some(hosts);
        self.login = new_login();
        self
    }

    /// Takes Sendoff's own connections from `pool`, in this outbox and in the relays, operations and
    /// schedules that are created from it afterwards. Give one pool to all the outboxes on a
    /// server. Clones of one outbox reuse each other's connections, whatever their tables are.
    #[must_use]
    pub fn with_connection_pool(mut self, pool: ConnectionPool) -> Self {
        self.connections = Some(pool);
        self
    }

    /// The table's name.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Creates or upgrades the tables, and returns the number of migrations that it applied.
    ///
    /// It is safe to run again, and from several processes at once.
    ///
    /// # Errors
    /// `ForeignTable` if a table of this name exists that Sendoff did not create, `SchemaTooNew` if
    /// a newer Sendoff has migrated it, `NotMigrated` if one of its tables has been dropped, and
    /// other [database errors](crate::ErrorKind#database-errors).
    pub async fn migrate(&self) -> Result<usize> {
        source::migrate(self.connection()).await
    }

    /// Inspects an existing table of this name, and guesses the [`Source`](crate::Source) that
    /// would let a relay read it. Settings that the table's source already has are kept. The
    /// database is not changed.
    ///
    /// # Errors
    /// `UnfitTable`, with the reasons, if the table cannot become an outbox even with added
    /// columns.
    #[doc(hidden)]
    pub async fn adopt(&self) -> Result<Adoption> {
        source::adopt(self.connection()).await
    }

    /// Checks that the database answers and that its tables suit this version of Sendoff.
    ///
    /// # Errors
    /// `NotMigrated`, `SchemaTooNew`, and other
    /// [database errors](crate::ErrorKind#database-errors).
    pub async fn check(&self) -> Result<()> {
        source::check(self.connection()).await
    }

    /// Runs the checks of `sendoff doctor` on the database: its version, settings and clock, and
    /// the transactions that have been open for at least `old_after`.
    ///
    /// # Errors
    /// Only if it cannot connect. Any other problem is returned as a finding.
    #[doc(hidden)]
    pub async fn diagnose_server(&self, old_after: Duration) -> Result<Vec<Finding>> {
        doctor::diagnose_server(self.connector(), self.table.clone(), old_after).await
    }

    /// Runs the checks of `sendoff doctor` on this table: its schema, and the user's privileges on
    /// it.
    #[doc(hidden)]
    pub async fn diagnose_table(&self) -> Vec<Finding> {
        doctor::diagnose_table(self.connector(), self.table.clone()).await
    }

    /// Reports an upgrade whose last step is still to be done, for `sendoff migrate`.
    #[doc(hidden)]
    pub async fn diagnose_upgrade(&self) -> Vec<Finding> {
        doctor::diagnose_upgrade(self.connector(), self.table.clone()).await
    }

    /// Saves a [`Message`] or an [`Event`](crate::Event) in your transaction. The message is
    /// delivered if the transaction commits, and never if it rolls back.
    ///
    /// If the idempotency key has been used before, nothing is saved. The result then has the first
    /// message's id, and the transaction stays usable.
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
    /// `InvalidMessage`, or `Settings` for an adopted table. Both are returned before any statement
    /// is sent. After `DuplicateId` or a [database error](crate::ErrorKind#database-errors), you
    /// must roll the transaction back.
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
    /// The same as for [`enqueue`](Self::enqueue). If one message is invalid, none is saved.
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

    /// Makes the relays created from this outbox and its clones check for messages now, instead of
    /// at their next poll. Call it after a commit to lower the latency. It never blocks, and no
    /// message is lost without it.
    pub fn wake(&self) {
        self.wake_signal.notify();
    }

    /// Returns an aggregate's messages that are still in the table, oldest first.
    ///
    /// The result has at most `limit` messages, with row numbers above `after_row`. Start with 0,
    /// and pass the last [`Record::row`] to get the next page.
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
        let store = SqlStore::new(self.connection());
        find_by_aggregate(store, aggregate_type, aggregate_id, after_row, limit).await
    }

    /// Returns the handle for inspecting, retrying and skipping messages, and for an operator's
    /// other tasks. Reuse it, because it keeps connections open between calls.
    pub fn operations(&self) -> Operations {
        Operations::new(
            self.connector(),
            self.table.clone(),
            self.clock.clone(),
            self.schedules(),
        )
    }

    /// Returns the handle for the outbox's cron schedules. Reuse it, because it keeps connections
    /// open between calls.
    pub fn schedules(&self) -> Schedules {
        self.parts().schedules()
    }

    /// Creates a relay for this outbox. Add handlers or destinations to it, and then run it.
    pub fn relay(&self) -> Relay {
        Relay::new(self.parts())
    }

    /// An adopted table can require columns that Sendoff knows nothing about.
    fn refuse_adopted(&self) -> Result<()> {
        if source::capabilities(&self.table).can_enqueue {
            return Ok(());
        }
        let text = format!(
            "cannot enqueue into {}, which is an adopted table; insert the row as the application does",
            self.table
        );
        Err(Error::new(ErrorKind::Settings, text))
    }

    pub(crate) fn parts(&self) -> OutboxParts {
        OutboxParts {
            connector: self.unpooled_connector(),
            table: self.table.clone(),
            clock: self.clock.clone(),
            wake_signal: self.wake_signal.clone(),
            schedules: self.schedules.clone(),
            login: self.login,
            pool: self.connections.clone(),
        }
    }

    fn unpooled_connector(&self) -> Arc<dyn Connector> {
        let at = |host| DB::connector_with(self.pool.clone(), self.credentials.clone(), host);
        match &self.hosts {
            Some(hosts) => Arc::new(FailoverConnector::new(hosts, |host| at(Some(host.clone())))),
            None => at(None),
        }
    }

    fn connector(&self) -> Arc<dyn Connector> {
        match &self.connections {
            Some(pool) => pool.connector(self.unpooled_connector(), self.login),
            None => self.unpooled_connector(),
        }
    }

    /// A connection of Sendoff's own, which opens at its first use.
    pub(crate) fn connection(&self) -> Connection {
        Connection::for_commands(self.connector(), self.table.clone())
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

fn new_login() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn valid(message: impl IntoMessage) -> Result<Message> {
    let message = enqueue::valid(message)?;
    #[cfg(feature = "opentelemetry")]
    let message = crate::traces::with_current_trace(message);
    Ok(message)
}

impl<DB: Database> Clone for Outbox<DB> {
    fn clone(&self) -> Self {
        Self {
            pool: self.pool.clone(),
            credentials: self.credentials.clone(),
            hosts: self.hosts.clone(),
            login: self.login,
            connections: self.connections.clone(),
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
