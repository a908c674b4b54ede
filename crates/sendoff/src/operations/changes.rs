//! Retry, skip and replay. The messages are counted first, and then changed a batch at a time.

use std::fmt;

use super::sql::Search;
use super::{Action, Batch, MessageFilter, Operations, Plan, bad_cursor, list};
use crate::Status;
use crate::backlog::commands::{self, BATCH_SIZE, OperatorCommand};
use crate::error::{Error, ErrorKind, Result};
use crate::model::RowId;
use crate::source::Span;
use crate::store::sql::SqlStore;
use crate::store::statuses::DeferredStatuses;
use crate::store::{ClusterRows, MessageRows, Session};
use crate::time::Micros;

/// The most matching rows that one search returns while a plan is counting.
const COUNT_PAGE_SIZE: usize = 25_000;
/// How many times a batch is run if it keeps losing a deadlock to a relay.
const MAX_RUNS: usize = 4;

/// The part of a plan that remains to be applied. Callers hold it as text, so the library keeps no
/// state between batches.
#[derive(Clone, Copy)]
struct Cursor {
    action: Action,
    span: Span,
    planned_at: Micros,
    /// How many more messages the plan may change. Other messages can start to match after the
    /// operator has confirmed the count, and the plan must not exceed that count.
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
    /// Counts the messages that an action would change, and changes nothing. With a `limit`, the
    /// plan covers only that many of the oldest. Messages that are saved later are never part of the
    /// plan, and applying it never changes more messages than it counted.
    ///
    /// # Errors
    /// `NotFound` for an unknown id or destination. `IllegalChange` if the action does not apply
    /// to one of the filter's `ids`. `NothingMatched` if the action would change nothing.
    pub async fn plan(
        &self,
        action: Action,
        filter: &MessageFilter,
        limit: Option<u64>,
    ) -> Result<Plan> {
        let mut store = self.0.readers.acquire().await?;
        let cluster = store.cluster().await?;
        let mut search = self.resolve_strictly(&mut store, &cluster, filter).await?;
        refuse_illegal(&mut store, action, &search).await?;
        search.filter.eligible_for = Some(action);

        let limit = limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX));
        let (mut count, mut first_and_last) = (0, None);
        let mut rest = Some(Span::all(true));
        while let Some(span) = rest.filter(|_| count < limit) {
            let wanted = COUNT_PAGE_SIZE.min(limit - count);
            let (rows, reached) = search.find(&mut store, span, wanted).await?;
            if let Some((&first, &last)) = rows.first().zip(rows.last()) {
                first_and_last = Some((first_and_last.map_or(first, |(first, _)| first), last));
            }
            count += rows.len();
            rest = reached.map(|row| span.past(row));
        }
        let Some((first, last)) = store.release(first_and_last)? else {
            let text = format!(
                "no message that matches the filter is {}, so there is nothing to {action}",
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

    /// Applies one batch of a plan, in one transaction, oldest message first. Pass the plan's action
    /// and filter to every call, first with the plan's cursor and then with each batch's `next`.
    ///
    /// After an interruption, continue from any cursor of the same plan, even in another process.
    /// One plan never replays a message twice, but a new plan would replay it again.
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
        for _ in 1..MAX_RUNS {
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
        let mut store = self.0.writers.acquire().await?;
        let cluster = store.cluster().await?;
        // Retention may have removed one of the ids since the plan.
        let (mut search, _) = list::resolve(&mut store, &cluster, filter).await?;
        search.filter.eligible_for = Some(action);
        let (rows, reached) = search.find(&mut store, span, BATCH_SIZE.min(left)).await?;

        let mut changed = 0;
        if !rows.is_empty() {
            store.begin().await?;
            store.lock().await?;
            // The first search ran without the lock, so check that its rows still match.
            search.rows = Some(rows);
            let (rows, _) = search.find(&mut store, span, BATCH_SIZE).await?;
            let command = OperatorCommand {
                action,
                destination: search.destination,
                planned_at,
            };
            let clock = self.0.clock.now();
            changed = commands::apply(&mut *store, command, &rows, clock)
                .await?
                .len();
            store.commit().await?;
        }
        let next = reached.filter(|_| changed < left).map(|row| Cursor {
            span: span.past(row),
            left: left - changed,
            ..cursor
        });
        store.release(Batch {
            changed: changed as u64,
            next: next.map(|cursor| cursor.to_string()),
        })
    }

    /// Plans a change and applies every batch. Returns how many messages were changed.
    ///
    /// # Errors
    /// The same as [`plan`](Self::plan). Batches that committed before an error are not undone.
    pub async fn change(&self, action: Action, filter: &MessageFilter) -> Result<u64> {
        let (mut changed, mut next) = (0, Some(self.plan(action, filter, None).await?.cursor));
        while let Some(cursor) = next {
            let batch = self.apply(action, filter, &cursor).await?;
            (changed, next) = (changed + batch.changed, batch.next);
        }
        Ok(changed)
    }
}

/// The state that a message must be in for the action to apply, in the words of an error.
fn requirement(action: Action) -> &'static str {
    match action {
        Action::Retry => "failed",
        Action::Skip => "failed, waiting or scheduled",
        Action::Replay => "completed",
    }
}

async fn all_rows(store: &mut SqlStore, search: &Search) -> Result<Vec<RowId>> {
    let (span, no_limit) = (Span::all(true), usize::MAX);
    search
        .find_all(store, span, COUNT_PAGE_SIZE, no_limit)
        .await
}

/// Fails if the filter names a message by id and the action does not apply to it. A caller who
/// names a message expects it to change, so silently leaving it out would mislead.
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
    let Some(message) = store.metadata(&illegal).await?.into_iter().next() else {
        return Ok(());
    };

    let (status, wanted) = (message.record.status, requirement(action));
    let state = match &search.filter.destination {
        Some(name) => format!("is not {wanted} at {name}"),
        None => format!("is {status}, and not {wanted}"),
    };
    let deferred = DeferredStatuses::read(store, &[message.key.row]).await?;
    let advice = match (status, action) {
        _ if deferred.contains(&message.key) => {
            "its row cannot be updated; run `sendoff show` to see why"
        }
        (Status::Completed, Action::Retry) => "to send it again, replay it",
        (Status::Failed, Action::Replay) => "to send it again, retry it",
        _ => "run `sendoff show` to see its progress",
    };
    let text = format!(
        "cannot {action} the message {} (row {}): it {state}; {advice}",
        message.key.id, message.key.row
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
