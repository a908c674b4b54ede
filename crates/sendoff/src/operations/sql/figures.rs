//! Counts. No database counts millions of rows quickly, so beyond a bound they are estimated.

use std::collections::BTreeMap;

use crate::Status;
use crate::db::Access;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::error::Result;
use crate::model::{DestinationId, RowId};
use crate::operations::Overview;
use crate::store::MessageRows;
use crate::store::sql::SqlStore;
use crate::time::{self, Micros};

/// The most rows of one status that are counted. For those of a recent window it is a tenth.
const BOUND: u64 = 200_000;
/// An estimate reads so many runs of neighbouring rows, of this length.
const RUNS: RowId = 40;
const RUN: RowId = 50;
/// How many pending rows are read for their scheduled time. The router soon takes the rest.
const PENDING_READ: usize = 2_000;

/// How much is counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Leaves the kept and the held messages at zero.
    Sample,
    Bounded,
    Exact,
}

/// What one destination has in the backlog.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub waiting: u64,
    pub failed: u64,
    /// Since when the oldest that waits has been due.
    pub due_since: Option<Micros>,
}

/// The messages of one status, or those of them that were finished after a time.
#[derive(Clone, Copy)]
struct Tally(Status, Option<Micros>);

impl Tally {
    fn bound(self) -> u64 {
        if self.1.is_some() { BOUND / 10 } else { BOUND }
    }
}

impl SqlStore {
    /// An overview without destinations and relays, whose "last minute" is `window`.
    pub async fn figures(&mut self, now: Micros, window: Micros, depth: Depth) -> Result<Overview> {
        let since = Some(now - window);
        let mut tallies = vec![
            ("pending", Tally(Status::Pending, None)),
            ("processing", Tally(Status::Processing, None)),
            ("completed_last_minute", Tally(Status::Completed, since)),
            ("failed_last_minute", Tally(Status::Failed, since)),
        ];
        let mut columns = self.waiting_columns(now).to_vec();
        let (mut counts, mut estimated) = ([0; 6], Vec::new());
        if depth == Depth::Sample {
            columns.push("0".into());
        } else {
            columns.push(self.held_column());
            tallies.push(("failed", Tally(Status::Failed, None)));
            // Most outboxes keep far more than the bound, and to count up to it would be wasted.
            let kept = Tally(Status::Completed, None);
            if depth == Depth::Bounded {
                counts[5] = self.estimate(kept).await?;
            }
            match counts[5] > 2 * BOUND {
                true => estimated.push("completed"),
                false => tallies.push(("completed", kept)),
            }
        }
        let is_exact = depth == Depth::Exact;
        columns.extend((tallies.iter()).map(|&(_, tally)| self.count_column(tally, is_exact)));

        // One statement, so that the counts agree with each other.
        let read = |row: &dyn Row| {
            (0..columns.len())
                .map(|column| row.optional_int(column))
                .collect()
        };
        let rows = self
            .connection
            .fetch(format!("SELECT {}", columns.join(", ")), read)
            .await?;
        let values: Vec<Option<i64>> = self.control_row(rows)?;
        let number = |column: usize| values[column].map_or(0, i64::unsigned_abs);
        let (scheduled, held) = (number(2) + number(3), number(4));

        for (index, &(name, tally)) in tallies.iter().enumerate() {
            counts[index] = number(5 + index);
            if is_exact || counts[index] <= tally.bound() {
                continue;
            }
            // The backlog is a difference, in which an estimate's error would count in full.
            counts[index] = if name == "processing" && scheduled > BOUND / 10 {
                self.count(tally, true).await?
            } else {
                estimated.push(name);
                self.estimate(tally).await?
            };
        }
        if estimated.contains(&"pending") || estimated.contains(&"processing") {
            estimated.push("backlog");
        }
        let [
            pending,
            processing,
            completed_last_minute,
            failed_last_minute,
            failed,
            completed,
        ] = counts;
        let oldest = values[..2].iter().flatten().min();
        Ok(Overview {
            at: time::to_system(now),
            pending,
            processing,
            completed,
            failed,
            held,
            scheduled,
            backlog: (pending + processing).saturating_sub(scheduled),
            lag: oldest.map(|&since| time::duration(now.saturating_sub(since))),
            completed_last_minute,
            failed_last_minute,
            estimated,
            destinations: Vec::new(),
            relays: Vec::new(),
            stalls: Vec::new(),
        })
    }

    /// Since when the first pending and the first processing message have been due, and how many
    /// of each are not due yet.
    fn waiting_columns(&self, now: Micros) -> [String; 4] {
        let (created, scheduled) = (self.micros("created_at"), self.micros("scheduled_at"));
        let (outbox, oldest_first) = (self.via_status(Status::Pending), self.oldest_first());
        let due_since = |status| {
            let outbox = self.via_status(status);
            format!(
                "(SELECT CASE WHEN {scheduled} > {created} THEN {scheduled} ELSE {created} END FROM {outbox} \
                 WHERE status = '{status}' AND (scheduled_at IS NULL OR {scheduled} <= {now}) {oldest_first} LIMIT 1)"
            )
        };
        [
            due_since(Status::Pending),
            due_since(Status::Processing),
            format!(
                "(SELECT COUNT(*) FROM (SELECT scheduled_at FROM {outbox} WHERE status = 'PENDING' \
                 {oldest_first} LIMIT {PENDING_READ}) oldest WHERE {scheduled} > {now})"
            ),
            format!(
                "(SELECT COUNT(*) FROM {} WHERE due_at > {now} AND reason <> 'UNMATCHED')",
                self.name("_scheduled")
            ),
        ]
    }

