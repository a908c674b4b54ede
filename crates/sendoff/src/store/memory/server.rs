//! The simulated database server: its tables, its transactions and its clock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use sendoff_core::{Message, MessageId, SavedMessage};
use tokio::time::Instant;

use super::table::{OUTSIDE, Table, Tx};
use crate::model::{
    DeliveryRow, DestinationId, DestinationRow, LineKey, LineRow, PostponedRow, RelayId, RelayRow,
    RowId,
};
use crate::time::{self, Micros, SECOND};
use crate::{Record, Status};

const EPOCH: Micros = 1_700_000_000 * SECOND;

/// How badly the connections to the server behave, as chances for each call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weather {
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

pub(crate) struct State {
    pub version: Table<(), i64>,
    pub relays: Table<RelayId, (RelayRow, u64)>,
    pub destinations: Table<DestinationId, DestinationRow>,
    pub outbox: Table<RowId, Record>,
    pub routed_to: Table<RowId, Vec<DestinationId>>,
    pub archive: Table<RowId, Record>,
    pub postponed: Table<RowId, PostponedRow>,
    pub lines: Table<LineKey, LineRow>,
    pub deliveries: Table<(MessageId, DestinationId), DeliveryRow>,

    pub weather: Weather,
    pub random: fastrand::Rng,
    /// Every committed change of an outbox row, with `None` for its removal.
    pub history: Vec<(Record, Option<Status>)>,
    /// How many transactions have changed the outbox for a relay that had no lease.
    pub unfenced_writes: usize,
    /// How many deliveries have been written to the backlog.
    pub deliveries_stored: usize,

    pub(super) open: BTreeMap<Tx, Transaction>,
    last_tx: Tx,
    last_row: RowId,
    origin: Instant,
}

#[derive(Clone)]
pub(crate) struct Server(Arc<Mutex<State>>);

impl Server {
    pub fn new(seed: u64) -> Self {
        let mut version = Table::default();
        version.set(OUTSIDE, (), Some(0)).unwrap();
        version.end(OUTSIDE, true);
        Self(Arc::new(Mutex::new(State {
            version,
            relays: Table::default(),
            destinations: Table::default(),
            outbox: Table::default(),
            routed_to: Table::default(),
            archive: Table::default(),
            postponed: Table::default(),
            lines: Table::default(),
            deliveries: Table::default(),
            weather: Weather::default(),
            random: fastrand::Rng::with_seed(seed),
            history: Vec::new(),
            unfenced_writes: 0,
            deliveries_stored: 0,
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
        EPOCH + time::span(self.origin.elapsed())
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
        self.outbox.set(tx, self.last_row, Some(record)).unwrap();
        self.last_row
    }

    pub fn end(&mut self, tx: Tx, commit: bool) {
        let Some(open) = self.open.remove(&tx) else {
            return;
        };
        if commit {
            let before = self.history.len();
            let changes = self
                .outbox
                .changes(tx)
                .filter_map(|(old, new)| Some((old?.clone(), new.map(|new| new.status))));
            self.history.extend(changes);
            let has_no_lease = open
                .relay
                .is_some_and(|id| self.relays.get(OUTSIDE, id).is_none());
            self.unfenced_writes += usize::from(has_no_lease && self.history.len() > before);
            self.deliveries_stored += self
                .deliveries
                .changes(tx)
                .filter(|(old, new)| old.is_none() && new.is_some())
                .count();
        }
        self.version.end(tx, commit);
        self.relays.end(tx, commit);
        self.destinations.end(tx, commit);
        self.outbox.end(tx, commit);
        self.routed_to.end(tx, commit);
        self.archive.end(tx, commit);
        self.postponed.end(tx, commit);
        self.lines.end(tx, commit);
        self.deliveries.end(tx, commit);
    }
}
