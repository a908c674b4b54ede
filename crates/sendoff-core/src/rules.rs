//! The interface between schedules and the external services that can fire them.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::Failure;

/// What fires a schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Runner {
    /// The relays, which enqueue a message for each tick.
    #[default]
    Local,
    /// A scheduled rule of Amazon EventBridge.
    EventBridge,
    /// A schedule of Amazon EventBridge Scheduler.
    #[serde(rename = "eventbridge-scheduler")]
    EventBridgeScheduler,
}

impl Runner {
    /// Its name in the configuration.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::EventBridge => "eventbridge",
            Self::EventBridgeScheduler => "eventbridge-scheduler",
        }
    }
}

impl FromStr for Runner {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

impl fmt::Display for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A schedule in the form that an external service should store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Rule {
    /// Up to 64 of `a-z`, `0-9` and `-`.
    pub name: String,
    /// `cron(…)` with six fields, or `rate(…)`.
    pub expression: String,
    /// An IANA name.
    pub time_zone: String,
    /// The JSON that the target gets.
    pub input: String,
    /// Tells a person which schedule the rule belongs to.
    pub description: String,
    /// False while the schedule is paused.
    pub enabled: bool,
    /// When it fires, if the expression is a rate.
    pub rate: Option<Rate>,
    /// The least time between two of its ticks.
    pub shortest_gap: Duration,
}

/// Fires a whole number of periods after its start, and not at the start itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Rate {
    /// A whole second.
    pub start: SystemTime,
    /// Whole minutes, and at least one.
    pub period: Duration,
}

/// One way in which a service and the database disagree about a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Difference {
    /// The service lacks the rule.
    Missing,
    /// It fires at other times.
    Timing,
    /// It is enabled and should not be, or the reverse.
    State,
    /// It has another description.
    Description,
    /// Its target is missing or different, or receives different input.
    Target,
    /// Its schedule is gone, or has another runner.
    LeftOver,
    /// The database has not recorded that the rule exists.
    Unrecorded,
}

/// An external service that stores one rule for each schedule. Sendoff decides which rules it
/// should have.
///
/// `sendoff-destinations` implements this trait for each [`Runner`] at AWS. Do not implement it
/// yourself, because its methods can change in any release.
// Any call can be cancelled and repeated, so each must cope with a half-finished earlier call.
pub trait RuleService: Send + Sync + 'static {
    /// The runner that this service implements. Never [`Runner::Local`].
    #[doc(hidden)]
    fn runner(&self) -> Runner;

    /// The ARN of the target that the rules should invoke.
    #[doc(hidden)]
    fn target(&self) -> &str;

    /// The ARN of a rule's current target. `None` if the rule does not exist or has no target.
    #[doc(hidden)]
    fn target_of(&self, name: &str)
    -> impl Future<Output = Result<Option<String>, Failure>> + Send;

    /// The names of its rules that start with `prefix`.
    #[doc(hidden)]
    fn names(&self, prefix: &str) -> impl Future<Output = Result<Vec<String>, Failure>> + Send;

    /// Returns how the stored rule with that name differs from `rule`, and changes nothing.
    #[doc(hidden)]
    fn compare(&self, rule: &Rule)
    -> impl Future<Output = Result<Vec<Difference>, Failure>> + Send;

    /// Fixes the differences that [`compare`](Self::compare) has just found. Settings that others
    /// have added to the rule are kept, unless they change when it fires.
    #[doc(hidden)]
    fn put(
        &self,
        rule: &Rule,
        differences: &[Difference],
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Removes a rule, if it is there.
    #[doc(hidden)]
    fn remove(&self, name: &str) -> impl Future<Output = Result<(), Failure>> + Send;
}