    /// An adopted table's index gives roughly that order, and to sort would read every row.
    fn oldest_first(&self) -> &'static str {
        self.layout().map_or("ORDER BY processed_at, id", |_| "")
    }

    fn held_column(&self) -> String {
        format!(
            "(SELECT COUNT(DISTINCT d.message_id) FROM {} l JOIN {} d ON d.place > l.head AND d.place < l.head + l.length \
             AND d.destination = l.destination AND d.line = l.line WHERE l.due_at IS NULL AND l.length > 1 AND d.state = 'WAITING')",
            self.name("_lines"),
            self.name("_deliveries"),
        )
    }

    fn condition(&self, Tally(status, since): Tally, status_column: &str) -> String {
        let since = since.map(|at| format!("AND processed_at > {}", self.instant(at)));
        format!("{status_column} = '{status}' {}", since.unwrap_or_default())
    }

    /// The `FROM` and `WHERE` for a tally's rows.
    fn rows_of(&self, tally @ Tally(status, since): Tally) -> String {
        match self.layout() {
            Some(layout) => layout.rows_with(status, since),
            None => format!(
                "FROM {} WHERE {}",
                self.via_status(status),
                self.condition(tally, "status")
            ),
        }
    }

    /// Unless it is exact, it stops one past the bound.
    fn count_column(&self, tally: Tally, is_exact: bool) -> String {
        let rows = self.rows_of(tally);
        match is_exact {
            true => format!("(SELECT COUNT(*) {rows})"),
            false => format!(
                "(SELECT COUNT(*) FROM (SELECT 1 AS one {rows} LIMIT {}) counted)",
                tally.bound() + 1
            ),
        }
    }

    pub(crate) async fn number(&mut self, column: &str) -> Result<i64> {
        let rows = self
            .connection
            .fetch(format!("SELECT {column}"), |row| row.int(0));
        Ok(rows.await?.pop().unwrap_or(0))
    }

    async fn count(&mut self, tally: Tally, is_exact: bool) -> Result<u64> {
        let column = self.count_column(tally, is_exact);
        self.number(&column).await.map(i64::unsigned_abs)
    }

    pub(crate) async fn count_since(&mut self, status: Status, since: Micros) -> Result<u64> {
        let tally = Tally(status, Some(since));
        match self.count(tally, false).await? {
            count if count <= tally.bound() => Ok(count),
            _ => self.estimate(tally).await,
        }
    }

    /// Finds what share of the row numbers count, from the first that does to the table's last.
    /// It gives more than the bound.
    async fn estimate(&mut self, tally: Tally) -> Result<u64> {
        let first = format!(
            "(SELECT id {} {} LIMIT 1)",
            self.rows_of(tally),
            self.oldest_first(),
        );
        let first = self.number(&first).await?;
        let last = self
            .number(&format!(
                "MAX({}) FROM {}",
                self.row_column(),
                self.name("")
            ))
            .await?;
        let stride = (last.saturating_sub(first) / RUNS).max(RUN);
        let start = |run| first.saturating_add(run * stride + (stride - RUN) / 2);
        let rows = (0..RUNS).flat_map(|run| start(run)..start(run).saturating_add(RUN));
        let hits = format!(
            "COUNT(*) FROM {} WHERE id IN ({}) AND {}",
            self.via("", Access::Row),
            list(rows),
            self.condition(tally, self.dialect().unindexed_status()),
        );
        let estimate = self.number(&hits).await?.saturating_mul(stride) / RUN;
        Ok(estimate.unsigned_abs().max(tally.bound() + 1))
    }

    pub async fn loads(&mut self) -> Result<BTreeMap<DestinationId, Load>> {
        // A failure no longer counts once someone has deleted its message, or reset it and it went.
        let sql = format!(
            "SELECT destination, COUNT(CASE WHEN state = 'WAITING' THEN 1 END), COUNT(CASE WHEN state = 'FAILED' THEN 1 END), \
             MIN(CASE WHEN state = 'WAITING' THEN row_id END) FROM {} d WHERE state = 'WAITING' OR (state = 'FAILED' AND \
             (SELECT o.status FROM {} WHERE o.id = d.row_id) <> 'COMPLETED') GROUP BY destination",
            self.name("_deliveries"),
            self.outbox_via(Access::Row),
        );
        let read =
            |row: &dyn Row| Ok((row.int(0)?, row.int(1)?, row.int(2)?, row.optional_int(3)?));
        let rows = self.connection.fetch(sql, read).await?;
        let oldest: Vec<_> = rows.iter().filter_map(|&(.., oldest)| oldest).collect();
        let metadata = self.metadata(&oldest).await?;
        let load = |(id, waiting, failed, oldest): (_, i64, i64, _)| {
            let oldest = metadata.iter().find(|meta| Some(meta.key.row) == oldest);
            let message = oldest.map(|meta| &meta.record.message);
            let due_since = message.and_then(|m| m.scheduled_at().max(Some(m.created_at())));
            let load = Load {
                waiting: waiting.unsigned_abs(),
                failed: failed.unsigned_abs(),
                due_since: due_since.map(time::from_system),
            };
            (id, load)
        };
        Ok(rows.into_iter().map(load).collect())
    }
}
