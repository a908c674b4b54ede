//! What an operator can see and do. The commands, the HTTP API and the dashboard all call this.
//!
//! Every operation is safe while relays run, and works when none does. The results serialize to
//! the JSON of the commands and of the HTTP API.

mod changing;
pub(crate) mod connections;
pub(crate) mod destinations;
mod filter;
mod finding;
pub(crate) mod json;
mod overview;
mod results;
mod showing;
mod story;
mod watching;

use std::fmt;
use std::sync::Arc;

use self::connections::Connections;
pub use self::filter::{Action, MessageFilter, MessageRef, Paging};
pub use self::overview::{
    Activity, DestinationOverview, DestinationState, EventTypeActivity, Overview, RelayOverview,
    Sample,
};
pub use self::results::{Batch, ErrorGroup, MessageSummary, Page, Plan};
pub use self::story::{Blocker, DeliveryStory, Remedy, RemedyKind, Stage, Story};
use crate::Table;
use crate::clock::InjectedClock;
use crate::error::{Error, ErrorKind};
use crate::schedules::Schedules;
use crate::store::sql::{Connector, SqlStore};
use crate::time::Micros;

/// The operations on one outbox, from [`Outbox::operations`](crate::Outbox::operations).
///
/// It keeps a few connections of its own open between calls, which clones share. Any call fails
/// if the database does not answer or is not migrated, and any may be cancelled.
#[derive(Clone)]
pub struct Operations(Arc<Shared>);

struct Shared {
    table: Table,
    clock: InjectedClock,
    readers: Connections,
    /// The server soon ends one that falls silent, because it may hold the relays' lock.
    writers: Connections,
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

    /// The outbox's schedules.
    pub fn schedules(&self) -> &Schedules {
        &self.0.schedules
    }

    /// Closes the idle connections politely. A later call opens another.
    pub async fn close(&self) {
        self.0.readers.close().await;
        self.0.writers.close().await;
        self.0.schedules.close().await;
    }

    fn now(&self, database_now: Micros) -> Micros {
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

pub(crate) fn bad_cursor(cursor: &str, source: &str) -> Error {
    let start: String = cursor.chars().take(80).collect();
    let text = format!("{start:?} is not a cursor for this; pass the one from {source}, unchanged");
    Error::new(ErrorKind::InvalidInput, text)
}
