//! The simulated database server: its tables, its transactions and its clock.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard};

use sendoff_core::{Message, MessageId, SavedMessage};
use tokio::time::Instant;

use super::log::Log;
use super::table::{OUTSIDE, Tx};
use super::tables::Tables;
use crate::model::log::{Checkpoint, LoggedMessage, Position};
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
    /// Otherwise one in four broken connections falls silent, until its client gives up.
    pub always_resets: bool,
}

pub(super) struct Transaction {
    /// The server rolls it back at this time, unless it hears from its client.
    pub idle_until: Micros,
    /// A `COMMIT` that is still on its way, though its client has given up.
    pub commits_at: Option<Micros>,
    /// The relay that it writes for.
    pub relay: Option<RelayId>,
    /// What it has inserted into a table that is read from the log.
    logged: Vec<LoggedMessage>,
}

/// An entry of the database's log.
pub(crate) struct Commit {
    pub at: Micros,
    pub messages: Vec<LoggedMessage>,
    pub changes_cluster: bool,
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
    /// The database's own log, which is kept only if the outbox is read from it.
    pub commits: Vec<Commit>,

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
    commits: usize,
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
            commits: Vec::new(),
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
                logged: Vec::new(),
            },
        );
        self.last_tx
    }

    /// From now on producers' messages go to the log, and not to the outbox table.
    pub fn start_log(&mut self) {
        let checkpoint = Checkpoint::at(Position::Lsn(0), 1, self.now());
        self.tables
            .checkpoint
            .set(OUTSIDE, (), Some(checkpoint))
            .unwrap();
        self.tables.end(OUTSIDE, true);
    }

    pub fn has_log(&self) -> bool {
        self.checkpoint.get(OUTSIDE, ()).is_some()
    }

    /// Whether the log has messages that the stored checkpoint has not passed.
    pub fn has_unread_log(&self) -> bool {
        let start = self.checkpoint.get(OUTSIDE, ()).map(|it| &it.start);
        let Some(&Position::Lsn(start)) = start else {
            return false;
        };
        (self.commits.iter().skip(start as usize)).any(|commit| !commit.messages.is_empty())
    }

    /// Does what a producer's `INSERT` does. A message that goes to the log has no row number.
    pub fn insert(&mut self, tx: Tx, id: MessageId, message: Message) -> RowId {
        if self.has_log() {
            let message = logged(id, &message, self.now());
            self.open.get_mut(&tx).unwrap().logged.push(message);
            return 0;
        }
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
        let changes_cluster = self.version.changes(tx).any(|(old, new)| old != new);
        if commit && self.has_log() && (changes_cluster || !open.logged.is_empty()) {
            self.log.inserted.extend(open.logged.iter().map(|it| it.id));
            self.commits.push(Commit {
                at: self.now(),
                messages: open.logged,
                changes_cluster,
            });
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
            commits: self.commits.len(),
        }
    }

    /// Loses every later commit, breaks every connection, and hands out row numbers again.
    pub fn fail_over(&mut self, replica: Replica) {
        (self.tables, self.last_row) = (replica.tables, replica.last_row);
        self.open.clear();
        self.commits.truncate(replica.commits);
        let lost = self.log.inserted.split_off(replica.inserted);
        self.log.lost.extend(lost);
        self.log.lost_times.push(replica.stopped_at..=self.now());
    }
}

fn logged(id: MessageId, message: &Message, now: Micros) -> LoggedMessage {
    LoggedMessage {
        id,
        aggregate_type: message.aggregate_type().to_owned(),
        aggregate_id: message.aggregate_id().to_owned(),
        event_type: message.event_type().to_owned(),
        payload: message.payload().to_owned(),
        binary: None,
        idempotency_key: None,
        headers: serde_json::to_string(message.headers()).ok(),
        scheduled_at: message.scheduled_at().map(time::from_system),
        max_retries: None,
        created_at: now,
    }
}
