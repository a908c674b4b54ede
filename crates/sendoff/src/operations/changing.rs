//! Retry, skip and replay: counted first, and then made a batch at a time.

use std::fmt;

use super::sql::{Search, Span};
use super::{Action, Batch, MessageFilter, Operations, Plan, bad_cursor, finding};
use crate::Status;
use crate::backlog::commands::{self, BATCH_SIZE, OperatorCommand};
use crate::error::{Error, ErrorKind, Result};
use crate::model::RowId;
use crate::store::sql::SqlStore;
use crate::store::statuses::DeferredStatuses;
use crate::store::{ClusterRows, MessageRows, Session};
use crate::time::Micros;

/// How many matches one step of a count takes.
const COUNTED_AT_ONCE: usize = 25_000;
/// How often a batch is tried that loses a deadlock to a relay.
const TRIES: usize = 4;

/// The rows that a plan has yet to go through.
#[derive(Clone, Copy)]
struct Cursor {
    action: Action,
    span: Span,
    planned_at: Micros,
    /// How many it may still change. More can come to match than were counted and confirmed.
    left: usize,
}

impl Cursor {
    fn parse(text: &str, action: Action) -> Option<Self> {
        let numbers = text.strip_prefix(&format!("{action}."))?.split('.');
        let numbers: Vec<i64> = numbers.map(|n| n.parse().ok()).collect::<Option<_>>()?;
        let [after, before, planned_at, left] = numbers.try_into().ok()?;
        let span = Span {
            after,
            before,
            oldest_first: true,
        };
        Some(Self {
            action,
            span,
            planned_at,
            left: left.try_into().ok().filter(|&left| left > 0)?,
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Span { after, before, .. } = self.span;
        let (action, planned_at, left) = (self.action, self.planned_at, self.left);
        write!(f, "{action}.{after}.{before}.{planned_at}.{left}")
    }
}

impl Operations {
    /// Counts what an action would change, and changes nothing. With a `limit` it takes only the
    /// oldest so many. Messages that are saved later are never part of the plan, and it never
    /// changes more than it counted.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination. `IllegalChange` if the action does not apply
    /// to one of the filter's `ids`. `NothingMatched` if it would change nothing.
    pub async fn plan(
        &self,
        action: Action,
        filter: &MessageFilter,
        limit: Option<u64>,
    ) -> Result<Plan> {
        let mut store = self.0.readers.take().await?;
        let cluster = store.cluster().await?;
        let mut search = self.strict_search(&mut store, &cluster, filter).await?;
        refuse_illegal(&mut store, action, &search).await?;
        search.filter.eligible_for = Some(action);

        let limit = limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX));
        let (mut count, mut ends) = (0, None);
        let mut rest = Some(Span::all(true));
        while let Some(span) = rest.filter(|_| count < limit) {
            let (rows, reached) = store
                .search(&search, span, COUNTED_AT_ONCE.min(limit - count))
                .await?;
            if let Some((&first, &last)) = rows.first().zip(rows.last()) {
                ends = Some((ends.map_or(first, |(first, _)| first), last));
            }
            count += rows.len();
            rest = reached.map(|row| span.past(row));
        }
        let Some((first, last)) = store.end(ends)? else {
            let text = format!(
                "no message that the filter chooses is {}, so there is nothing to {action}",
                requirement(action)
            );
            return Err(Error::new(ErrorKind::NothingMatched, text));
        };
        let span = Span {
            after: first.saturating_sub(1),
            before: last.saturating_add(1),
            oldest_first: true,
        };
        Ok(Plan {
            action,
            count: count as u64,
            cursor: Cursor {
                action,
                span,
                planned_at: cluster.now,
                left: count,
            }
            .to_string(),
        })
    }

