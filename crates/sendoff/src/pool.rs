//! Keeps a cancelled request from harming the application's pool.

use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use sqlx::pool::PoolOptions;
use tokio::time::timeout;

use crate::Database;

/// A sound connection that takes longer is closed too, which costs only a new one.
const PATIENCE: Duration = Duration::from_secs(1);

/// sqlx's options for a pool, with a check that makes the pool safe when a future is dropped, as
/// it is when a client hangs up or a timeout ends.
///
/// Without it sqlx's MySQL driver returns a connection to the pool inside an open transaction, or
/// waits on it for ever. With it, each connection that comes back is rolled back, or else closed.
/// That takes one round trip in the background, and is the pool's `after_release`, so do not
/// replace that. PostgreSQL and SQLite need no check, and get none.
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
            // After an error the pool closes the socket without a goodbye, which could hang too.
            let stuck = "a cancelled call left the connection stuck, so it is replaced";
            let answer = timeout(PATIENCE, driver.run("ROLLBACK".to_owned().into())).await;
            answer.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, stuck))??;
            Ok(true)
        }
        .boxed()
    })
}
