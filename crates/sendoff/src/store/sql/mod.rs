//! The [`Store`](super::Store) for every SQL database.

mod backlog;
mod cluster;
mod messages;
pub(crate) mod pool;
mod problems;
mod session;

use std::sync::Arc;
use std::time::Duration;

use crate::db::{Access, Connection, Connector, Dialect};
use crate::source::adopted;
use crate::time::Micros;
use crate::{Status, Table};

pub(crate) struct SqlStore {
    pub connection: Connection,
    pub adopted: adopted::State,
}

impl SqlStore {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            adopted: adopted::State::default(),
        }
    }

    pub fn for_relay(connector: Arc<dyn Connector>, table: Table, lease: Duration) -> Self {
        let (idle, deadline) = super::timeouts(lease);
        Self::new(Connection::new(connector, table, idle, deadline))
    }

    pub fn for_commands(connector: Arc<dyn Connector>, table: Table) -> Self {
        Self::new(Connection::for_commands(connector, table))
    }

    pub fn for_reading(connector: Arc<dyn Connector>, table: Table) -> Self {
        Self::new(Connection::for_reading(connector, table))
    }

    pub fn dialect(&self) -> Dialect {
        self.connection.dialect
    }

    /// The quoted name of the outbox table, or with a suffix of one of its side tables.
    pub fn name(&self, suffix: &str) -> String {
        self.connection.name(suffix)
    }

    /// A table's name with the way to reach its rows. An adopted outbox is reached by row number.
    pub fn via(&self, suffix: &str, access: Access) -> String {
        if let Some(layout) = self.layout().filter(|_| suffix.is_empty()) {
            return layout.view();
        }
        self.connection.via(suffix, access)
    }

    /// The outbox, for finding the rows that have a status.
    pub fn via_status(&self, status: Status) -> String {
        match self.layout() {
            Some(layout) => layout.view_with(status),
            None => self.via("", Access::Index("by_status")),
        }
    }

    /// The row number's column, in the table itself.
    pub fn row_column(&self) -> String {
        self.layout()
            .map_or("id".into(), |layout| layout.row_column())
    }

    /// One of the outbox's times, in microseconds.
    pub fn micros(&self, time: &str) -> String {
        match self.layout() {
            Some(_) => time.to_owned(),
            None => self.dialect().micros(time),
        }
    }

    /// An instant, to compare with the outbox's `processed_at`.
    pub fn instant(&self, at: Micros) -> String {
        match self.layout() {
            Some(_) => at.to_string(),
            None => format!("'{}'", self.dialect().time(at)),
        }
    }

    pub fn delete_from(&self, suffix: &str) -> String {
        self.connection.delete_from(suffix)
    }
}
