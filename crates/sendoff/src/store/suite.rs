//! The one suite that every store passes, the simulated one too.

use std::sync::Arc;
use std::time::Duration;

use sendoff_core::{Message, MessageId};
use sendoff_testkit::{Backend, TestConnection, TestDatabase, eventually};

use super::memory::{MemoryStore, Server, Tx};
use super::record::{Write, record};
use super::sql::driver::Sealed;
use super::sql::{Connector, SqlStore};
use super::*;
use crate::Table;
use crate::model::{
    Change, Claims, DeliveryState, Filter, LineSearch, Marks, Offer, Outcome, Progress, Rules,
    Shards, Standing,
};
use crate::time::{self, HOUR, SECOND};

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

suite!(
    a_late_commit_is_seen_and_never_waited_for,
    large_messages_are_read_within_a_budget,
    illegal_changes_of_status_are_refused,
    finished_messages_page_and_are_removed,
    the_roster_keeps_what_is_put_and_evicts_the_expired,
    a_write_counts_once_and_only_under_a_lease,
    an_unfinished_transaction_leaves_nothing,
    a_silent_holder_loses_the_lock,
    a_line_moves_and_its_messages_follow,
    lines_are_searched_by_time_and_shard,
    postponed_messages_come_by_time,
);

fn summary(status: Status) -> Summary {
    Summary {
        status,
        retry_count: 0,
        error: None,
        routed_to: None,
    }
}

fn all(messages: &[MessageKey], summary: &Summary) -> Vec<(MessageKey, Summary)> {
    messages
        .iter()
        .map(|&message| (message, summary.clone()))
        .collect()
}

fn relay(id: RelayId, expires_at: Micros) -> RelayRow {
    let filter = Filter {
        events: vec!["주문 '*' \\".into()],
        aggregates: vec!["*".into()],
    };
    let offers = vec![Offer {
        name: "sink".into(),
        filter,
        ordered: true,
        shards: 2,
    }];
    RelayRow {
        id,
        started_at: 1,
        expires_at,
        offers,
        claims: Claims {
            router: true,
            ..Claims::default()
        },
    }
}

