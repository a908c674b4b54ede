//! Reads messages within a budget of bytes.

use rustc_hash::FxHashMap;
use sendoff_core::limits;

use super::Store;
use crate::error::Result;
use crate::model::{DeliveryRow, HEADER_TEXT_BYTES, MessageRow, QueueEntry, QueueKey, RowId};

/// What one read may bring into memory, unless its first message alone is larger.
const BUDGET: usize = 8 << 20;
const FIRST_WINDOW: usize = 64;

/// A database reads a payload to tell its size, so asking for a thousand large rows in order to
/// take three would be quadratic. The window follows how many rows have lately fitted.
pub(crate) struct MessageReader {
    window: usize,
}

impl Default for MessageReader {
    fn default() -> Self {
        Self {
            window: FIRST_WINDOW,
        }
    }
}

impl MessageReader {
    /// Answers the first of `rows`, at least one, in order. `None` is a row that is gone.
    pub async fn messages(
        &mut self,
        store: &mut impl Store,
        rows: &[RowId],
    ) -> Result<Vec<Option<MessageRow>>> {
        let window = self.window;
        let rows = &rows[..rows.len().min(window)];
        // Stays so if the read fails, as it does when the rows are too large to read in time.
        self.window = (rows.len() / 4).max(1);
        let found = within_budget(store, rows).await?;
        self.window = if found.len() < rows.len() {
            2 * found.len()
        } else {
            window.max(4 * rows.len())
        };
        Ok(found)
    }

    /// Answers the first of one destination's `places`, each a line and a position.
    pub async fn deliveries(
        &mut self,
        store: &mut impl Store,
        places: &[(QueueKey, i64)],
    ) -> Result<Vec<QueueEntry>> {
        let deliveries = deliveries_at(store, &places[..places.len().min(self.window)]).await?;
        let rows: Vec<_> = deliveries
            .iter()
            .flatten()
            .map(|delivery| delivery.message.row)
            .collect();
        let mut messages = self.messages(store, &rows).await?.into_iter();
        let pair = |delivery: Option<DeliveryRow>| match delivery {
            Some(_) => messages.next().map(|message| (delivery, message)),
            None => Some((None, None)),
        };
        Ok(deliveries.into_iter().map_while(pair).collect())
    }
}

/// The delivery at each of one destination's `places`, in order.
pub(crate) async fn deliveries_at(
    store: &mut impl Store,
    places: &[(QueueKey, i64)],
) -> Result<Vec<Option<DeliveryRow>>> {
    let Some((first, _)) = places.first() else {
        return Ok(Vec::new());
    };
    let positions: Vec<_> = places.iter().map(|&(_, position)| position).collect();
    let rows = store.deliveries_at(first.destination, &positions).await?;
    let mut rows: FxHashMap<_, _> = rows
        .into_iter()
        .map(|row| ((row.queue, row.position), row))
        .collect();
    Ok(places
        .iter()
        .map(|&(queue, position)| rows.remove(&(queue, Some(position))))
        .collect())
}

async fn within_budget(store: &mut impl Store, rows: &[RowId]) -> Result<Vec<Option<MessageRow>>> {
    let by_row = |rows: Vec<MessageRow>| rows.into_iter().map(|row| (row.record.row, row));
    let mut found: FxHashMap<_, _> =
        by_row(store.messages(rows, BUDGET / rows.len().max(1)).await?).collect();

    let (mut count, mut bytes, mut large) = (0, 0, Vec::new());
    for row in rows {
        if let Some(message) = found.get(row).filter(|message| message.defect.is_none()) {
            bytes += message.bytes;
            if bytes > BUDGET && count > 0 {
                break;
            }
            large.extend(message.omitted.then_some(*row));
        }
        count += 1;
    }
    found.retain(|_, message| !message.omitted || message.defect.is_some());
    found.extend(by_row(
        store
            .messages(&large, limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES)
            .await?,
    ));

    // A row can be asked for twice, when a deleted message and a new one have had its number.
    let mut answers: Vec<Option<MessageRow>> = Vec::with_capacity(count);
    let mut seen = FxHashMap::default();
    for row in &rows[..count] {
        let first = *seen.entry(*row).or_insert(answers.len());
        answers.push(
            found
                .remove(row)
                .or_else(|| answers.get(first).cloned().flatten()),
        );
    }
    Ok(answers)
}
