//! When a failed delivery is retried, and when the relay gives up.

use std::time::Duration;

use super::{Problems, SettingProblem};

/// The retry limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Budget {
    /// The user has set no limit.
    Default,
    Failures(u32),
    Time(Duration),
    Unlimited,
}

/// How often, and how soon, a delivery is retried after it fails.
///
/// The default is three attempts, about 10 s and 60 s apart. During an outage, when a destination
/// fails every message, failed attempts do not count towards the default limit for up to a day.
/// They do count towards a limit that you set.
///
/// ```
/// use std::time::Duration;
/// use sendoff::{DestinationSettings, RetryPolicy};
///
/// let patient = RetryPolicy::default()
///     .multiplier(2.0)
///     .give_up_after(Duration::from_secs(24 * 3600));
/// let settings = DestinationSettings::default().retry(patient);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct RetryPolicy {
    pub(crate) budget: Budget,
    pub(crate) initial_backoff: Duration,
    pub(crate) multiplier: f64,
    pub(crate) max_backoff: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            budget: Budget::Default,
            initial_backoff: Duration::from_secs(10),
            multiplier: 6.0,
            max_backoff: Duration::from_secs(3600),
        }
    }
}

impl RetryPolicy {
    /// A message becomes `FAILED` when its `retry_count` reaches this number. Once you set it,
    /// every attempt that ends in an error or a timeout counts, even a probe in an outage. Default:
    /// 3.
    pub fn max_retries(mut self, count: u32) -> Self {
        self.budget = Budget::Failures(count);
        self
    }

    /// Retries forever, instead of a number of times.
    pub fn unlimited(mut self) -> Self {
        self.budget = Budget::Unlimited;
        self
    }

    /// Retries for this long after the first failure, instead of a number of times.
    pub fn give_up_after(mut self, time: Duration) -> Self {
        self.budget = Budget::Time(time);
        self
    }

    /// The wait after the first failure. Each wait is shortened at random by up to a fifth.
    /// Default: 10 s.
    pub fn initial_backoff(mut self, wait: Duration) -> Self {
        self.initial_backoff = wait;
        self
    }

    /// The factor by which each further failure multiplies the wait, from 1 to 1,000. Default: 6.
    pub fn multiplier(mut self, factor: f64) -> Self {
        self.multiplier = factor;
        self
    }

    /// The longest wait between attempts. Default: 1 h.
    pub fn max_backoff(mut self, wait: Duration) -> Self {
        self.max_backoff = wait;
        self
    }

    /// The values that are out of bounds. A relay refuses to start while there are any.
    #[doc(hidden)]
    pub fn problems(&self) -> Vec<SettingProblem> {
        let mut problems = Problems::default();
        problems.require_within("multiplier", self.multiplier, 1.0..=1000.0);
        problems.0
    }
}
