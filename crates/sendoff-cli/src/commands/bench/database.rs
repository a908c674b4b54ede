//! The benchmark's own tables, with the database's type erased.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use sendoff::schedules::Schedules;
use sendoff::{Dialect, Message, MessageId, Outbox, Relay, Table};
use sqlx::pool::PoolOptions;
use sqlx::{AssertSqlSafe, Pool, Row};

use super::schedules::ShiftedClock;
use crate::database::{Database, with_pool};
use crate::error::{Error, Result};

/// One connection for each of the four writers, and one for measuring.
const CONNECTIONS: u32 = 5;

type Call<'a, T> = BoxFuture<'a, Result<T>>;

pub trait Driver: Send + Sync {
    fn migrate(&self) -> Call<'_, usize>;
    fn relay(&self) -> Relay;
    fn relay_with_clock(&self, clock: ShiftedClock) -> Relay;
    fn schedules(&self) -> Schedules;
    fn wake(&self);
    fn run(&self, sql: String) -> Call<'_, ()>;
    /// Fetches whole rows, and returns their first column.
    fn numbers(&self, sql: String) -> Call<'_, Vec<i64>>;
    fn texts(&self, sql: String) -> Call<'_, Vec<String>>;
    /// In one transaction, runs `select` and then both `updates` for each id that it returned.
    /// Returns the number of rows.
    fn update_each_row<'a>(&'a self, select: &'a str, updates: [&'a str; 2]) -> Call<'a, usize>;
    /// Commits messages. The statement in `also` runs in the same transaction.
    fn save(&self, messages: Vec<Message>, also: Option<String>) -> Call<'_, ()>;
    /// Saves messages one by one in a transaction, with the prepared `insert` or else through the
    /// library. Returns the time that saving took, without the commit.
    fn save_each<'a>(
        &'a self,
        messages: Vec<Message>,
        insert: Option<&'a str>,
    ) -> Call<'a, Duration>;
}

macro_rules! driver {
    ($($database:ty),+) => {$(
        impl Driver for (Pool<$database>, Outbox<$database>) {
            fn migrate(&self) -> Call<'_, usize> {
                async { Ok(self.1.migrate().await?) }.boxed()
            }

            fn relay(&self) -> Relay {
                self.1.relay()
            }

            fn relay_with_clock(&self, clock: ShiftedClock) -> Relay {
                self.1.clone().with_clock(clock).relay()
            }

            fn schedules(&self) -> Schedules {
                self.1.schedules()
            }

            fn wake(&self) {
                self.1.wake();
            }

            fn run(&self, sql: String) -> Call<'_, ()> {
                let done = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.0);
                async { done.await.map(drop).map_err(failed) }.boxed()
            }

            fn numbers(&self, sql: String) -> Call<'_, Vec<i64>> {
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(&self.0);
                let numbers = rows.and_then(|row| std::future::ready(row.try_get_unchecked::<i64, _>(0)));
                async { numbers.try_collect().await.map_err(failed) }.boxed()
            }

            fn texts(&self, sql: String) -> Call<'_, Vec<String>> {
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(&self.0);
                let texts = rows.and_then(|row| std::future::ready(row.try_get_unchecked::<String, _>(0)));
                async { texts.try_collect().await.map_err(failed) }.boxed()
            }

            fn update_each_row<'a>(&'a self, select: &'a str, updates: [&'a str; 2]) -> Call<'a, usize> {
                let work = async move {
                    let mut tx = self.0.begin().await?;
                    let rows = sqlx::raw_sql(AssertSqlSafe(select)).fetch_all(&mut *tx).await?;
                    for row in &rows {
                        for update in updates {
                            let query = sqlx::query(AssertSqlSafe(update)).bind(row.try_get::<i64, _>(0)?);
                            query.execute(&mut *tx).await?;
                        }
                    }
                    tx.commit().await.map(|()| rows.len())
                };
                async { work.await.map_err(failed) }.boxed()
            }

            fn save(&self, messages: Vec<Message>, also: Option<String>) -> Call<'_, ()> {
                async move {
                    let mut tx = self.0.begin().await.map_err(failed)?;
                    self.1.enqueue_all(&mut tx, messages).await?;
                    if let Some(sql) = also {
                        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *tx).await.map_err(failed)?;
                    }
                    tx.commit().await.map_err(failed)
                }
                .boxed()
            }

            fn save_each<'a>(&'a self, messages: Vec<Message>, insert: Option<&'a str>) -> Call<'a, Duration> {
                async move {
                    let mut tx = self.0.begin().await.map_err(failed)?;
                    let started = Instant::now();
                    for message in messages {
                        if let Some(insert) = insert {
                            let m = &message;
                            let values = [m.aggregate_type(), m.aggregate_id(), m.event_type(), m.payload()];
                            let query = sqlx::query(AssertSqlSafe(insert));
                            let query = values.into_iter().fold(query, |query, value| query.bind(value));
                            query.execute(&mut *tx).await.map_err(failed)?;
                        } else {
                            self.1.enqueue(&mut tx, message).await?;
                        }
                    }
                    let took = started.elapsed();
                    tx.commit().await.map(|()| took).map_err(failed)
                }
                .boxed()
            }
        }
    )+};
}

