//! Keeps a cancelled request from harming the application's pool.

use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use sqlx::pool::PoolOptions;
use tokio::time::timeout;

use crate::Database;

/// A healthy connection that takes longer is closed too, which only costs a reconnection.
const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(1);

/// sqlx's pool options, with a check that keeps the pool safe when a future is dropped, as happens
/// when a client disconnects or a timeout expires.
///
/// Without the check, sqlx's MySQL driver can return a connection to the pool inside an open
/// transaction, or wait on that connection forever. With the check, each connection that returns is
/// rolled back, or closed if the rollback fails. That costs one round trip in the background.
///
/// The check is the pool's `after_release` callback, so do not set your own. PostgreSQL and SQLite
/// need no check, and get none.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let options = sendoff::pool_options::<sqlx::Sqlite>().max_connections(20);
/// let outbox = sendoff::Outbox::new(options.connect("sqlite::memory:").await?);
/// outbox.migrate().await?;
/// # Ok(()) }
/// ```
pub fn pool_options<DB: Database>() -> PoolOptions<DB> {
    if !DB::DIALECT.capabilities().needs_rollback_on_release {
        return PoolOptions::new();
    }
    PoolOptions::new().after_release(|connection, _| {
        let driver = DB::driver(connection);
        async move {
            // An error makes the pool drop the socket. `Ok(false)` would make it close the
            // connection gracefully, which could hang too.
            let stuck = "a cancelled call left the connection stuck, so it is replaced";
            let answer = timeout(ROLLBACK_TIMEOUT, driver.run("ROLLBACK".to_owned().into())).await;
            answer.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, stuck))??;
            Ok(true)
        }
        .boxed()
    })
}
