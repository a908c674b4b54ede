//! The settings that users can change, with their defaults and their bounds.

mod destination;
mod relay;
mod retention;
mod retry;
mod source;

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) use destination::OutageAfter;
pub use destination::{DestinationSettings, OnFailure};
pub use relay::RelaySettings;
pub use retention::{FailedAction, Retention};
pub(crate) use retry::Budget;
pub use retry::RetryPolicy;
pub use source::Source;

/// A setting whose value is out of bounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingProblem {
    key: &'static str,
    text: String,
}

impl SettingProblem {
    /// The setting's name, which is also that of its method and of its configuration key.
    pub fn key(&self) -> &str {
        self.key
    }
}

impl fmt::Display for SettingProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Collects every problem, so that the user can fix them all at once.
#[derive(Default)]
struct Problems(Vec<SettingProblem>);

impl Problems {
    fn require(&mut self, holds: bool, key: &'static str, found: impl fmt::Debug, allowed: &str) {
        if !holds {
            let text = format!("{key} is {found:?}; it must be {allowed}");
            self.0.push(SettingProblem { key, text });
        }
    }

    /// Requires a time from `least` to an hour.
    fn require_time(&mut self, key: &'static str, found: Duration, least: Duration) {
        let holds = (least..=Duration::from_secs(3600)).contains(&found);
        self.require(holds, key, found, &format!("from {least:?} to 1h"));
    }

    fn require_within<T>(&mut self, key: &'static str, found: T, range: RangeInclusive<T>)
    where
        T: PartialOrd + fmt::Display + fmt::Debug,
    {
        let allowed = format!("from {} to {}", range.start(), range.end());
        self.require(range.contains(&found), key, found, &allowed);
    }
}
