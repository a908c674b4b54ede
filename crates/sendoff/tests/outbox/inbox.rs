//! The inbox, in a receiver's database that has no outbox.

use std::time::Duration;

use futures_util::future::join_all;
use sendoff::{Arrival, Database, ErrorKind, Inbox};
use sendoff_testkit::{Backend, TestDatabase, eventually, in_time};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{MySqlPool, PgPool, Pool, SqlitePool, Transaction};

use crate::rig::DAY;

const MANUAL: &str = include_str!("../../../../docs/guides/handle-a-message-once.md");

/// Makes tests from each `async fn name<DB>(rig: Rig<DB>)`.
macro_rules! with_inbox {
    ($on:ident: $($name:ident),+ $(,)?) => {
        mod $on {
            use super::*;

            $(async fn $name(backend: Backend) {
                let db = TestDatabase::create(backend).await;
                let url = db.url().to_owned();
                match backend {
                    Backend::MySql | Backend::MariaDb => {
                        super::$name(Rig::new(db, MySqlPool::connect_lazy(&url).unwrap())).await
                    }
                    Backend::Postgres => {
                        super::$name(Rig::new(db, PgPool::connect_lazy(&url).unwrap())).await
                    }
                    Backend::Sqlite => super::$name(Rig::new(db, sqlite(&url))).await,
                }
            })+
            sendoff_testkit::$on!($($name),+);
        }
    };
}

with_inbox!(on_every_database:
    an_id_is_recorded_only_if_its_transaction_commits,
    ids_and_consumers_compare_exactly,
    of_many_racing_copies_one_commits_first,
    clean_up_forgets_only_old_ids,
    migrating_converges_and_spares_other_tables,
    the_manuals_sql_shares_an_inbox_with_the_library,
);
with_inbox!(on_every_server: copies_queue_behind_one_that_rolls_back_and_stall_nothing_else);

/// SQLite's lock is not fair, so one of many writers can wait long on a busy machine.
fn sqlite(url: &str) -> SqlitePool {
    let options: SqliteConnectOptions = url.parse().unwrap();
    SqlitePool::connect_lazy_with(options.busy_timeout(Duration::from_secs(60)))
}

struct Rig<DB: Database> {
    db: TestDatabase,
    pool: Pool<DB>,
    inbox: Inbox<DB>,
}

impl<DB: Database> Rig<DB> {
    fn new(db: TestDatabase, pool: Pool<DB>) -> Self {
        let inbox = Inbox::new(pool.clone());
        Self { db, pool, inbox }
    }

    async fn open(&self, consumer: &str, id: &str) -> (Transaction<'static, DB>, Arrival) {
        let mut tx = self.pool.begin().await.unwrap();
        let arrival = in_time(id, self.inbox.record(&mut tx, consumer, id)).await;
        (tx, arrival.unwrap())
    }

    async fn receive(&self, consumer: &str, id: &str) -> Arrival {
        let (tx, arrival) = self.open(consumer, id).await;
        tx.commit().await.unwrap();
        arrival
    }

    async fn until_waiting(&self, copies: i64) {
        let sql = match self.db.backend() {
            Backend::Postgres => {
                "SELECT COUNT(*) FROM pg_stat_activity \
                 WHERE datname = current_database() AND wait_event_type = 'Lock'"
            }
            _ => {
                "SELECT COUNT(*) FROM information_schema.processlist \
                 WHERE db = DATABASE() AND command = 'Execute' AND info LIKE '%inbox%'"
            }
        };
        eventually("waiting copies", async || {
            self.db.count(sql).await == copies
        })
        .await;
    }
}

