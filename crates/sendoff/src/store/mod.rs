//! Storage. [`Store`] is the seam: plain reads and writes of rows, with no decisions in them.
//!
//! The modules beside it hold the logic, written once over that seam. `sql` implements the seam
//! once for all databases, and a folder for each database holds what differs.

pub(crate) mod bisection;
pub(crate) mod cluster;
#[cfg(test)]
pub(crate) mod memory;
pub(crate) mod read;
pub(crate) mod sql;
pub(crate) mod statuses;

use std::time::Duration;

use sendoff_core::MessageId;

use crate::Status;
use crate::error::Result;
use crate::model::{
    ClusterState, DeferredStatus, DeliveryRow, DestinationId, DestinationRow, Finished, Locking,
    MessageKey, MessageMetadata, MessageRow, PostponedRow, QueueKey, QueueQuery, QueueRow, RelayId,
    RelayRow, RowId, Scan, StallRow, StatusUpdate, StoreSnapshot,
};
use crate::time::Micros;

/// How long the server lets a relay's connection be silent, and how long the relay waits for a
/// reply. A frozen relay's locks end well within its lease, and another relay's call outlasts them.
pub(crate) fn timeouts(lease: Duration) -> (Duration, Duration) {
    (lease * 2 / 5, lease / 2)
}

/// Whether a relay's write may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fence {
    Open,
    /// It has committed before, and the reply was lost.
    AlreadyWritten,
    /// The relay has lost its lease.
    Evicted,
    /// An earlier write is missing although it committed, as after a failover.
    WentBack,
}

impl Fence {
    /// For a write that the relay's row did not take, by the number of the last that it did.
    /// `None` if it should have.
    pub fn closed(write: u64, last: Option<u64>) -> Option<Self> {
        match last {
            None => Some(Self::Evicted),
            Some(last) if last >= write => Some(Self::AlreadyWritten),
            Some(last) => (last + 1 < write).then_some(Self::WentBack),
        }
    }
}

/// A call to a [`Store`].
pub(crate) trait Call<T>: Future<Output = Result<T>> + Send {}
impl<T, F: Future<Output = Result<T>> + Send> Call<T> for F {}

/// One connection to one outbox. An error ends the open transaction, unless a savepoint is set,
/// and the next call reconnects. Reads take no locks, and see what had committed when they began.
///
/// Locks are taken in one order: [`lock`](Self::lock), a relay's row, the backlog, the outbox.
/// [`record::complete`] and clean-up take the outbox first, and nobody waits long for that.
pub(crate) trait Store:
    Session + ClusterRows + MessageRows + BacklogRows + ProblemRows + Send + 'static
{
}
impl<S> Store for S where
    S: Session + ClusterRows + MessageRows + BacklogRows + ProblemRows + Send + 'static
{
}

pub(crate) trait Session {
    /// Whether a transaction that writes keeps out every other.
    fn has_one_writer(&self) -> bool;
    /// Fails unless the tables suit this version.
    fn check_schema(&mut self) -> impl Call<()>;
    fn begin(&mut self) -> impl Call<()>;
    fn commit(&mut self) -> impl Call<()>;
    fn close(&mut self) -> impl Future<Output = ()> + Send;
    /// Takes the one lock under which the roster and the backlog change. Producers never do.
    fn lock(&mut self) -> impl Call<()>;
    /// Makes the rest of the transaction give up on a lock after about a second.
    fn shorten_lock_wait(&mut self) -> impl Call<()>;
    /// Until the savepoint ends, a statement that the database refuses leaves the transaction open.
    fn savepoint(&mut self) -> impl Call<()>;
    /// Keeps or undoes what was done since the savepoint. It fails if the transaction has ended.
    fn end_savepoint(&mut self, keep: bool) -> impl Call<()>;
    fn snapshot(&mut self, relay: Option<RelayId>) -> impl Call<StoreSnapshot>;
    /// Whether any message is pending with no deferred status, waiting for an active destination,
    /// or postponed and either unmatched or due.
    fn has_work(&mut self, now: Micros) -> impl Call<bool>;
}

pub(crate) trait ClusterRows {
    fn cluster(&mut self) -> impl Call<ClusterState>;
    fn removed_destinations(&mut self) -> impl Call<Vec<DestinationId>>;
    fn raise_version(&mut self) -> impl Call<()>;
    fn put_destination(&mut self, row: &DestinationRow) -> impl Call<()>;
    /// Like a renewal, it never makes a lease end sooner.
    fn put_relay(&mut self, row: &RelayRow) -> impl Call<()>;
    /// Removes a relay if its lease ends before that time, and tells whether it did.
    fn remove_relay(&mut self, id: RelayId, expired_by: Micros) -> impl Call<bool>;
    /// Extends a lease from the database's present. False if the relay is gone.
    fn renew(&mut self, id: RelayId, lease: Micros) -> impl Call<bool>;
    /// Locks a relay's row and notes the number of its write, so that a repeat has no effect.
    fn fence(&mut self, id: RelayId, write: u64) -> impl Call<Fence>;
}

