//! Records the direct path's completions, while the rounds go on reading.
//!
//! That `UPDATE` is most of what a healthy message costs, and a database runs a statement on one
//! core. So under load several lanes work at once, each on its own connection, and commit in turn.

use std::convert::Infallible;

use futures_util::future::select_all;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::log::ErrorLogThrottle;
use crate::backlog::write::complete;
use crate::store::Store;

/// While one commits, two can work.
const LANES: u64 = 3;

pub(super) async fn run<S: Store>(open: impl Fn() -> S, shared: &Shared<'_>) -> Infallible {
    let lanes = if open().has_one_writer() { 1 } else { LANES };
    let run = |lane| Box::pin(run_lane(open(), lane, lanes, shared));
    select_all((0..lanes).map(run).collect::<Vec<_>>()).await.0
}

async fn run_lane(mut store: impl Store, lane: u64, lanes: u64, shared: &Shared<'_>) -> Infallible {
    let mut error_log = ErrorLogThrottle::new("the relay");
    loop {
        let (now, due) = (shared.now(), shared.engine().completions_due(lane, lanes));
        if due.is_none_or(|at| at > now.mono) {
            shared.wait(&shared.wake_lanes, due).await;
            continue;
        }
        let entry = shared.engine().take_completions(now);
        let write = shared.write(entry);
        shared.wake_rounds.notify_one();

        let turn = async {
            while !shared.engine().is_next_write(write.number) {
                shared.wake_lanes.notified().await;
            }
        };
        // It holds locks meanwhile, and the write before it may be waiting for those.
        let turn = async { timeout(write.lease / 10, turn).await.is_ok() };
        let reads_back = shared.engine().reads_back(now);
        let outcome = complete(&mut store, &write, reads_back, now.wall, turn).await;
        // The rounds repeat what did not commit, and find out why.
        shared.written(write, matches!(outcome, Ok(true)));
        match outcome {
            Ok(_) => error_log.clear(),
            Err(error) => sleep(error_log.report(&error)).await,
        }
    }
}
