//! The figures of a whole outbox.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::json::{instant, seconds};
use crate::model::Stall;

/// The state of one outbox.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// When it was taken, by the database's clock.
    #[serde(serialize_with = "instant")]
    pub at: SystemTime,
    /// How many messages are `PENDING`.
    pub pending: u64,
    /// How many messages are `PROCESSING`.
    pub processing: u64,
    /// How many kept messages are `COMPLETED`.
    pub completed: u64,
    /// How many kept messages are `FAILED`.
    pub failed: u64,
    /// How many of the processing messages wait behind a failed one.
    pub held: u64,
    /// How many of the pending and processing messages wait for their scheduled time.
    pub scheduled: u64,
    /// How many messages are due and unfinished: pending or processing, and not scheduled.
    pub backlog: u64,
    /// The age of the oldest message that is due and unfinished.
    #[serde(rename = "lag_seconds", serialize_with = "seconds")]
    pub lag: Option<Duration>,
    /// How many kept messages were completed in the last minute.
    pub completed_last_minute: u64,
    /// How many kept messages failed in the last minute.
    pub failed_last_minute: u64,
    /// The names of the fields above that are estimates, because there was too much to count.
    pub estimated: Vec<&'static str>,
    /// The registered destinations, by name.
    pub destinations: Vec<DestinationOverview>,
    /// The relays whose lease has not run out, oldest first.
    pub relays: Vec<RelayOverview>,
    /// What makes no progress although it is due. It is empty when all is well.
    pub stalls: Vec<Stall>,
}

/// The state of one destination.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DestinationOverview {
    /// Its name.
    pub name: String,
    /// What matters most of `paused`, `served` and `outage`.
    pub state: DestinationState,
    /// Whether an operator has paused it.
    pub paused: bool,
    /// Whether a running relay can send to it. If not, its messages wait.
    pub served: bool,
    /// Why it counts as down, if it does.
    pub outage: Option<String>,
    /// The event types that it has taken and that its relays no longer take. Such messages wait,
    /// until a relay takes them or the destination is [narrowed](crate::Operations::narrow_destination).
    pub unserved_events: Vec<String>,
    /// How many messages wait in its backlog, the held ones included.
    pub waiting: u64,
    /// How many kept messages it gave up on.
    pub failed: u64,
    /// The age of the oldest message in its backlog.
    #[serde(rename = "lag_seconds", serialize_with = "seconds")]
    pub lag: Option<Duration>,
}

/// Whether a destination is being sent to. The first that applies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DestinationState {
    /// It is gone, and appears only in the story of a message that was routed to it.
    Removed,
    /// Its removal has begun. If that was interrupted, remove it again.
    Removing,
    /// An operator has paused it.
    Paused,
    /// No running relay can send to it.
    Unserved,
    /// It is out, and is being probed.
    Down,
    /// None of those.
    Up,
}

impl DestinationState {
    /// The word that JSON has for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Removed => "removed",
            Self::Removing => "removing",
            Self::Paused => "paused",
            Self::Unserved => "unserved",
            Self::Down => "down",
            Self::Up => "up",
        }
    }
}

/// A running relay.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RelayOverview {
    /// The id that its logs carry.
    pub id: String,
    /// When it joined.
    #[serde(serialize_with = "instant")]
    pub started_at: SystemTime,
    /// When others may take over, unless it renews its lease first.
    #[serde(serialize_with = "instant")]
    pub lease_expires_at: SystemTime,
    /// Whether it is the one that reads new messages.
    pub routing: bool,
    /// The destinations that it is sending to, in whole or in part.
    pub sending: Vec<String>,
}

/// A few figures that are cheap to read, for charts and metrics.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// When it was taken, by the database's clock.
    #[serde(serialize_with = "instant")]
    pub at: SystemTime,
    /// How many messages are due and unfinished.
    pub backlog: u64,
    /// The age of the oldest of those.
    #[serde(rename = "lag_seconds", serialize_with = "seconds")]
    pub lag: Option<Duration>,
    /// How far back `completed` and `failed` look.
    #[serde(rename = "window_seconds", serialize_with = "seconds")]
    pub window: Duration,
    /// How many kept messages were completed in the window.
    pub completed: u64,
    /// How many kept messages failed in the window.
    pub failed: u64,
    /// The names of the fields above that are estimates.
    pub estimated: Vec<&'static str>,
}

/// How the kept messages fared that were finished lately.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// How far back it looks.
    #[serde(rename = "window_seconds", serialize_with = "seconds")]
    pub window: Duration,
    /// The mean time from creation to completion.
    #[serde(rename = "mean_completion_seconds", serialize_with = "seconds")]
    pub mean_completion: Option<Duration>,
    /// By name.
    pub event_types: Vec<EventTypeActivity>,
    /// Whether there were so many that the newest stand for all.
    pub sampled: bool,
}

/// One event type's part of an [`Activity`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct EventTypeActivity {
    /// Its name.
    pub event_type: String,
    /// How many were completed.
    pub completed: u64,
    /// How many failed.
    pub failed: u64,
    /// The share that failed, from 0 to 1.
    pub failure_rate: f64,
}
