use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Tells how a running relay is doing, for health checks. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Mutex<Signs>>);

#[derive(Debug, Default)]
struct Signs {
    alive_until: Option<Instant>,
    ready_until: Option<Instant>,
}

impl Monitor {
    /// Whether the relay's loops are turning. They do while the database or a destination is down.
    pub fn is_alive(&self) -> bool {
        self.signs()
            .alive_until
            .is_some_and(|until| Instant::now() < until)
    }

    /// Whether the relay has joined the others, and the database answers it.
    pub fn is_ready(&self) -> bool {
        self.signs()
            .ready_until
            .is_some_and(|until| Instant::now() < until)
    }

    pub(super) fn set_alive(&self, time: Duration) {
        self.signs().alive_until = Some(Instant::now() + time);
    }

    pub(super) fn set_ready(&self, time: Duration) {
        self.signs().ready_until = Some(Instant::now() + time);
    }

    fn signs(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