pub(crate) trait MessageRows {
    fn pending(&mut self, limit: usize) -> impl Call<Scan>;
    /// In any order. The payload and headers are omitted where they are above `max_bytes`.
    fn messages(&mut self, rows: &[RowId], max_bytes: usize) -> impl Call<Vec<MessageRow>>;
    /// Those of the rows that exist, in any order.
    fn message_keys(&mut self, rows: &[RowId]) -> impl Call<Vec<MessageKey>>;
    /// Those of the rows that exist, in order.
    fn metadata(&mut self, rows: &[RowId]) -> impl Call<Vec<MessageMetadata>>;
    /// Those of the rows that exist, in any order.
    fn statuses(
        &mut self,
        rows: &[RowId],
        locking: Locking,
    ) -> impl Call<Vec<(MessageKey, Status)>>;
    /// Makes finished messages `PROCESSING` again.
    fn reopen(&mut self, messages: &[MessageKey]) -> impl Call<()>;
    /// Leaves alone each message for which the change of status is illegal, and counts the others.
    fn update_statuses(
        &mut self,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> impl Call<u64>;
    /// Messages that were finished by a time, in order, from after the cursor.
    fn finished(
        &mut self,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> impl Call<Vec<Finished>>;
    /// Deletes those that still have the status and that no producer has locked, and gives them.
    /// With a time, it copies them to the archive first. It fails if one of them stays.
    fn remove_messages(
        &mut self,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> impl Call<Vec<MessageKey>>;
    /// Removes some of what is kept beside rows that the application has deleted.
    fn forget_deleted(&mut self) -> impl Call<()> {
        async { Ok(()) }
    }
}

pub(crate) trait BacklogRows {
    /// The postponed messages that are due, by time and then row number.
    fn postponed(&mut self, due_by: Micros, limit: usize) -> impl Call<Vec<PostponedRow>>;
    /// Those of them that no destination has matched, in any order.
    fn unmatched(&mut self, due_by: Micros) -> impl Call<Vec<MessageKey>>;
    fn put_postponed(&mut self, rows: &[PostponedRow]) -> impl Call<()>;
    fn remove_postponed(&mut self, rows: &[RowId]) -> impl Call<()>;

    fn queues(&mut self, keys: &[QueueKey]) -> impl Call<Vec<QueueRow>>;
    fn search_queues(&mut self, query: &QueueQuery) -> impl Call<Vec<QueueRow>>;
    /// The next lines after a key, in the order of their keys.
    fn page_queues(&mut self, after: Option<QueueKey>, limit: usize) -> impl Call<Vec<QueueRow>>;
    fn put_queues(&mut self, rows: &[QueueRow]) -> impl Call<()>;
    /// They must exist. It fails if one of them stays, because it would be sent again and again.
    fn remove_queues(&mut self, keys: &[QueueKey]) -> impl Call<()>;

    fn deliveries_of(&mut self, messages: &[MessageId]) -> impl Call<Vec<DeliveryRow>>;
    fn deliveries_at(
        &mut self,
        destination: DestinationId,
        positions: &[i64],
    ) -> impl Call<Vec<DeliveryRow>>;
    /// A destination's deliveries that are open or in a line, in the order of their message ids.
    fn deliveries_to(
        &mut self,
        destination: DestinationId,
        after: Option<MessageId>,
        limit: usize,
    ) -> impl Call<Vec<DeliveryRow>>;
    fn put_deliveries(&mut self, rows: &[DeliveryRow]) -> impl Call<()>;
    /// At one destination, or else all that are in no line.
    fn remove_deliveries(
        &mut self,
        messages: &[MessageId],
        destination: Option<DestinationId>,
    ) -> impl Call<()>;
}

/// What is stored only while something is wrong.
pub(crate) trait ProblemRows {
    fn deferred_of(&mut self, rows: &[RowId]) -> impl Call<Vec<DeferredStatus>>;
    /// The next deferred statuses after a row, in the order of their rows.
    fn page_deferred(
        &mut self,
        after: Option<RowId>,
        limit: usize,
    ) -> impl Call<Vec<DeferredStatus>>;
    fn put_deferred(&mut self, rows: &[DeferredStatus]) -> impl Call<()>;
    fn remove_deferred(&mut self, rows: &[RowId]) -> impl Call<()>;

    /// What all relays report, apart from the reports that have expired.
    fn stalls(&mut self) -> impl Call<Vec<StallRow>>;
    /// Replaces one relay's report with one that expires after `lasts`.
    fn put_stalls(&mut self, reporter: i64, stalls: &[StallRow], lasts: Micros) -> impl Call<()>;
}
