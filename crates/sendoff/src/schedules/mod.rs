//! Durable cron schedules, each with its history. The database is the truth about them.
//!
//! ```
//! use sendoff::schedules::NewSchedule;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! # let url = format!("sqlite://{}?mode=rwc", dir.path().join("shop.db").display());
//! # let outbox = sendoff::Outbox::new(sqlx::SqlitePool::connect(&url).await?);
//! # outbox.migrate().await?;
//! let daily = NewSchedule::new("7", "daily", "0 3 * * *", "CRAWL_DUE").time_zone("Asia/Seoul");
//! let schedule = outbox.schedules().add(&daily).await?;
//! assert_eq!(schedule.next.len(), 5);
//! # Ok(()) }
//! ```
//!
//! Any relay then enqueues one `CRAWL_DUE` message for each tick. [`ScheduleSettings`] can give
//! the schedules to Amazon EventBridge instead.

mod changing;
mod inputs;
mod keeping;
mod ownership;
mod reading;
mod results;
mod row;
mod service;
mod settings;
mod sql;
mod syncing;
mod ticking;
mod timing;

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

#[doc(hidden)]
pub use sendoff_core::Rule;
pub use sendoff_core::{Difference, RuleService, Runner};
use sqlx::Transaction;

pub use self::changing::InTransaction;
pub(crate) use self::changing::name_taken;
pub use self::inputs::{NewSchedule, ScheduleFilter, ScheduleUpdate};
pub use self::results::{
    Drift, HistoryEntry, Page, Schedule, ScheduleStatus, ScheduleSummary, SyncReport,
};
use self::row::Edit;
pub(crate) use self::row::{FieldChange, ScheduleRow};
pub use self::settings::{Missed, ScheduleSettings};
use self::sql::ScheduleRows;
pub(crate) use self::ticking::fire_due;
use crate::clock::InjectedClock;
use crate::db::Connector;
use crate::error::{Error, ErrorKind, Result};
use crate::store::Session;
use crate::store::sql::SqlStore;
use crate::store::sql::pool::Connections;
use crate::{Database, Table, time};

/// The aggregate type of a tick. Its aggregate id is the schedule's id.
pub const AGGREGATE_TYPE: &str = "SCHEDULE";

/// The most bytes in a schedule's payload. An EventBridge rule takes only 8,192.
pub const PAYLOAD_BYTES: usize = 32 * 1024;

/// How often a transaction of our own is tried, if it meets deadlocks.
const TRIES: u32 = 10;

/// Makes a change in a transaction of our own. A macro, because a future that calls an async
/// closure cannot be shown to be `Send`.
macro_rules! alone {
    ($schedules:expr, |$tx:ident| $change:expr) => {{
        let mut tries = 1;
        loop {
            let mut store = $schedules.0.writers.take().await?;
            store.begin().await?;
            let (schedules, rows) = ($schedules, store.schedules());
            let mut $tx = InTransaction { schedules, rows };
            let outcome = $change.await;
            match outcome {
                Ok(value) => {
                    store.commit().await?;
                    break store.end(value);
                }
                Err(error) if error.kind() == ErrorKind::Conflict && tries < TRIES => tries += 1,
                Err(error) => {
                    store.close().await;
                    break Err(error);
                }
            }
        }
    }};
}

/// One outbox's schedules, from [`Outbox::schedules`](crate::Outbox::schedules).
///
/// Each change is one transaction, on one of a few connections of its own, which clones share.
/// [`within`](Self::within) uses the caller's transaction instead. Besides the errors that it
/// lists, a call can meet [database errors](crate::ErrorKind#database-errors).
///
/// ```
/// use sendoff::schedules::{NewSchedule, ScheduleStatus, ScheduleUpdate};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
/// # let outbox = sendoff::Outbox::new(pool.clone());
/// # outbox.migrate().await?;
/// let schedules = outbox.schedules();
/// let added = schedules.add(&NewSchedule::new("7", "prices", "@hourly", "CRAWL_DUE")).await?;
///
/// let sooner = ScheduleUpdate::default().cron("rate(15 minutes)").if_version(added.version);
/// schedules.update(added.id, &sooner).await?;
/// assert_eq!(schedules.pause(added.id).await?.status, ScheduleStatus::Inactive);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Schedules(Arc<Shared>);

struct Shared {
    connector: Arc<dyn Connector>,
    table: Table,
    clock: InjectedClock,
    settings: ScheduleSettings,
    readers: Connections,
    writers: Connections,
}

