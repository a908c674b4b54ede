//! Connections, errors and migrations, and the SQL in which the databases differ.
//!
//! Each database has a folder. Its `mod.rs` fills in a [`Definition`](definition::Definition), its
//! `adopted.rs` has the SQL for adopted tables, and its `driver.rs` binds sqlx and lists the error
//! codes. Only the driver is behind a Cargo feature, so the SQL of any database can be printed.
//!
//! To add a database, add a variant to [`Dialect`] and a folder, and follow the compiler's errors.

pub(crate) mod adopted;
pub(crate) mod checks;
pub(crate) mod connection;
mod definition;
pub(crate) mod dialect;
pub(crate) mod driver;
pub(crate) mod errors;
mod mariadb;
pub(crate) mod migrate;
pub(crate) mod mysql;
mod names;
pub(crate) mod node;
pub(crate) mod old_relays;
mod pool;
mod postgres;
mod producer;
mod queries;
mod session;
mod sqlite;
mod tenants;

pub(crate) use self::connection::Connection;
pub(crate) use self::dialect::Access;
pub use self::dialect::Dialect;
pub(crate) use self::driver::Connector;
pub use self::driver::Database;
pub use self::driver::hosts::Hosts;
pub use self::pool::ConnectionPool;
pub(crate) use self::producer::Producer;
use crate::Table;

/// The most rows that one statement names, which keeps it within every database's limits.
pub(crate) const CHUNK: usize = 2000;

/// Listens on the channel that has the table's name, until it is time to connect again.
pub(crate) async fn listen(
    connector: &dyn Connector,
    table: &Table,
    on_notify: driver::OnNotify<'_>,
) -> crate::error::Result<()> {
    let subject = format!("cannot listen to the database {}", connector.address());
    let ended = connector.listen(table.as_str(), on_notify).await;
    ended.map_err(|error| connector.explain(&subject, error))
}

/// Reports a failure to parse a stored text as the driver reports a column that it cannot decode.
pub(crate) fn parsed<T, E: std::error::Error + Send + Sync + 'static>(
    result: Result<T, E>,
) -> sqlx::Result<T> {
    result.map_err(|error| sqlx::Error::Decode(error.into()))
}

/// Finds the value in `all` whose stored name is `name`.
pub(crate) fn by_name<T: Copy>(
    all: &[T],
    name_of: fn(T) -> &'static str,
    name: &str,
) -> sqlx::Result<T> {
    let found = all.iter().copied().find(|&value| name_of(value) == name);
    found.ok_or_else(|| sqlx::Error::Decode(format!("{name:?} is not a known state").into()))
}
