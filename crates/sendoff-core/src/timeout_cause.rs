use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::Failure;

type CauseFn = Box<dyn Fn() -> Option<Failure> + Send>;

/// Records what a send is waiting for, in case the relay's timeout ends the send at that point.
///
/// The destination cannot use a deadline of its own for this, because the relay's timeout may be
/// shorter. Clones share the record.
#[derive(Clone, Default)]
#[doc(hidden)]
pub struct TimeoutCause(Arc<Mutex<Option<CauseFn>>>);

impl TimeoutCause {
    /// Replaces the recorded cause. `cause` returns `None` once the wait may be the message's
    /// fault.
    pub fn set(&self, cause: impl Fn() -> Option<Failure> + Send + 'static) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(cause));
    }

    /// Returns the failure that a timeout would mean now. Call this before dropping the send.
    pub fn get(&self) -> Option<Failure> {
        let cause = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cause.as_ref().and_then(|cause| cause())
    }
}

impl fmt::Debug for TimeoutCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimeoutCause").finish_non_exhaustive()
    }
}
