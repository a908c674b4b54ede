//! Puts one message's story together.

use sendoff_core::limits;

use super::finding::{not_found, summary};
use super::watching::{describe, running};
use super::{
    Blocker, DeliveryStory, DestinationOverview, MessageFilter, MessageRef, Operations, Remedy,
    RemedyKind, Stage, Story,
};
use crate::Status;
use crate::error::Result;
use crate::model::{
    ClusterState, DeliveryRow, DeliveryState, DestinationId, HEADER_TEXT_BYTES, MessageMetadata,
    QueueKey, QueueRow,
};
use crate::store::sql::SqlStore;
use crate::store::statuses::{self, DeferredStatuses};
use crate::store::{BacklogRows, MessageRows};
use crate::time::{self, Micros};

/// A line, with its first delivery unless someone has deleted that.
type Front = (QueueRow, Option<DeliveryRow>);

impl Operations {
    /// One message's story at each destination, and what would release it.
    ///
    /// # Errors
    /// `NotFound` if the outbox does not have it.
    pub async fn show(&self, message: MessageRef) -> Result<Story> {
        let mut store = self.0.readers.take().await?;
        let cluster = running(&mut store).await?;
        let search = self
            .strict_search(&mut store, &cluster, &MessageFilter::id(message))
            .await?;
        let rows = search.rows.unwrap_or_default();
        let meta = statuses::metadata(&mut *store, &rows).await?.pop();
        let deferred = DeferredStatuses::read(&mut *store, &rows).await?;
        let whole = store
            .messages(&rows, limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES)
            .await?
            .pop();
        let (meta, whole) = meta
            .zip(whole)
            .ok_or_else(|| not_found(message, self.table()))?;
        let stored = store.deliveries_of(&[meta.key.id]).await?;

        let (saved, now) = (&whole.record.message, self.now(cluster.now));
        let places = places(&cluster, &meta, &stored);
        let (mut deliveries, mut remedies) = (Vec::new(), unrouted_remedies(&cluster, &meta));
        for destination in places.iter().filter_map(|&id| cluster.destination(id)) {
            let row = stored
                .iter()
                .find(|row| row.queue.destination == destination.id);
            let front = front(&mut store, row).await?;
            let destination = describe(&cluster, destination);
            let story = tell(&meta, &destination, row, front.as_ref(), now);
            remedies.extend(remedies_at(&meta, &destination, &story));
            deliveries.push(story);
        }
        deliveries.sort_by(|a, b| a.destination.cmp(&b.destination));
        let others = cluster.registered().filter(|row| !places.contains(&row.id));
        let mut not_routed_to: Vec<_> = others.map(|row| row.name.clone()).collect();
        not_routed_to.sort_unstable();

        store.end(Story {
            message: summary(&cluster, &meta, &stored),
            idempotency_key: saved.idempotency_key().map(str::to_owned),
            max_retries: saved.max_retries(),
            headers: saved.headers().clone(),
            payload: (!whole.omitted).then(|| saved.payload().to_owned()),
            deliveries,
            not_routed_to,
            remedies,
            row_error: deferred.cause(&meta.key),
        })
    }
}

fn is_routed(meta: &MessageMetadata) -> bool {
    meta.record.status != Status::Pending && meta.routed_to.is_some()
}

/// The destinations that a message was routed to, or is about to be.
fn places(
    cluster: &ClusterState,
    meta: &MessageMetadata,
    stored: &[DeliveryRow],
) -> Vec<DestinationId> {
    if !is_routed(meta) && !meta.record.status.is_finished() {
        return cluster.matching(&meta.record.message);
    }
    let mut places = meta.routed_to.clone().unwrap_or_default();
    places.extend(stored.iter().map(|row| row.queue.destination));
    places.sort_unstable();
    places.dedup();
    places
}

async fn front(store: &mut SqlStore, row: Option<&DeliveryRow>) -> Result<Option<Front>> {
    let Some(row) = row.filter(|row| row.position.is_some()) else {
        return Ok(None);
    };
    let Some(queue) = store.queues(&[row.queue]).await?.pop() else {
        return Ok(None);
    };
    let found = store
        .deliveries_at(queue.key.destination, &[queue.head])
        .await?;
    let first = found.into_iter().find(|row| row.is_first_of(&queue));
    Ok(Some((queue, first)))
}

/// How far a delivery has got, apart from what is before it, and when it is due if it is retrying.
fn own_stage(row: &DeliveryRow, queue: Option<&QueueRow>) -> (Stage, Option<Micros>) {
    let backing_off = queue.filter(|queue| row.is_first_of(queue) && queue.tried);
    match row.state {
        DeliveryState::Waiting if backing_off.is_some() => {
            (Stage::Retrying, backing_off.and_then(|queue| queue.due_at))
        }
        DeliveryState::Waiting => (Stage::Queued, None),
        DeliveryState::Delivered => (Stage::Delivered, None),
        DeliveryState::Failed => (Stage::Failed, None),
        DeliveryState::Skipped => (Stage::Skipped, None),
    }
}

