//! The one suite that every store passes, the simulated one too.

use std::sync::Arc;
use std::time::Duration;

use sendoff_core::{Message, MessageId};
use sendoff_testkit::{Backend, TestConnection, TestDatabase, eventually};

use crate::backlog::write::{Write, record};
use crate::db::Connector;
use crate::db::driver::Sealed;
use crate::model::*;
use crate::store::memory::{MemoryStore, RowFault, Server, Tx};
use crate::store::sql::SqlStore;
use crate::store::*;
use crate::time::{self, HOUR, Micros, SECOND};
use crate::{Status, Table};

const LEASE: Duration = Duration::from_secs(60);
const NOW: Micros = 1_800_000_000 * SECOND;

/// A migrated outbox, and a producer with one transaction open at a time.
trait Fixture {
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

struct Simulated(Server, [Option<Tx>; 2]);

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
}

struct Real {
    connector: Arc<dyn Connector>,
    transactions: [Option<TestConnection>; 2],
    database: TestDatabase,
}

impl Real {
    async fn new(backend: Backend) -> Self {
        fn connector<DB: Sealed>(url: &str) -> Arc<dyn Connector> {
            DB::connector(sqlx::Pool::connect_lazy(url).unwrap())
        }
        let database = TestDatabase::create(backend).await;
        let connector = match backend {
            Backend::MySql | Backend::MariaDb => connector::<sqlx::MySql>(database.url()),
            Backend::Postgres => connector::<sqlx::Postgres>(database.url()),
            Backend::Sqlite => connector::<sqlx::Sqlite>(database.url()),
        };
        SqlStore::for_commands(connector.clone(), Table::default())
            .migrate()
            .await
            .unwrap();
        Self {
            connector,
            transactions: [None, None],
            database,
        }
    }
}

impl Fixture for Real {
    fn store(&self, lease: Duration) -> impl Store {
        SqlStore::for_relay(self.connector.clone(), Table::default(), lease)
    }

    async fn insert(&mut self, id: MessageId, payload: &str) {
        if self.transactions[0].is_none() {
            self.transactions[0]
                .insert(self.database.connect().await)
                .execute("BEGIN")
                .await;
        }
        let sql = format!(
            "INSERT INTO outbox (message_id, aggregate_type, aggregate_id, event_type, payload) \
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
}

macro_rules! suite {
    ($($name:ident),+ $(,)?) => {
        mod simulated {$(
            #[tokio::test]
            async fn $name() {
                super::$name(super::Simulated(super::Server::new(0), [None, None])).await;
            }
        )+}
        mod real {
            $(async fn $name(backend: super::Backend) {
                super::$name(super::Real::new(backend).await).await;
            })+
            sendoff_testkit::on_every_database!($($name),+);
        }
    };
}

mod backlog;
mod messages;
mod relays;
mod statuses;

fn all(messages: &[MessageKey], update: &StatusUpdate) -> Vec<(MessageKey, StatusUpdate)> {
    messages
        .iter()
        .map(|&message| (message, update.clone()))
        .collect()
}

fn relay(id: RelayId, expires_at: Micros) -> RelayRow {
    let filter = Filter {
        events: vec!["주문 '*' \\".into()],
        aggregates: vec!["*".into()],
    };
    let specs = vec![DestinationSpec {
        name: "sink".into(),
        filter,
        ordered: true,
        shards: 2,
    }];
    RelayRow {
        id,
        started_at: 1,
        expires_at,
        specs,
        claims: Claims {
            router: true,
            ..Claims::default()
        },
    }
}

async fn joined(fixture: &impl Fixture) -> impl Store {
    let mut store = fixture.store(LEASE);
    cluster::update(&mut store, None, |cluster, _| {
        cluster.relays.push(relay(7, cluster.now + HOUR));
        let spec = relay(0, 0).specs.remove(0);
        let named = |name: &str| DestinationSpec {
            name: name.into(),
            ..spec.clone()
        };
        crate::engine::register(cluster, &[], &[named("another")]);
    })
    .await
    .unwrap();
    store
}

async fn write(store: &mut impl Store, number: u64, changes: Vec<Change>) -> Fence {
    record(
        store,
        &Write {
            relay: 7,
            lease: LEASE,
            number,
            changes,
            remove_completed: false,
        },
        NOW,
    )
    .await
    .unwrap()
}

async fn states(store: &mut impl Store, keys: &[MessageKey]) -> Vec<(Status, u32)> {
    let mut rows = store
        .messages(&keys.iter().map(|key| key.row).collect::<Vec<_>>(), 0)
        .await
        .unwrap();
    rows.sort_by_key(MessageRow::key);
    rows.iter()
        .map(|row| (row.record.status, row.record.retry_count))
        .collect()
}
