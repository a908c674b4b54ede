//! Where new messages come from: the outbox table that Sendoff creates, or one that it has adopted.
//!
//! [`MessageSource`] lists what delivery and searches need from that table, and `native` and
//! `adopted` implement it. [`AnySource::new`] chooses between them once. Code that writes its own
//! SQL over the messages builds it from a [`View`], which only a source can return.
//!
//! With `log`, new messages come from the database's log, and a native table has those that wait.

mod adopted;
pub(crate) mod archive;
mod checks;
mod conditions;
mod handle;
pub(crate) mod log;
pub(crate) mod message_row;
mod native;
mod reads;
mod search;
mod view;

use sendoff_core::{MessageId, limits};

pub(crate) use self::adopted::adopt;
use self::archive::{Archive, ArchiveId};
pub(crate) use self::checks::{check, migrate, require_rising_rows};
pub(crate) use self::conditions::Conditions;
pub(crate) use self::handle::{AnySource, SourceHandle, capabilities};
pub(crate) use self::search::{RowSearch, Span};
pub(crate) use self::view::{MessageView, View};
use crate::db::Connection;
use crate::error::Result;
use crate::model::{
    Finished, HEADER_TEXT_BYTES, Locking, MessageKey, MessageMetadata, MessageRow, ReadingScan,
    RowId, Scan, StatusUpdate,
};
use crate::time::Micros;
use crate::{Finding, Record, Status};

/// The most bytes that the payload and the headers of a valid message can occupy in a row.
pub(crate) const MAX_MESSAGE_BYTES: usize = limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES;

/// What a kind of source supports, as far as that is known without the database.
#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// Whether Sendoff can insert messages.
    pub can_enqueue: bool,
    pub has_schedules: bool,
    /// Whether retention deletes rows even if the settings do not ask for it.
    pub has_default_retention: bool,
    /// The indexes that the migrations create on the table.
    pub indexes: &'static [&'static str],
}

/// Builds the statement that deletes the deliveries of some messages, which the store owns.
pub(crate) type DeleteDeliveries = fn(&Connection, &[MessageId]) -> String;

/// A table of messages. The methods can be called in any order, because each one refreshes what
/// the source knows of the table. A method that has the name of one in `store::MessageRows`
/// follows the contract that is stated there.
trait MessageSource {
    const CAPABILITIES: Capabilities;

    /// Returns the SQL fragments for the table as it is laid out now.
    async fn view(&mut self, connection: &mut Connection) -> Result<View>;

    // Checks.

    /// Fails unless the table is of this source's kind. The side tables cannot show that, because
    /// both kinds have them. Call this outside a transaction.
    async fn verify(&mut self, connection: &mut Connection) -> Result<()>;

    /// Returns what `doctor` reports about the table, apart from the problems that `verify` finds.
    async fn diagnose(&mut self, connection: &mut Connection) -> Result<Vec<Finding>>;

    /// Makes reads work before the migration, for a dry run. Returns false if they cannot.
    fn allow_unmigrated(&mut self) -> bool;

    // Delivery.

    async fn pending(&mut self, connection: &mut Connection, limit: usize) -> Result<Scan>;

    async fn pending_messages(
        &mut self,
        _: &mut Connection,
        _: &ReadingScan,
    ) -> Result<Option<Scan>> {
        Ok(None)
    }

    async fn messages(
        &mut self,
        connection: &mut Connection,
        rows: &[RowId],
        max_bytes: usize,
    ) -> Result<Vec<MessageRow>> {
        let view = self.view(connection).await?;
        reads::messages(connection, &*view, rows, max_bytes).await
    }

    async fn message_keys(
        &mut self,
        connection: &mut Connection,
        rows: &[RowId],
    ) -> Result<Vec<MessageKey>> {
        let view = self.view(connection).await?;
        reads::message_keys(connection, &*view, rows).await
    }

    async fn metadata(
        &mut self,
        connection: &mut Connection,
        rows: &[RowId],
    ) -> Result<Vec<MessageMetadata>> {
        let view = self.view(connection).await?;
        reads::metadata(connection, &*view, rows).await
    }

    async fn statuses(
        &mut self,
        connection: &mut Connection,
        rows: &[RowId],
        locking: Locking,
    ) -> Result<Vec<(MessageKey, Status)>>;

    async fn update_statuses(
        &mut self,
        connection: &mut Connection,
        updates: &[(MessageKey, StatusUpdate)],
        now: Micros,
    ) -> Result<u64>;

    async fn reopen(&mut self, connection: &mut Connection, messages: &[MessageKey]) -> Result<()>;

    /// The store calls this as rows stop being postponed. No status update follows for a row that someone
    /// else has finished or cancelled meanwhile, so this is the source's chance to release it.
    async fn end_postponement(&mut self, connection: &mut Connection, rows: &[RowId])
    -> Result<()>;

    // Retention.

    async fn finished(
        &mut self,
        connection: &mut Connection,
        status: Status,
        by: Micros,
        after: Option<Finished>,
        limit: usize,
    ) -> Result<Vec<Finished>>;

    async fn remove_messages(
        &mut self,
        connection: &mut Connection,
        messages: &[MessageKey],
        status: Status,
        archive_at: Option<Micros>,
    ) -> Result<Vec<MessageKey>>;

    async fn forget_deleted(
        &mut self,
        connection: &mut Connection,
        delete_deliveries: DeleteDeliveries,
    ) -> Result<()>;

    // The archive.

    async fn archive(&mut self, connection: &mut Connection) -> Result<Archive>;

    /// Inserts archived rows into the table as they were, and leaves them in the archive. The caller
    /// sets their status in the same transaction.
    async fn copy_from_archive(
        &mut self,
        connection: &mut Connection,
        ids: &[ArchiveId],
    ) -> Result<()>;

    // Searches.

    /// Returns at least the first `search.limit` rows that can match, in any order and perhaps with
    /// others. Returns `None` if no index finds them.
    async fn candidates(
        &mut self,
        connection: &mut Connection,
        search: &RowSearch<'_>,
    ) -> Result<Option<Vec<RowId>>>;

    /// Returns the keys of the messages that exist.
    async fn keys_of(
        &mut self,
        connection: &mut Connection,
        ids: &[MessageId],
    ) -> Result<Vec<MessageKey>>;

    /// Returns an aggregate's messages after a row, in order. Returns `None` if the source has no
    /// query for that, and the caller must use a general search.
    async fn aggregate_records(
        &mut self,
        connection: &mut Connection,
        aggregate_type: &str,
        aggregate_id: &str,
        after_row: RowId,
        limit: u32,
    ) -> Result<Option<Vec<Record>>>;
}
