//! Lists the messages that match a filter, and groups them by error.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use sendoff_core::MessageId;

use super::sql::{Deferred, Search, error_groups};
use super::summary::Summaries;
use super::{
    ErrorGroup, MessageFilter, MessageRef, Operations, Page, Paging, archive, destinations,
};
use crate::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{ClusterState, RowId};
use crate::source::Span;
use crate::store::sql::SqlStore;
use crate::store::{ClusterRows, MessageRows, statuses};

impl Operations {
    /// Returns one page of the messages that match a filter. If none matches, the page is empty.
    /// Messages that the filter names by id are found in the archive too.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination. `InvalidInput` for a bad limit or cursor.
    pub async fn list(&self, filter: &MessageFilter, paging: &Paging) -> Result<Page> {
        Ok(self.list_with_positions(filter, paging).await?.0)
    }

    /// Also returns, for each message, the cursor of a page that would start after it.
    pub(crate) async fn list_with_positions(
        &self,
        filter: &MessageFilter,
        paging: &Paging,
    ) -> Result<(Page, Vec<RowId>)> {
        let all = Span::all(paging.oldest_first);
        let after = paging.start(|cursor| cursor.parse().ok())?;
        let span = after.map_or(all, |row| all.past(row));

        let mut store = self.0.readers.acquire().await?;
        let cluster = store.cluster().await?;
        let mut search = self.resolve_anywhere(&mut store, &cluster, filter).await?;
        // The preview of a change must show the same messages as the change.
        search.may_sample_times = !paging.exact && filter.eligible_for.is_none();
        let found = search.page(&mut store, span, paging.limit).await?;
        let mut messages: Vec<_> = if search.filter.archived {
            let table = store.source().archive().await?;
            let letters = archive::read(&mut store, &table, &found.rows).await?;
            (letters.iter())
                .map(|row| (row.message.archive_id, row.summary(&cluster)))
                .collect()
        } else {
            let metadata = statuses::metadata(&mut *store, &found.rows).await?;
            let summaries = Summaries::read(&mut store, &cluster, &metadata, search.now).await?;
            metadata
                .iter()
                .map(|row| (row.key.row, summaries.of(row)))
                .collect()
        };
        if !paging.oldest_first {
            messages.reverse();
        }
        let (positions, messages) = messages.into_iter().unzip();
        let page = Page {
            messages,
            next: found.reached.map(|row| row.to_string()),
            approximate: found.is_approximate,
        };
        store.release((page, positions))
    }

    /// Returns those of the messages that are in the outbox or in its archive.
    pub(crate) async fn existing(&self, ids: &[MessageId]) -> Result<Vec<MessageId>> {
        let mut store = self.0.readers.acquire().await?;
        let messages = Vec::from_iter(ids.iter().copied().map(MessageRef::Id));
        let mut known = rows_of(&mut store, &messages).await?;
        known.extend(archive::resolve(&mut store, &messages).await?);
        let is_known = |id: &MessageId| known.contains_key(&MessageRef::Id(*id));
        store.release(ids.iter().copied().filter(is_known).collect())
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
        let search = self.resolve_anywhere(&mut store, &cluster, filter).await?;
        let name = |(id, group)| ErrorGroup {
            destination: cluster.destination(id).map(|row| row.known_as().to_owned()),
            ..group
        };
        let groups = match search.filter.archived {
            true => archive::error_groups(&mut store, &search, limit).await?,
            false => error_groups::read(&mut store, &search, limit).await?,
        };
        let mut groups: Vec<_> = groups.into_iter().map(name).collect();
        groups.sort_by_key(|group| (Reverse(group.failed + group.retrying), group.first_row));
        groups.truncate(limit);
        store.release(groups)
    }

