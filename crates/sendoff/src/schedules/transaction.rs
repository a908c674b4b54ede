//! Makes each change in one transaction: the schedule's row, its history, and the message that
//! updates its rule.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use sendoff_core::Runner;

use super::row::{Edit, FieldChange, ScheduleRow};
use super::rule_sync::change_message;
use super::sql::ScheduleTables;
use super::{NewSchedule, Schedule, ScheduleUpdate, Schedules};
use crate::error::{Error, ErrorKind, Result};
use crate::time::Micros;

/// Changes schedules in your transaction. [`Schedules::within`] returns it.
///
/// Nothing takes effect before the commit. After any error, roll the transaction back.
pub struct InTransaction<'a> {
    pub(super) schedules: &'a Schedules,
    pub(super) tables: ScheduleTables<'a>,
}

impl InTransaction<'_> {
    /// Like [`Schedules::add`]. The owner stays locked until the transaction ends.
    ///
    /// # Errors
    /// The same as for [`Schedules::add`].
    pub async fn add(&mut self, new: &NewSchedule) -> Result<Schedule> {
        let row = self.insert(std::slice::from_ref(new)).await?.remove(0);
        let now = row.created_at;
        Ok(row.into_schedule(now))
    }

    /// Like [`Schedules::add_all`]. The owners stay locked until the transaction ends.
    ///
    /// # Errors
    /// The same as for [`Schedules::add_all`].
    pub async fn add_all(&mut self, all: &[NewSchedule]) -> Result<Vec<i64>> {
        Ok(self.insert(all).await?.iter().map(|row| row.id).collect())
    }

    /// Like [`Schedules::update`].
    ///
    /// # Errors
    /// The same as for [`Schedules::update`].
    pub async fn update(&mut self, id: i64, update: &ScheduleUpdate) -> Result<Schedule> {
        self.edit(id, Edit::Update(update)).await
    }

    /// Like [`Schedules::pause`].
    ///
    /// # Errors
    /// The same as for [`Schedules::pause`].
    pub async fn pause(&mut self, id: i64) -> Result<Schedule> {
        self.edit(id, Edit::Pause).await
    }

    /// Like [`Schedules::resume`].
    ///
    /// # Errors
    /// The same as for [`Schedules::resume`].
    pub async fn resume(&mut self, id: i64) -> Result<Schedule> {
        self.edit(id, Edit::Resume).await
    }

    /// Like [`Schedules::delete`].
    ///
    /// # Errors
    /// The same as for [`Schedules::delete`].
    pub async fn delete(&mut self, id: i64) -> Result<()> {
        let (row, now) = self.lock(id).await?;
        let row = row.touched(now);
        self.tables.delete(id).await?;
        let change = FieldChange {
            schedule: &row,
            field: "status",
            old: Some(row.status.as_str()),
            new: Some("DELETED"),
        };
        self.tables.insert_history(&[change]).await?;
        self.enqueue_rule_changes(vec![(id, row.runner)]).await
    }

    async fn insert(&mut self, all: &[NewSchedule]) -> Result<Vec<ScheduleRow>> {
        let (now, runner) = (self.now().await?, self.schedules.runner());
        let rows = all.iter().map(|new| ScheduleRow::new(new, runner, now));
        let mut rows = rows.collect::<Result<Vec<_>>>()?;
        self.claim_names(&rows).await?;
        self.tables.insert(&mut rows).await?;
        let changes = Vec::from_iter(rows.iter().flat_map(|row| row.changes(None)));
        self.tables.insert_history(&changes).await?;
        let changed = Vec::from_iter(rows.iter().map(|row| (row.id, runner)));
        self.enqueue_rule_changes(changed).await?;
        Ok(rows)
    }

    pub(super) async fn edit(&mut self, id: i64, edit: Edit<'_>) -> Result<Schedule> {
        let (old, now) = self.lock(id).await?;
        let new = old.edited(edit, now)?;
        if new != old {
            if new.name != old.name {
                self.claim_names(std::slice::from_ref(&new)).await?;
            }
            self.tables.replace(&new).await?;
            self.tables.insert_history(&new.changes(Some(&old))).await?;
            if !matches!(edit, Edit::RuleExists(..)) {
                let mut changed = vec![(id, old.runner), (id, new.runner)];
                changed.dedup();
                self.enqueue_rule_changes(changed).await?;
            }
        }
        Ok(new.into_schedule(now))
    }

    /// Locks a schedule, and then reads the time. Read in that order, the time is later than any
    /// tick that has already been fired.
    async fn lock(&mut self, id: i64) -> Result<(ScheduleRow, Micros)> {
        let row = self.tables.lock(id).await?;
        let row = row.ok_or_else(|| self.schedules.not_found(id))?;
        Ok((row, self.now().await?))
    }

    async fn now(&mut self) -> Result<Micros> {
        match self.schedules.0.clock.now() {
            Some(now) => Ok(now),
            None => self.tables.now().await,
        }
    }

    /// Locks the owners and checks that the names are free. The owners are locked in sorted order,
    /// to avoid deadlocks.
    async fn claim_names(&mut self, rows: &[ScheduleRow]) -> Result<()> {
        let mut seen = HashSet::new();
        if let Some(row) = rows
            .iter()
            .find(|row| !seen.insert((&row.owner, &row.name)))
        {
            let (owner, name) = (&row.owner, &row.name);
            let text = format!("the owner {owner:?} is given the name {name:?} twice; change one");
            return Err(Error::new(ErrorKind::NameTaken, text));
        }
        let owners = BTreeSet::from_iter(rows.iter().map(|row| row.owner.as_str()));
        self.tables.lock_owners(&Vec::from_iter(owners)).await?;
        match self.tables.find_by_name(rows).await?.first() {
            Some(&(at, _)) => Err(rows[at].name_taken()),
            None => Ok(()),
        }
    }

    /// Enqueues a message for each schedule whose rule must be synchronized. The local runner needs
    /// none, because it reads the rows itself.
    async fn enqueue_rule_changes(&mut self, mut changed: Vec<(i64, Runner)>) -> Result<()> {
        changed.retain(|&(_, runner)| runner != Runner::Local);
        let messages = Vec::from_iter(changed.iter().map(|&(id, to)| change_message(id, to)));
        let created_at = self.schedules.0.clock.now();
        self.tables.enqueue(&messages, created_at).await
    }
}

impl fmt::Debug for InTransaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InTransaction").finish_non_exhaustive()
    }
}
