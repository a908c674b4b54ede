//! The settings that apply to all of a relay's destinations.

use std::time::Duration;

use super::{Problems, Retention, RetryPolicy, SettingProblem};

/// The settings of a relay as a whole. A relay refuses to start if a setting is out of bounds.
///
/// ```
/// use std::time::Duration;
/// use sendoff::{RelaySettings, RetryPolicy};
///
/// # #[tokio::main] async fn main() -> Result<(), sqlx::Error> {
/// let settings = RelaySettings::default()
///     .min_age(Duration::from_secs(5))
///     .retry(RetryPolicy::default().max_retries(10));
/// # let outbox = sendoff::Outbox::new(sqlx::SqlitePool::connect("sqlite::memory:").await?);
/// let relay = outbox.relay().with_settings(settings);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct RelaySettings {
    pub(crate) poll_interval: Duration,
    pub(crate) notify: bool,
    pub(crate) batch_size: usize,
    pub(crate) lease: Duration,
    pub(crate) min_age: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) retry: RetryPolicy,
    pub(crate) retention: Retention,
}

impl Default for RelaySettings {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_millis(25),
            notify: false,
            batch_size: 1000,
            lease: Duration::from_secs(10),
            min_age: Duration::ZERO,
            shutdown_timeout: Duration::from_secs(25),
            retry: RetryPolicy::default(),
            retention: Retention::default(),
        }
    }
}

impl RelaySettings {
    /// The longest wait between polls for new messages, from 1 ms to 1 h. Default: 25 ms.
    pub fn poll_interval(mut self, wait: Duration) -> Self {
        self.poll_interval = wait;
        self
    }

    /// Whether the relay also polls whenever a producer runs `NOTIFY` with the table's name, as in
    /// `NOTIFY outbox`. PostgreSQL only. Default: false.
    pub fn notify(mut self, listens: bool) -> Self {
        self.notify = listens;
        self
    }

    /// How many messages are read at a time, up to 10,000. Default: 1,000.
    pub fn batch_size(mut self, count: usize) -> Self {
        self.batch_size = count;
        self
    }

    /// How long a relay can be silent before others take over its work, from 1 s to 1 h.
    /// Default: 10 s.
    pub fn lease(mut self, time: Duration) -> Self {
        self.lease = time;
        self
    }

    /// How long a message waits after the relay first sees it. Use this if handlers read from a
    /// replica that lags. Default: zero.
    pub fn min_age(mut self, time: Duration) -> Self {
        self.min_age = time;
        self
    }

    /// How long a stopping relay may take to finish and record its sends, from 1 s to 1 h.
    /// Default: 25 s.
    pub fn shutdown_timeout(mut self, time: Duration) -> Self {
        self.shutdown_timeout = time;
        self
    }

    /// The retry policy for destinations that have none of their own, and for messages that match
    /// no destination.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.retry = policy;
        self
    }

    /// How long finished messages are kept.
    pub fn retention(mut self, retention: Retention) -> Self {
        self.retention = retention;
        self
    }

    /// The values that are out of bounds, apart from the [`RetryPolicy`]'s. A relay refuses to
    /// start while there are any.
    #[doc(hidden)]
    pub fn problems(&self) -> Vec<SettingProblem> {
        let mut problems = Problems::default();
        problems.require_time(
            "poll_interval",
            self.poll_interval,
            Duration::from_millis(1),
        );
        problems.require_within("batch_size", self.batch_size, 1..=10_000);
        let second = Duration::from_secs(1);
        problems.require_time("lease", self.lease, second);
        problems.require_time("shutdown_timeout", self.shutdown_timeout, second);
        problems.0
    }
}
