//! The storage that delivery needs. [`Store`] reads and writes rows, and makes no decisions.
//!
//! `sql` implements the traits for every database, and `memory` implements them for the
//! simulation. The other modules here are helpers that work on any [`Store`].

pub(crate) mod bisection;
pub(crate) mod cluster;
pub(crate) mod log;
#[cfg(test)]
pub(crate) mod memory;
pub(crate) mod reader;
pub(crate) mod sql;
pub(crate) mod statuses;

use std::sync::Arc;
use std::time::Duration;

use sendoff_core::MessageId;

use crate::Status;
use crate::error::Result;
use crate::model::log::{Checkpoint, LogEvent, LogHead, LoggedMessage, Position, ServerId};
use crate::model::{
    ClusterState, DeferredStatus, DeliveryRow, DestinationId, DestinationRow, Finished, Locking,
    MessageKey, MessageMetadata, MessageRow, PostponedRow, QueueKey, QueueQuery, QueueRow,
    ReadingScan, RelayId, RelayRow, RowId, Scan, StallRow, StatusUpdate, StoreSnapshot,
};
use crate::time::Micros;

/// Returns the idle timeout and the call deadline of a relay's connection.
///
/// The server closes an idle connection, so a frozen relay loses its locks well within its lease.
/// The deadline is longer, so another relay that is waiting for those locks then acquires them.
pub(crate) fn timeouts(lease: Duration) -> (Duration, Duration) {
    (lease * 2 / 5, lease / 2)
}

/// Whether a relay's write may go ahead, as [`ClusterRows::fence`] decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fence {
    /// This is the relay's next write, and it may go ahead.
    Open,
    /// This write has already committed. The relay repeated it because the reply was lost.
    AlreadyWritten,
    /// The relay has lost its lease.
    Evicted,
    /// The database has lost an earlier write that had committed, as it can after a failover.
    EarlierWriteLost,
}

impl Fence {
    /// Explains why write number `write` may not go ahead, or returns `None` if it may. `last` is
    /// the number in the relay's row, and is `None` if the row is gone.
    pub fn closed(write: u64, last: Option<u64>) -> Option<Self> {
        match last {
            None => Some(Self::Evicted),
            Some(last) if last >= write => Some(Self::AlreadyWritten),
            Some(last) => (last + 1 < write).then_some(Self::EarlierWriteLost),
        }
    }
}

/// The future that a store's method returns. An implementation can write `async fn`.
pub(crate) trait StoreFuture<T>: Future<Output = Result<T>> + Send {}
impl<T, F: Future<Output = Result<T>> + Send> StoreFuture<T> for F {}

/// One connection to one outbox. These rules hold for every method, unless its doc says otherwise:
///
/// - An error rolls back the open transaction, unless a savepoint is set. The next call reconnects.
/// - A read locks nothing. It sees what had committed when the read began, and the open
///   transaction's own writes (`READ COMMITTED`).
/// - A read by keys leaves out the keys that have no row, and returns the rest in any order.
/// - `put_*` inserts each row, or replaces the row with the same key.
/// - `remove_*` ignores rows that do not exist.
/// - A list of keys or rows may have any length. An empty list costs no query.
///
/// To avoid deadlocks, callers lock in this order: the [control lock](Session::lock), a relay's
/// row, the backlog, the outbox. Writes of completions and the clean-up lock outbox rows first.
/// That is safe because no caller waits long for an outbox row.
pub(crate) trait Store:
    Session + ClusterRows + MessageRows + BacklogRows + ProblemRows + LogRows + Send + 'static
{
}
impl<S> Store for S where
    S: Session + ClusterRows + MessageRows + BacklogRows + ProblemRows + LogRows + Send + 'static
{
}

/// Transactions, locks, and the reads that span several tables.
pub(crate) trait Session {
    /// Whether the database allows only one writing transaction at a time, as SQLite does.
    fn has_one_writer(&self) -> bool;

    /// Fails unless the tables are migrated for this version of Sendoff, and every row is visible.
    fn check_schema(&mut self) -> impl StoreFuture<()>;

    /// Starts a transaction. A transaction that a cancelled caller left open is rolled back first.
    fn begin(&mut self) -> impl StoreFuture<()>;

    /// Commits the transaction. After an error, the caller cannot know whether it committed.
    fn commit(&mut self) -> impl StoreFuture<()>;

    /// Closes the connection, which is also how a caller rolls back. The next call reconnects.
    fn close(&mut self) -> impl Future<Output = ()> + Send;