fn blocker(row: &DeliveryRow, (queue, first): &Front) -> Option<Blocker> {
    let first = first
        .as_ref()
        .filter(|_| row.state == DeliveryState::Waiting)?;
    let ahead = u64::try_from(row.position? - queue.head)
        .ok()
        .filter(|&ahead| ahead > 0)?;
    let (stage, due_at) = own_stage(first, Some(queue));
    Some(Blocker {
        row: first.message.row,
        message_id: first.message.id,
        stage,
        last_error: first.error.clone(),
        next_attempt_at: due_at.map(time::to_system),
        ahead,
    })
}

fn tell(
    meta: &MessageMetadata,
    destination: &DestinationOverview,
    row: Option<&DeliveryRow>,
    front: Option<&Front>,
    now: Micros,
) -> DeliveryStory {
    let behind = row.zip(front).and_then(|(row, front)| blocker(row, front));
    let is_held = behind
        .as_ref()
        .is_some_and(|first| first.stage == Stage::Failed);
    let is_completed = meta.record.status == Status::Completed;
    let (stage, due_at) = match row {
        _ if !is_routed(meta) && !is_completed => (Stage::Pending, None),
        _ if is_held => (Stage::Held, None),
        Some(row) if !(is_completed && row.state.is_open()) => {
            own_stage(row, front.map(|(queue, _)| queue))
        }
        _ => (Stage::Delivered, None),
    };
    let scheduled_at = meta.record.message.scheduled_at().map(time::from_system);
    let (stage, due_at) = match stage {
        Stage::Pending | Stage::Queued if scheduled_at > Some(now) => {
            (Stage::Scheduled, scheduled_at)
        }
        _ => (stage, due_at),
    };

    // A delivery that went at its first attempt leaves no row.
    let mut plain = DeliveryRow::new(
        meta.key,
        QueueKey {
            destination: 0,
            hash: 0,
        },
    );
    plain.progress.attempts = u32::from(stage == Stage::Delivered);
    let row = row.unwrap_or(&plain);
    DeliveryStory {
        destination: destination.name.clone(),
        destination_state: destination.state,
        outage: destination.outage.clone(),
        stage,
        attempts: row.progress.attempts,
        retry_count: row.progress.retry_count,
        last_error: row.error.clone(),
        last_attempt_at: row.progress.tried_at.map(time::to_system),
        next_attempt_at: due_at.map(time::to_system),
        behind,
        skipped_at: row.marks.skipped_at.map(time::to_system),
        replays: row.marks.replays,
        replayed_at: row.marks.replayed_at.map(time::to_system),
    }
}

fn unrouted_remedies(cluster: &ClusterState, meta: &MessageMetadata) -> Vec<Remedy> {
    let status = meta.record.status;
    if is_routed(meta) || status == Status::Completed {
        return Vec::new();
    }
    let is_unmatched = cluster.matching(&meta.record.message).is_empty();
    let needs = [
        (is_unmatched, RemedyKind::AddDestination, None),
        (
            status == Status::Failed,
            RemedyKind::Retry,
            Some(meta.key.id),
        ),
        // Otherwise its destinations say so.
        (
            cluster.relays.is_empty() && (is_unmatched || status == Status::Failed),
            RemedyKind::StartRelay,
            None,
        ),
    ];
    needed(needs, None)
}

fn remedies_at(
    meta: &MessageMetadata,
    destination: &DestinationOverview,
    story: &DeliveryStory,
) -> Vec<Remedy> {
    let failed = match story.stage {
        Stage::Delivered | Stage::Skipped => return Vec::new(),
        Stage::Failed => Some(meta.key.id),
        Stage::Held => story.behind.as_ref().map(|first| first.message_id),
        Stage::Pending | Stage::Scheduled | Stage::Queued | Stage::Retrying => None,
    };
    let needs = [
        (
            destination.outage.is_some(),
            RemedyKind::MendDestination,
            None,
        ),
        (failed.is_some(), RemedyKind::Retry, failed),
        (destination.paused, RemedyKind::Resume, None),
        (!destination.served, RemedyKind::StartRelay, None),
    ];
    needed(needs, Some(&destination.name))
}

fn needed(
    needs: impl IntoIterator<Item = (bool, RemedyKind, Option<crate::MessageId>)>,
    destination: Option<&str>,
) -> Vec<Remedy> {
    let remedy = |(is_needed, kind, message_id): (bool, _, _)| {
        is_needed.then(|| Remedy {
            kind,
            message_id,
            destination: destination.map(str::to_owned),
        })
    };
    needs.into_iter().filter_map(remedy).collect()
}
