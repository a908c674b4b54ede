//! Periodic work that runs beside delivery, and that the relay knows nothing else about.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;

use super::log::ErrorLogThrottle;
use crate::error::Result;

pub(crate) trait BackgroundTask {
    /// What the log calls the task, such as "the scheduler".
    const NAME: &str;

    /// Does the work that is due, and returns how long to wait before the next run.
    async fn run_once(&mut self) -> Result<Duration>;
}

/// Runs a task again and again. An error is logged and followed by a backoff, so a failing task
/// never stops delivery.
pub(crate) async fn repeat<T: BackgroundTask>(task: &mut T) -> Infallible {
    let mut error_log = ErrorLogThrottle::new(T::NAME);
    loop {
        let outcome = task.run_once().await.inspect(|_| error_log.clear());
        sleep(outcome.unwrap_or_else(|error| error_log.report(&error))).await;
    }
}
