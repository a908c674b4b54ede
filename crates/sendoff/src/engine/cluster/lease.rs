use crate::engine::Now;
use crate::time::Micros;

/// The time for which no other relay can take over this relay's work, on the monotonic clock.
pub(crate) struct Lease {
    length: Micros,
    end: Micros,
    /// Since when every round has failed.
    failing_since: Option<Micros>,
}

impl Lease {
    pub(super) fn new(length: Micros) -> Self {
        Self {
            length,
            end: 0,
            failing_since: None,
        }
    }

    pub(super) fn length(&self) -> Micros {
        self.length
    }

    /// No send may be in flight from this time on.
    pub fn end(&self) -> Micros {
        self.end
    }

    pub fn is_valid(&self, now: Now) -> bool {
        now.mono < self.end
    }

    /// The database has renewed the lease at some time after `asked_at`. A tenth of the lease is
    /// left unused, in case the database's clock runs faster than this machine's.
    pub(in crate::engine) fn extend(&mut self, asked_at: Micros) {
        self.end = self.end.max(asked_at + self.length - self.length / 10);
    }

    pub(in crate::engine) fn count_round(&mut self, has_failed: bool, now: Now) {
        self.failing_since = has_failed.then(|| self.failing_since.unwrap_or(now.mono));
    }

    /// Whether every round has failed for the length of a lease.
    pub fn keeps_failing(&self, now: Now) -> bool {
        (self.failing_since).is_some_and(|since| now.mono - since >= self.length)
    }
}
