//! The rows that the router asks to have read, and what was found in them.

use std::cell::OnceCell;

use crate::Status;
use crate::engine::message::LoadedMessage;
use crate::model::{DestinationId, MessageKey, MessageRow, QueueKey, QueueRow, RowId};

/// A row to read and route. A postponed row is named with the message that it must still hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Candidate {
    /// A new message, found by a scan.
    Pending(RowId),
    /// A scheduled or unmatched message that is now due.
    Postponed(MessageKey),
    /// A routed message that an operator wants back in some of its queues.
    Rejoining(MessageKey),
    /// An unmatched message that is read before it is due, because the routes have changed.
    Unmatched(MessageKey),
}

impl Candidate {
    pub fn row(self) -> RowId {
        match self {
            Self::Pending(row) => row,
            Self::Postponed(key) | Self::Rejoining(key) | Self::Unmatched(key) => key.row,
        }
    }

    /// Whether the row still needs routing. An operator may have changed it since it was found.
    fn is_still(self, row: &MessageRow) -> bool {
        match self {
            Self::Pending(_) => row.record.status == Status::Pending,
            Self::Postponed(key) | Self::Unmatched(key) => {
                row.key() == key && !row.record.status.is_finished()
            }
            Self::Rejoining(key) => row.key() == key,
        }
    }
}

/// A message that is about to be routed.
pub(in crate::engine) struct FoundMessage {
    pub loaded: LoadedMessage,
    pub retry_count: u32,
    /// Which of the destinations with conditions match it. This is worked out once, for all of them.
    pub chosen_by: OnceCell<Vec<DestinationId>>,
}

/// Candidates that have been read, and what else the router must know to route them.
#[derive(Default)]
pub(crate) struct CandidateMessages {
    /// Each candidate with its message, or with `None` if its row is gone or no longer needs routing.
    pub(in crate::engine) found: Vec<(Candidate, Option<FoundMessage>)>,
    /// The queues that were looked up in the backlog, sorted. `None` if the backlog has no queue.
    pub checked: Option<Vec<QueueKey>>,
    /// The rows of those checked queues that exist.
    pub stored: Vec<QueueRow>,
}

impl CandidateMessages {
    /// Uses the messages that a scan has read, if those are whole and are exactly the candidates.
    pub fn from_scan(candidates: &[Candidate], scanned: Vec<MessageRow>) -> Option<Self> {
        let whole = scanned.iter().filter(|it| !it.omitted);
        let rows = whole.map(|it| Candidate::Pending(it.record.row));
        (scanned.len() == candidates.len() && rows.eq(candidates.iter().copied()))
            .then(|| Self::new(candidates, scanned.into_iter().map(Some).collect()))
    }

    /// `rows` has the rows of the first `rows.len()` candidates, with `None` for a deleted row.
    pub fn new(candidates: &[Candidate], rows: Vec<Option<MessageRow>>) -> Self {
        let load = |row: MessageRow| FoundMessage {
            retry_count: row.record.retry_count,
            loaded: LoadedMessage::new(row),
            chosen_by: OnceCell::new(),
        };
        let check = |(&candidate, row): (&Candidate, Option<MessageRow>)| {
            let row = row.filter(|row| candidate.is_still(row));
            (candidate, row.map(load))
        };
        Self {
            found: candidates.iter().zip(rows).map(check).collect(),
            ..Self::default()
        }
    }
}
