//! The little that is needed of sqlx, with the database's type erased.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use sqlx::Pool;

use super::Dialect;
use crate::ErrorKind;

/// A database that can hold an outbox: sqlx's `MySql` (also for MariaDB), `Postgres` or `Sqlite`.
///
/// Each needs its Cargo feature. The trait is sealed.
pub trait Database: sqlx::Database + Sealed {}

/// Public only because [`Database`] names it. No other crate can reach it.
pub trait Sealed: sqlx::Database {
    const DIALECT: Dialect;

    fn driver(connection: &mut Self::Connection) -> &mut dyn Driver;
    fn connector(pool: Pool<Self>) -> Arc<dyn Connector>;
}

/// Opens connections with a pool's options, which the application can change at any time.
pub trait Connector: Send + Sync {
    fn dialect(&self) -> Dialect;
    /// Where the database is, for error texts. Never the password.
    fn address(&self) -> String;
    /// The statement that gives the pool's own character set, if that cannot hold all of Unicode.
    fn narrow_names(&self) -> Option<String>;
    fn connect(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn Driver>>>;
    /// Calls `heard` once it listens, and at each notification. It ends when it should start again.
    fn listen<'a>(&'a self, channel: &'a str, heard: Heard<'a>) -> BoxFuture<'a, sqlx::Result<()>>;
}

pub type Heard<'a> = &'a mut (dyn FnMut() + Send);

/// For the databases that have no notifications.
#[cfg(any(feature = "mysql", feature = "sqlite"))]
pub(crate) async fn never_listen<O>(_: O, _: &str, _: Heard<'_>) -> sqlx::Result<()> {
    std::future::pending().await
}

pub trait Driver: Send {
    fn run<'a>(&'a mut self, sql: Sql<'a>) -> BoxFuture<'a, sqlx::Result<Reply>>;
    fn close(self: Box<Self>) -> BoxFuture<'static, sqlx::Result<()>>;
}

/// Runs a statement on a connection of the application's, so that no character of its values or
/// its rows becomes a `?`.
pub(crate) async fn run_in_unicode(
    driver: &mut dyn Driver,
    connector: &dyn Connector,
    sql: Sql<'_>,
) -> sqlx::Result<Reply> {
    let Some(restore) = connector.narrow_names() else {
        return driver.run(sql).await;
    };
    driver.run("SET NAMES utf8mb4".to_owned().into()).await?;
    let reply = driver.run(sql).await;
    let restored = driver.run(restore.into()).await;
    reply.and_then(|reply| restored.map(|_| reply))
}

/// A statement. Numbers, times and ids are written into it. All other text is bound to a `?`.
pub struct Sql<'a> {
    pub text: String,
    pub values: Vec<Option<Cow<'a, str>>>,
    /// Whether the text recurs, so that the connection should keep it prepared.
    pub recurs: bool,
    /// Whether the values are bound as bytes, which no connection's character set can change.
    pub binds_bytes: bool,
}

impl From<String> for Sql<'_> {
    fn from(text: String) -> Self {
        Self {
            text,
            values: Vec::new(),
            recurs: false,
            binds_bytes: false,
        }
    }
}

impl<'a> Sql<'a> {
    pub fn new(
        text: String,
        values: impl IntoIterator<Item = Option<impl Into<Cow<'a, str>>>>,
    ) -> Self {
        let values = values
            .into_iter()
            .map(|value| value.map(Into::into))
            .collect();
        Self {
            text,
            values,
            recurs: false,
            binds_bytes: false,
        }
    }
}

#[derive(Default)]
pub struct Reply {
    pub rows: Vec<Box<dyn Row>>,
    pub affected: u64,
}

pub trait Row: Send + Sync {
    fn optional_int(&self, column: usize) -> sqlx::Result<Option<i64>>;
    fn optional_text(&self, column: usize) -> sqlx::Result<Option<&str>>;

    fn int(&self, column: usize) -> sqlx::Result<i64> {
        Ok(self.optional_int(column)?.unwrap_or(0))
    }

    fn count(&self, column: usize) -> sqlx::Result<u32> {
        Ok(u32::try_from(self.int(column)?.max(0)).unwrap_or(u32::MAX))
    }

