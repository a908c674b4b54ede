//! The statement that asks many outboxes for work.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::clock::InjectedClock;
use crate::db::dialect::list;
use crate::db::{Access, Connection};
use crate::error::Result;
use crate::group::{Depth, Work};
use crate::source::{self, AnySource};
use crate::{Table, time};

/// An outbox's subqueries. Each reads one index entry. The first is for new messages, and the
/// second gives the version. All but that one give the time at which work is due, or `NULL`.
pub(crate) struct WorkCheck {
    pub(super) table: Table,
    subqueries: Vec<String>,
    clock: InjectedClock,
    /// When the last statement began that made this check.
    made_at: Mutex<Option<Instant>>,
}

impl WorkCheck {
    pub(super) async fn new(
        mut connection: Connection,
        destinations: &[String],
        clock: InjectedClock,
    ) -> Result<Self> {
        connection.connect().await?;
        let mut source = AnySource::new(&connection.table);
        let view = source.on(&mut connection).view().await?;
        let names = destinations.iter().map(|it| connection.dialect.literal(it));
        let mut subqueries = vec![
            match connection.table.reads_log() {
                // Only a running relay can tell whether the log has new messages.
                true => "0".to_owned(),
                false => format!("({})", view.any_pending()),
            },
            format!(
                "(SELECT version FROM {} WHERE id = 1)",
                connection.name("_control")
            ),
            format!(
                "(SELECT MIN(due_at) FROM {})",
                connection.name("_scheduled")
            ),
            format!(
                "(SELECT MIN((SELECT due_at FROM {} WHERE destination = d.id AND due_at IS NOT NULL \
                   ORDER BY due_at LIMIT 1)) FROM {} d WHERE standing = 'ACTIVE' AND name IN ({}))",
                connection.via("_lines", Access::Index("by_due")),
                connection.name("_destinations"),
                list(names.chain(["NULL".to_owned()])),
            ),
            format!(
                "(SELECT 0 FROM {} LIMIT 1)",
                connection.name("_deferred_status")
            ),
        ];
        if source::capabilities(&connection.table).has_schedules {
            let [schedules, requests] =
                ["_schedules", "_schedule_requests"].map(|suffix| connection.name(suffix));
            subqueries.extend([
                format!("(SELECT MIN(due_at) FROM {schedules})"),
                format!("(SELECT 0 FROM {requests} WHERE refused_at IS NULL LIMIT 1)"),
            ]);
        }
        let table = connection.table;
        Ok(Self {
            table,
            subqueries,
            clock,
            made_at: Mutex::default(),
        })
    }

    pub(super) fn was_made_within(&self, span: Duration) -> bool {
        self.made_at().is_some_and(|at| at.elapsed() < span)
    }

    fn made_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.made_at.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn subqueries(&self, depth: Depth) -> &[String] {
        match depth {
            Depth::NewMessages => &self.subqueries[..1],
            Depth::Changes => &self.subqueries[..2],
            Depth::Everything => &self.subqueries,
        }
    }
}

pub(super) async fn find(
    mut connection: Connection,
    checks: &[&WorkCheck],
    depth: Depth,
    recurs: bool,
) -> Result<Vec<Work>> {
    connection.connect().await?;
    let (now, started) = (connection.dialect.now(), Instant::now());
    let subqueries = checks.iter().flat_map(|check| check.subqueries(depth));
    let columns = list([&now].into_iter().chain(subqueries));
    let rows = connection.select_without_waiting(&columns, recurs, |row| {
        let (now, mut columns) = (row.int(0)?, 1..);
        let work = |check: &&WorkCheck| {
            let own = columns.by_ref().take(check.subqueries(depth).len());
            let mut values = own
                .map(|column| row.optional_int(column))
                .collect::<sqlx::Result<Vec<_>>>()?;
            let version = values.get_mut(1).and_then(Option::take);
            let now = check.clock.now().unwrap_or(now);
            let first = values.into_iter().flatten().min();
            let due_in = first.map(|at| time::duration(at.saturating_sub(now)));
            Ok(Work { due_in, version })
        };
        checks.iter().map(work).collect()
    });
    let found: Option<Vec<_>> = rows.await?.pop();
    checks
        .iter()
        .for_each(|check| *check.made_at() = Some(started));
    Ok(found.unwrap_or_default())
}