    /// Waits for the control lock, and holds it until the transaction ends. The outbox has one
    /// such lock, which guards the cluster state and the backlog. Producers never acquire it.
    fn lock(&mut self) -> impl StoreFuture<()>;

    /// Marks the store of a relay's rounds, which must get an error after any failover.
    fn for_rounds(self) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// Marks the store that renews a lease, which must not wait behind other work.
    fn for_renewals(self) -> Self
    where
        Self: Sized,
    {
        self
    }

    /// Makes the following statements wait at most about a second for a row lock. The usual wait
    /// applies again from the next [`lock`](Self::lock), at the latest.
    fn shorten_lock_wait(&mut self) -> impl StoreFuture<()>;

    /// Sets a savepoint. Until it ends, a statement that the database refuses returns its error
    /// and leaves the transaction open. Savepoints are never nested.
    fn savepoint(&mut self) -> impl StoreFuture<()>;

    /// Keeps or undoes the writes since the savepoint. Fails if the transaction has been lost
    /// meanwhile, for example with the connection.
    fn end_savepoint(&mut self, keep: bool) -> impl StoreFuture<()>;

    /// Reads the summary that a relay polls, in one cheap query. `relay` is the relay whose last
    /// write number to include.
    fn snapshot(&mut self, relay: Option<RelayId>) -> impl StoreFuture<StoreSnapshot>;

    /// Whether a relay still has something to deliver, which is any of:
    ///
    /// - a `PENDING` message that has no deferred status;
    /// - a queue that is not held, at an active destination;
    /// - a postponed message that is due by `now`, or that no destination has matched.
    ///
    /// All three must be read at one instant, or a message that moves between them could be missed.
    fn has_work(&mut self, now: Micros) -> impl StoreFuture<bool>;
}

/// The cluster state: the relays, their leases, and the registered destinations.
pub(crate) trait ClusterRows {
    /// Reads the version and the database's time, and then all relays and destinations, each in
    /// the order of their ids. Expired relays and removed destinations are included.
    fn cluster(&mut self) -> impl StoreFuture<ClusterState>;

    /// Returns the destinations that have been removed or are being removed.
    fn removed_destinations(&mut self) -> impl StoreFuture<Vec<DestinationId>>;

    /// Adds one to the cluster state's version, which makes every relay read that state again.
    fn increment_version(&mut self) -> impl StoreFuture<()>;

    /// Stores a destination under its id.
    fn put_destination(&mut self, row: &DestinationRow) -> impl StoreFuture<()>;

    /// Inserts a relay, whose last write number starts at 0. For an existing relay, it replaces
    /// only the destinations and the claims, and extends the lease if `row` expires later.
    fn put_relay(&mut self, row: &RelayRow) -> impl StoreFuture<()>;

    /// Removes a relay if its lease ends before `expired_by`, and returns whether it did. The
    /// check and the removal must be atomic, because the relay may be renewing its lease.
    fn remove_relay(&mut self, id: RelayId, expired_by: Micros) -> impl StoreFuture<bool>;

    /// Extends a relay's lease to the database's time plus `lease`, and never shortens it. Returns
    /// false if the relay's row is gone. It also works outside a transaction.
    fn renew(&mut self, id: RelayId, lease: Micros) -> impl StoreFuture<bool>;

    /// Decides whether a relay's write may go ahead. Each relay numbers its writes from 1.
    ///
    /// If `write` is one more than the number in the relay's row, it stores `write` there and
    /// returns [`Fence::Open`]. The row then stays locked until the transaction ends, so the relay
    /// cannot be evicted halfway. Otherwise it changes nothing, and returns [`Fence::closed`].
    fn fence(&mut self, id: RelayId, write: u64) -> impl StoreFuture<Fence>;
}

/// The outbox table. These methods see only a row's own status; [`statuses`] adds deferred ones.
///
/// A write must match both parts of a [`MessageKey`], because a row number can be reused.
pub(crate) trait MessageRows {
    /// Returns the lowest `limit` row numbers that are `PENDING`, in ascending order, and the
    /// cluster state's version at the same instant. It must start from the lowest row every time,
    /// because a producer can commit a low number late.
    fn pending(&mut self, limit: usize) -> impl StoreFuture<Scan>;

    /// Like [`pending`](Self::pending) and [`messages`](Self::messages) in one statement, for the
    /// rows that are not known yet. Returns `None`, and reads nothing, if the store cannot do that.
    fn pending_messages(&mut self, scan: &ReadingScan) -> impl StoreFuture<Option<Scan>>;

    /// Reads whole messages. Where the payload and headers together exceed `max_bytes`, they are
    /// left out and the row is marked `omitted`. An unreadable message is not an error; its row
    /// has a `defect`.
    fn messages(&mut self, rows: &[RowId], max_bytes: usize) -> impl StoreFuture<Vec<MessageRow>>;

