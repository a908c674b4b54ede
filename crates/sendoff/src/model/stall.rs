use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::json::instant;
use crate::time::{self, Micros};

/// A [`Stall`] as a relay stores it, so that other processes can show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StallRow {
    pub kind: StallKind,
    pub destination: Option<String>,
    pub since: Micros,
    pub cause: String,
}

/// Messages that are due and make no progress, or a row whose status cannot be written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stall {
    /// The kind of its cause.
    pub kind: StallKind,
    /// The destination, if the stall affects only one.
    pub destination: Option<String>,
    /// The stall has lasted at least since this time.
    #[serde(serialize_with = "instant")]
    pub since: SystemTime,
    /// What is stuck, why, and what to do about it.
    pub cause: String,
}

impl Stall {
    pub(crate) fn of(row: &StallRow) -> Self {
        Self {
            destination: row.destination.clone(),
            since: time::to_system(row.since),
            cause: row.cause.clone(),
            kind: row.kind,
        }
    }
}

/// Why something makes no progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StallKind {
    /// The relay keeps getting a database error.
    DatabaseError,
    /// Destinations accept messages, but the database does not record that.
    NotRecorded,
    /// So many rows cannot be updated that no new message is read.
    TooManyStuckRows,
    /// One row cannot be updated. Its status waits in a side table, and delivery goes on.
    StuckRow,
    /// Messages wait for a relay that has their destination, or whose filter matches them.
    Unserved,
    /// Nothing that the relay has seen explains it.
    #[serde(other)]
    Unknown,
}

impl StallKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::DatabaseError,
        Self::NotRecorded,
        Self::TooManyStuckRows,
        Self::StuckRow,
        Self::Unserved,
        Self::Unknown,
    ];

    /// The name of this kind in JSON and in the metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DatabaseError => "database_error",
            Self::NotRecorded => "not_recorded",
            Self::TooManyStuckRows => "too_many_stuck_rows",
            Self::StuckRow => "stuck_row",
            Self::Unserved => "unserved",
            Self::Unknown => "unknown",
        }
    }

    /// A description of the cause that quotes nothing from the database, and so is safe to show to
    /// anyone.
    pub fn summary(self) -> &'static str {
        match self {
            Self::DatabaseError => "it keeps getting a database error",
            Self::NotRecorded => {
                "destinations accept messages, but the database does not record that"
            }
            Self::TooManyStuckRows => {
                "it has stopped reading new messages, because too many rows cannot be updated"
            }
            Self::StuckRow => "a row is locked, or the database refuses or ignores its update",
            Self::Unserved => "messages are waiting for a relay that is configured to send them",
            Self::Unknown => "messages are due but make no progress, and the cause is unknown",
        }
    }

    /// Whether delivery has stopped although a running relay should be doing it.
    pub fn is_blocking(self) -> bool {
        !matches!(self, Self::StuckRow | Self::Unserved)
    }
}
