//! The configured database, whichever kind it is.

use sendoff::Dialect;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Pool};

/// Not `Debug`, because the driver's options would print the password.
pub enum Database {
    MySql(MySqlConnectOptions),
    MariaDb(MySqlConnectOptions),
    Postgres(PgConnectOptions),
    Sqlite(SqliteConnectOptions),
}

impl Database {
    /// The dialect that the URL names. A connection detects whether the server is really MySQL or
    /// MariaDB.
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::MySql(_) => Dialect::MySql,
            Self::MariaDb(_) => Dialect::MariaDb,
            Self::Postgres(_) => Dialect::Postgres,
            Self::Sqlite(_) => Dialect::Sqlite,
        }
    }

    pub fn user(&self) -> &str {
        match self {
            Self::MySql(options) | Self::MariaDb(options) => options.get_username(),
            Self::Postgres(options) => options.get_username(),
            Self::Sqlite(_) => "",
        }
    }

    /// Lets SQLite create a missing database file. Only `migrate` and `bench` allow that, so that a
    /// mistyped path is an error in every other command.
    pub fn create_if_missing(self) -> Self {
        match self {
            Self::Sqlite(options) => Self::Sqlite(options.create_if_missing(true)),
            server => server,
        }
    }
}

/// Creates a pool without connecting. The library makes the first connection, because its errors
/// say what to do, whereas the pool would retry silently and then report only a timeout.
pub fn lazy_pool<DB: sqlx::Database>(
    options: &<DB::Connection as Connection>::Options,
) -> Pool<DB> {
    let options = options.clone().disable_statement_logging();
    PoolOptions::new()
        .max_connections(1)
        .connect_lazy_with(options)
}

/// Evaluates an expression with a [`lazy_pool`] of the database's own type.
macro_rules! with_pool {
    ($database:expr, |$pool:ident| $body:expr) => {{
        use $crate::database::{Database, lazy_pool};
        match $database {
            Database::MySql(options) | Database::MariaDb(options) => {
                let $pool = lazy_pool::<sqlx::MySql>(options);
                $body
            }
            Database::Postgres(options) => {
                let $pool = lazy_pool::<sqlx::Postgres>(options);
                $body
            }
            Database::Sqlite(options) => {
                let $pool = lazy_pool::<sqlx::Sqlite>(options);
                $body
            }
        }
    }};
}

/// Evaluates an expression with the [`sendoff::Outbox`] of one table.
macro_rules! with_outbox {
    ($database:expr, $table:expr, |$outbox:ident| $body:expr) => {
        $crate::database::with_pool!($database, |pool| {
            let $outbox = sendoff::Outbox::new(pool).with_table($table.clone());
            $body
        })
    };
}

pub(crate) use {with_outbox, with_pool};
