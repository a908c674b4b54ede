//! Help for an application's tests. Nothing here waits for a back-off or a schedule.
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

mod handler;
mod listing;
mod snapshot;
mod sql;

use std::time::Duration;

pub use self::handler::HandlerTest;
pub use self::snapshot::Snapshot;
use crate::error::Result;
use crate::{IntoMessage, Message, Relay};

/// Runs a relay until nothing is due, and gives the outbox as it then stands.
///
/// That includes what handlers enqueue meanwhile. Later retries and scheduled messages stay, as
/// do those for a destination that is down or that this relay lacks. The relay applies no minimum
/// age and no retention. No other relay should be running on the table.
///
/// # Errors
/// As for the start of [`Relay::run`], and when the database keeps failing for a whole lease.
pub async fn drain<S: Send + Sync + 'static>(relay: Relay<S>) -> Result<Snapshot> {
    relay.settle(None).await.map(Snapshot::new)
}

/// Like [`drain`], while `time` passes on the outbox's [`ManualClock`](crate::ManualClock).
///
/// The clock stops at each retry, scheduled message and probe of a destination that is down, so
/// that handlers see the time at which they would run. It ends exactly `time` later.
///
/// # Errors
/// As for [`drain`], and `Settings` if the outbox has no `ManualClock`.
pub async fn drain_for<S: Send + Sync + 'static>(
    relay: Relay<S>,
    time: Duration,
) -> Result<Snapshot> {
    relay.settle(Some(time)).await.map(Snapshot::new)
}

/// A message that the outbox would refuse is a mistake in the test.
#[track_caller]
fn valid(message: impl IntoMessage) -> Message {
    match sendoff_core::enqueue::valid(message) {
        Ok(message) => message,
        Err(invalid) => panic!("this message could not be enqueued: {invalid}"),
    }
}
