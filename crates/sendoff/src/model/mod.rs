//! The plain data that passes between the engine and the store.

mod backlog;
mod change;
mod cluster;
mod filter;
mod history;
pub(crate) mod log;
mod queue_hash;
mod stall;
mod status_update;

use sendoff_core::{MessageId, limits};

pub(crate) use backlog::{
    DeliveryRow, DeliveryState, OperatorMarks, PostponeReason, PostponedRow, Progress, QueueEntry,
    QueueKey, QueueQuery, QueueRow, QueueSearch,
};
pub(crate) use change::{Change, Outcome};
pub(crate) use cluster::{
    Claims, ClusterState, DestinationRow, DestinationSpec, DestinationStatus, RelayId, RelayRow,
    RoutingRules, Shards, StoreSnapshot,
};
pub(crate) use filter::{Fields, Filter, Patterns, RULE_CHANGES, pattern_matches};
pub(crate) use history::{History, SendTime};
pub(crate) use queue_hash::queue_hash;
pub(crate) use stall::StallRow;
pub use stall::{Stall, StallKind};
pub(crate) use status_update::{DeferredStatus, Finished, Locking, StatusUpdate};

use crate::Record;

pub(crate) type RowId = i64;
pub(crate) type DestinationId = i64;

/// The most stored text that headers within the limits can need, with every byte escaped.
pub(crate) const HEADER_TEXT_BYTES: usize = 8 * limits::HEADER_BYTES;

/// Identifies a message. The row number is not enough, because numbers are reused after `TRUNCATE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MessageKey {
    pub row: RowId,
    pub id: MessageId,
}

/// Used as the destination id when an operator skips a message that no destination matches.
pub(crate) const NOWHERE: DestinationId = 0;

/// An outbox row without its payload and headers.
#[derive(Clone, Debug)]
pub(crate) struct MessageMetadata {
    pub key: MessageKey,
    pub record: Record,
    /// `None` until it has been routed.
    pub routed_to: Option<Vec<DestinationId>>,
}

/// The lowest pending row numbers, in order and from one snapshot.
#[derive(Debug, Default)]
pub(crate) struct Scan {
    pub rows: Vec<RowId>,
    /// The version of the cluster state in that snapshot, if there are rows.
    pub version: Option<i64>,
    /// The rows' messages, if the scan has read them too. Otherwise this is empty.
    pub messages: Vec<MessageRow>,
}

/// A scan that also reads its messages. Under a light load that saves a statement for nearly each one.
#[derive(Debug)]
pub(crate) struct ReadingScan {
    /// The pending rows to leave out, because the relay has them already.
    pub known: Vec<RowId>,
    pub limit: usize,
    /// A message that is larger than this is `omitted`.
    pub max_bytes: usize,
}

/// An outbox row as the relay reads it.
#[derive(Clone, Debug)]
pub(crate) struct MessageRow {
    pub record: Record,
    /// The stored size of the payload and the headers.
    pub bytes: usize,
    /// Whether the payload and the headers were left out, because they exceed the read's limit.
    pub omitted: bool,
    /// Why the message cannot be sent to any destination.
    pub defect: Option<String>,
}

impl MessageRow {
    pub fn key(&self) -> MessageKey {
        MessageKey {
            row: self.record.row,
            id: self.record.message.id(),
        }
    }
}
