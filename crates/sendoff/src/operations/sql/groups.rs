//! Messages counted by their error, and by their event type.

use std::collections::BTreeMap;

use super::conditions::{Conditions, Search};
use crate::Status;
use crate::db::Access;
use crate::db::dialect::list;
use crate::db::driver::Row;
use crate::error::Result;
use crate::model::{DestinationId, NOWHERE};
use crate::operations::{Activity, ErrorGroup, EventTypeActivity};
use crate::store::sql::SqlStore;
use crate::time::{self, Micros};

/// How many of the newest messages of a status stand for all.
const MOST_READ: u64 = 2_000;

impl SqlStore {
    /// The `limit` largest groups of deliveries, and those of unrouted messages, whose
    /// destination is [`NOWHERE`]. The destinations' names are left to the caller.
    pub async fn error_groups(
        &mut self,
        search: &Search,
        limit: usize,
    ) -> Result<Vec<(DestinationId, ErrorGroup)>> {
        let (dialect, filter) = (self.dialect(), &search.filter);
        let limit = limit.min(1_000_000);
        let mut conditions = Conditions::new(dialect);
        conditions.add("g.error IS NOT NULL AND g.state IN ('WAITING', 'FAILED')");
        if let Some(id) = search.destination {
            conditions.add(format!("g.destination + 0 = {id}"));
        }
        if let Some(text) = &filter.error {
            conditions.add_text(dialect.contains("g.error"), text);
        }
        // A count, so that the deliveries lead and each looks its message up.
        conditions.add_nested(self.all_conditions(search), |chosen| {
            format!(
                "(SELECT COUNT(*) FROM {} WHERE o.id = g.row_id AND o.{} IN ('PROCESSING', 'FAILED') AND {chosen}) > 0",
                self.outbox_via(Access::Row),
                dialect.unindexed_status(),
            )
        });
        let start = format!(
            "SELECT g.destination, g.error, COUNT(CASE WHEN g.state = 'FAILED' THEN 1 END), COUNT(*), \
             MIN(g.row_id), MAX(COALESCE(g.tried_at, g.first_failed_at)) FROM {} g",
            self.name("_deliveries")
        );
        let end = format!("GROUP BY g.destination, g.error ORDER BY 4 DESC, 5 LIMIT {limit}");
        let mut groups = self
            .connection
            .look_up(conditions.between(&start, &end), group)
            .await?;
        if search.destination.is_some() {
            return Ok(groups);
        }

        let unrouted = format!(
            "SELECT id FROM {} WHERE status = 'FAILED' AND routed_to IS NULL \
             UNION ALL SELECT row_id FROM {} WHERE reason = 'UNMATCHED'",
            self.via_status(Status::Failed),
            self.name("_scheduled"),
        );
        let start = format!(
            "SELECT {NOWHERE}, o.error_message, COUNT(CASE WHEN o.status = 'FAILED' THEN 1 END), COUNT(*), MIN(o.id), {} \
             FROM ({unrouted}) u {} {} ON o.id = u.id",
            self.micros("MAX(o.processed_at)"),
            if dialect.is_mysql() {
                "STRAIGHT_JOIN"
            } else {
                "JOIN"
            },
            self.outbox_via(Access::Row),
        );
        let mut conditions = self.all_conditions(search);
        conditions.add("o.error_message IS NOT NULL");
        let end = format!("GROUP BY o.error_message ORDER BY 4 DESC, 5 LIMIT {limit}");
        groups.extend(
            self.connection
                .look_up(conditions.between(&start, &end), group)
                .await?,
        );
        Ok(groups)
    }

    fn all_conditions<'a>(&self, search: &'a Search) -> Conditions<'a> {
        let mut conditions = self.conditions(search);
        if let Some(rows) = search.rows.as_ref().filter(|rows| !rows.is_empty()) {
            conditions.add(format!("o.id IN ({})", list(rows)));
        }
        conditions
    }

    pub async fn activity(&mut self, now: Micros, window: Micros) -> Result<Activity> {
        let (dialect, since) = (self.dialect(), now - window);
        let mut activity = Activity {
            window: time::duration(window),
            mean_completion: None,
            event_types: Vec::new(),
            sampled: false,
        };
        let mut by_name = BTreeMap::<String, EventTypeActivity>::new();
        for status in [Status::Completed, Status::Failed] {
            let took = format!(
                "AVG({} - {})",
                self.micros("processed_at"),
                self.micros("created_at")
            );
            let outbox = match self.layout() {
                Some(layout) => layout.view_since(status, since, MOST_READ),
                None => self.via_status(status),
            };
            let sql = format!(
                "SELECT event_type, COUNT(*), {} FROM (SELECT event_type, created_at, processed_at FROM {outbox} \
                 WHERE status = '{status}' AND processed_at > {} ORDER BY processed_at DESC LIMIT {MOST_READ}) newest \
                 GROUP BY event_type",
                dialect.integer(&took),
                self.instant(since),
            );
            let read = |row: &dyn Row| {
                let name = row.text(0).unwrap_or_default().to_owned();
                Ok((name, f64::from(row.count(1)?), row.int(2)? as f64))
            };
            let rows = self.connection.fetch(sql, read).await?;
            let read: f64 = rows.iter().map(|(_, count, _)| count).sum();
            let mut scale = 1.0;
            if read >= MOST_READ as f64 {
                scale = self.count_since(status, since).await? as f64 / read;
                activity.sampled |= scale > 1.0;
            }
            if status == Status::Completed && !rows.is_empty() {
                let total: f64 = rows.iter().map(|(_, count, mean)| count * mean).sum();
                activity.mean_completion = Some(time::duration((total / read) as Micros));
            }
            for (name, count, _) in rows {
                let (row, count) = (
                    by_name.entry(name).or_default(),
                    (count * scale).round() as u64,
                );
                match status {
                    Status::Completed => row.completed = count,
                    _ => row.failed = count,
                }
            }
        }
        let finish = |(event_type, row): (_, EventTypeActivity)| EventTypeActivity {
            event_type,
            failure_rate: row.failed as f64 / (row.failed + row.completed).max(1) as f64,
            ..row
        };
        activity.event_types = by_name.into_iter().map(finish).collect();
        Ok(activity)
    }
}

fn group(row: &dyn Row) -> sqlx::Result<(DestinationId, ErrorGroup)> {
    let (failed, all) = (row.int(2)?.unsigned_abs(), row.int(3)?.unsigned_abs());
    let group = ErrorGroup {
        error: row.text(1)?.to_owned(),
        destination: None,
        failed,
        retrying: all.saturating_sub(failed),
        first_row: row.int(4)?,
        last_failed_at: row.optional_int(5)?.map(time::to_system),
    };
    Ok((row.int(0)?, group))
}
