//! The clock that tests can put in place of the database's.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use crate::time::{self, Micros};

/// A source of time that replaces the database's, so that a test can control time.
///
/// The clock governs a message's times: creation, schedule, minimum age, back-off and retention.
/// Leases, timeouts, probes and rate limits concern real processes, and stay on real time.
pub trait Clock: Any + Send + Sync {
    /// The current time.
    fn now(&self) -> SystemTime;
}

/// A [`Clock`] that moves only when told to. Clones share one time.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use sendoff::{Clock, ManualClock};
///
/// let clock = ManualClock::new(SystemTime::UNIX_EPOCH);
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(clock.now(), SystemTime::UNIX_EPOCH + Duration::from_secs(60));
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<AtomicI64>);

impl ManualClock {
    /// A clock that is stopped at `start`.
    pub fn new(start: SystemTime) -> Self {
        Self(Arc::new(AtomicI64::new(time::from_system(start))))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(time::span(by), Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> SystemTime {
        time::to_system(self.0.load(Ordering::SeqCst))
    }
}

/// The clock that the user has supplied, if any. Without one, the database's clock is used.
#[derive(Clone, Default)]
pub(crate) struct InjectedClock(pub Option<Arc<dyn Clock>>);

impl InjectedClock {
    pub fn now(&self) -> Option<Micros> {
        self.0.as_ref().map(|clock| time::from_system(clock.now()))
    }

    pub fn manual(&self) -> Option<&ManualClock> {
        (self.0.as_deref()? as &dyn Any).downcast_ref()
    }
}