async fn joined(fixture: &impl Fixture) -> impl Store {
    let mut store = fixture.store(LEASE);
    roster::update(&mut store, None, |roster, _| {
        roster.relays.push(relay(7, roster.now + HOUR));
        let offer = relay(0, 0).offers.remove(0);
        let named = |name: &str| Offer {
            name: name.into(),
            ..offer.clone()
        };
        crate::engine::register(roster, &[], &[named("another")]);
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

async fn a_late_commit_is_seen_and_never_waited_for(mut fixture: impl Fixture) {
    fixture.insert(MessageId::generate(), "1").await;
    if fixture.has_row_locks() {
        fixture.swap_transactions().await;
        let later = fixture.save(&["2", "3"]).await;
        let mut store = fixture.store(LEASE);
        assert_eq!(store.pending(10).await.unwrap().rows, [2, 3]);
        store.begin().await.unwrap();
        store
            .summarize(&all(&later[..1], &summary(Status::Completed)), NOW)
            .await
            .unwrap();
        assert_eq!(
            store
                .remove_messages(&later, Status::Completed, Some(NOW))
                .await
                .unwrap(),
            later[..1]
        );
        store.commit().await.unwrap();
        drop(store);
        fixture.swap_transactions().await;
    }
    assert!(
        !fixture
            .store(LEASE)
            .pending(10)
            .await
            .unwrap()
            .rows
            .contains(&1)
    );
    fixture.commit().await;
    assert_eq!(fixture.store(LEASE).pending(1).await.unwrap().rows, [1]);
}

async fn large_messages_are_read_within_a_budget(mut fixture: impl Fixture) {
    let large = format!("\"{}\"", "x".repeat(5 << 20));
    fixture.save(&["1", &large, &large, "4"]).await;
    let (mut store, mut reader) = (fixture.store(LEASE), read::Reader::default());
    let sizes = |rows: Vec<Option<MessageRow>>| -> Vec<_> {
        rows.into_iter()
            .map(|row| row.map(|row| row.record.message.payload().len()))
            .collect()
    };
    let rows = reader
        .messages(&mut store, &[1, 99, 2, 3, 4])
        .await
        .unwrap();
    assert_eq!(sizes(rows), [Some(1), None, Some(large.len())]);
    let rows = reader.messages(&mut store, &[3, 4, 4]).await.unwrap();
    assert_eq!(sizes(rows), [Some(large.len()), Some(1), Some(1)]);
}

async fn illegal_changes_of_status_are_refused(mut fixture: impl Fixture) {
    use Status::{Completed, Failed, Pending, Processing};
    let keys = fixture.save(&["1"]).await;
    let mut store = fixture.store(LEASE);
    let impostor = MessageKey {
        id: MessageId::generate(),
        ..keys[0]
    };
    store
        .summarize(&all(&[impostor], &summary(Completed)), NOW)
        .await
        .unwrap();
    assert_eq!(states(&mut store, &keys).await, [(Pending, 0)]);

    for (next, result) in [
        (Processing, Processing),
        (Pending, Processing),
        (Failed, Failed),
        (Pending, Failed),
        (Processing, Processing),
        (Completed, Completed),
        (Failed, Completed),
        (Processing, Completed),
        (Pending, Completed),
    ] {
        store
            .summarize(&all(&keys, &summary(next)), NOW)
            .await
            .unwrap();
        assert_eq!(
            states(&mut store, &keys).await,
            [(result, 0)],
            "after {next}"
        );
    }
}

async fn finished_messages_page_and_are_removed(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2", "3", "4"]).await;
    let mut store = fixture.store(LEASE);
    let (early, late) = (NOW + 123_000, NOW + 124_000);
    let failed = Summary {
        retry_count: 3,
        error: Some("it's ? 😀".into()),
        ..summary(Status::Failed)
    };
    store
        .summarize(&all(&keys[1..3], &failed), early)
        .await
        .unwrap();
    store
        .summarize(&all(&keys[..1], &failed), late)
        .await
        .unwrap();
    let record = store.messages(&[1], 100).await.unwrap().remove(0).record;
    assert_eq!(
        (record.error_message, record.processed_at),
        (failed.error, Some(time::to_system(late)))
    );

    let mut page = async |by, after| store.finished(Status::Failed, by, after, 2).await.unwrap();
    assert_eq!(page(early - 1000, None).await, []);
    assert_eq!(page(late, None).await, [(early, keys[1]), (early, keys[2])]);
    assert_eq!(
        page(late, Some((early, keys[1]))).await,
        [(early, keys[2]), (late, keys[0])]
    );

    store.begin().await.unwrap();
    assert_eq!(
        store
            .remove_messages(&keys[2..], Status::Failed, None)
            .await
            .unwrap(),
        [keys[2]]
    );
    store.commit().await.unwrap();
    assert_eq!(store.message_keys(&[3, 4]).await.unwrap(), [keys[3]]);
}

async fn the_roster_keeps_what_is_put_and_evicts_the_expired(fixture: impl Fixture) {
    let mut store = fixture.store(LEASE);
    let rules = Rules {
        filters: vec![relay(0, 0).offers[0].filter.clone()],
        ordered: false,
        shards: 3,
    };
    let (put, ()) = roster::update(&mut store, None, |roster, _| {
        roster.relays.extend([
            relay(1, 0),
            relay(2, 0),
            relay(3, 0),
            relay(i64::MAX, roster.now + HOUR),
        ]);
        let named = |id, name: &str| DestinationRow {
            id,
            name: name.into(),
            rules: rules.clone(),
            deaths: vec![0, 2],
            standing: Standing::Paused,
            epoch: 5,
        };
        roster
            .destinations
            .extend([named(1, "sink"), named(2, "SINK")]);
    })
    .await
    .unwrap();
    assert_eq!(
        Roster {
            now: put.now,
            ..store.roster().await.unwrap()
        },
        put
    );
    let pulse = store.pulse().await.unwrap();
    assert_eq!((pulse.version, pulse.first_expiry), (put.version, Some(0)));
    assert!((put.now..put.now + HOUR).contains(&pulse.now));

    assert!(store.renew(3, HOUR).await.unwrap());
    let (after, dead) = roster::update(&mut store, Some(1), |_, dead| dead.to_vec())
        .await
        .unwrap();
    assert_eq!(
        (dead, after.relays.len(), after.version),
        (vec![relay(2, 0)], 3, put.version + 1)
    );
    assert!(!store.renew(2, HOUR).await.unwrap());
    assert_eq!(
        roster::update(&mut store, Some(1), |_, _| ())
            .await
            .unwrap()
            .0
            .version,
        after.version
    );
}

async fn a_write_counts_once_and_only_under_a_lease(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2"]).await;
    let mut store = joined(&fixture).await;
    let routed = |message| {
        vec![Change::Routed {
            message,
            to: vec![1],
        }]
    };
    assert_eq!(write(&mut store, 1, routed(keys[0])).await, Fence::Open);
    assert_eq!(
        write(&mut store, 1, routed(keys[1])).await,
        Fence::AlreadyWritten
    );
    roster::leave(&mut store, 7).await.unwrap();
    assert_eq!(write(&mut store, 2, routed(keys[1])).await, Fence::Evicted);
    assert_eq!(
        states(&mut store, &keys).await,
        [(Status::Completed, 0), (Status::Pending, 0)]
    );
}

async fn an_unfinished_transaction_leaves_nothing(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1"]).await;
    let (mut store, mut other) = (fixture.store(LEASE), fixture.store(LEASE));
    store.begin().await.unwrap();
    store
        .summarize(&all(&keys, &summary(Status::Completed)), NOW)
        .await
        .unwrap();
    assert_eq!(other.pending(10).await.unwrap().rows, [1]);
    store.begin().await.unwrap();
    store.commit().await.unwrap();
    assert_eq!(other.pending(10).await.unwrap().rows, [1]);
}

async fn a_silent_holder_loses_the_lock(fixture: impl Fixture) {
    let (mut frozen, mut other) = (fixture.store(Duration::from_secs(10)), fixture.store(LEASE));
    frozen.begin().await.unwrap();
    frozen.lock().await.unwrap();
    frozen.raise_version().await.unwrap();
    let before = other.pulse().await.unwrap().version;
    // Nothing can take SQLite's lock from a process that lives.
    if !fixture.has_row_locks() {
        frozen.close().await;
    }
    eventually("the lock", async || {
        roster::leave(&mut other, 1).await.is_ok()
    })
    .await;
    assert!(!fixture.has_row_locks() || frozen.commit().await.is_err());
    assert_eq!(other.pulse().await.unwrap().version, before + 1);
}

async fn a_line_moves_and_its_messages_follow(mut fixture: impl Fixture) {
    use Status::{Completed, Failed, Processing};
    let keys = fixture.save(&["1", "2"]).await;
    let mut store = joined(&fixture).await;
    let [line, other] = [1, 2].map(|destination| LineKey {
        destination,
        hash: i64::MAX,
    });
    let progress = Progress {
        attempts: 4,
        retry_count: 3,
        tried_at: Some(5),
        first_failed_at: Some(6),
        blamed: true,
        suspect: false,
    };
    let attempt = |line, message, outcome| Change::Attempt {
        line,
        message,
        outcome,
        progress,
        error: Some("no".into()),
    };
    let mut changes = Vec::new();
    for &message in &keys {
        changes.push(Change::Routed {
            message,
            to: vec![1, 2],
        });
        changes.extend([line, other].map(|line| Change::Append { line, message }));
    }
    changes.push(attempt(line, keys[0], Outcome::Hold));
    write(&mut store, 1, changes).await;
    assert_eq!(
        states(&mut store, &keys).await,
        [(Processing, 3), (Processing, 0)]
    );
    let head = LineRow::empty(line).head;
    assert_eq!(
        store.lines(&[line]).await.unwrap(),
        [LineRow {
            key: line,
            head,
            length: 2,
            due_at: None,
            tried: true
        }]
    );
    let held = DeliveryRow {
        message: keys[0],
        line,
        position: Some(head),
        state: DeliveryState::Failed,
        progress,
        error: Some("no".into()),
        marks: Marks::default(),
    };
    assert_eq!(store.deliveries_at(1, &[head]).await.unwrap(), [held]);
    assert!(store.has_work(NOW).await.unwrap());

    write(
        &mut store,
        2,
        keys.iter()
            .map(|&message| attempt(other, message, Outcome::Delivered))
            .collect(),
    )
    .await;
    assert_eq!(
        states(&mut store, &keys).await,
        [(Failed, 3), (Processing, 3)]
    );
    assert!(!store.has_work(NOW).await.unwrap());

    let mut changes = vec![Change::Refund {
        line,
        message: keys[0],
        released: false,
    }];
    changes.extend(
        keys.iter()
            .map(|&message| attempt(line, message, Outcome::Delivered)),
    );
    write(&mut store, 3, changes).await;
    assert_eq!(
        states(&mut store, &keys).await,
        [(Completed, 3), (Completed, 3)]
    );
    assert!(!store.pulse().await.unwrap().any_lines);

    store
        .remove_deliveries(&[keys[0].id], Some(1))
        .await
        .unwrap();
    store.remove_deliveries(&[keys[1].id], None).await.unwrap();
    let left = store
        .deliveries_of(&[keys[0].id, keys[1].id])
        .await
        .unwrap();
    assert_eq!(
        left.iter()
            .map(|row| (row.message, row.line))
            .collect::<Vec<_>>(),
        [(keys[0], other)]
    );
}

async fn lines_are_searched_by_time_and_shard(fixture: impl Fixture) {
    let mut store = fixture.store(LEASE);
    let line = |destination, hash, due_at, tried| LineRow {
        key: LineKey { destination, hash },
        head: 0,
        length: 1,
        due_at,
        tried,
    };
    let rows = [
        line(1, 0, Some(30), false),
        line(1, 1, Some(10), false),
        line(1, 2, Some(40), true),
        line(1, 3, Some(99), false),
        line(1, 4, None, true),
        line(2, 0, Some(20), false),
    ];
    store.put_lines(&rows).await.unwrap();
    let mut search = async |numbers: &[usize], search, limit| -> Vec<_> {
        let shards = Shards {
            of: 2,
            numbers: numbers.to_vec(),
        };
        let found = store
            .search_lines(&LineQuery {
                destination: 1,
                shards,
                search,
                due_by: 50,
                limit,
            })
            .await;
        found.unwrap().iter().map(|row| row.key.hash).collect()
    };
    assert_eq!(search(&[0, 1], LineSearch::Oldest, 9).await, [1, 0, 2]);
    assert_eq!(search(&[0], LineSearch::Oldest, 1).await, [0]);
    assert_eq!(
        search(&[0, 1], LineSearch::NewestUntried { after: Micros::MIN }, 9).await,
        [0, 1]
    );
    assert_eq!(
        search(&[0, 1], LineSearch::NewestUntried { after: 10 }, 9).await,
        [0]
    );

    assert_eq!(store.page_lines(None, 4).await.unwrap(), rows[..4]);
    assert_eq!(
        store.page_lines(Some(rows[3].key), 4).await.unwrap(),
        rows[4..]
    );
    store
        .remove_lines(&[rows[0].key, rows[4].key])
        .await
        .unwrap();
    assert_eq!(
        store.lines(&[rows[0].key, rows[5].key]).await.unwrap(),
        rows[5..]
    );
}

async fn postponed_messages_come_by_time(mut fixture: impl Fixture) {
    let keys = fixture.save(&["1", "2", "3"]).await;
    let mut store = joined(&fixture).await;
    let until = |index: usize, until| Change::Postponed {
        message: keys[index],
        until,
        retry_count: 0,
        error: None,
    };
    write(
        &mut store,
        1,
        vec![until(0, 20), until(1, 10), until(2, 20)],
    )
    .await;
    assert_eq!(store.pulse().await.unwrap().first_postponed, Some(10));
    assert_eq!(
        (
            store.has_work(9).await.unwrap(),
            store.has_work(10).await.unwrap()
        ),
        (false, true)
    );
    let messages =
        |rows: Vec<PostponedRow>| -> Vec<_> { rows.iter().map(|row| row.message).collect() };
    assert_eq!(
        messages(store.postponed(20, 9).await.unwrap()),
        [keys[1], keys[0], keys[2]]
    );

    write(
        &mut store,
        2,
        vec![Change::Resumed { message: keys[1] }, until(0, 30)],
    )
    .await;
    assert_eq!(messages(store.postponed(20, 9).await.unwrap()), [keys[2]]);
}