async fn an_id_is_recorded_only_if_its_transaction_commits<DB: Database>(rig: Rig<DB>) {
    rig.inbox.migrate().await.unwrap();
    let (tx, arrival) = rig.open("stock", "1").await;
    assert_eq!(arrival, Arrival::First);
    tx.rollback().await.unwrap();
    assert_eq!(rig.receive("stock", "1").await, Arrival::First);

    // Neither a repeat nor a refused id spoils the transaction.
    let (mut tx, arrival) = rig.open("stock", "1").await;
    assert_eq!(arrival, Arrival::Repeat);
    for (consumer, id) in [("a", " "), ("", "2"), ("a", "2\0"), ("a", &"2".repeat(256))] {
        let error = rig.inbox.record(&mut tx, consumer, id).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
    for expected in [Arrival::First, Arrival::Repeat] {
        assert_eq!(
            rig.inbox.record(&mut tx, "stock", 2).await.unwrap(),
            expected
        );
    }
    tx.commit().await.unwrap();
    assert_eq!(rig.db.count("SELECT COUNT(*) FROM inbox").await, 2);
}

async fn ids_and_consumers_compare_exactly<DB: Database>(rig: Rig<DB>) {
    rig.inbox.migrate().await.unwrap();
    let longest = ["😀", "😁"].map(|last| "😀".repeat(254) + last);
    let texts = [
        "a",
        "A",
        "á",
        "a ",
        "it's \\ ? $1",
        &longest[0],
        &longest[1],
    ];
    for expected in [Arrival::First, Arrival::Repeat] {
        for text in texts {
            assert_eq!(rig.receive("stock", text).await, expected, "{text}");
            assert_eq!(rig.receive(text, &longest[0]).await, expected, "{text}");
        }
    }
}

async fn of_many_racing_copies_one_commits_first<DB: Database>(rig: Rig<DB>) {
    rig.inbox.migrate().await.unwrap();
    let receive_all = async |worker: u64| {
        let (mut random, mut handled) = (fastrand::Rng::with_seed(worker), Vec::new());
        for id in 0..20 {
            loop {
                let (tx, arrival) = rig.open("stock", &format!("{id:02}")).await;
                if random.bool() {
                    tx.commit().await.unwrap();
                    handled.extend((arrival == Arrival::First).then_some(id));
                    break;
                }
                tx.rollback().await.unwrap();
            }
        }
        handled
    };
    let mut handled = join_all((0..6).map(receive_all)).await.concat();
    handled.sort_unstable();
    assert_eq!(handled, Vec::from_iter(0..20));
}

async fn copies_queue_behind_one_that_rolls_back_and_stall_nothing_else<DB: Database>(
    rig: Rig<DB>,
) {
    rig.inbox.migrate().await.unwrap();
    let (first, _) = rig.open("stock", "m5").await;
    let copy = async || {
        let (tx, arrival) = rig.open("stock", "m5").await;
        // These keys sort on both sides of the uncommitted key, where a gap lock would block them.
        for (consumer, id) in [("stock", "m4"), ("stock", "m6"), ("mail", "m5")] {
            assert_eq!(rig.receive(consumer, id).await, arrival);
        }
        tx.commit().await.unwrap();
        arrival
    };
    let (second, third, ()) = tokio::join!(copy(), copy(), async {
        rig.until_waiting(2).await;
        assert_eq!(rig.receive("stock", "m9").await, Arrival::First);
        first.rollback().await.unwrap();
    });
    assert_ne!(second, third);
}

async fn clean_up_forgets_only_old_ids<DB: Database>(rig: Rig<DB>) {
    rig.inbox.migrate().await.unwrap();
    let old: Vec<_> = (0..2500)
        .map(|id| format!("('stock', '{id}', '2020-01-01')"))
        .collect();
    let insert = "INSERT INTO inbox (consumer, message_id, received_at) VALUES";
    rig.db.execute(format!("{insert} {}", old.join(","))).await;
    assert_eq!(rig.inbox.clean_up(Duration::MAX).await.unwrap(), 0);

    let clean_up = async || rig.inbox.clean_up(DAY).await.unwrap();
    let (one, other, ()) = tokio::join!(clean_up(), clean_up(), async {
        for id in 0..20 {
            assert_eq!(
                rig.receive("stock", &format!("{id}+")).await,
                Arrival::First
            );
        }
    });
    assert_eq!(one + other, 2500);
    assert_eq!(rig.receive("stock", "7+").await, Arrival::Repeat);
    assert_eq!(rig.receive("stock", "7").await, Arrival::First);
    assert_eq!(rig.inbox.clean_up(Duration::ZERO).await.unwrap(), 21);
}

async fn migrating_converges_and_spares_other_tables<DB: Database>(rig: Rig<DB>) {
    let mut tx = rig.pool.begin().await.unwrap();
    let unrecorded = rig.inbox.record(&mut tx, "stock", 1).await.unwrap_err();
    tx.rollback().await.unwrap();
    for error in [unrecorded, rig.inbox.clean_up(DAY).await.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::NotMigrated);
        assert!(error.to_string().contains("`Inbox::migrate`"), "{error}");
    }

    rig.db.execute("CREATE TABLE inbox (subject TEXT)").await;
    let error = rig.inbox.migrate().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ForeignTable, "{error}");

    // The name is a keyword.
    let inbox = rig.inbox.clone().with_table("order".parse().unwrap());
    for outcome in join_all((0..8).map(|_| inbox.migrate())).await {
        outcome.unwrap();
    }
    if matches!(rig.db.backend(), Backend::MySql | Backend::MariaDb) {
        // A migration that was killed midway leaves the table in one of these states.
        for damage in ["DROP TABLE order_locks", "TRUNCATE order_locks"] {
            rig.db.execute(damage).await;
            inbox.migrate().await.unwrap();
            assert_eq!(
                rig.db.count("SELECT COUNT(*) FROM order_locks").await,
                10_000
            );
        }
    }
    let mut tx = rig.pool.begin().await.unwrap();
    assert_eq!(
        inbox.record(&mut tx, "stock", 1).await.unwrap(),
        Arrival::First
    );
    tx.commit().await.unwrap();
    assert_eq!(inbox.clean_up(Duration::ZERO).await.unwrap(), 1);
}

