//! Chooses a table's source, and forwards calls to it. An enum takes the place of `dyn`, so that
//! no call has to box its future.

use sendoff_core::MessageId;

use super::adopted::AdoptedSource;
use super::archive::{Archive, ArchiveId};
use super::native::{NativeSource, NativeView};
use super::{Capabilities, DeleteDeliveries, MessageSource, RowSearch, View};
use crate::db::{Connection, Dialect};
use crate::error::Result;
use crate::model::{
    Finished, Locking, MessageKey, MessageMetadata, MessageRow, ReadingScan, RowId, Scan,
    StatusUpdate,
};
use crate::time::Micros;
use crate::{Finding, Record, Status, Table};

pub(crate) enum AnySource {
    Native(NativeSource),
    Adopted(Box<AdoptedSource>),
}

impl AnySource {
    pub fn new(table: &Table) -> Self {
        match table.source() {
            Some(settings) if !settings.reads_log => {
                Self::Adopted(Box::new(AdoptedSource::new(settings)))
            }
            _ => Self::Native(NativeSource::default()),
        }
    }

    pub fn on<'a>(&'a mut self, connection: &'a mut Connection) -> SourceHandle<'a> {
        SourceHandle {
            source: self,
            connection,
        }
    }

    /// The view of a native table, which needs no connection because its layout never changes.
    pub fn native_view(dialect: Dialect, table: &Table) -> View {
        NativeView::shared(dialect, table)
    }
}

pub(crate) fn capabilities(table: &Table) -> Capabilities {
    match table.source() {
        None => NativeSource::CAPABILITIES,
        Some(settings) if settings.reads_log => Capabilities {
            can_enqueue: false,
            has_schedules: false,
            ..NativeSource::CAPABILITIES
        },
        Some(_) => AdoptedSource::CAPABILITIES,
    }
}

/// A source together with a connection. [`MessageSource`] describes the methods.
pub(crate) struct SourceHandle<'a> {
    source: &'a mut AnySource,
    pub(super) connection: &'a mut Connection,
}

macro_rules! forward {
    ($(fn $method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        pub async fn $method(&mut self, $($argument: $type),*) -> Result<$output> {
            match self.source {
                AnySource::Native(source) => source.$method(self.connection, $($argument),*).await,
                AnySource::Adopted(source) => source.$method(self.connection, $($argument),*).await,
            }
        }
    )*};
}

impl SourceHandle<'_> {
    forward! {
        fn view() -> View;
        fn verify() -> ();
        fn diagnose() -> Vec<Finding>;
        fn pending(limit: usize) -> Scan;
        fn pending_messages(scan: &ReadingScan) -> Option<Scan>;
        fn messages(rows: &[RowId], max_bytes: usize) -> Vec<MessageRow>;
        fn message_keys(rows: &[RowId]) -> Vec<MessageKey>;
        fn metadata(rows: &[RowId]) -> Vec<MessageMetadata>;
        fn statuses(rows: &[RowId], locking: Locking) -> Vec<(MessageKey, Status)>;
        fn update_statuses(updates: &[(MessageKey, StatusUpdate)], now: Micros) -> u64;
        fn reopen(messages: &[MessageKey]) -> ();
        fn end_postponement(rows: &[RowId]) -> ();
        fn finished(status: Status, by: Micros, after: Option<Finished>, limit: usize)
            -> Vec<Finished>;
        fn remove_messages(messages: &[MessageKey], status: Status, archive_at: Option<Micros>)
            -> Vec<MessageKey>;
        fn forget_deleted(delete_deliveries: DeleteDeliveries) -> ();
        fn archive() -> Archive;
        fn copy_from_archive(ids: &[ArchiveId]) -> ();
        fn candidates(search: &RowSearch<'_>) -> Option<Vec<RowId>>;
        fn keys_of(ids: &[MessageId]) -> Vec<MessageKey>;
        fn aggregate_records(aggregate_type: &str, aggregate_id: &str, after_row: RowId, limit: u32)
            -> Option<Vec<Record>>;
    }

    pub fn allow_unmigrated(&mut self) -> bool {
        match self.source {
            AnySource::Native(source) => source.allow_unmigrated(),
            AnySource::Adopted(source) => source.allow_unmigrated(),
        }
    }
}
