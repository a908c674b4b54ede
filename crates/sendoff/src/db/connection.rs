//! A connection of our own, with a deadline on every call.
//!
//! sqlx has no query timeout, and a cancelled call leaves a connection in an unknown state. So a
//! call takes the connection out, and only one that succeeds puts it back.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::driver::{Connector, Driver, Reply, Row, Sql};
use super::{Access, Dialect, errors};
use crate::Table;
use crate::error::{Error, ErrorKind, Result};

/// A login takes longer than a call, and a host that does not answer should not take a command's
/// whole deadline.
const SHORTEST_CONNECT: Duration = Duration::from_secs(2);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// How many times the deadline doubles for a database that is slow rather than gone.
const MOST_DOUBLINGS: u32 = 3;

pub(crate) struct Connection {
    connector: Arc<dyn Connector>,
    /// The outbox that it serves, whose name the side tables share.
    pub table: Table,
    /// Between MySQL and MariaDB, this is known only once connected.
    pub dialect: Dialect,
    open: Option<(Box<dyn Driver>, Instant)>,
    began: Option<Instant>,
    /// While a savepoint is set, an error that the server reports leaves the transaction open.
    pub has_savepoint: bool,
    /// Whether the server has been told to give up on a lock sooner than usual.
    pub has_short_lock_wait: bool,
    /// After this long the server ends a silent connection, and with it its locks.
    idle: Duration,
    deadline: Duration,
    /// How many calls in a row have timed out, and when the last did.
    timeouts: u32,
    timed_out_at: Instant,
}

impl Connection {
    pub fn new(
        connector: Arc<dyn Connector>,
        table: Table,
        idle: Duration,
        deadline: Duration,
    ) -> Self {
        Self {
            dialect: connector.dialect(),
            connector,
            table,
            open: None,
            began: None,
            has_savepoint: false,
            has_short_lock_wait: false,
            idle,
            deadline,
            timeouts: 0,
            timed_out_at: Instant::now(),
        }
    }

    /// For one-off work such as a migration, which can take long on a large table.
    pub fn for_commands(connector: Arc<dyn Connector>, table: Table) -> Self {
        Self::new(
            connector,
            table,
            Duration::from_secs(5),
            Duration::from_secs(600),
        )
    }

    /// For reads that hold no lock, and come now and then.
    pub fn for_reading(connector: Arc<dyn Connector>, table: Table) -> Self {
        Self::new(
            connector,
            table,
            Duration::from_secs(120),
            Duration::from_secs(30),
        )
    }

    /// The quoted name of the outbox table, or with a suffix of one of its side tables.
    pub fn name(&self, suffix: &str) -> String {
        self.dialect.quote(&format!("{}{suffix}", self.table))
    }

    /// A table's name, followed by the hint that makes the database use the given index.
    pub fn via(&self, suffix: &str, access: Access) -> String {
        let hint = self
            .dialect
            .access(&format!("{}{suffix}", self.table), access);
        format!("{} {hint}", self.name(suffix))
    }

    /// The start of a `DELETE` by primary key.
    pub fn delete_from(&self, suffix: &str) -> String {
        self.dialect.delete_from(&format!("{}{suffix}", self.table))
    }

    pub fn address(&self) -> String {
        self.connector.address()
    }

