//! Drains an outbox in an application's test. The relay moves the test's clock from each due time
//! to the next, and stops once nothing is due.

use super::Shared;
use super::cleanup::Cleaner;
use crate::error::Result;
use crate::store::{Store, statuses};
use crate::time::{self, Micros};

/// Runs at the end of each round. `end` is the time to move the clock to, if it is to move.
pub(super) async fn step(
    store: &mut impl Store,
    shared: &Shared<'_>,
    end: Option<Micros>,
) -> Result<()> {
    let now = shared.now();
    shared.engine().unload_paused(now);
    if !shared.engine().is_idle() {
        return Ok(());
    }
    // The clean-up frees a held queue whose failed message has been deleted.
    Cleaner::new(shared).clean_all(store).await?;
    let next = next_due(store, shared).await?;
    let now = shared.now().wall;
    match end.zip(shared.config.clock.manual()) {
        _ if next <= now => {}
        Some((end, clock)) if now < end => {
            let jump = next.min(end) - now;
            clock.advance(time::duration(jump));
            shared.engine().handle_clock_jump(jump);
        }
        _ => shared.stop(),
    }
    Ok(())
}

/// When an idle relay next has something to do. The reads follow the order in which messages move,
/// from pending to postponed to queued, so that a message that moves meanwhile is not missed.
async fn next_due(store: &mut impl Store, shared: &Shared<'_>) -> Result<Micros> {
    if !statuses::pending(store, 1).await?.rows.is_empty() {
        return Ok(Micros::MIN);
    }
    let mut next = store
        .snapshot(None)
        .await?
        .first_postponed
        .unwrap_or(Micros::MAX);
    let now = shared.now();
    let queries = shared.engine().poll_next_due_queries(now);
    for (query, not_before) in queries {
        let queues = store.search_queues(&query).await?;
        if let Some(due_at) = queues.first().and_then(|queue| queue.due_at) {
            next = next.min(due_at.max(not_before));
        }
    }
    Ok(next)
}