driver!(sqlx::MySql, sqlx::Postgres, sqlx::Sqlite);

fn driver_with_own_pool<DB: sendoff::Database>(pool: &Pool<DB>, table: &Table) -> Arc<dyn Driver>
where
    (Pool<DB>, Outbox<DB>): Driver,
{
    let options = PoolOptions::<DB>::new().max_connections(CONNECTIONS);
    let pool = options.connect_lazy_with((*pool.connect_options()).clone());
    Arc::new((pool.clone(), Outbox::new(pool).with_table(table.clone())))
}

fn failed(error: sqlx::Error) -> Error {
    Error::Failed(format!(
        "the benchmark failed with a database error: {error}"
    ))
}

#[derive(Clone)]
pub struct Tables {
    pub driver: Arc<dyn Driver>,
    pub dialect: Dialect,
    /// The name is random, so that only the benchmark's tables start with it.
    pub name: Table,
}

impl Tables {
    pub fn new(database: &Database) -> Result<Self> {
        let random = MessageId::generate().as_u128() as u64;
        let name: Table = format!("sendoff_bench_{random:016x}").parse()?;
        let driver = with_pool!(database, |pool| driver_with_own_pool(&pool, &name));
        Ok(Self {
            driver,
            dialect: database.dialect(),
            name,
        })
    }

    pub async fn recreate(&self) -> Result<()> {
        self.remove().await?;
        self.driver.migrate().await.map(drop)
    }

    pub async fn remove(&self) -> Result<()> {
        let table = &self.name;
        let names = match self.dialect {
            Dialect::Sqlite => "SELECT name FROM sqlite_master WHERE type = 'table' AND name",
            Dialect::Postgres => "SELECT tablename::text FROM pg_tables WHERE tablename",
            _ => {
                "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name"
            }
        };
        let removal = async {
            for name in self
                .driver
                .texts(format!("{names} LIKE '{table}%'"))
                .await?
            {
                self.driver.run(format!("DROP TABLE {name}")).await?;
            }
            Ok(())
        };
        removal.await.map_err(|error| match error {
            Error::Failed(why) => Error::Failed(format!(
                "{why}; drop the tables whose names start with {table}"
            )),
            other => other,
        })
    }

    /// Counts rows. `rest` is appended to the table's name, and is a side table's suffix or a
    /// `WHERE` clause.
    pub async fn count(&self, rest: &str) -> Result<u64> {
        self.number(format!("SELECT COUNT(*) FROM {}{rest}", self.name))
            .await
    }

    pub async fn number(&self, sql: String) -> Result<u64> {
        Ok(self
            .driver
            .numbers(sql)
            .await?
            .first()
            .map_or(0, |n| n.unsigned_abs()))
    }

    /// The size of the outbox table with its indexes. On SQLite it is the size of the whole file.
    pub async fn bytes(&self) -> Result<u64> {
        let table = &self.name;
        self.number(match self.dialect {
            Dialect::Sqlite => "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size".into(),
            Dialect::Postgres => format!("SELECT pg_total_relation_size('{table}')"),
            _ => {
                // Without this, MySQL reports a cached size.
                self.driver.run(format!("ANALYZE TABLE {table}")).await?;
                format!(
                    "SELECT CAST(data_length + index_length AS SIGNED) FROM information_schema.tables \
                     WHERE table_schema = DATABASE() AND table_name = '{table}'"
                )
            }
        })
        .await
    }
}
