//! What a relay would send where, found without writing anything.

use std::collections::BTreeMap;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use sendoff_core::MessageId;
use serde::Serialize;

use super::Setup;
use crate::engine::{self, DestinationConfig};
use crate::error::Result;
use crate::json::instant;
use crate::model::{ClusterState, DeliveryState, DestinationId, MessageRow};
use crate::operations::MessageFilter;
use crate::operations::sql::{Search, Span};
use crate::store::read::MessageReader;
use crate::store::sql::SqlStore;
use crate::store::{BacklogRows, ClusterRows, Session};
use crate::{Status, time};

const ROWS_AT_ONCE: usize = 5000;

/// What a relay would do with the unfinished messages, from
/// [`Relay::dry_run`](crate::Relay::dry_run).
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DryRun {
    /// How many messages are unfinished.
    pub total: u64,
    /// How many of them each destination would get, by its name.
    pub destinations: BTreeMap<String, u64>,
    /// How many of those are scheduled for later.
    pub scheduled: u64,
    /// How many would fail because no destination takes them.
    pub unmatched: u64,
    /// How many would fail because they cannot be sent anywhere.
    pub invalid: u64,
    /// The oldest of them, and likewise the oldest that would fail, by row number.
    pub messages: Vec<DryRunMessage>,
}

/// One message of a [`DryRun`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DryRunMessage {
    /// Its row number.
    pub row: i64,
    /// Its id.
    pub message_id: MessageId,
    /// Its aggregate type.
    pub aggregate_type: String,
    /// Its aggregate id.
    pub aggregate_id: String,
    /// Its event type.
    pub event_type: String,
    /// The names of the destinations that it is owed to.
    pub destinations: Vec<String>,
    /// When it would go, unless that is now.
    #[serde(serialize_with = "instant")]
    pub scheduled_at: Option<SystemTime>,
    /// Why it would fail.
    pub error: Option<String>,
}

impl DryRun {
    fn add(&mut self, row: MessageRow, destinations: Vec<String>, now: SystemTime, most: usize) {
        let message = &row.record.message;
        let scheduled_at = message.scheduled_at().filter(|&at| at > now);
        let mut error = row.defect;
        self.total += 1;
        if error.is_some() {
            self.invalid += 1;
        } else if destinations.is_empty() {
            self.unmatched += 1;
            error = Some("no destination takes it".into());
        } else {
            self.scheduled += u64::from(scheduled_at.is_some());
            for name in &destinations {
                *self.destinations.entry(name.clone()).or_default() += 1;
            }
        }
        let place = if error.is_some() {
            self.invalid + self.unmatched
        } else {
            self.total
        };
        if place <= most as u64 {
            self.messages.push(DryRunMessage {
                row: row.record.row,
                message_id: message.id(),
                aggregate_type: message.aggregate_type().to_owned(),
                aggregate_id: message.aggregate_id().to_owned(),
                event_type: message.event_type().to_owned(),
                destinations,
                scheduled_at,
                error,
            });
        }
    }
}

pub(super) async fn run(mut store: SqlStore, setup: &Setup, most: usize) -> Result<DryRun> {
    let is_migrated = store.check_for_dry_run().await?;
    let mut cluster = match is_migrated {
        true => store.cluster().await?,
        false => ClusterState {
            now: time::from_system(SystemTime::now()),
            ..ClusterState::default()
        },
    };
    // As if this relay had replaced the running ones.
    cluster.relays.clear();
    let specs: Vec<_> = setup
        .configs()
        .iter()
        .map(DestinationConfig::spec)
        .collect();
    engine::register(&mut cluster, &[], &specs);
    let now = time::to_system(setup.clock.now().unwrap_or(cluster.now));

    let (mut result, mut reader) = (DryRun::default(), MessageReader::default());
    result
        .destinations
        .extend(cluster.registered().map(|row| (row.name.clone(), 0)));
    for status in [Status::Processing, Status::Pending] {
        let search = Search::by(MessageFilter {
            status: Some(status),
            ..MessageFilter::default()
        });
        let mut rest = Some(Span::all(true));
        while let Some(span) = rest {
            let (rows, reached) = store.search(&search, span, ROWS_AT_ONCE).await?;
            rest = reached.map(|row| span.past(row));
            let mut unread = rows.as_slice();
            while !unread.is_empty() {
                let found = reader.messages(&mut store, unread).await?;
                unread = &unread[found.len()..];
                let found: Vec<_> = found
                    .into_iter()
                    .flatten()
                    .filter(|row| row.record.status == status)
                    .collect();
                let mut owed = owed(&mut store, &found).await?;
                for row in found {
                    let ids = owed
                        .remove(&row.key().id)
                        .unwrap_or_else(|| cluster.matching(&row.record.message));
                    let names = ids.into_iter().filter_map(|id| cluster.destination(id));
                    result.add(
                        row,
                        names.map(|row| row.known_as().to_owned()).collect(),
                        now,
                        most,
                    );
                }
            }
        }
    }
    store.close().await;
    result.messages.sort_by_key(|message| message.row);
    Ok(result)
}

/// The destinations that still wait for those of the messages that have been routed.
async fn owed(
    store: &mut SqlStore,
    rows: &[MessageRow],
) -> Result<FxHashMap<MessageId, Vec<DestinationId>>> {
    let routed = rows
        .iter()
        .filter(|row| row.record.status == Status::Processing);
    let ids: Vec<_> = routed.map(|row| row.key().id).collect();
    let mut owed = FxHashMap::<_, Vec<_>>::default();
    for row in store.deliveries_of(&ids).await? {
        if row.state == DeliveryState::Waiting {
            owed.entry(row.message.id)
                .or_default()
                .push(row.queue.destination);
        }
    }
    Ok(owed)
}
