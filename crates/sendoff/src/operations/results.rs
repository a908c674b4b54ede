//! What lists and changes give back.

use std::time::SystemTime;

use sendoff_core::MessageId;
use serde::Serialize;

use super::Action;
use crate::Status;
use crate::json::instant;

/// Some of the messages that a filter chooses.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// In the order that was asked for.
    pub messages: Vec<MessageSummary>,
    /// The cursor for the next page, or `None` at the end. One call searches only so far, so a
    /// page can be short, or empty, and still have one.
    pub next: Option<String>,
}

/// A message without its payload.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MessageSummary {
    /// Its row number.
    pub row: i64,
    /// Its id.
    pub message_id: MessageId,
    /// Its aggregate type.
    pub aggregate_type: String,
    /// Its aggregate id.
    pub aggregate_id: String,
    /// Its event type.
    pub event_type: String,
    /// The outcome over all destinations.
    pub status: Status,
    /// The most failures that any destination has charged to it.
    pub retry_count: u32,
    /// Why it is failed or waiting for a retry.
    pub error: Option<String>,
    /// When it was saved.
    #[serde(serialize_with = "instant")]
    pub created_at: SystemTime,
    /// The time before which it is not sent.
    #[serde(serialize_with = "instant")]
    pub scheduled_at: Option<SystemTime>,
    /// When it was completed or failed.
    #[serde(serialize_with = "instant")]
    pub processed_at: Option<SystemTime>,
    /// The destinations in whose backlog it waits.
    pub waiting_destinations: Vec<String>,
    /// The destinations that gave up on it.
    pub failed_destinations: Vec<String>,
    /// Whether it stands skipped, at any destination.
    pub skipped: bool,
    /// The most times that it was replayed to any destination.
    pub replays: u32,
}

/// The messages whose last error at one destination is the same.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ErrorGroup {
    /// The text. With `destination` it makes a filter for these messages.
    pub error: String,
    /// `None` for messages that no destination takes.
    pub destination: Option<String>,
    /// How many have been given up on.
    pub failed: u64,
    /// How many will be tried again.
    pub retrying: u64,
    /// The row number of the oldest.
    pub first_row: i64,
    /// When one of them last failed, if that is known.
    #[serde(serialize_with = "instant")]
    pub last_failed_at: Option<SystemTime>,
}

/// A change that has been counted, and not made yet.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// What is to be done.
    pub action: Action,
    /// How many messages it would change now. Never zero.
    pub count: u64,
    /// For the first call of [`Operations::apply`](crate::Operations::apply).
    pub cursor: String,
}

/// One batch of a change.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Batch {
    /// How many messages it changed. It can be none, with more to come.
    pub changed: u64,
    /// The cursor for the next batch, or `None` when all is done.
    pub next: Option<String>,
}
