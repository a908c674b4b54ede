//! Helpers for an application's tests. None of them waits in real time for a backoff or a schedule.
//!
//! | To | Use |
//! |---|---|
//! | assert that an event was enqueued | [`Snapshot`] |
//! | run a handler alone, with no database | [`HandlerTest`] |
//! | deliver what is due | [`drain`] |
//! | go through retries and schedules | [`drain_for`] |
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use sendoff::testing::{Snapshot, drain_for};
//! use sendoff::{Context, Event, Failure, ManualClock, Outbox};
//!
//! # #[derive(serde::Serialize, serde::Deserialize)]
//! # struct OrderCreated { order_id: u64 }
//! # impl Event for OrderCreated {
//! #     const AGGREGATE_TYPE: &str = "ORDER";
//! #     const EVENT_TYPE: &str = "ORDER_CREATED";
//! #     fn aggregate_id(&self) -> String { self.order_id.to_string() }
//! # }
//! async fn flaky(_: OrderCreated, context: Context) -> Result<(), Failure> {
//!     if context.attempt() == 1 { Err("not yet".into()) } else { Ok(()) }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
//! let outbox = Outbox::new(pool.clone()).with_clock(ManualClock::new(SystemTime::now()));
//! outbox.migrate().await?;
//! let mut tx = pool.begin().await?;
//! outbox.enqueue(&mut tx, &OrderCreated { order_id: 42 }).await?;
//! tx.commit().await?;
//! Snapshot::of(&outbox).await?.assert_enqueued(&OrderCreated { order_id: 42 });
//!
//! let relay = outbox.relay().handle("stock", flaky);
//! drain_for(relay, Duration::from_secs(60)).await?.assert_all_completed();
//! # Ok(()) }
//! ```

mod display;
mod handler;
mod snapshot;
mod sql;

use std::time::Duration;

pub use self::handler::HandlerTest;
pub use self::snapshot::Snapshot;
use crate::error::Result;
use crate::{IntoMessage, Message, Relay};

/// Runs a relay until nothing is due, and returns a snapshot of the outbox.
///
/// Messages that handlers enqueue in the meantime are delivered too. Later retries and scheduled
/// messages stay in the outbox, as do messages for a destination that is down or that this relay
/// does not have. The relay ignores `min_age` and retention. No other relay should be running on
/// the table.
///
/// # Errors
/// The same as when [`Relay::run`] starts. A database error is also returned if it lasts for a
/// whole lease.
pub async fn drain<S: Send + Sync + 'static>(relay: Relay<S>) -> Result<Snapshot> {
    Snapshot::read(relay.drain(None).await?).await
}

/// Like [`drain`], while `time` passes on the outbox's [`ManualClock`](crate::ManualClock).
///
/// The clock stops at each retry, each scheduled message and each probe of a destination that is
/// down, so handlers see the time at which they would really run. In total the clock advances by
/// exactly `time`.
///
/// # Errors
/// The errors of [`drain`], and `Settings` if the outbox has no `ManualClock`.
pub async fn drain_for<S: Send + Sync + 'static>(
    relay: Relay<S>,
    time: Duration,
) -> Result<Snapshot> {
    Snapshot::read(relay.drain(Some(time)).await?).await
}

/// Panics on a message that the outbox would refuse, because that is a mistake in the test.
#[track_caller]
fn valid(message: impl IntoMessage) -> Message {
    match sendoff_core::enqueue::valid(message) {
        Ok(message) => message,
        Err(invalid) => panic!("this message could not be enqueued: {invalid}"),
    }
}