async fn the_manuals_sql_shares_an_inbox_with_the_library<DB: Database>(rig: Rig<DB>) {
    let backend = rig.db.backend();
    let (heading, file) = match backend {
        Backend::Postgres => (
            "PostgreSQL",
            include_str!("../../src/db/postgres/inbox.sql"),
        ),
        Backend::Sqlite => ("SQLite", include_str!("../../src/db/sqlite/inbox.sql")),
        _ => (
            "MySQL and MariaDB",
            include_str!("../../src/db/mysql/inbox.sql"),
        ),
    };
    let (_, section) = MANUAL.split_once(&format!("### {heading}\n")).unwrap();
    let mut blocks = (section.split("```sql\n").skip(1)).map(|rest| rest.split("```").next());
    let [create, record, clean_up] = [(); 3].map(|()| blocks.next().flatten().unwrap());
    assert_eq!(create, file.replace("{table}", "inbox"));
    rig.db
        .execute(match backend {
            Backend::MariaDb => create.replace("utf8mb4_0900_bin", "utf8mb4_nopad_bin"),
            _ => create.to_owned(),
        })
        .await;
    rig.inbox.migrate().await.unwrap();

    let mut other_language = rig.db.connect().await;
    match backend {
        Backend::Postgres => other_language.execute("SET TIME ZONE 'Etc/GMT+11'").await,
        Backend::Sqlite => 0,
        _ => other_language.execute("SET time_zone = '-11:00'").await,
    };
    let record = |id| {
        let sql = record.replace(":consumer", "'stock'");
        format!("BEGIN; {}", sql.replace(":message_id", id))
    };
    assert_eq!(rig.receive("stock", "1").await, Arrival::First);
    assert_eq!(other_language.execute(record("'1'") + "COMMIT").await, 0);
    assert_eq!(other_language.execute(record("'2'")).await, 1);
    let (copy, _) = tokio::join!(rig.receive("stock", "2"), async {
        if backend != Backend::Sqlite {
            rig.until_waiting(1).await;
        }
        other_language.execute("COMMIT").await
    });
    assert_eq!(copy, Arrival::Repeat);
    assert_eq!(rig.inbox.clean_up(DAY / 24).await.unwrap(), 0);

    let age = "UPDATE inbox SET received_at = '2020-01-01' WHERE message_id = '1'";
    rig.db.execute(age).await;
    assert_eq!(other_language.execute(clean_up).await, 1);
    assert_eq!(rig.receive("stock", "1").await, Arrival::First);
}