    /// Connects, unless a usable connection is there.
    pub async fn connect(&mut self) -> Result<()> {
        let is_stale = self
            .open
            .as_ref()
            .is_some_and(|(_, used)| used.elapsed() > self.idle.mul_f32(0.9));
        if self.began.is_some() && self.open.is_some() {
            return Ok(());
        }
        if self.began.take().is_some() {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a call in this transaction was cancelled",
            ));
        }
        if self.open.is_none() || is_stale {
            (self.open, self.has_short_lock_wait) = (None, false);
            let limit = self.patience().clamp(SHORTEST_CONNECT, LONGEST_CONNECT);
            let opening = timeout(limit, open(&*self.connector, self.idle, self.deadline)).await;
            let (driver, dialect) = self.checked("cannot connect to", limit, opening)?;
            (self.open, self.dialect) = (Some((driver, Instant::now())), dialect);
        }
        Ok(())
    }

    pub async fn run(&mut self, sql: impl Into<Sql<'_>>) -> Result<Reply> {
        self.connect().await?;
        let mut sql = sql.into();
        let may_wait = ["SELECT", "UPDATE", "DELETE"].contains(&sql.text.get(..6).unwrap_or(""));
        if self.began.is_none() && sql.values.is_empty() && may_wait {
            sql.text.insert_str(0, &self.dialect.prelude(self.deadline));
        }
        let (mut driver, limit) = (self.take()?, self.patience());
        let outcome = timeout(limit, driver.run(sql)).await;
        let was_refused = matches!(outcome, Ok(Err(sqlx::Error::Database(_))));
        let survivor = self.began.filter(|_| was_refused && self.has_savepoint);
        let reply = self.checked("error from", limit, outcome);
        if reply.is_ok() || survivor.is_some() {
            self.open = Some((driver, Instant::now()));
            self.began = self.began.or(survivor);
        }
        reply
    }

    pub async fn fetch<T>(
        &mut self,
        sql: impl Into<Sql<'_>>,
        map: impl Fn(&dyn Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.run(sql).await?.rows;
        let mapped = rows.into_iter().map(|row| map(&*row)).collect();
        self.checked("unexpected data in", Duration::ZERO, Ok(mapped))
    }

    /// Fetches, also outside a transaction and with bound values. For those PostgreSQL needs one,
    /// to carry the settings and to pass a pooler. SQLite's would keep writers out.
    pub async fn look_up<T>(
        &mut self,
        sql: Sql<'_>,
        map: impl Fn(&dyn Row) -> sqlx::Result<T>,
    ) -> Result<Vec<T>> {
        if self.dialect != Dialect::Postgres || self.began.is_some() || sql.values.is_empty() {
            return self.fetch(sql, map).await;
        }
        self.begin().await?;
        let rows = self.fetch(sql, map).await?;
        self.commit().await.map(|()| rows)
    }

    /// Enqueues in the open transaction, within one call's deadline.
    pub async fn enqueue(
        &mut self,
        table: &crate::Table,
        messages: &[sendoff_core::Message],
        created_at: Option<crate::time::Micros>,
    ) -> Result<()> {
        self.connect().await?;
        let (mut driver, limit) = (self.take()?, self.patience());
        let connector = self.connector.clone();
        let mut producer = super::Producer::new(&mut *driver, connector, table, created_at);
        let outcome = timeout(limit, producer.enqueue_all(messages)).await;
        let saved = self.checked("error from", limit, outcome.map(Ok))?;
        saved.inspect_err(|_| self.began = None)?;
        self.open = Some((driver, Instant::now()));
        Ok(())
    }

    pub fn is_in_transaction(&self) -> bool {
        self.began.is_some() && self.open.is_some()
    }

    /// How long a statement usually waits for a lock.
    pub fn lock_wait(&self) -> Duration {
        self.deadline
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.has_savepoint = false;
        // PostgreSQL's setting ends with each transaction.
        self.has_short_lock_wait &= self.dialect != Dialect::Postgres;
        if self.began.take().is_some() {
            self.open = None;
        }
        self.run(self.dialect.begin(self.idle, self.deadline))
            .await?;
        self.began = Some(Instant::now());
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.run("COMMIT".to_owned()).await?;
        let took = self
            .began
            .take()
            .map_or(Duration::ZERO, |began| began.elapsed());
        // SQLite's writers poll for its one lock, and would never find it free under a backlog.
        if self.dialect == Dialect::Sqlite && took > Duration::from_millis(4) {
            sleep((took / 2).min(Duration::from_millis(100))).await;
        }
        Ok(())
    }

    /// Ends the connection, and so any transaction.
    pub async fn close(&mut self) {
        self.began = None;
        if let Some((driver, _)) = self.open.take() {
            // The connection is gone whether or not the goodbye arrives.
            let _ = timeout(Duration::from_secs(1), driver.close()).await;
        }
    }

    fn take(&mut self) -> Result<Box<dyn Driver>> {
        let driver = self.open.take().map(|(driver, _)| driver);
        driver.ok_or_else(|| Error::new(ErrorKind::Unreachable, "the connection is closed"))
    }

    fn patience(&mut self) -> Duration {
        if self.timed_out_at.elapsed() > self.deadline * (2 << self.timeouts) {
            self.timeouts = 0;
        }
        self.deadline * (1 << self.timeouts)
    }

    fn checked<T>(
        &mut self,
        what: &str,
        limit: Duration,
        outcome: Result<sqlx::Result<T>, tokio::time::error::Elapsed>,
    ) -> Result<T> {
        let error = match outcome {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => {
                errors::explain(&format!("{what} the database {}", self.address()), error)
            }
            Err(_) => {
                self.timeouts = (self.timeouts + 1).min(MOST_DOUBLINGS);
                self.timed_out_at = Instant::now();
                let (kind, remedy) = errors::UNREACHABLE;
                Error::new(
                    kind,
                    format!(
                        "the database {} did not answer within {limit:?}; {remedy}",
                        self.address()
                    ),
                )
            }
        };
        (self.open, self.began) = (None, None);
        Err(error)
    }
}

async fn open(
    connector: &dyn Connector,
    idle: Duration,
    wait: Duration,
) -> sqlx::Result<(Box<dyn Driver>, Dialect)> {
    let (mut driver, mut dialect) = (connector.connect().await?, connector.dialect());
    if dialect.is_mysql() {
        let reply = driver.run("SELECT VERSION()".to_owned().into()).await?;
        if reply
            .rows
            .first()
            .is_some_and(|row| row.text(0).is_ok_and(|version| version.contains("MariaDB")))
        {
            dialect = Dialect::MariaDb;
        }
    }
    for sql in dialect.set_up(idle, wait) {
        driver.run(sql.into()).await?;
    }
    Ok((driver, dialect))
}
