//! The simulated database server: its tables, its transactions and its clock.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard};

use sendoff_core::{Message, MessageId, SavedMessage};
use tokio::time::Instant;

use super::log::Log;
use super::table::{OUTSIDE, Tx};
use super::tables::Tables;
use crate::model::{RelayId, RowId, StallRow};
use crate::time::{self, Micros, SECOND};
use crate::{Record, Status};

const EPOCH: Micros = 1_700_000_000 * SECOND;

/// How badly the connections to the server behave, as chances for each call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ConnectionFaults {
    pub delay: f64,
    pub loss: f64,
    pub is_down: bool,
}

pub(super) struct Transaction {
    /// The server rolls it back at this time, unless it hears from its client.
    pub idle_until: Micros,
    /// A `COMMIT` that is still on its way, though its client has given up.
    pub commits_at: Option<Micros>,
    /// The relay that it writes for.
    pub relay: Option<RelayId>,
}

/// What the application's checks and triggers do to a change of one outbox row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowFault {
    Refuses,
    /// It is left as it is, and not counted as changed.
    Ignores,
    /// It is left as it is, and counted as changed.
    Undoes,
}

pub(crate) struct State {
    tables: Tables,
    pub stalls: BTreeMap<i64, (Micros, Vec<StallRow>)>,
    pub row_faults: BTreeMap<MessageId, RowFault>,
    pub connection_faults: ConnectionFaults,
    /// How fast its clock runs, compared with the relays'. Set it before any time passes.
    pub clock_rate: f64,
    /// The time at which it started. Raise it to skip hours in which nothing would happen.
    pub epoch: Micros,
    pub random: fastrand::Rng,
    pub log: Log,

    pub(super) open: BTreeMap<Tx, Transaction>,
    last_tx: Tx,
    last_row: RowId,
    origin: Instant,
}

/// The committed data as it was at a time, as a replica that has stopped has it.
pub(crate) struct Replica {
    tables: Tables,
    last_row: RowId,
    stopped_at: Micros,
    inserted: usize,
}

impl Deref for State {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.tables
    }
}

impl DerefMut for State {
    fn deref_mut(&mut self) -> &mut Tables {
        &mut self.tables
    }
}

#[derive(Clone)]
pub(crate) struct Server(Arc<Mutex<State>>);

impl Server {
    pub fn new(seed: u64) -> Self {
        let mut tables = Tables::default();
        tables.version.set(OUTSIDE, (), Some(0)).unwrap();
        tables.end(OUTSIDE, true);
        Self(Arc::new(Mutex::new(State {
            tables,
            stalls: BTreeMap::new(),
            row_faults: BTreeMap::new(),
            connection_faults: ConnectionFaults::default(),
            clock_rate: 1.0,
            epoch: EPOCH,
            random: fastrand::Rng::with_seed(seed),
            log: Log::default(),
            open: BTreeMap::new(),
            last_tx: OUTSIDE,
            last_row: 0,
            origin: Instant::now(),
        })))
    }

    /// The state, once the transactions whose time has come are ended.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self
            .0
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        let now = state.now();
        let is_over = |open: &Transaction| open.commits_at.unwrap_or(open.idle_until) <= now;
        while let Some((tx, commit)) = state
            .open
            .iter()
            .find(|(_, open)| is_over(open))
            .map(|(&tx, open)| (tx, open.commits_at.is_some()))
        {
            state.end(tx, commit);
        }
        state
    }
}

impl State {
    pub fn now(&self) -> Micros {
        self.epoch + (time::span(self.origin.elapsed()) as f64 * self.clock_rate) as Micros
    }

    /// Starts a transaction that stays open until it is ended.
    pub fn begin(&mut self) -> Tx {
        self.last_tx += 1;
        self.open.insert(
            self.last_tx,
            Transaction {
                idle_until: Micros::MAX,
                commits_at: None,
                relay: None,
            },
        );
        self.last_tx
    }

    /// Does what a producer's `INSERT` does.
    pub fn insert(&mut self, tx: Tx, id: MessageId, message: Message) -> RowId {
        self.last_row += 1;
        let record = Record {
            row: self.last_row,
            message: SavedMessage::new(id, time::to_system(self.now()), message),
            status: Status::Pending,
            retry_count: 0,
            processed_at: None,
            error_message: None,
        };
        self.tables
            .outbox
            .set(tx, self.last_row, Some(record))
            .unwrap();
        self.last_row
    }

    /// Ends a transaction. Returns whether it committed, which it cannot if the server has ended it.
    pub fn end(&mut self, tx: Tx, commit: bool) -> bool {
        let Some(open) = self.open.remove(&tx) else {
            return false;
        };
        if commit {
            self.log.note(&self.tables, tx, open.relay, self.now());
        }
        self.tables.end(tx, commit);
        commit
    }

    pub fn replica(&self) -> Replica {
        Replica {
            tables: self.tables.replica(),
            last_row: self.last_row,
            stopped_at: self.now(),
            inserted: self.log.inserted.len(),
        }
    }

    /// Loses every later commit, breaks every connection, and hands out row numbers again.
    pub fn fail_over(&mut self, replica: Replica) {
        (self.tables, self.last_row) = (replica.tables, replica.last_row);
        self.open.clear();
        let lost = self.log.inserted.split_off(replica.inserted);
        self.log.lost.extend(lost);
        self.log.lost_times.push(replica.stopped_at..=self.now());
    }
}
