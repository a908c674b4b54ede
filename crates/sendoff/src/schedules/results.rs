//! What callers get back. It serializes to the JSON of the commands and of the HTTP API.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::time::SystemTime;

use sendoff_core::{Difference, Runner};
use serde::{Serialize, Serializer};

use crate::error::{Error, ErrorKind, quoted};
use crate::json::instant;

/// Where a schedule stands. It goes from `Pending` to `Active`, and then between `Active` and
/// `Inactive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum ScheduleStatus {
    /// Its rule has not been made yet. The local runner needs none, and skips this.
    Pending,
    /// It fires.
    Active,
    /// It is paused.
    Inactive,
}

impl ScheduleStatus {
    /// The word that is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Active => "ACTIVE",
            Self::Inactive => "INACTIVE",
        }
    }
}

impl FromStr for ScheduleStatus {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        let mut all = [Self::Pending, Self::Active, Self::Inactive].into_iter();
        let found = all.find(|status| word.eq_ignore_ascii_case(status.as_str()));
        found.ok_or_else(|| {
            let word = quoted(word);
            let text = format!("{word} is no schedule's status; use PENDING, ACTIVE or INACTIVE");
            Error::new(ErrorKind::InvalidInput, text)
        })
    }
}

impl fmt::Display for ScheduleStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A schedule as a list has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ScheduleSummary {
    /// Its number, which no other schedule of this outbox gets.
    pub id: i64,
    /// Whose it is.
    pub owner: String,
    /// Unique among the owner's.
    pub name: String,
    /// The expression, as it was given.
    pub cron: String,
    /// An IANA name.
    pub time_zone: String,
    /// The event type of its ticks.
    pub event_type: String,
    /// Where it stands.
    pub status: ScheduleStatus,
    /// What fires it.
    pub runner: Runner,
    /// Its rule at AWS, once that exists.
    pub rule_name: Option<String>,
    /// Why the last attempt to bring its rule in step failed, if it did.
    pub error: Option<String>,
    /// Rises with each change, from 1.
    pub version: i64,
    /// Its next tick. One in the past is waiting for a relay.
    #[serde(serialize_with = "instant")]
    pub next_at: Option<SystemTime>,
    /// When it was added.
    #[serde(serialize_with = "instant")]
    pub created_at: SystemTime,
    /// When it was last changed.
    #[serde(serialize_with = "instant")]
    pub updated_at: SystemTime,
}

/// A whole schedule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Schedule {
    /// Most of its fields, which can also be reached directly.
    #[serde(flatten)]
    pub summary: ScheduleSummary,
    /// The JSON text as it was given, and in JSON a string. `None` stands for the default.
    pub payload: Option<String>,
    /// Up to five coming ticks. There are none while it is paused.
    #[serde(serialize_with = "instants")]
    pub next: Vec<SystemTime>,
    /// Where its runner will not do what the expression says, as when AWS skips a day.
    pub warning: Option<String>,
}

impl Deref for Schedule {
    type Target = ScheduleSummary;

    fn deref(&self) -> &ScheduleSummary {
        &self.summary
    }
}

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// What is on it.
    pub items: Vec<T>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// One change of one field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// Rises with each entry.
    pub id: i64,
    /// Named as in [`Schedule`]. A deletion is a change of `status` to `DELETED`.
    pub field: String,
    /// `None` if it had no value.
    pub old_value: Option<String>,
    /// `None` if it has none now.
    pub new_value: Option<String>,
    /// When the change was made.
    #[serde(serialize_with = "instant")]
    pub changed_at: SystemTime,
}

/// What [`Schedules::sync`](super::Schedules::sync) found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SyncReport {
    /// Whose schedules were checked.
    pub runner: Runner,
    /// How many schedules it has.
    pub checked: u64,
    /// How many have another runner, and were left alone.
    pub elsewhere: u64,
    /// The rules that were out of step.
    pub drift: Vec<Drift>,
}

/// A rule that was out of step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// The schedule, which may be gone.
    pub schedule_id: i64,
    /// The rule, which may be missing.
    pub rule_name: String,
    /// What was wrong.
    pub differences: Vec<Difference>,
    /// Why it could not be mended. A dry run says only that the rule is another outbox's.
    pub error: Option<String>,
}

fn instants<S: Serializer>(times: &[SystemTime], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Instant(#[serde(serialize_with = "instant")] SystemTime);

    serializer.collect_seq(times.iter().copied().map(Instant))
}