impl Schedules {
    pub(crate) fn new(
        connector: Arc<dyn Connector>,
        table: Table,
        clock: InjectedClock,
        settings: ScheduleSettings,
    ) -> Self {
        Self(Arc::new(Shared {
            readers: Connections::to(&connector, &table, 2, SqlStore::for_reading),
            writers: Connections::to(&connector, &table, 4, SqlStore::for_commands),
            connector,
            table,
            clock,
            settings,
        }))
    }

    /// The runner that new schedules get.
    pub fn runner(&self) -> Runner {
        self.0.settings.runner
    }

    /// Makes changes in a transaction of the caller's, on the outbox's database.
    ///
    /// ```
    /// use sendoff::schedules::NewSchedule;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
    /// # let outbox = sendoff::Outbox::new(pool.clone());
    /// # outbox.migrate().await?;
    /// let (schedules, mut tx) = (outbox.schedules(), pool.begin().await?);
    /// let daily = NewSchedule::new("7", "daily", "0 3 * * *", "CRAWL_DUE");
    /// schedules.within(&mut tx).add(&daily).await?;
    /// tx.rollback().await?;
    /// assert!(!schedules.exists("7", "daily").await?);
    /// # Ok(()) }
    /// ```
    pub fn within<'a, DB: Database>(
        &'a self,
        tx: &'a mut Transaction<'_, DB>,
    ) -> InTransaction<'a> {
        let rows = ScheduleRows::on(DB::driver(tx), &self.0.connector, &self.0.table);
        InTransaction {
            schedules: self,
            rows,
        }
    }

    /// Checks a schedule as [`add`](Self::add) would, without asking the database.
    ///
    /// # Errors
    /// `InvalidSchedule`.
    pub fn validate(&self, new: &NewSchedule) -> Result<()> {
        self.warning(new).map(drop)
    }

    /// The [warning](Schedule::warning) that it would have, without asking the database.
    ///
    /// # Errors
    /// As for [`validate`](Self::validate).
    pub fn warning(&self, new: &NewSchedule) -> Result<Option<String>> {
        let now = (self.0.clock.now()).unwrap_or_else(|| time::from_system(SystemTime::now()));
        Ok(ScheduleRow::new(new, self.runner(), now)?.warning(now))
    }

    /// Adds a schedule, under a lock on its owner.
    ///
    /// # Errors
    /// `NameTaken` if the owner has one of that name. `InvalidSchedule` if a field is not
    /// allowed, it would never fire, or the runner cannot express it.
    pub async fn add(&self, new: &NewSchedule) -> Result<Schedule> {
        alone!(self, |tx| tx.add(new))
    }

    /// Adds all of them or none, in few statements, and gives their ids in order.
    ///
    /// # Errors
    /// As for [`add`](Self::add).
    pub async fn add_all(&self, all: &[NewSchedule]) -> Result<Vec<i64>> {
        alone!(self, |tx| tx.add_all(all))
    }

    /// Sets some of its fields. An update that changes none of them writes nothing.
    ///
    /// # Errors
    /// `NotFound`, `StaleVersion`, and those of [`add`](Self::add).
    pub async fn update(&self, id: i64, update: &ScheduleUpdate) -> Result<Schedule> {
        self.edit(id, Edit::Update(update)).await
    }

    /// Makes it `INACTIVE`, unless it is. The ticks of a pause are never fired.
    ///
    /// # Errors
    /// `NotFound`, and `IllegalChange` while it is `PENDING`.
    pub async fn pause(&self, id: i64) -> Result<Schedule> {
        self.edit(id, Edit::Pause).await
    }

    /// Makes it `ACTIVE`, unless it is.
    ///
    /// # Errors
    /// As for [`pause`](Self::pause).
    pub async fn resume(&self, id: i64) -> Result<Schedule> {
        self.edit(id, Edit::Resume).await
    }

    /// Deletes it, and frees its name. Its history stays.
    ///
    /// # Errors
    /// `NotFound`.
    pub async fn delete(&self, id: i64) -> Result<()> {
        alone!(self, |tx| tx.delete(id))
    }

    /// Closes the idle connections politely. A later call opens another.
    pub async fn close(&self) {
        self.0.readers.close().await;
        self.0.writers.close().await;
    }

    async fn edit(&self, id: i64, edit: Edit<'_>) -> Result<Schedule> {
        alone!(self, |tx| tx.edit(id, edit))
    }

    fn not_found(&self, id: i64) -> Error {
        let text = format!(
            "{} has no schedule {id}; find its id with `sendoff schedule list`",
            self.0.table
        );
        Error::new(ErrorKind::NotFound, text)
    }
}

impl fmt::Debug for Schedules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedules")
            .field("table", &self.0.table)
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}
