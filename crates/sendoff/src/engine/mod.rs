//! A relay's decisions, as plain functions of its state, an event and the time. No I/O.
//!
//! The relay works in rounds: it writes the journal, then reads. Sends go on meanwhile, and add to
//! the next journal. So every read sees all that was decided of a line before the round, and the
//! journal holds exactly what the read has missed.

mod backoff;
mod caution;
mod cluster;
mod dispatcher;
mod health;
mod in_flight;
mod intake;
mod loading;
mod pacer;
mod queues;
mod recovery;
mod registry;
mod rounds;
mod routing;
mod sending;
mod settling;
mod write_buffer;
mod writes;

use std::sync::Arc;

use sendoff_core::SavedMessage;

pub(crate) use self::dispatcher::DestinationConfig;
use self::dispatcher::Dispatcher;
use self::in_flight::InFlightMessages;
pub(crate) use self::intake::Candidate;
use self::intake::Intake;
pub(crate) use self::recovery::Remains;
use self::recovery::Trust;
pub(crate) use self::registry::register;
pub(crate) use self::routing::Arrivals;
use self::routing::Route;
use self::sending::IsolatedSend;
pub(crate) use self::write_buffer::Entry;
use self::write_buffer::WriteBuffer;
pub(crate) use self::writes::NextWrite;
use crate::RelaySettings;
use crate::model::{Claims, DestinationId, RelayId};
use crate::time::{self, Micros};

/// The present, on the clocks that the engine uses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// This process's monotonic clock: for the lease, polling, probes and rates.
    pub mono: Micros,
    /// The database's clock, or the injected one: for every time that is stored.
    pub wall: Micros,
    /// For the minimum age: the injected clock, or else `mono`. The estimate of the database's
    /// clock will not do, because it jumps ahead when a slow reading is corrected.
    pub age: Micros,
}

/// Something worth a line in the log. Destinations are given by the index of their [`DestinationConfig`].
pub(crate) enum Notice {
    FailureCounted {
        /// `None` if no destination matched.
        destination: Option<usize>,
        message: Arc<SavedMessage>,
        retry_count: u32,
        /// `None` if the message has failed for good.
        next_attempt: Option<Micros>,
        reason: String,
    },
    Down {
        destination: usize,
        reason: String,
    },
    Up {
        destination: usize,
    },
    /// It seemed to be down, and the messages that failed there are gone.
    RanDry {
        destination: usize,
    },
    /// A message was routed to the destination of this name, which no running relay has.
    Unserved(String),
    /// A message waits for a relay whose filter for its destination takes it.
    UnservedMessage {
        destination: usize,
        reason: String,
    },
    ClaimsChanged(Claims),
}

/// The state of a relay for the length of one lease.
pub(crate) struct Engine {
    id: RelayId,
    settings: RelaySettings,
    random: fastrand::Rng,
    notices: Vec<Notice>,
    /// Set when the relay is told to stop: the time at which sends in flight are cancelled.
    cancel_at: Option<Micros>,

    /// No send runs from this time on, because others may then take over.
    lease_end: Micros,
    /// Since when every round has failed.
    failing_since: Option<Micros>,
    /// `None` until the relay has joined.
    cluster_version: Option<i64>,
    trust: Trust,
    published: Claims,
    /// The destinations held here that have deaths counted against them.
    accused: Vec<DestinationId>,

    is_router: bool,
    routes: Vec<Route>,
    /// Whether the unmatched messages have yet to be held against these routes.
    has_new_routes: bool,
    intake: Intake,
    ledger: InFlightMessages,
    last_routed: Micros,

    dispatchers: Vec<Dispatcher>,
    solo: IsolatedSend,
    turn: usize,

    write_buffer: WriteBuffer,
    last_completions: Micros,
    reads_back_until: Micros,
    last_round: Micros,
    /// Until this time a quiet router's rounds take no pulse.
    quiet_until: Micros,
    loaded_in_round: usize,
    rounds_unrouted: u32,
}

impl Engine {
    pub fn new(
        id: RelayId,
        settings: &RelaySettings,
        configs: &[DestinationConfig],
        seed: u64,
    ) -> Self {
        Self {
            id,
            settings: settings.clone(),
            random: fastrand::Rng::with_seed(seed),
            notices: Vec::new(),
            cancel_at: None,
            lease_end: 0,
            failing_since: None,
            cluster_version: None,
            published: Claims::default(),
            accused: Vec::new(),
            is_router: false,
            routes: Vec::new(),
            has_new_routes: true,
            trust: Trust::Full,
            reads_back_until: 0,
            intake: Intake::new(settings),
            ledger: InFlightMessages::default(),
            last_routed: 0,
            dispatchers: configs
                .iter()
                .map(|config| Dispatcher::new(config.clone(), settings))
                .collect(),
            solo: IsolatedSend::None,
            turn: 0,
            write_buffer: WriteBuffer::default(),
            last_completions: Micros::MIN / 2,
            last_round: Micros::MIN / 2,
            quiet_until: Micros::MIN,
            loaded_in_round: 0,
            rounds_unrouted: 0,
        }
    }

    pub fn has_joined(&self) -> bool {
        self.cluster_version.is_some()
    }

    pub fn is_router(&self) -> bool {
        self.is_router
    }

    pub fn end_round(&mut self, has_failed: bool, now: Now) {
        if has_failed {
            self.distrust_snapshot();
        }
        self.failing_since = has_failed.then(|| self.failing_since.unwrap_or(now.mono));
    }

    /// A relay that can renew and do nothing else must let another take over.
    pub fn should_renew(&self, now: Now) -> bool {
        let lease = time::span(self.settings.lease);
        self.has_joined()
            && self
                .failing_since
                .is_none_or(|since| now.mono - since < lease)
    }

    /// Notes a renewal that was asked for at this time. A tenth is kept back for clock drift.
    pub fn renewed(&mut self, asked_at: Micros) {
        let lease = time::span(self.settings.lease);
        self.lease_end = self.lease_end.max(asked_at + lease - lease / 10);
    }

    pub fn lease_end(&self) -> Micros {
        self.lease_end
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Starts nothing more. The end of the shutdown timeout is kept for the last write.
    pub fn stop(&mut self, now: Now) {
        let timeout = time::span(self.settings.shutdown_timeout);
        self.cancel_at
            .get_or_insert(now.mono + timeout - (timeout / 2).min(2 * time::SECOND));
    }

    pub fn is_stopping(&self) -> bool {
        self.cancel_at.is_some()
    }

    /// When a stopping relay is done with its sends: at once if none is in flight.
    pub fn sends_end_at(&self) -> Option<Micros> {
        let in_flight = self
            .dispatchers
            .iter()
            .any(|dispatcher| !dispatcher.in_flight.is_empty());
        self.cancel_at.map(|at| if in_flight { at } else { 0 })
    }

    /// Journals every acceptance that only memory knows of, so that the next relay repeats none.
    /// Untouched aggregates simply stay `PENDING`.
    pub fn wind_up(&mut self) {
        self.store_aggregates_with(|routed| routed.owed.len() < routed.to.len());
    }

    /// Whether nothing is in memory.
    pub fn is_idle(&self) -> bool {
        let no_queues = self
            .dispatchers
            .iter()
            .all(|dispatcher| dispatcher.queues.count() == 0);
        no_queues && self.intake.is_empty() && self.write_buffer.is_written()
    }
}
