//! Ends a relay in a user's test once nothing is due, and until then moves its clock from each
//! due time to the next.

use std::time::Duration;

use super::Shared;
use super::cleanup::Cleaner;
use crate::error::Result;
use crate::store::{Store, statuses};
use crate::time::{self, Micros};
use crate::{RelaySettings, Retention};

/// Takes out the waits that a test has no use for. Without clean-up it also sees every outcome.
pub(super) fn adjust(settings: RelaySettings) -> RelaySettings {
    settings
        .poll_interval(Duration::from_millis(1))
        .min_age(Duration::ZERO)
        .retention(Retention::default().completed(None).failed(None))
}

/// Ends a round. `end` is where the clock is to stop, if it is to move.
pub(super) async fn step(
    store: &mut impl Store,
    shared: &Shared<'_>,
    end: Option<Micros>,
) -> Result<()> {
    let now = shared.now();
    shared.engine().store_paused(now);
    if !shared.engine().is_idle() {
        return Ok(());
    }
    // This notices a line that was freed.
    Cleaner::new(shared).clean_all(store).await?;
    let next = next_due(store, shared).await?;
    let now = shared.now().wall;
    match end.zip(shared.setup.clock.manual()) {
        _ if next <= now => {}
        Some((end, clock)) if now < end => {
            let jump = next.min(end) - now;
            clock.advance(time::duration(jump));
            shared.engine().shorten_pauses(jump);
        }
        _ => shared.stop(),
    }
    Ok(())
}

/// When there is next something to do for an idle relay. It reads in the order that messages move.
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
    let queries = shared.engine().next_queue_queries(now);
    for (query, not_before) in queries {
        let queues = store.search_queues(&query).await?;
        if let Some(due_at) = queues.first().and_then(|queue| queue.due_at) {
            next = next.min(due_at.max(not_before));
        }
    }
    Ok(next)
}