    /// Like [`resolve`], but an unknown id is an error. If the messages that the filter names are
    /// not in the outbox but in the archive, it returns a search of the archive.
    pub(super) async fn resolve_anywhere(
        &self,
        store: &mut SqlStore,
        cluster: &ClusterState,
        filter: &MessageFilter,
    ) -> Result<Search> {
        let (mut search, mut unknown) = resolve(store, cluster, filter).await?;
        if !unknown.is_empty() && !filter.archived {
            let of_unknown = MessageFilter {
                ids: unknown.clone(),
                archived: true,
                ..filter.clone()
            };
            let first_archived = unknown[0];
            let is_mixed = search.rows.is_some_and(|rows| !rows.is_empty());
            (search, unknown) = resolve(store, cluster, &of_unknown).await?;
            if is_mixed && unknown.is_empty() {
                let text = format!(
                    "the message {first_archived} is archived, and others are not; name the archived messages separately"
                );
                return Err(Error::new(ErrorKind::InvalidInput, text));
            }
        }
        match unknown.first() {
            Some(message) if filter.archived => {
                let text = format!(
                    "the archive of {} has no message {message}; check the id, or look in the outbox",
                    self.table()
                );
                Err(Error::new(ErrorKind::NotFound, text))
            }
            Some(&message) => Err(not_found(message, self.table())),
            None => Ok(Search {
                now: self.now(cluster.now),
                ..search
            }),
        }
    }

    /// Like [`resolve_anywhere`](Self::resolve_anywhere), but an archived message is an error.
    pub(super) async fn resolve_strictly(
        &self,
        store: &mut SqlStore,
        cluster: &ClusterState,
        filter: &MessageFilter,
    ) -> Result<Search> {
        let search = self.resolve_anywhere(store, cluster, filter).await?;
        if search.filter.archived {
            let text = "cannot change an archived message; pause its destination, and restore it with a retry first; then name it by its message id, because its row number changes";
            return Err(Error::new(ErrorKind::IllegalChange, text));
        }
        Ok(search)
    }
}

pub(super) fn not_found(message: MessageRef, table: &Table) -> Error {
    let causes = match table.reads_log() {
        true => "An outbox that is read from the log keeps only the messages that had to wait",
        false => {
            "Retention removes completed messages, and a message that is restored from the archive \
             gets a new row number"
        }
    };
    let text = format!(
        "the table {table} has no message {message}, and neither has its archive; check the id, or \
         search by aggregate instead. {causes}"
    );
    Error::new(ErrorKind::NotFound, text)
}

/// Resolves a filter's destination name to its id, and its message ids to row numbers. Also returns
/// the messages that do not exist.
pub(super) async fn resolve(
    store: &mut SqlStore,
    cluster: &ClusterState,
    filter: &MessageFilter,
) -> Result<(Search, Vec<MessageRef>)> {
    filter.check_size()?;
    let find = |name| destinations::find(cluster, name);
    let destination = filter.destination.as_deref().map(find).transpose()?;
    let known = match filter.archived {
        true => archive::resolve(store, &filter.ids).await?,
        false => rows_of(store, &filter.ids).await?,
    };
    let is_unknown = |message: &MessageRef| !known.contains_key(message);
    let rows: Vec<RowId> = known.values().copied().collect();
    let search = Search {
        filter: filter.clone(),
        destination: destination.map(|row| row.id),
        rules: destination.map(|row| row.rules.clone()),
        rows: (!filter.ids.is_empty()).then_some(rows),
        now: cluster.now,
        deferred: Deferred::read(store).await?,
        ..Search::default()
    };
    let unknown = filter.ids.iter().copied().filter(is_unknown);
    Ok((search, unknown.collect()))
}

async fn rows_of(
    store: &mut SqlStore,
    messages: &[MessageRef],
) -> Result<FxHashMap<MessageRef, RowId>> {
    let (ids, rows) = MessageRef::partition(messages);
    let by_id = store.source().keys_of(&ids).await?;
    let by_row = store.message_keys(&rows).await?;
    let by_id = by_id.iter().map(|key| (MessageRef::Id(key.id), key.row));
    let by_row = by_row.iter().map(|key| (MessageRef::Row(key.row), key.row));
    Ok(by_id.chain(by_row).collect())
}
