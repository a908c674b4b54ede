use std::fmt;
use std::sync::Arc;

use crate::Table;
use crate::clock::InjectedClock;
use crate::db::Connector;
use crate::schedules::Schedules;
use crate::store::sql::SqlStore;
use crate::store::sql::pool::Connections;
use crate::time::Micros;

/// What an operator can see and do, from [`Outbox::operations`](crate::Outbox::operations). The
/// commands, the HTTP API and the dashboard all call this.
///
/// Every operation is safe while relays run, works when none does, and may be cancelled. Besides
/// the errors that it lists, it can meet [database errors](crate::ErrorKind#database-errors).
/// A few connections of its own stay open between calls, and clones share them.
///
/// ```
/// use sendoff::operations::{Action, MessageFilter, Paging};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// # let outbox = sendoff::Outbox::new(pool.clone());
/// # outbox.migrate().await?;
/// # let mut tx = pool.begin().await?;
/// # outbox.enqueue(&mut tx, sendoff::Message::new("ORDER", "42", "ORDER_CREATED", r#"{"order_id":42}"#)).await?;
/// # tx.commit().await?;
/// let operations = outbox.operations();
/// let mut filter = MessageFilter::default();
/// filter.aggregate_id = Some("42".into());
///
/// let page = operations.list(&filter, &Paging::default()).await?;
/// assert_eq!(page.messages[0].event_type, "ORDER_CREATED");
/// assert_eq!(operations.change(Action::Skip, &filter).await?, 1);
/// assert_eq!(operations.overview().await?.backlog, 0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Operations(pub(super) Arc<Shared>);

pub(super) struct Shared {
    table: Table,
    pub clock: InjectedClock,
    pub readers: Connections,
    /// The server soon ends one that falls silent, because it may hold the relays' lock.
    pub writers: Connections,
    schedules: Schedules,
}

impl Operations {
    pub(crate) fn new(
        connector: Arc<dyn Connector>,
        table: Table,
        clock: InjectedClock,
        schedules: Schedules,
    ) -> Self {
        Self(Arc::new(Shared {
            readers: Connections::to(&connector, &table, 4, SqlStore::for_reading),
            writers: Connections::to(&connector, &table, 2, SqlStore::for_commands),
            table,
            clock,
            schedules,
        }))
    }

    /// The table's name.
    pub fn table(&self) -> &Table {
        &self.0.table
    }

    /// For `sendoff-admin`. Applications have [`Outbox::schedules`](crate::Outbox::schedules).
    #[doc(hidden)]
    pub fn schedules(&self) -> &Schedules {
        &self.0.schedules
    }

    /// Closes the idle connections politely. A later call opens another.
    pub async fn close(&self) {
        self.0.readers.close().await;
        self.0.writers.close().await;
        self.0.schedules.close().await;
    }

    pub(super) fn now(&self, database_now: Micros) -> Micros {
        self.0.clock.now().unwrap_or(database_now)
    }
}

impl fmt::Debug for Operations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.table();
        f.debug_struct("Operations")
            .field("table", table)
            .finish_non_exhaustive()
    }
}
