//! Writes the completions of the direct path, while the rounds go on reading.
//!
//! That `UPDATE` is most of what a healthy message costs, and a database runs a statement on one
//! core. So under load several writers work at once, each on its own connection. They commit in
//! the order of their writes' numbers.

use std::convert::Infallible;

use futures_util::future::select_all;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::log::ErrorLogThrottle;
use crate::backlog::write::complete_messages;
use crate::store::Store;

/// While one writer commits, two can be updating rows.
const WRITERS: u64 = 3;

pub(super) async fn run<S: Store>(open: impl Fn() -> S, shared: &Shared<'_>) -> Infallible {
    let writers = if open().has_one_writer() { 1 } else { WRITERS };
    let run = |writer| Box::pin(write_completions(open(), writer, writers, shared));
    select_all((0..writers).map(run)).await.0
}

async fn write_completions(
    mut store: impl Store,
    writer: u64,
    writers: u64,
    shared: &Shared<'_>,
) -> Infallible {
    let mut error_log = ErrorLogThrottle::new("the relay");
    loop {
        let now = shared.now();
        let due = shared.engine().poll_completions_time(writer, writers);
        if due.is_none_or(|at| at > now.mono) {
            shared.wait(&shared.wake_completion_writers, due).await;
            continue;
        }
        let completions = shared.engine().poll_completions(now);
        let write = shared.prepare_write(completions);
        shared.wake_rounds.notify_one();

        let earlier_writes = async {
            while shared.engine().writes().last_confirmed() + 1 < write.number {
                shared.wake_completion_writers.notified().await;
            }
        };
        // The wait is limited because this write holds row locks meanwhile, and an earlier write
        // may be waiting for them.
        let turn = async { timeout(write.lease / 10, earlier_writes).await.is_ok() };
        let must_read_back = shared.engine().writes().must_read_back(now);
        let outcome = complete_messages(&mut store, &write, must_read_back, now.wall, turn).await;
        // A round repeats a write that did not commit, and finds out why it did not.
        shared.finish_write(write, matches!(outcome, Ok(true)));
        match outcome {
            Ok(_) => error_log.clear(),
            Err(error) => sleep(error_log.report(&error)).await,
        }
    }
}
