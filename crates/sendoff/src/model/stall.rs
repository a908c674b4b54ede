use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::json::instant;
use crate::time::{self, Micros};

/// Something that makes no progress, as a relay stores it for the commands to show.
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
    /// The destination whose messages they are, if it is only one's.
    pub destination: Option<String>,
    /// It has lasted at least since this time.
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
    /// The relay keeps meeting an error of the database.
    DatabaseError,
    /// Messages are accepted, and the database does not show it.
    NotRecorded,
    /// So many rows cannot be updated that no new message is read.
    TooManyStuckRows,
    /// One row cannot be updated. Its status waits in a side table, and delivery goes on.
    StuckRow,
    /// Messages wait for a relay that has their destination, or whose filter takes them.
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

    /// The word that JSON and the metrics have for it.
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

    /// The cause in words that quote nothing from the database, and so can be shown to anyone.
    pub fn summary(self) -> &'static str {
        match self {
            Self::DatabaseError => "it keeps meeting an error of the database",
            Self::NotRecorded => "messages are accepted, and the database does not show it",
            Self::TooManyStuckRows => "so many rows cannot be updated that it reads no new message",
            Self::StuckRow => "a row is locked, or the database refuses or ignores its update",
            Self::Unserved => "messages wait for a relay that takes them",
            Self::Unknown => "messages are due and none has moved, for no reason that it has seen",
        }
    }

    /// Whether delivery has stopped although a running relay should be doing it.
    pub fn is_blocking(self) -> bool {
        !matches!(self, Self::StuckRow | Self::Unserved)
    }
}
