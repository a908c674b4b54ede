//! The reads that users make.

use std::collections::HashMap;

use sendoff_core::limits;

use super::driver::Sql;
use super::messages::message_row;
use super::{Access, SqlStore};
use crate::error::Result;
use crate::model::{DestinationId, Roster};
use crate::store::read::HEADER_TEXT_BYTES;
use crate::store::{RosterRows, Session};
use crate::time::{self, Micros, SECOND};
use crate::{DestinationOverview, Overview, Record, RelayOverview, Status};

impl SqlStore {
    pub async fn find_by_aggregate(
        mut self,
        kind: &str,
        id: &str,
        after_row: i64,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let text = format!(
            "SELECT {} FROM {} WHERE aggregate_id = ? AND aggregate_type = ? AND id > {after_row} ORDER BY id LIMIT {limit}",
            self.message_columns(limits::PAYLOAD_BYTES + HEADER_TEXT_BYTES),
            self.via("", Access::Index("by_aggregate")),
        );
        // No key has a NUL, and PostgreSQL would refuse to compare one.
        if kind.contains('\0') || id.contains('\0') {
            return Ok(Vec::new());
        }
        self.begin().await?;
        let rows = self
            .connection
            .fetch(Sql::new(text, [Some(id), Some(kind)]), message_row)
            .await?;
        self.commit().await?;
        self.close().await;
        Ok(rows.into_iter().map(|row| row.record).collect())
    }

    pub async fn overview(mut self, clock: Option<Micros>) -> Result<Overview> {
        self.require_migrated().await?;
        let mut roster = self.roster().await?;
        roster.relays.retain(|relay| relay.expires_at >= roster.now);
        roster.relays.sort_by_key(|relay| relay.started_at);
        let mut overview = self.counts(clock.unwrap_or(roster.now)).await?;

        // A failure no longer counts once someone has deleted its message, or reset it and it went.
        let sql = format!(
            "SELECT destination, state, COUNT(*) FROM {} d WHERE state = 'WAITING' OR (state = 'FAILED' AND EXISTS \
             (SELECT 1 FROM {} o WHERE o.id = d.row_id AND o.status <> 'COMPLETED')) GROUP BY destination, state",
            self.name("_deliveries"),
            self.name(""),
        );
        let counts = self
            .connection
            .fetch(sql, |row| {
                Ok(((row.int(0)?, row.text(1)?.to_owned()), row.int(2)?))
            })
            .await?;
        self.close().await;
        overview.destinations = destinations(&roster, &counts.into_iter().collect());
        overview.relays = (roster.relays.iter())
            .map(|relay| RelayOverview {
                id: format!("{:016x}", relay.id),
                started_at: time::to_system(relay.started_at),
                lease_expires_at: time::to_system(relay.expires_at),
                routing: relay.claims.router,
                sending: relay.claims.shards.keys().cloned().collect(),
            })
            .collect();
        Ok(overview)
    }

    /// One statement, so that the counts agree with each other.
    async fn counts(&mut self, now: Micros) -> Result<Overview> {
        let (dialect, outbox) = (self.dialect(), self.via("", Access::Index("by_status")));
        let count = |status, more: &str| {
            format!("(SELECT COUNT(*) FROM {outbox} WHERE status = '{status}' {more})")
        };
        let lately = format!("AND processed_at > '{}'", dialect.time(now - 60 * SECOND));
        let due_since = |status| {
            let (created, scheduled) =
                (dialect.micros("created_at"), dialect.micros("scheduled_at"));
            format!(
                "(SELECT CASE WHEN {scheduled} > {created} THEN {scheduled} ELSE {created} END FROM {outbox} \
                 WHERE status = '{status}' AND (scheduled_at IS NULL OR {scheduled} <= {now}) ORDER BY processed_at, id LIMIT 1)"
            )
        };
        let held = format!(
            "(SELECT COUNT(DISTINCT d.message_id) FROM {} l JOIN {} d ON d.place > l.head AND d.place < l.head + l.length \
             AND d.destination = l.destination AND d.line = l.line WHERE l.due_at IS NULL AND l.length > 1)",
            self.name("_lines"),
            self.name("_deliveries"),
        );
        let scheduled = format!(
            "(SELECT COUNT(*) FROM {} WHERE retrying = 0)",
            self.name("_scheduled")
        );
        let columns = [
            Status::ALL.map(|status| count(status, "")).join(", "),
            held,
            scheduled,
            count(Status::Completed, &lately),
            count(Status::Failed, &lately),
            due_since(Status::Pending),
            due_since(Status::Processing),
        ];
        let rows = self
            .connection
            .fetch(format!("SELECT {}", columns.join(", ")), |row| {
                let count = |column| row.int(column).map(i64::unsigned_abs);
                let oldest = [row.optional_int(8)?, row.optional_int(9)?]
                    .into_iter()
                    .flatten()
                    .min();
                Ok(Overview {
                    pending: count(0)?,
                    processing: count(1)?,
                    completed: count(2)?,
                    failed: count(3)?,
                    held: count(4)?,
                    scheduled: count(5)?,
                    completed_last_minute: count(6)?,
                    failed_last_minute: count(7)?,
                    lag: oldest.map(|since| time::duration(now.saturating_sub(since))),
                    at: time::to_system(now),
                    backlog: 0,
                    estimated: Vec::new(),
                    destinations: Vec::new(),
                    relays: Vec::new(),
                })
            });
        let rows = rows.await?;
        self.control_row(rows)
    }
}

fn destinations(
    roster: &Roster,
    counts: &HashMap<(DestinationId, String), i64>,
) -> Vec<DestinationOverview> {
    let mut destinations: Vec<_> = (roster.destinations.iter())
        .map(|row| {
            let count = |state: &str| {
                counts
                    .get(&(row.id, state.to_owned()))
                    .map_or(0, |count| count.unsigned_abs())
            };
            DestinationOverview {
                name: row.name.clone(),
                state: crate::operations::DestinationState::Up,
                paused: false,
                lag: None,
                served: roster
                    .relays
                    .iter()
                    .any(|relay| relay.offer(&row.name).is_some()),
                outage: roster
                    .relays
                    .iter()
                    .find_map(|relay| relay.claims.outages.get(&row.name))
                    .cloned(),
                waiting: count("WAITING"),
                failed: count("FAILED"),
            }
        })
        .collect();
    destinations.sort_by(|a, b| a.name.cmp(&b.name));
    destinations
}
