//! The stores that the suite runs on, each with an application that writes to its outbox.

use std::sync::Arc;
use std::time::Duration;

use sendoff_core::{Message, MessageId};
use sendoff_testkit::{Backend, TestConnection, TestDatabase};

use super::LEASE;
use crate::db::driver::Sealed;
use crate::db::{Connection, Connector};
use crate::model::{MessageKey, RowId};
use crate::store::memory::{MemoryStore, RowFault, Server, Tx};
use crate::store::sql::SqlStore;
use crate::store::{MessageRows, Store};
use crate::{Source, Status, Table};

/// A migrated outbox, and a producer with one transaction open at a time.
pub(super) trait Fixture {
    fn store(&self, lease: Duration) -> impl Store;
    /// Inserts, and leaves the transaction open.
    async fn insert(&mut self, id: MessageId, payload: &str);
    /// Keeps the open transaction for later, and goes on with a new one.
    async fn swap_transactions(&mut self);
    async fn commit(&mut self);
    /// Locks a row, and leaves the transaction open.
    async fn lock_row(&mut self, row: RowId);
    /// Makes the table refuse every change of a message's row, or stop doing so.
    async fn refuse(&mut self, message: Option<MessageKey>);
    /// Whether two transactions can write at once.
    fn has_row_locks(&self) -> bool;
    /// Deletes a row, as an application's own clean-up would.
    async fn delete_row(&mut self, row: RowId);
    /// Whether the store can be told to give up on a row's lock sooner.
    fn has_lock_timeouts(&self) -> bool;
    fn is_adopted(&self) -> bool;

    async fn save(&mut self, payloads: &[&str]) -> Vec<MessageKey> {
        let ids: Vec<_> = payloads.iter().map(|_| MessageId::generate()).collect();
        for (&id, payload) in ids.iter().zip(payloads) {
            self.insert(id, payload).await;
        }
        self.commit().await;
        let mut store = self.store(LEASE);
        let rows = store.pending(1000).await.unwrap().rows;
        let mut keys = store.message_keys(&rows).await.unwrap();
        keys.retain(|key| ids.contains(&key.id));
        keys.sort();
        keys
    }
}

pub(super) struct Simulated(Server, [Option<Tx>; 2]);

impl Simulated {
    pub fn new() -> Self {
        Self(Server::new(0), [None, None])
    }
}

impl Fixture for Simulated {
    fn store(&self, lease: Duration) -> impl Store {
        MemoryStore::new(&self.0, lease)
    }

    async fn insert(&mut self, id: MessageId, payload: &str) {
        let mut state = self.0.state();
        let tx = *self.1[0].get_or_insert_with(|| state.begin());
        state.insert(tx, id, Message::new("ORDER", "a", "E", payload));
    }

    async fn swap_transactions(&mut self) {
        self.1.reverse();
    }

    async fn commit(&mut self) {
        self.0.state().end(self.1[0].take().unwrap(), true);
    }

    async fn lock_row(&mut self, row: RowId) {
        let mut state = self.0.state();
        let tx = *self.1[0].get_or_insert_with(|| state.begin());
        state.outbox.edit(tx, row).unwrap();
    }

    async fn refuse(&mut self, message: Option<MessageKey>) {
        let fault = message.map(|message| (message.id, RowFault::Refuses));
        self.0.state().row_faults = fault.into_iter().collect();
    }

    fn has_row_locks(&self) -> bool {
        true
    }

    async fn delete_row(&mut self, row: RowId) {
        let mut state = self.0.state();
        let tx = state.begin();
        state.outbox.set(tx, row, None).unwrap();
        state.end(tx, true);
    }

    fn has_lock_timeouts(&self) -> bool {
        false
    }

    fn is_adopted(&self) -> bool {
        false
    }
}

pub(super) struct Real {
    table: Table,
    connector: Arc<dyn Connector>,
    transactions: [Option<TestConnection>; 2],
    database: TestDatabase,
}

impl Real {
    pub async fn native(backend: Backend) -> Self {
        Self::migrated(TestDatabase::create(backend).await, Table::default()).await
    }

