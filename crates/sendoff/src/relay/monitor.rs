use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sendoff_core::{Delivery, Failure};
use tokio::time::Instant;

use super::{Counters, DestinationCounters, Target};
use crate::engine::{Notice, Now};
use crate::error::Error;
use crate::model::{Change, Outcome, Stall, StallRow};
use crate::time::{self, Micros};

/// Tells how a running relay is doing, for health checks and metrics. It is cheap to clone.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct OrderCreated { order_id: u64 }
/// # impl sendoff::Event for OrderCreated {
/// #     const AGGREGATE_TYPE: &str = "ORDER";
/// #     const EVENT_TYPE: &str = "ORDER_CREATED";
/// #     fn aggregate_id(&self) -> String { self.order_id.to_string() }
/// # }
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// # let outbox = sendoff::Outbox::new(pool.clone());
/// # outbox.migrate().await?;
/// # let mut tx = pool.begin().await?;
/// # outbox.enqueue(&mut tx, sendoff::Message::new("ORDER", "42", "ORDER_CREATED", r#"{"order_id":42}"#)).await?;
/// # tx.commit().await?;
/// let relay = outbox.relay().handle("stock", |_: OrderCreated, _| async { Ok(()) });
/// let monitor = relay.monitor();
/// relay.run_until_empty(std::future::pending()).await?;
/// assert_eq!(monitor.counters().destinations[0].accepted, 1);
/// assert!(!monitor.is_alive());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Mutex<Signs>>);

#[derive(Debug, Default)]
struct Signs {
    alive_until: Option<Instant>,
    ready_until: Option<Instant>,
    is_router: bool,
    /// Its destinations are in the order of the relay's targets.
    counters: Counters,
    stalls: Vec<StallRow>,
    clues: Clues,
}

/// What the loops have seen that could explain a stall.
#[derive(Clone, Debug, Default)]
pub(super) struct Clues {
    pub last_error: Option<(Instant, String)>,
    /// By destination: when a message last had to wait for another relay's filter, and why.
    pub untaken: BTreeMap<usize, (Instant, String)>,
}

impl Monitor {
    /// Whether the relay's loops are turning. They do while the database or a destination is down.
    pub fn is_alive(&self) -> bool {
        is_ahead(self.signs().alive_until)
    }

    /// Whether the relay has joined the others, and the database answers it.
    pub fn is_ready(&self) -> bool {
        is_ahead(self.signs().ready_until)
    }

    /// Whether it is ready, and is the one relay of its outbox that reads new messages.
    pub fn is_routing(&self) -> bool {
        let signs = self.signs();
        signs.is_router && is_ahead(signs.ready_until)
    }

    /// What the relay has done since it started.
    pub fn counters(&self) -> Counters {
        self.signs().counters.clone()
    }

    /// What this relay has seen make no progress, each with its cause. It is empty when all is well.
    pub fn stalls(&self) -> Vec<Stall> {
        self.signs().stalls.iter().map(Stall::of).collect()
    }

    pub(super) fn set_stalls(&self, stalls: Vec<StallRow>) {
        self.signs().stalls = stalls;
    }

    pub(super) fn is_router(&self) -> bool {
        self.signs().is_router
    }

    pub(super) fn clues(&self) -> Clues {
        self.signs().clues.clone()
    }

    pub(super) fn start(&self, targets: &[Target]) {
        let zero = |target: &Target| DestinationCounters {
            name: target.name.clone(),
            ..DestinationCounters::default()
        };
        self.signs().counters.destinations = targets.iter().map(zero).collect();
    }

    pub(super) fn set_alive(&self, time: Duration) {
        self.signs().alive_until = Some(Instant::now() + time);
    }

    pub(super) fn set_ready(&self, time: Duration) {
        self.signs().ready_until = Some(Instant::now() + time);
    }

    pub(super) fn round_failed(&self, error: &Error) {
        let mut signs = self.signs();
        signs.clues.last_error = Some((Instant::now(), error.to_string()));
        signs.ready_until = None;
        signs.counters.database_errors += 1;
    }

    pub(super) fn lease_lost(&self) {
        let mut signs = self.signs();
        signs.is_router = false;
        signs.counters.leases_lost += 1;
    }

    /// Counts one call to a destination, which began at `started` on the monotonic clock.
    pub(super) fn sent(
        &self,
        destination: usize,
        deliveries: &[Delivery],
        results: &[Result<(), Failure>],
        started: Micros,
        now: Now,
    ) {
        let mut signs = self.signs();
        let counters = &mut signs.counters.destinations[destination];
        counters.send_time.add(now.mono - started);
        for (delivery, result) in deliveries.iter().zip(results) {
            if result.is_err() {
                counters.errors += 1;
                continue;
            }
            let message = delivery.message();
            let due = message.scheduled_at().max(Some(message.created_at()));
            counters.accepted += 1;
            // A replay's age says nothing of how fast messages go.
            if delivery.replays() == 0 {
                let age = now.wall - due.map_or(0, time::from_system);
                counters.delivery_time.add(age);
            }
        }
    }

    /// Counts a write that has committed, and has deleted what it completed.
    pub(super) fn deleted(&self, changes: &[Change]) {
        let completes = |at: &usize| match &changes[*at] {
            Change::Routed { message, .. } => !matches!(
                changes.get(at + 1),
                Some(Change::Append { message: owed, .. }) if owed == message
            ),
            Change::Attempt { outcome, .. } => *outcome == Outcome::Delivered,
            _ => false,
        };
        let count = (0..changes.len()).filter(completes).count();
        self.signs().counters.deleted_on_delivery += count as u64;
    }

    pub(super) fn notice(&self, notice: &Notice) {
        let mut signs = self.signs();
        match notice {
            Notice::Holding(claims) => signs.is_router = claims.router,
            Notice::Untaken {
                destination,
                reason,
            } => {
                let clue = (Instant::now(), reason.clone());
                signs.clues.untaken.insert(*destination, clue);
            }
            Notice::Charged {
                destination,
                next_attempt,
                ..
            } => match (*destination, next_attempt) {
                (Some(index), Some(_)) => signs.counters.destinations[index].retried += 1,
                (Some(index), None) => signs.counters.destinations[index].failed += 1,
                (None, Some(_)) => {}
                (None, None) => signs.counters.unroutable += 1,
            },
            _ => {}
        }
    }

    fn signs(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_ahead(time: Option<Instant>) -> bool {
    time.is_some_and(|time| Instant::now() < time)
}
