use std::error::Error as _;

use super::{HISTORY, SCHEDULES, ScheduleTables};
use crate::db::Access;
use crate::db::dialect::{list, nullable};
use crate::db::driver::Sql;
use crate::error::{Error, ErrorKind, Result};
use crate::schedules::row::{FieldChange, ScheduleRow};
use crate::time::Micros;

/// With the largest payloads this makes a statement of 3 MiB, which every server accepts.
const SCHEDULES_PER_STATEMENT: usize = 100;
/// A new schedule has about eight history entries, and one of them holds its payload.
const CHANGES_PER_STATEMENT: usize = 700;

impl ScheduleTables<'_> {
    /// Locks the owners until the transaction ends. The statement also creates the row of a new
    /// owner.
    pub async fn lock_owners(&mut self, owners: &[&str]) -> Result<()> {
        for owners in owners.chunks(SCHEDULES_PER_STATEMENT) {
            let text = format!(
                "INSERT INTO {} (owner) VALUES {} {}",
                self.name("_schedule_owners"),
                vec!["(?)"; owners.len()].join(","),
                self.dialect.or_update("owner", "owner"),
            );
            let sql = Sql::new(text, owners.iter().copied().map(Some));
            self.run(sql).await?;
        }
        Ok(())
    }

    /// For each row whose owner and name are already stored, returns its index in `rows` and the
    /// stored id.
    ///
    /// The query locks nothing, because on MySQL a lock on a missing name would deadlock with other
    /// owners.
    pub async fn find_by_name(&mut self, rows: &[ScheduleRow]) -> Result<Vec<(usize, i64)>> {
        let (table, mut found) = (self.name(SCHEDULES), Vec::new());
        for (number, rows) in rows.chunks(SCHEDULES_PER_STATEMENT).enumerate() {
            let places = (number * SCHEDULES_PER_STATEMENT..).take(rows.len());
            let select = |at| format!("SELECT {at}, id FROM {table} WHERE owner = ? AND name = ?");
            let text = Vec::from_iter(places.map(select)).join(" UNION ALL ");
            let values = rows.iter().flat_map(|row| [&*row.owner, &*row.name]);
            let sql = Sql::new(text, values.map(Some));
            found.extend(
                self.fetch(sql, |row| Ok((row.count(0)? as usize, row.int(1)?)))
                    .await?,
            );
        }
        Ok(found)
    }

    /// Inserts the rows, and fills in their ids.
    pub async fn insert(&mut self, rows: &mut [ScheduleRow]) -> Result<()> {
        for rows in rows.chunks(SCHEDULES_PER_STATEMENT) {
            let slots = list(rows.iter().map(|row| {
                let (version, starts_at, due_at) = (row.version, row.starts_at, nullable(row.due_at));
                let (created_at, updated_at) = (row.created_at, row.updated_at);
                format!("(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {version}, {starts_at}, {due_at}, {created_at}, {updated_at})")
            }));
            let text = format!(
                "INSERT INTO {} (owner, name, cron, time_zone, event_type, payload, status, runner, \
                 rule_name, error, version, starts_at, due_at, created_at, updated_at) VALUES {slots}",
                self.name(SCHEDULES),
            );
            let sql = Sql::new(text, rows.iter().flat_map(texts));
            self.run(sql).await.map_err(|error| explain(error, rows))?;
        }
        for (at, id) in self.find_by_name(rows).await? {
            rows[at].id = id;
        }
        Ok(())
    }

    /// The row must be locked.
    pub async fn replace(&mut self, row: &ScheduleRow) -> Result<()> {
        let text = format!(
            "UPDATE {} SET owner = ?, name = ?, cron = ?, time_zone = ?, event_type = ?, payload = ?, \
             status = ?, runner = ?, rule_name = ?, error = ?, version = {}, starts_at = {}, due_at = {}, \
             updated_at = {} WHERE id = {}",
            self.via(Access::Row),
            row.version,
            row.starts_at,
            nullable(row.due_at),
            row.updated_at,
            row.id,
        );
        let outcome = self.run(Sql::new(text, texts(row))).await;
        outcome.map_err(|error| explain(error, std::slice::from_ref(row)))
    }

    pub async fn delete(&mut self, id: i64) -> Result<()> {
        let sql = format!("DELETE FROM {} WHERE id = {id}", self.name(SCHEDULES));
        self.run(sql).await
    }

    pub async fn insert_history(&mut self, changes: &[FieldChange<'_>]) -> Result<()> {
        for changes in changes.chunks(CHANGES_PER_STATEMENT) {
            let slots = list(changes.iter().map(|change| {
                let (row, field) = (change.schedule, change.field);
                format!("({}, '{field}', ?, ?, {})", row.id, row.updated_at)
            }));
            let text = format!(
                "INSERT INTO {} (schedule_id, field, old_value, new_value, changed_at) VALUES {slots}",
                self.name(HISTORY),
            );
            let sql = Sql::new(
                text,
                changes.iter().flat_map(|change| [change.old, change.new]),
            );
            self.run(sql).await?;
        }
        Ok(())
    }

    /// Does nothing if the schedule has moved to another runner in the meantime.
    pub async fn update_error(&mut self, row: &ScheduleRow, error: Option<&str>) -> Result<()> {
        let (table, id, runner) = (self.via(Access::Row), row.id, row.runner);
        let text = format!("UPDATE {table} SET error = ? WHERE id = {id} AND runner = '{runner}'");
        self.run(Sql::new(text, [error])).await
    }

    pub async fn update_due_times(&mut self, times: &[(i64, Option<Micros>)]) -> Result<()> {
        if times.is_empty() {
            return Ok(());
        }
        let case = |&(id, at): &(i64, _)| format!("WHEN {id} THEN {} ", nullable(at));
        let sql = format!(
            "UPDATE {} SET due_at = CASE id {}ELSE due_at END WHERE id IN ({})",
            self.via(Access::Row),
            String::from_iter(times.iter().map(case)),
            list(times.iter().map(|(id, _)| id)),
        );
        self.run(sql).await
    }
}

fn texts(row: &ScheduleRow) -> [Option<&str>; 10] {
    [
        Some(&row.owner),
        Some(&row.name),
        Some(&row.cron),
        Some(&row.time_zone),
        Some(&row.event_type),
        row.payload.as_deref(),
        Some(row.status.as_str()),
        Some(row.runner.as_str()),
        row.rule_name.as_deref(),
        row.error.as_deref(),
    ]
}

/// Reports a unique violation as `NameTaken`. A MySQL transaction whose snapshot is older than the
/// other schedule does not see it in the earlier check, so only the index detects the conflict.
fn explain(error: Error, rows: &[ScheduleRow]) -> Error {
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    let cause = cause.and_then(sqlx::Error::as_database_error);
    match rows {
        _ if !cause.is_some_and(|cause| cause.is_unique_violation()) => error,
        [row] => row.name_taken(),
        _ => Error::new(
            ErrorKind::NameTaken,
            format!("{error}; choose another name"),
        ),
    }
}