    /// An application's table with other column names and status values, and with no column for
    /// errors or routing.
    pub async fn adopted(backend: Backend) -> Self {
        let (key, text, time) = match backend {
            Backend::MySql | Backend::MariaDb => {
                ("BIGINT AUTO_INCREMENT", "LONGTEXT", "DATETIME(6)")
            }
            Backend::Postgres => ("BIGSERIAL", "TEXT", "TIMESTAMP"),
            Backend::Sqlite => ("INTEGER", "TEXT", "DATETIME"),
        };
        let database = TestDatabase::create(backend).await;
        let create = format!(
            "CREATE TABLE outbox (id {key} PRIMARY KEY, event_id VARCHAR(36) NOT NULL UNIQUE, \
             aggregate_type VARCHAR(50) NOT NULL, aggregate_id VARCHAR(50) NOT NULL, \
             event_type VARCHAR(50) NOT NULL, payload {text} NOT NULL, \
             state VARCHAR(20) NOT NULL DEFAULT 'NEW', retry_count INT NOT NULL DEFAULT 0, sent_at {time})"
        );
        database.execute(create).await;
        database
            .execute("CREATE INDEX by_state ON outbox (state, id)")
            .await;
        let source = Source::default()
            .column("message_id", "event_id")
            .column("status", "state")
            .column("processed_at", "sent_at")
            .status(Status::Pending, ["NEW"])
            .status(Status::Completed, ["SENT"])
            .status(Status::Failed, ["DEAD"]);
        Self::migrated(database, Table::default().with_source(source)).await
    }

    async fn migrated(database: TestDatabase, table: Table) -> Self {
        fn connector<DB: Sealed>(url: &str) -> Arc<dyn Connector> {
            DB::connector(sqlx::Pool::connect_lazy(url).unwrap())
        }
        let connector = match database.backend() {
            Backend::MySql | Backend::MariaDb => connector::<sqlx::MySql>(database.url()),
            Backend::Postgres => connector::<sqlx::Postgres>(database.url()),
            Backend::Sqlite => connector::<sqlx::Sqlite>(database.url()),
        };
        let connection = Connection::for_commands(connector.clone(), table.clone());
        crate::source::migrate(connection).await.unwrap();
        Self {
            table,
            connector,
            transactions: [None, None],
            database,
        }
    }
}

impl Fixture for Real {
    fn store(&self, lease: Duration) -> impl Store {
        SqlStore::for_relay(self.connector.clone(), self.table.clone(), lease)
    }

    async fn insert(&mut self, id: MessageId, payload: &str) {
        if self.transactions[0].is_none() {
            self.transactions[0]
                .insert(self.database.connect().await)
                .execute("BEGIN")
                .await;
        }
        let id_column = if self.is_adopted() {
            "event_id"
        } else {
            "message_id"
        };
        let sql = format!(
            "INSERT INTO outbox ({id_column}, aggregate_type, aggregate_id, event_type, payload) \
             VALUES ('{id}', 'ORDER', 'a', 'E', '{payload}')"
        );
        self.transactions[0].as_mut().unwrap().execute(sql).await;
    }

    async fn swap_transactions(&mut self) {
        self.transactions.reverse();
    }

    async fn commit(&mut self) {
        self.transactions[0].take().unwrap().execute("COMMIT").await;
    }

    async fn lock_row(&mut self, row: RowId) {
        let connection = self.transactions[0].insert(self.database.connect().await);
        connection.execute("BEGIN").await;
        (connection.execute(format!("SELECT id FROM outbox WHERE id = {row} FOR UPDATE"))).await;
    }

    async fn refuse(&mut self, message: Option<MessageKey>) {
        let backend = self.database.backend();
        let mut connection = self.database.connect().await;
        if let (Backend::Postgres, Some(_)) = (backend, message) {
            let sql = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused'; END $$";
            connection.execute(sql).await;
        }
        for event in ["UPDATE", "DELETE"] {
            let start = format!("CREATE TRIGGER no_{event} BEFORE {event} ON outbox FOR EACH ROW");
            let sql = match (backend, message.map(|message| message.row)) {
                (Backend::Postgres, None) => format!("DROP TRIGGER no_{event} ON outbox"),
                (_, None) => format!("DROP TRIGGER no_{event}"),
                (Backend::Postgres, Some(row)) => {
                    format!("{start} WHEN (OLD.id = {row}) EXECUTE FUNCTION refuse()")
                }
                (Backend::Sqlite, Some(row)) => {
                    format!("{start} WHEN OLD.id = {row} BEGIN SELECT RAISE(ABORT, 'refused'); END")
                }
                (_, Some(row)) => format!(
                    "{start} IF OLD.id = {row} THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'refused'; END IF"
                ),
            };
            connection.execute(sql).await;
        }
    }

    fn has_row_locks(&self) -> bool {
        self.database.backend() != Backend::Sqlite
    }

    async fn delete_row(&mut self, row: RowId) {
        let sql = format!("DELETE FROM outbox WHERE id = {row}");
        self.database.execute(sql).await;
    }

    fn has_lock_timeouts(&self) -> bool {
        self.has_row_locks()
    }

    fn is_adopted(&self) -> bool {
        self.table.source().is_some()
    }
}
