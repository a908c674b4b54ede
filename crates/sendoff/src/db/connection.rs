//! A connection that Sendoff opens for itself, with a deadline on every call.
//!
//! sqlx has no query timeout, and a cancelled call leaves a connection in an unknown state. So each
//! call moves the driver out of the [`Connection`], and moves it back only on success. After an
//! error, a timeout or a cancellation the driver is dropped, and the next call connects again.
//!
//! If the connector has a [pool](super::pool), the driver is borrowed for one statement or one
//! transaction.

use std::sync::Arc;
use std::time::Duration;

use sendoff_core::Message;
use tokio::time::{Instant, sleep, timeout};

use super::definition::SessionSql;
use super::driver::login::Login;
use super::driver::{Connector, Reply, Row, Sql};
use super::pool::{Loan, PooledConnector};
use super::session::{Session, Settings};
use super::{Dialect, Producer, errors};
use crate::Table;
use crate::error::{Error, ErrorKind, Result};
use crate::time::Micros;

/// The bounds on the time to connect. A login needs longer than a statement, but a host that does
/// not answer should not use up a command's whole deadline.
const SHORTEST_CONNECT: Duration = Duration::from_secs(2);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// How many times the deadline doubles for a database that is slow rather than gone.
const MOST_DOUBLINGS: u32 = 3;
/// The shortest wait for a row lock that MySQL allows.
const SHORT_LOCK_WAIT: Duration = Duration::from_secs(1);
/// A timeout disturbs every user of a pool. This extra time lets the server end a wait for a lock
/// first, so that a locked table is only its own outbox's error.
const LOCK_TIMEOUT_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Connection {
    connector: Arc<dyn Connector>,
    /// The outbox table, whose name is the prefix of every side table.
    pub table: Table,
    /// MariaDB appears as MySQL until the first call has connected.
    pub dialect: Dialect,
    /// `None` while closed, during a call, and while the driver is back in its pool.
    open: Option<Session>,
    /// When the current transaction began.
    began: Option<Instant>,
    /// While a savepoint is set, an error that the server reports leaves the transaction open.
    has_savepoint: bool,
    /// The settings of the session that was used last.
    settings: Settings,
    is_urgent: bool,
    lane: usize,
    keeps_session: bool,
    reports_losses: bool,
    /// The pool's generation at the last call, unless that call reported a loss.
    generation: Option<u64>,
    /// How many calls have timed out in close succession, and when the last one did.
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
            settings: Settings {
                idle,
                deadline,
                has_short_lock_wait: false,
            },
            is_urgent: false,
            lane: 0,
            keeps_session: false,
            reports_losses: false,
            generation: None,
            timeouts: 0,
            timed_out_at: Instant::now(),
        }
    }

    /// For one-off work such as a migration, which can take long on a large table.
    pub fn for_commands(connector: Arc<dyn Connector>, table: Table) -> Self {
        let [idle, deadline] = [5, 600].map(Duration::from_secs);
        Self::new(connector, table, idle, deadline)
    }

    /// For occasional reads that hold no lock.
    pub fn for_reading(connector: Arc<dyn Connector>, table: Table) -> Self {
        let [idle, deadline] = [120, 30].map(Duration::from_secs);
        Self::new(connector, table, idle, deadline)
    }

    /// Lets this connection use the part of a pool that is reserved for short statements that must
    /// not wait, such as the renewal of a lease.
    pub fn urgent(mut self) -> Self {
        self.is_urgent = true;
        self
    }

    /// Prefers the pool's connections that were last used in this lane, which is 0 by default. MySQL
    /// keeps open tables for each connection, and opening one costs more than a poll of it.
    pub fn in_lane(mut self, lane: usize) -> Self {
        self.lane = lane;
        self
    }

    /// Makes one call fail whenever another user of the pool has lost a connection, as it would
    /// have failed on a connection of its own.
    pub fn reporting_losses(mut self) -> Self {
        self.reports_losses = true;
        self
    }

    /// Keeps the driver out of any pool until [`close`](Self::close) ends it. Call this before a
    /// statement whose effect on the session outlasts its transaction.
    pub fn keep_session(&mut self) {
        self.keeps_session = true;
    }

    pub fn connector(&self) -> &Arc<dyn Connector> {
        &self.connector
    }

    pub fn address(&self) -> String {
        self.connector.address()
    }

    fn session(&self) -> &'static SessionSql {
        &self.dialect.definition().session
    }

    /// Makes sure that the database answers, and finds out its dialect.
    pub async fn connect(&mut self) -> Result<()> {
        let session = self.take_session().await?;
        self.put_session(session);
        Ok(())
    }

    /// Connects or borrows, unless the connection is open and the server is not about to end it for
    /// being idle. Fails if the connection was lost in a transaction, so that the transaction's
    /// remaining statements cannot run without it.
    async fn take_session(&mut self) -> Result<Session> {
        let is_usable = |session: &Session| self.began.is_some() || !session.is_stale();
        if let Some(session) = self.open.take().filter(is_usable) {
            return Ok(session);
        }
        if self.began.take().is_some() {
            return Err(Error::new(
                ErrorKind::Conflict,
                "a call in this transaction was cancelled",
            ));
        }
        let connector = self.connector.clone();
        let session = match connector.pool() {
            // The future is large, and most connections have no pool.
            Some(pool) => Box::pin(self.borrow(pool)).await?,
            None => self.open_session().await?,
        };
        (self.dialect, self.settings) = (session.dialect, session.settings);
        Ok(session)
    }

    async fn open_session(&mut self) -> Result<Session> {
        let limit = self.time_limit().clamp(SHORTEST_CONNECT, LONGEST_CONNECT);
        let opening = timeout(limit, Session::open(&*self.connector, self.settings, limit)).await;
        self.checked("cannot connect to", limit, opening)
    }

    /// The options with which a login succeeds now, for a client that is not sqlx.
    pub async fn login(&mut self) -> Result<Option<Login>> {
        let login = timeout(LONGEST_CONNECT, self.connector.login(LONGEST_CONNECT)).await;
        self.checked("cannot connect to", LONGEST_CONNECT, login)
    }

    async fn borrow(&mut self, pool: &PooledConnector) -> Result<Session> {
        let (idle, loan) = pool
            .borrow(self.is_urgent, Some((self.settings, self.lane)))
            .await;
        let mut session = match idle {
            Some(session) => {
                let limit = self.time_limit();
                let outcome = timeout(limit, session.adapt(self.settings)).await;
                let adapted = self.checked("error from", limit, outcome);
                adapted.inspect_err(|error| self.report_loss(Some(&loan), error))?
            }
            None => self.open_session().await?,
        };
        (session.loan, session.lane) = (Some(loan), self.lane);
        let generation = pool.generation();
        let previous = self.generation.replace(generation);
        if self.reports_losses && previous.is_some_and(|previous| previous != generation) {
            pool.give_back(session);
            let text = format!(
                "a shared connection to the database {} was lost",
                self.address()
            );
            return Err(Error::new(ErrorKind::Unreachable, text));
        }
        Ok(session)
    }

    /// Keeps the session for the next call, or gives it back to its pool.
    fn put_session(&mut self, session: Session) {
        match self.connector.pool() {
            Some(pool) if self.began.is_none() && !self.keeps_session => pool.give_back(session),
            _ => self.open = Some(session),
        }
    }

    /// Tells the pool's other users of an error that may come from a failover.
    fn report_loss(&mut self, loan: Option<&Loan>, error: &Error) {
        if let Some((pool, loan)) = self.connector.pool().zip(loan)
            && errors::may_be_failover(&*self.connector, error)
        {
            pool.handle_loss(loan.generation);
            self.generation = None;
        }
    }

    /// Runs a statement, and connects first if necessary.
    pub async fn run(&mut self, sql: impl Into<Sql<'_>>) -> Result<Reply> {
        let (reply, session) = self.run_and_hold(sql.into()).await?;
        self.put_session(session);
        Ok(reply)
    }

    /// Leaves the session to the caller, whose statement may have changed its state.
    async fn run_and_hold(&mut self, mut sql: Sql<'_>) -> Result<(Reply, Session)> {
        let mut session = self.take_session().await?;
        let may_wait = ["SELECT", "UPDATE", "DELETE"].contains(&sql.text.get(..6).unwrap_or(""));
        if self.began.is_none() && sql.values.is_empty() && may_wait {
            let prelude = (self.session().prelude)(self.settings.deadline);
            sql.text.insert_str(0, &prelude);
        }
        let (limit, sent_at) = (self.time_limit(), Instant::now());
        let outcome = timeout(limit, session.driver.run(sql)).await;
        let has_answered = |pool: &PooledConnector| pool.has_answered_since(sent_at);
        let was_only_slow = outcome.is_err() && self.connector.pool().is_some_and(has_answered);
        session.used_at = Instant::now();
        let was_refused = matches!(outcome, Ok(Err(sqlx::Error::Database(_))));
        let kept_transaction = self.began.filter(|_| was_refused && self.has_savepoint);
        let error = match self.checked("error from", limit, outcome) {
            Ok(reply) => return Ok((reply, session)),
            Err(error) => error,
        };
        if !was_only_slow {
            self.report_loss(session.loan.as_ref(), &error);
        }
        if kept_transaction.is_some() {
            (self.open, self.began) = (Some(session), kept_transaction);
        } else if was_refused && session.loan.is_some() {
            session.close().await;
        }
        Err(error)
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

    /// The error for a statement that the database accepted but did not carry out. Like any other
    /// error, it ends the transaction unless a savepoint is set.
    pub async fn no_effect(&mut self, statement: &str, suffix: &str) -> Error {
        if !self.has_savepoint {
            self.close().await;
        }
        let text = format!(
            "{statement} on {} had no effect; check that table's triggers, rules and security policies",
            self.name(suffix)
        );
        Error::new(ErrorKind::Database, text)
    }

    /// Enqueues in the open transaction, within one call's deadline.
    pub async fn enqueue(
        &mut self,
        messages: &[Message],
        created_at: Option<Micros>,
    ) -> Result<()> {
        let (mut session, limit) = (self.take_session().await?, self.time_limit());
        let connector = self.connector.clone();
        let mut producer = Producer::new(&mut *session.driver, connector, &self.table, created_at);
        let outcome = timeout(limit, producer.enqueue_all(messages)).await;
        let saved = self.checked("error from", limit, outcome.map(Ok));
        if let Err(error) = saved.and_then(|saved| saved) {
            self.report_loss(session.loan.as_ref(), &error);
            self.began = None;
            return Err(error);
        }
        session.used_at = Instant::now();
        self.put_session(session);
        Ok(())
    }

    /// In a transaction, whether its row locks hold on only one of several servers that take writes.
    pub fn has_local_locks(&self) -> bool {
        self.open.as_ref().is_some_and(|it| it.has_local_locks)
    }

    /// Whether a transaction has begun, even if its connection has been lost since.
    pub(super) fn has_begun(&self) -> bool {
        self.began.is_some()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.began.is_some() && self.open.is_some()
    }

    /// Makes statements give up on a row lock after a second, until the wait is restored.
    pub async fn shorten_lock_wait(&mut self) -> Result<()> {
        self.set_lock_wait(true).await
    }

    pub async fn restore_lock_wait(&mut self) -> Result<()> {
        self.set_lock_wait(false).await
    }

    async fn set_lock_wait(&mut self, is_short: bool) -> Result<()> {
        if let Some(set_lock_wait) = self.session().set_lock_wait
            && self.settings.has_short_lock_wait != is_short
        {
            let usual = self.settings.deadline;
            let wait = if is_short { SHORT_LOCK_WAIT } else { usual };
            let sql = set_lock_wait(wait.min(usual));
            let (_, mut session) = self.run_and_hold(sql.into()).await?;
            self.settings.has_short_lock_wait = is_short;
            session.settings = self.settings;
            self.put_session(session);
        }
        Ok(())
    }

    /// Sets a savepoint, so that the transaction survives a statement that the server refuses.
    pub async fn savepoint(&mut self) -> Result<()> {
        self.run(self.session().savepoint.to_owned()).await?;
        self.has_savepoint = true;
        Ok(())
    }

    /// Keeps or undoes the statements since the savepoint.
    pub async fn end_savepoint(&mut self, keep: bool) -> Result<()> {
        self.has_savepoint = false;
        if !self.is_in_transaction() {
            return Err(Error::new(ErrorKind::Conflict, "the transaction has ended"));
        }
        if !keep {
            self.run("ROLLBACK TO SAVEPOINT part".to_owned()).await?;
        }
        Ok(())
    }

    /// Begins a transaction. One that was left unfinished is rolled back by reconnecting.
    pub async fn begin(&mut self) -> Result<()> {
        let sql = (self.session().begin)(self.settings.idle, self.settings.deadline);
        self.begin_with(sql).await
    }

    pub(super) async fn begin_with(&mut self, sql: String) -> Result<()> {
        self.has_savepoint = false;
        if self.began.take().is_some() {
            self.open = None;
        }
        let (_, session) = self.run_and_hold(sql.into()).await?;
        self.began = Some(Instant::now());
        self.put_session(session);
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<()> {
        let (_, mut session) = self.run_and_hold("COMMIT".to_owned().into()).await?;
        let took = self
            .began
            .take()
            .map_or(Duration::ZERO, |began| began.elapsed());
        self.settings.has_short_lock_wait &= !self.dialect.capabilities().has_transaction_settings;
        session.settings = self.settings;
        self.put_session(session);
        // Other writers poll for the one lock. Without a pause, they would never find it free while
        // a relay is busy.
        if self.dialect.capabilities().has_one_writer && took > Duration::from_millis(4) {
            sleep((took / 2).min(Duration::from_millis(100))).await;
        }
        Ok(())
    }

    /// Ends the connection, and so any transaction. A pool's idle connections stay open.
    pub async fn close(&mut self) {
        (self.began, self.keeps_session) = (None, false);
        if let Some(session) = self.open.take() {
            session.close().await;
        }
    }

    /// The deadline, doubled for each recent timeout so that a slow database can still make
    /// progress. It returns to normal after twice the current limit has passed with no timeout.
    fn time_limit(&mut self) -> Duration {
        let deadline = self.settings.deadline;
        if self.timed_out_at.elapsed() > deadline * (2 << self.timeouts) {
            self.timeouts = 0;
        }
        let grace = self.connector.pool().map(|_| LOCK_TIMEOUT_GRACE);
        deadline * (1 << self.timeouts) + grace.unwrap_or_default()
    }

    /// Converts the outcome of a call, and closes the connection if the call failed.
    fn checked<T>(
        &mut self,
        what: &str,
        limit: Duration,
        outcome: Result<sqlx::Result<T>, tokio::time::error::Elapsed>,
    ) -> Result<T> {
        let error = match outcome {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => self
                .connector
                .explain(&format!("{what} the database {}", self.address()), error),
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