    fn text(&self, column: usize) -> sqlx::Result<&str> {
        Ok(self.optional_text(column)?.unwrap_or(""))
    }
}

/// What one of a database's error codes means to us, and what to do about it.
pub(crate) type Meaning = (ErrorKind, &'static str);

/// Implements [`Database`] for one of sqlx's. A macro, because sqlx's traits need a long list
/// of bounds to be used generically.
#[allow(unused_macros, reason = "no database feature may be on")]
macro_rules! database {
    ($database:ty, $connection:ty, $row:ty, $dialect:expr, $address:expr, $narrow_names:expr, $adjust:expr, $listen:expr) => {
        const _: () = {
            use std::sync::Arc;

            use futures_util::future::BoxFuture;
            use futures_util::{FutureExt, TryStreamExt};
            use sqlx::{AssertSqlSafe, ConnectOptions, Either, Executor, Pool};
            use $crate::db::Dialect;
            use $crate::db::driver::{Connector, Database, Driver, Heard, Reply, Row, Sealed, Sql};

            impl Database for $database {}

            impl Sealed for $database {
                const DIALECT: Dialect = $dialect;

                fn driver(connection: &mut $connection) -> &mut dyn Driver {
                    connection
                }

                fn connector(pool: Pool<Self>) -> Arc<dyn Connector> {
                    Arc::new(pool)
                }
            }

            impl Connector for Pool<$database> {
                fn dialect(&self) -> Dialect {
                    $dialect
                }

                fn address(&self) -> String {
                    $address(&self.connect_options())
                }

                fn narrow_names(&self) -> Option<String> {
                    $narrow_names(&*self.connect_options())
                }

                fn connect(&self) -> BoxFuture<'_, sqlx::Result<Box<dyn Driver>>> {
                    let options =
                        $adjust((*self.connect_options()).clone()).disable_statement_logging();
                    async move { Ok(Box::new(options.connect().await?) as Box<dyn Driver>) }.boxed()
                }

                fn listen<'a>(
                    &'a self,
                    channel: &'a str,
                    heard: Heard<'a>,
                ) -> BoxFuture<'a, sqlx::Result<()>> {
                    let options = $adjust((*self.connect_options()).clone());
                    $listen(options.disable_statement_logging(), channel, heard).boxed()
                }
            }

            impl Driver for $connection {
                fn run<'a>(&'a mut self, sql: Sql<'a>) -> BoxFuture<'a, sqlx::Result<Reply>> {
                    async move {
                        let mut results = if sql.values.is_empty() {
                            self.fetch_many(sqlx::raw_sql(AssertSqlSafe(sql.text)))
                        } else {
                            let text = AssertSqlSafe($dialect.placeholders(sql.text));
                            let query = sqlx::query(text).persistent(sql.recurs);
                            let values = sql.values.iter().map(|value| value.as_deref());
                            self.fetch_many(values.fold(
                                query,
                                |query, value| match sql.binds_bytes {
                                    true => query.bind(value.map(str::as_bytes)),
                                    false => query.bind(value),
                                },
                            ))
                        };
                        let mut reply = Reply::default();
                        while let Some(result) = results.try_next().await? {
                            match result {
                                Either::Left(done) => reply.affected += done.rows_affected(),
                                Either::Right(row) => reply.rows.push(Box::new(row)),
                            }
                        }
                        Ok(reply)
                    }
                    .boxed()
                }

                fn close(self: Box<Self>) -> BoxFuture<'static, sqlx::Result<()>> {
                    sqlx::Connection::close(*self).boxed()
                }
            }

            // Unchecked, because the databases name the same integers and texts differently.
            impl Row for $row {
                fn optional_int(&self, column: usize) -> sqlx::Result<Option<i64>> {
                    sqlx::Row::try_get_unchecked(self, column)
                }

                fn optional_text(&self, column: usize) -> sqlx::Result<Option<&str>> {
                    sqlx::Row::try_get_unchecked(self, column)
                }
            }
        };
    };
}

#[allow(unused_imports, reason = "no database feature may be on")]
pub(crate) use database;
