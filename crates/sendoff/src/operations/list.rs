//! Lists the messages that match a filter, and groups them by error.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::sql::{Search, error_groups};
use super::{
    ErrorGroup, MessageFilter, MessageRef, MessageSummary, Operations, Page, Paging, destinations,
};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{ClusterState, DeliveryRow, DeliveryState, MessageMetadata, RowId};
use crate::source::Span;
use crate::store::sql::SqlStore;
use crate::store::{BacklogRows, ClusterRows, MessageRows, statuses};
use crate::{Status, Table};

impl Operations {
    /// Returns one page of the messages that match a filter. If none matches, the page is empty.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination. `InvalidInput` for a bad limit or cursor.
    pub async fn list(&self, filter: &MessageFilter, paging: &Paging) -> Result<Page> {
        let all = Span::all(paging.oldest_first);
        let after = paging.start(|cursor| cursor.parse().ok())?;
        let span = after.map_or(all, |row| all.past(row));

        let mut store = self.0.readers.acquire().await?;
        let cluster = store.cluster().await?;
        let search = self.resolve_strictly(&mut store, &cluster, filter).await?;
        let (rows, reached) = search.find(&mut store, span, paging.limit).await?;
        let mut metadata = statuses::metadata(&mut *store, &rows).await?;
        if !paging.oldest_first {
            metadata.reverse();
        }
        let ids: Vec<_> = metadata.iter().map(|metadata| metadata.key.id).collect();
        let mut deliveries = BTreeMap::<_, Vec<_>>::new();
        for row in store.deliveries_of(&ids).await? {
            deliveries.entry(row.message.id).or_default().push(row);
        }
        let summarize = |metadata: &MessageMetadata| {
            let deliveries = deliveries.remove(&metadata.key.id).unwrap_or_default();
            summary(&cluster, metadata, &deliveries)
        };
        store.release(Page {
            messages: metadata.iter().map(summarize).collect(),
            next: reached.map(|row| row.to_string()),
        })
    }

    /// Groups the matching messages that have failed or await a retry by their last error. Returns
    /// the `limit` largest groups, largest first.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination.
    pub async fn group_by_error(
        &self,
        filter: &MessageFilter,
        limit: usize,
    ) -> Result<Vec<ErrorGroup>> {
        let mut store = self.0.readers.acquire().await?;
        let cluster = store.cluster().await?;
        let search = self.resolve_strictly(&mut store, &cluster, filter).await?;
        let name = |(id, group)| ErrorGroup {
            destination: cluster.destination(id).map(|row| row.known_as().to_owned()),
            ..group
        };
        let groups = error_groups::read(&mut store, &search, limit).await?;
        let mut groups: Vec<_> = groups.into_iter().map(name).collect();
        groups.sort_by_key(|group| (Reverse(group.failed + group.retrying), group.first_row));
        groups.truncate(limit);
        store.release(groups)
    }

    /// Like [`resolve`], but an unknown id is an error.
    pub(super) async fn resolve_strictly(
        &self,
        store: &mut SqlStore,
        cluster: &ClusterState,
        filter: &MessageFilter,
    ) -> Result<Search> {
        match resolve(store, cluster, filter).await? {
            (_, Some(unknown)) => Err(not_found(unknown, self.table())),
            (search, None) => Ok(search),
        }
    }
}

pub(super) fn not_found(message: MessageRef, table: &Table) -> Error {
    let text = format!(
        "the table {table} has no message {message}; check the id, and note that retention \
         removes finished messages, or moves them to {table}_archive"
    );
    Error::new(ErrorKind::NotFound, text)
}

/// Resolves a filter's destination name to its id, and its message ids to row numbers. Also returns
/// the first message that does not exist.
pub(super) async fn resolve(
    store: &mut SqlStore,
    cluster: &ClusterState,
    filter: &MessageFilter,
) -> Result<(Search, Option<MessageRef>)> {
    let (count, most) = (filter.ids.len(), MessageFilter::MAX_IDS);
    if count > most {
        let text = format!(
            "{count} ids are too many; give at most {most} at a time, or select the messages with a filter"
        );
        return Err(Error::new(ErrorKind::InvalidInput, text));
    }
    let id_of = |name| destinations::find(cluster, name).map(|row| row.id);
    let destination = filter.destination.as_deref().map(id_of).transpose()?;
    let (mut ids, mut rows) = (Vec::new(), Vec::new());
    for message in &filter.ids {
        match *message {
            MessageRef::Id(id) => ids.push(id),
            MessageRef::Row(row) => rows.push(row),
        }
    }
    let mut keys = store.source().keys_of(&ids).await?;
    keys.extend(store.message_keys(&rows).await?);
    let known: FxHashSet<_> = (keys.iter())
        .flat_map(|key| [MessageRef::Id(key.id), MessageRef::Row(key.row)])
        .collect();
    let is_unknown = |message: &MessageRef| !known.contains(message);
    let rows: Vec<RowId> = keys.iter().map(|key| key.row).collect();
    let search = Search {
        filter: filter.clone(),
        destination,
        rows: (!filter.ids.is_empty()).then_some(rows),
    };
    Ok((search, filter.ids.iter().copied().find(is_unknown)))
}

pub(super) fn summary(
    cluster: &ClusterState,
    metadata: &MessageMetadata,
    deliveries: &[DeliveryRow],
) -> MessageSummary {
    let (record, message) = (&metadata.record, &metadata.record.message);
    // If someone has reset a message by hand, its deliveries are left over from before the reset.
    let is_current = matches!(record.status, Status::Processing | Status::Failed);
    let names = |state| {
        let rows = deliveries
            .iter()
            .filter(|row| is_current && row.state == state);
        let rows = rows.filter_map(|row| cluster.destination(row.queue.destination));
        let mut names: Vec<_> = rows.map(|row| row.known_as().to_owned()).collect();
        names.sort_unstable();
        names
    };
    MessageSummary {
        row: record.row,
        message_id: message.id(),
        aggregate_type: message.aggregate_type().to_owned(),
        aggregate_id: message.aggregate_id().to_owned(),
        event_type: message.event_type().to_owned(),
        status: record.status,
        retry_count: record.retry_count,
        error: record.error_message.clone(),
        created_at: message.created_at(),
        scheduled_at: message.scheduled_at(),
        processed_at: record.processed_at,
        waiting_destinations: names(DeliveryState::Waiting),
        failed_destinations: names(DeliveryState::Failed),
        skipped: deliveries
            .iter()
            .any(|row| row.state == DeliveryState::Skipped),
        replays: deliveries
            .iter()
            .map(|row| row.marks.replays)
            .max()
            .unwrap_or(0),
    }
}
