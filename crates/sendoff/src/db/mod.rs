//! Connections, errors and migrations. Each database declares its SQL in a folder of its own.

pub(crate) mod connection;
pub(crate) mod dialect;
pub(crate) mod driver;
pub(crate) mod errors;
pub(crate) mod migrate;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod producer;
#[cfg(feature = "sqlite")]
mod sqlite;

pub(crate) use self::connection::Connection;
pub(crate) use self::dialect::Access;
pub use self::dialect::Dialect;
pub(crate) use self::driver::Connector;
pub use self::driver::Database;
pub(crate) use self::producer::Producer;
use crate::Table;

/// The most rows that one statement names, which keeps it within every database's limits.
pub(crate) const CHUNK: usize = 2000;

/// Listens on the channel that has the table's name, until it is time to connect again.
pub(crate) async fn listen(
    connector: &dyn Connector,
    table: &Table,
    heard: driver::Heard<'_>,
) -> crate::error::Result<()> {
    let subject = format!("cannot listen to the database {}", connector.address());
    let ended = connector.listen(table.as_str(), heard).await;
    ended.map_err(|error| errors::explain(&subject, error))
}

/// Parses a stored text, and reports a failure as the driver would.
pub(crate) fn parsed<T, E: std::error::Error + Send + Sync + 'static>(
    result: Result<T, E>,
) -> sqlx::Result<T> {
    result.map_err(|error| sqlx::Error::Decode(error.into()))
}

/// The one of `all` that is stored as `word`.
pub(crate) fn by_word<T: Copy>(
    all: &[T],
    word_of: fn(T) -> &'static str,
    word: &str,
) -> sqlx::Result<T> {
    let found = all.iter().copied().find(|&value| word_of(value) == word);
    found.ok_or_else(|| sqlx::Error::Decode(format!("{word:?} is not a known state").into()))
}
