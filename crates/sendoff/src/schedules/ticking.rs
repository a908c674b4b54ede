//! The local runner. A tick's message and its schedule's next due time commit together, under the
//! schedule's row lock, so each tick is enqueued once whoever tries and whoever crashes.

use sendoff_core::Message;

use super::timing::{MINUTE, Timing};
use super::{Missed, ScheduleRow};
use crate::clock::InjectedClock;
use crate::error::Result;
use crate::store::Session;
use crate::store::sql::SqlStore;
use crate::time::Micros;

/// Keeps a transaction short, and its payloads within 16 MiB.
const BATCH: usize = 500;

/// Fires one batch. Gives how long it is until more is due, or `None` if that is not known.
pub(crate) async fn fire_due(
    store: &mut SqlStore,
    clock: &InjectedClock,
    missed: Missed,
) -> Result<Option<Micros>> {
    let (first, now) = store.schedules().first_due().await?;
    let now = clock.now().unwrap_or(now);
    if first.is_none_or(|first| first > now) {
        return Ok(first.map(|first| first - now));
    }
    store.begin().await?;
    let due = store.schedules().lock_due(now, BATCH).await?;
    let (mut messages, mut next) = (Vec::new(), Vec::new());
    for row in &due {
        let (message, due_at) = fire(row, now, missed).unwrap_or_else(|error| {
            // Another version, or a hand, has written it. It must not hold up the others.
            let error = error.to_string();
            tracing::error!(
                schedule = row.id,
                error,
                "cannot fire a schedule; mend or delete it"
            );
            (None, Some(now + MINUTE))
        });
        messages.extend(message);
        next.push((row.id, due_at));
    }
    store.schedules().enqueue(&messages, clock.now()).await?;
    store.schedules().set_due(&next).await?;
    store.commit().await?;
    // If there were none, another relay or a change has them locked.
    Ok((!due.is_empty()).then_some(0))
}

fn fire(
    row: &ScheduleRow,
    now: Micros,
    missed: Missed,
) -> Result<(Option<Message>, Option<Micros>)> {
    let (tick, next) = advance(&row.timing()?, row.due_at.unwrap_or(now), now, missed);
    let message = tick.map(|at| row.tick(at));
    message.iter().try_for_each(Message::validate)?;
    Ok((message, next))
}

/// The tick to fire now, and the one that is due after it.
fn advance(
    timing: &Timing,
    due_at: Micros,
    now: Micros,
    missed: Missed,
) -> (Option<Micros>, Option<Micros>) {
    match missed {
        Missed::All => (Some(due_at), timing.next_after(due_at)),
        Missed::Skip if now - due_at >= MINUTE => {
            let recent = timing.next_after(now - MINUTE).filter(|&at| at <= now);
            (recent, timing.next_after(now))
        }
        Missed::Once | Missed::Skip => (Some(due_at), timing.next_after(now)),
    }
}