    /// Makes one batch of a planned change, in one transaction and in the order of the rows. Pass
    /// the plan's action and filter each time, first with its cursor and then with each `next`.
    ///
    /// After an interruption, go on from any cursor of the same plan, also in another process.
    /// One plan never replays a message twice. A new plan would.
    ///
    /// ```
    /// use sendoff::operations::{Action, MessageFilter};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// # let outbox = sendoff::Outbox::new(pool.clone());
    /// # outbox.migrate().await?;
    /// # let mut tx = pool.begin().await?;
    /// # outbox.enqueue(&mut tx, sendoff::Message::new("ORDER", "42", "ORDER_CREATED", r#"{"order_id":42}"#)).await?;
    /// # tx.commit().await?;
    /// let (operations, all) = (outbox.operations(), MessageFilter::default());
    /// let plan = operations.plan(Action::Skip, &all, None).await?;
    /// let (mut changed, mut next) = (0, Some(plan.cursor));
    /// while let Some(cursor) = next {
    ///     let batch = operations.apply(Action::Skip, &all, &cursor).await?;
    ///     (changed, next) = (changed + batch.changed, batch.next);
    /// }
    /// assert_eq!(changed, plan.count);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` for a cursor that is not from a plan of this action. `NotFound` for an
    /// unknown destination.
    pub async fn apply(
        &self,
        action: Action,
        filter: &MessageFilter,
        cursor: &str,
    ) -> Result<Batch> {
        let source = format!("a plan to {action}, or its last batch");
        let cursor = Cursor::parse(cursor, action).ok_or_else(|| bad_cursor(cursor, &source))?;
        for _ in 1..TRIES {
            match self.apply_once(filter, cursor).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                other => return other,
            }
        }
        self.apply_once(filter, cursor).await
    }

    async fn apply_once(&self, filter: &MessageFilter, cursor: Cursor) -> Result<Batch> {
        let Cursor {
            action,
            span,
            planned_at,
            left,
        } = cursor;
        let mut store = self.0.writers.take().await?;
        let cluster = store.cluster().await?;
        // Retention may have removed one of the ids since the plan.
        let (mut search, _) = finding::search(&mut store, &cluster, filter).await?;
        search.filter.eligible_for = Some(action);
        let (rows, reached) = store.search(&search, span, BATCH_SIZE.min(left)).await?;

        let mut changed = 0;
        if !rows.is_empty() {
            store.begin().await?;
            store.lock().await?;
            // The search ran without the lock, and some may have moved on.
            search.rows = Some(rows);
            let (rows, _) = store.search(&search, span, BATCH_SIZE).await?;
            let order = OperatorCommand {
                action,
                destination: search.destination,
                planned_at,
            };
            let clock = self.0.clock.now();
            changed = commands::carry_out(&mut *store, order, &rows, clock)
                .await?
                .len();
            store.commit().await?;
        }
        let next = reached.filter(|_| changed < left).map(|row| Cursor {
            span: span.past(row),
            left: left - changed,
            ..cursor
        });
        store.end(Batch {
            changed: changed as u64,
            next: next.map(|cursor| cursor.to_string()),
        })
    }

    /// Plans a change and applies all of it. Tells how many messages it changed.
    ///
    /// # Errors
    /// As for [`plan`](Self::plan). The batches before an error stay made.
    pub async fn change(&self, action: Action, filter: &MessageFilter) -> Result<u64> {
        let (mut changed, mut next) = (0, Some(self.plan(action, filter, None).await?.cursor));
        while let Some(cursor) = next {
            let batch = self.apply(action, filter, &cursor).await?;
            (changed, next) = (changed + batch.changed, batch.next);
        }
        Ok(changed)
    }
}

fn requirement(action: Action) -> &'static str {
    match action {
        Action::Retry => "failed",
        Action::Skip => "failed, waiting or scheduled",
        Action::Replay => "completed",
    }
}

async fn all_rows(store: &mut SqlStore, search: &Search) -> Result<Vec<RowId>> {
    let (mut found, mut rest) = (Vec::new(), Some(Span::all(true)));
    while let Some(span) = rest {
        let (rows, reached) = store.search(search, span, COUNTED_AT_ONCE).await?;
        found.extend(rows);
        rest = reached.map(|row| span.past(row));
    }
    Ok(found)
}

/// Whoever names a message means it, so it is an error if the action would pass over it.
async fn refuse_illegal(store: &mut SqlStore, action: Action, search: &Search) -> Result<()> {
    if search.rows.is_none() {
        return Ok(());
    }
    let mut search = search.clone();
    search.filter.eligible_for = None;
    let mut illegal = all_rows(store, &search).await?;
    search.filter.eligible_for = Some(action);
    let eligible = all_rows(store, &search).await?;
    illegal.retain(|row| eligible.binary_search(row).is_err());
    let Some(meta) = store.metadata(&illegal).await?.into_iter().next() else {
        return Ok(());
    };

    let (status, wanted) = (meta.record.status, requirement(action));
    let state = match &search.filter.destination {
        Some(name) => format!("is not {wanted} at {name}"),
        None => format!("is {status}, and not {wanted}"),
    };
    let deferred = DeferredStatuses::read(store, &[meta.key.row]).await?;
    let advice = match (status, action) {
        _ if deferred.contains(&meta.key) => "its row cannot be updated, and show tells why",
        (Status::Completed, Action::Retry) => "to send it again, replay it",
        (Status::Failed, Action::Replay) => "to send it again, retry it",
        _ => "show tells how far it has got",
    };
    let text = format!(
        "cannot {action} the message {} (row {}): it {state}; {advice}",
        meta.key.id, meta.key.row
    );
    Err(Error::new(ErrorKind::IllegalChange, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_plans_cursor_is_of_one_action_and_survives_a_round_trip() {
        let samples = [
            "retry.0.8.1700000000000000.3",
            "skip.-1.9223372036854775807.0.1",
        ];
        sendoff_testkit::fuzz(&samples, |text| {
            for action in [Action::Retry, Action::Skip, Action::Replay] {
                let Some(cursor) = Cursor::parse(text, action) else {
                    assert!(!samples.contains(&text) || !text.starts_with(&action.to_string()));
                    continue;
                };
                let parts = |text: &str| {
                    let part = |part: &str| part.parse::<i64>().map_err(|_| part.to_owned());
                    Vec::from_iter(text.split('.').map(part))
                };
                assert_eq!(parts(&cursor.to_string()), parts(text));
                assert!(cursor.left > 0);
            }
        });
    }
}
