//! A store in memory, for the simulation. It passes the same suite as the real ones, and its
//! connections can be slow, lose requests and replies, and leave transactions open.

mod log;
mod server;
mod table;
mod tables;
mod traits;

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub(crate) use self::server::{ConnectionFaults, Replica, RowFault, Server, State};
use self::table::Blocked;
pub(crate) use self::table::{OUTSIDE, Tx};
use self::tables::Tables;
use crate::error::{Error, ErrorKind, Result};
use crate::time;

const LOCK_POLL: Duration = Duration::from_millis(20);

pub(crate) struct MemoryStore {
    server: Server,
    tx: Option<Tx>,
    savepoint: Option<Tables>,
    /// How many failovers there had been when it connected.
    connected: Option<usize>,
    idle: Duration,
    deadline: Duration,
}

impl MemoryStore {
    /// With the timeouts of a relay's real connections.
    pub fn new(server: &Server, lease: Duration) -> Self {
        let (idle, deadline) = crate::store::timeouts(lease);
        Self {
            server: server.clone(),
            tx: None,
            savepoint: None,
            connected: None,
            idle,
            deadline,
        }
    }

    /// Runs a statement, in the open transaction or in one of its own.
    async fn call<T>(
        &mut self,
        statement: impl Fn(&mut State, Tx) -> Result<T, Blocked>,
    ) -> Result<T> {
        self.travel().await?;
        let give_up_at = Instant::now() + self.deadline;
        let reply = loop {
            match self.execute(&statement) {
                Some(Ok(reply)) => break reply,
                Some(Err(Blocked)) if Instant::now() < give_up_at => {}
                _ => return Err(self.break_off().await),
            }
            sleep(LOCK_POLL).await;
        };
        self.travel().await.map(|()| reply)
    }

    /// `None` if the server has ended the transaction.
    fn execute<T>(
        &self,
        statement: impl Fn(&mut State, Tx) -> Result<T, Blocked>,
    ) -> Option<Result<T, Blocked>> {
        let mut state = self.server.state();
        self.connected
            .filter(|&failovers| failovers == state.log.lost_times.len())?;
        let tx = self.tx.unwrap_or_else(|| state.begin());
        state.open.get_mut(&tx)?.idle_until = state.now() + time::span(self.idle);
        let reply = statement(&mut state, tx);
        if self.tx.is_none() {
            state.end(tx, reply.is_ok());
        }
        Some(reply)
    }

    /// Carries a request or a reply over the simulated network, which may delay or lose it.
    async fn travel(&mut self) -> Result<()> {
        let (is_lost, delay) = {
            let state = &mut *self.server.state();
            let (connection_faults, random) = (state.connection_faults, &mut state.random);
            let longest = if random.u8(..) < 8 {
                self.idle.as_millis() as u64
            } else {
                10
            };
            let delay = (random.f64() < connection_faults.delay)
                .then(|| Duration::from_millis(random.u64(1..=longest)));
            let is_lost = connection_faults.is_down || random.f64() < connection_faults.loss;
            let failovers = state.log.lost_times.len();
            let is_broken = *self.connected.get_or_insert(failovers) != failovers;
            (is_lost || is_broken, delay)
        };
        if is_lost {
            return Err(self.break_off().await);
        }
        match delay {
            Some(delay) => sleep(delay).await,
            None => tokio::task::coop::consume_budget().await,
        }
        Ok(())
    }

    /// The connection is reset, which ends its transaction, or it falls silent, which does not.
    async fn break_off(&mut self) -> Error {
        let is_silent = {
            let mut state = self.server.state();
            state.random.u8(..) < 64 && !state.connection_faults.always_resets
        };
        if is_silent {
            self.tx = None;
            sleep(self.deadline).await;
        }
        self.roll_back();
        self.connected = None;
        Error::new(ErrorKind::Unreachable, "the simulated connection broke")
    }

    /// The reply of a statement that is `None` if a row refuses it.
    fn unless_refused<T>(&mut self, reply: Option<T>) -> Result<T> {
        if reply.is_none() && self.savepoint.is_none() {
            self.roll_back();
        }
        reply.ok_or_else(|| Error::new(ErrorKind::Database, "a simulated check refused the row"))
    }

    fn roll_back(&mut self) {
        self.savepoint = None;
        if let Some(tx) = self.tx.take() {
            self.server.state().end(tx, false);
        }
    }
}

impl Drop for MemoryStore {
    fn drop(&mut self) {
        self.roll_back();
    }
}
