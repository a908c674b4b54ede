//! Every change of a schedule, with its history and its message, in one transaction.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use sendoff_core::Runner;

use super::keeping::change_message;
use super::row::{Edit, FieldChange, ScheduleRow};
use super::sql::ScheduleRows;
use super::{NewSchedule, Schedule, ScheduleUpdate, Schedules};
use crate::error::{Error, ErrorKind, Result};
use crate::time::Micros;

/// The changes of [`Schedules`], made in the caller's transaction. From [`Schedules::within`].
///
/// Nothing takes effect before the commit. After any error, roll the transaction back.
pub struct InTransaction<'a> {
    pub(super) schedules: &'a Schedules,
    pub(super) rows: ScheduleRows<'a>,
}

impl InTransaction<'_> {
    /// As [`Schedules::add`]. The owner stays locked until the transaction ends.
    ///
    /// # Errors
    /// The same.
    pub async fn add(&mut self, new: &NewSchedule) -> Result<Schedule> {
        let row = self.insert(std::slice::from_ref(new)).await?.remove(0);
        let now = row.created_at;
        Ok(row.into_schedule(now))
    }

    /// As [`Schedules::add_all`]. The owners stay locked until the transaction ends.
    ///
    /// # Errors
    /// The same.
    pub async fn add_all(&mut self, all: &[NewSchedule]) -> Result<Vec<i64>> {
        Ok(self.insert(all).await?.iter().map(|row| row.id).collect())
    }

    /// As [`Schedules::update`].
    ///
    /// # Errors
    /// The same.
    pub async fn update(&mut self, id: i64, update: &ScheduleUpdate) -> Result<Schedule> {
        self.edit(id, Edit::Update(update)).await
    }

    /// As [`Schedules::pause`].
    ///
    /// # Errors
    /// The same.
    pub async fn pause(&mut self, id: i64) -> Result<Schedule> {
        self.edit(id, Edit::Pause).await
    }

    /// As [`Schedules::resume`].
    ///
    /// # Errors
    /// The same.
    pub async fn resume(&mut self, id: i64) -> Result<Schedule> {
        self.edit(id, Edit::Resume).await
    }

    /// As [`Schedules::delete`].
    ///
    /// # Errors
    /// The same.
    pub async fn delete(&mut self, id: i64) -> Result<()> {
        let (row, now) = self.lock(id).await?;
        let row = row.touched(now);
        self.rows.delete(id).await?;
        let change = FieldChange {
            schedule: &row,
            field: "status",
            old: Some(row.status.as_str()),
            new: Some("DELETED"),
        };
        self.rows.record(&[change]).await?;
        self.announce(vec![(id, row.runner)]).await
    }

    async fn insert(&mut self, all: &[NewSchedule]) -> Result<Vec<ScheduleRow>> {
        let (now, runner) = (self.now().await?, self.schedules.runner());
        let rows = all.iter().map(|new| ScheduleRow::new(new, runner, now));
        let mut rows = rows.collect::<Result<Vec<_>>>()?;
        self.claim_names(&rows).await?;
        self.rows.insert(&mut rows).await?;
        let changes = Vec::from_iter(rows.iter().flat_map(|row| row.changes(None)));
        self.rows.record(&changes).await?;
        let changed = Vec::from_iter(rows.iter().map(|row| (row.id, runner)));
        self.announce(changed).await?;
        Ok(rows)
    }

    pub(super) async fn edit(&mut self, id: i64, edit: Edit<'_>) -> Result<Schedule> {
        let (old, now) = self.lock(id).await?;
        let new = old.edited(edit, now)?;
        if new != old {
            if new.name != old.name {
                self.claim_names(std::slice::from_ref(&new)).await?;
            }
            self.rows.replace(&new).await?;
            self.rows.record(&new.changes(Some(&old))).await?;
            if !matches!(edit, Edit::RuleExists(..)) {
                let mut changed = vec![(id, old.runner), (id, new.runner)];
                changed.dedup();
                self.announce(changed).await?;
            }
        }
        Ok(new.into_schedule(now))
    }

    /// The time is from after the wait for the lock, so it is past any tick that has been fired.
    async fn lock(&mut self, id: i64) -> Result<(ScheduleRow, Micros)> {
        let row = self.rows.lock(id).await?;
        let row = row.ok_or_else(|| self.schedules.not_found(id))?;
        Ok((row, self.now().await?))
    }

    async fn now(&mut self) -> Result<Micros> {
        match self.schedules.0.clock.now() {
            Some(now) => Ok(now),
            None => self.rows.now().await,
        }
    }

    /// Locks the owners, in one order, and makes sure that the names are free.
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
        self.rows.lock_owners(&Vec::from_iter(owners)).await?;
        match self.rows.namesakes(rows).await?.first() {
            Some(&(at, _)) => Err(name_taken(&rows[at])),
            None => Ok(()),
        }
    }

    /// Has the rules of these schedules brought in step. The local runner reads the rows itself.
    async fn announce(&mut self, mut changed: Vec<(i64, Runner)>) -> Result<()> {
        changed.retain(|&(_, runner)| runner != Runner::Local);
        let messages = Vec::from_iter(changed.iter().map(|&(id, to)| change_message(id, to)));
        let created_at = self.schedules.0.clock.now();
        self.rows.enqueue(&messages, created_at).await
    }
}

impl fmt::Debug for InTransaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InTransaction").finish_non_exhaustive()
    }
}

pub(crate) fn name_taken(row: &ScheduleRow) -> Error {
    let text = format!(
        "the owner {:?} already has a schedule named {:?}; choose another name, or update that one",
        row.owner, row.name
    );
    Error::new(ErrorKind::NameTaken, text)
}