    /// Returns the key of the message in each row, which shows whether a message still exists.
    fn message_keys(&mut self, rows: &[RowId]) -> impl StoreFuture<Vec<MessageKey>>;

    /// Reads messages without their payloads and headers, in the order of their row numbers.
    fn metadata(&mut self, rows: &[RowId]) -> impl StoreFuture<Vec<MessageMetadata>>;

    /// Reads the status of each row. With [`Locking::SkipLocked`], it locks the rows until the
    /// transaction ends, and leaves out the rows that another transaction has locked.
    fn statuses(
        &mut self,
        rows: &[RowId],
        locking: Locking,
    ) -> impl StoreFuture<Vec<(MessageKey, Status)>>;

    /// Sets `COMPLETED` and `FAILED` messages back to `PROCESSING`, and clears their
    /// `processed_at`. Messages with any other status are left alone.
    fn reopen(&mut self, messages: &[MessageKey]) -> impl StoreFuture<()>;

    /// Writes each update that [`Status::can_become`] allows, and returns how many rows it wrote.
    /// `processed_at` becomes `now` for a finished status, and is cleared for any other. It ignores
    /// [`StatusUpdate::reopens`], for which the caller calls [`reopen`](Self::reopen) first.
    fn update_statuses(
        &mut self,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> impl StoreFuture<u64>;

    /// Returns one page of the messages that reached `status` at or before `by`, for the clean-up.
    /// The order must be the same for every page, because `after` is the last item of the previous
    /// page. A page shorter than `limit` is the last.
    fn finished(
        &mut self,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> impl StoreFuture<Vec<Finished>>;

    /// Deletes the messages that still have `status`, and returns them. It passes over locked rows
    /// without waiting. With `archive_at`, it copies the rows to the archive with that time, and
    /// their deliveries too.
    /// Fails if the database keeps a row that it was told to delete, as a trigger can make it.
    fn remove_messages(
        &mut self,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> impl StoreFuture<Vec<MessageKey>>;

    /// Deletes the messages that were archived at or before `by`. The clean-up calls it outside a
    /// transaction. A store that keeps its archive only for tests has nothing to do here.
    fn remove_archived(&mut self, _by: Micros) -> impl StoreFuture<()> {
        async { Ok(()) }
    }

    /// Removes some of the side rows of messages that the application has deleted. The clean-up
    /// calls it regularly, outside a transaction. Only an adopted table has anything to do here.
    fn forget_deleted(&mut self) -> impl StoreFuture<()> {
        async { Ok(()) }
    }
}

/// The backlog: postponed messages, stored queues, and deliveries. A caller that changes a queue
/// or its deliveries holds the [control lock](Session::lock).
pub(crate) trait BacklogRows {
    /// Returns the first `limit` postponed messages that are due at or before `due_by`, ordered by
    /// due time and then by row number.
    fn postponed(&mut self, due_by: Micros, limit: usize) -> impl StoreFuture<Vec<PostponedRow>>;

    /// Returns all messages that are postponed because no destination matched them, and are due
    /// at or before `due_by`, in any order.
    fn unmatched(&mut self, due_by: Micros) -> impl StoreFuture<Vec<MessageKey>>;

    /// Stores postponed messages under their row numbers.
    fn put_postponed(&mut self, rows: &[PostponedRow]) -> impl StoreFuture<()>;

    /// Ends the postponement of these rows' messages. The messages stay in the outbox.
    fn remove_postponed(&mut self, rows: &[RowId]) -> impl StoreFuture<()>;

    /// Reads queues by their keys.
    fn queues(&mut self, keys: &[QueueKey]) -> impl StoreFuture<Vec<QueueRow>>;

    /// Returns up to `query.limit` due queues of one destination, in the given shards.
    /// `query.search` selects among them and sets their order. A held queue is never due.
    fn search_queues(&mut self, query: &QueueQuery) -> impl StoreFuture<Vec<QueueRow>>;

    /// Returns the first `limit` queues whose key is greater than `after`, in the order of their
    /// keys, across all destinations. `after` need not be the key of an existing queue.
    fn page_queues(
        &mut self,
        after: Option<QueueKey>,
        limit: usize,
    ) -> impl StoreFuture<Vec<QueueRow>>;

    /// Stores queues under their keys.
    fn put_queues(&mut self, rows: &[QueueRow]) -> impl StoreFuture<()>;

    /// Deletes queues, which must exist, and leaves their deliveries. Fails if fewer rows are
    /// deleted than there are keys, because a queue that stayed would be sent again and again.
    fn remove_queues(&mut self, keys: &[QueueKey]) -> impl StoreFuture<()>;

    /// Reads these messages' deliveries, at every destination and in every state.
    fn deliveries_of(&mut self, messages: &[MessageId]) -> impl StoreFuture<Vec<DeliveryRow>>;

    /// Reads a destination's deliveries at these positions, in whichever queue they are. Two
    /// queues can share a position, so the caller checks each row's queue.
    fn deliveries_at(
        &mut self,
        destination: DestinationId,
        positions: &[i64],
    ) -> impl StoreFuture<Vec<DeliveryRow>>;

    /// Returns a destination's first `limit` deliveries whose message id is greater than `after`,
    /// in the order of those ids. Only deliveries that are waiting, failed or in a queue count.
    fn deliveries_to(
        &mut self,
        destination: DestinationId,
        after: Option<MessageId>,
        limit: usize,
    ) -> impl StoreFuture<Vec<DeliveryRow>>;

    /// Stores deliveries, each under its message id and destination.
    fn put_deliveries(&mut self, rows: &[DeliveryRow]) -> impl StoreFuture<()>;

    /// Deletes these messages' deliveries to `destination`. Without a destination, it deletes
    /// their deliveries to all destinations, except those that have a position in a queue.
    fn remove_deliveries(
        &mut self,
        messages: &[MessageId],
        destination: Option<DestinationId>,
    ) -> impl StoreFuture<()>;
}

/// Rows that exist only while something is wrong: deferred statuses, and reports of stalls.
pub(crate) trait ProblemRows {
    /// Reads the deferred statuses of these outbox rows.
    fn deferred_of(&mut self, rows: &[RowId]) -> impl StoreFuture<Vec<DeferredStatus>>;

    /// Returns the first `limit` deferred statuses whose row number is greater than `after`, in
    /// the order of those numbers.
    fn page_deferred(
        &mut self,
        after: Option<RowId>,
        limit: usize,
    ) -> impl StoreFuture<Vec<DeferredStatus>>;

    /// Stores deferred statuses under their row numbers.
    fn put_deferred(&mut self, rows: &[DeferredStatus]) -> impl StoreFuture<()>;

    /// Deletes the deferred statuses of these outbox rows.
    fn remove_deferred(&mut self, rows: &[RowId]) -> impl StoreFuture<()>;

    /// Returns the stalls in every report that has not expired, ordered by reporter.
    fn stalls(&mut self) -> impl StoreFuture<Vec<StallRow>>;

    /// Replaces one relay's report, in a transaction of its own. The new report expires `lasts`
    /// from the database's time, and an empty one only removes the old. It also deletes the
    /// expired reports of other relays.
    fn put_stalls(
        &mut self,
        reporter: i64,
        stalls: &[StallRow],
        lasts: Micros,
    ) -> impl StoreFuture<()>;
}

/// The database's log, and what a relay stores of it. These are only for a table that is read from
/// the log, whose outbox table has just the messages that have had to wait.
pub(crate) trait LogRows {
    type Stream: LogStream;

    /// Reads the checkpoint, and tells which server it was read from.
    fn checkpoint(&mut self) -> impl StoreFuture<(Checkpoint, ServerId)>;

    /// Replaces the checkpoint. On any other server than `server` it does not, and returns false.
    fn put_checkpoint(&mut self, checkpoint: &Checkpoint, server: &str) -> impl StoreFuture<bool>;

    /// Inserts messages into the outbox table. `now` is the `processed_at` of those that are finished.
    fn insert_messages(&mut self, messages: &[MessageToStore], now: Micros)
    -> impl StoreFuture<()>;

    /// Returns where the log ends, as a position of the same kind as `like`.
    fn log_head(&mut self, like: &Position) -> impl StoreFuture<LogHead>;

    /// Opens another connection, on which a server sends what `start` does not include. Fails with
    /// `UnreadableLog` rather than start anywhere later.
    fn open_log(&mut self, start: &Position) -> impl StoreFuture<(Self::Stream, ServerId)>;
}

pub(crate) trait LogStream: Send {
    /// Waits for the next event. It is safe to cancel.
    fn next(&mut self) -> impl StoreFuture<LogEvent>;

    /// Tells the server that the reader is alive, and that nothing needs the log up to `position`.
    fn confirm(&mut self, position: Option<&Position>) -> impl StoreFuture<()>;
}

pub(crate) struct MessageToStore {
    pub row: RowId,
    pub message: Arc<LoggedMessage>,
    pub update: StatusUpdate,
}
