//! The loop that reads the store, one call at a time: write, coordinate, load, route.

use std::time::Duration;

use super::cleanup::Cleaner;
use super::log::ErrorLogThrottle;
use super::{End, Shared, Until, test_drain};
use crate::backlog::write::record;
use crate::engine::{Arrivals, Candidate, NextWrite, Remains};
use crate::error::{Error, ErrorKind, Result};
use crate::model::StoreSnapshot;
use crate::store::reader::MessageReader;
use crate::store::statuses::{self, DeferredStatuses};
use crate::store::{Fence, Store, cluster};

const READS_FROM_A_REPLICA: &str = "a read missed what this relay had just written, so a proxy \
    sends its reads to a replica; connect to the writer, or have the proxy send all of this user's \
    statements there";

/// Why a round stopped early.
enum Stop {
    Ended(End),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) async fn run(
    store: impl Store,
    shared: &Shared<'_>,
    until: Until,
    mut is_starting: bool,
) -> Result<End> {
    let (monitor, lease) = (&shared.setup.monitor, shared.setup.settings.lease);
    let readers = (0..=shared.setup.targets.len())
        .map(|_| MessageReader::default())
        .collect();
    let mut rounds = Rounds {
        store,
        shared,
        until,
        snapshot: StoreSnapshot::default(),
        readers,
    };
    let mut error_log = ErrorLogThrottle::new("the relay");
    loop {
        // Longer than a call can take before it times out.
        monitor.set_alive(5 * lease + Duration::from_secs(60));
        let (outcome, now) = (rounds.round().await, shared.now());
        shared.engine().end_round(outcome.is_err(), now);
        shared.log_notices();
        let error = match outcome {
            Err(Stop::Ended(end)) => return Ok(end),
            Err(Stop::Failed(error)) => error,
            Ok(()) => {
                is_starting = false;
                error_log.clear();
                monitor.set_ready(lease);
                rounds.wait().await;
                continue;
            }
        };
        let is_fatal = match error.kind() {
            ErrorKind::SchemaTooNew => true,
            // At the start it is a mistake in the set-up. Later someone may be about to correct it.
            ErrorKind::AccessDenied | ErrorKind::Settings if is_starting => true,
            // A test should fail, and not hang.
            _ => matches!(until, Until::Settled(_)) && shared.engine().keeps_failing(now),
        };
        if is_fatal {
            return Err(error);
        }
        if error.kind() != ErrorKind::Conflict {
            shared.engine().doubt();
        }
        monitor.round_failed(&error);
        tokio::time::sleep(error_log.report(&error).min(lease / 10)).await;
    }
}

struct Rounds<'a, S> {
    store: S,
    shared: &'a Shared<'a>,
    until: Until,
    snapshot: StoreSnapshot,
    /// One for each destination, and the last for the router.
    readers: Vec<MessageReader>,
}

impl<S: Store> Rounds<'_, S> {
    async fn wait(&mut self) {
        // A store that answers at once would otherwise starve the other loops.
        tokio::task::coop::consume_budget().await;
        loop {
            let now = self.shared.now();
            let at = self.shared.engine().next_round(now);
            if at <= now.mono {
                return;
            }
            self.shared.wait(&self.shared.wake_rounds, Some(at)).await;
        }
    }

    async fn round(&mut self) -> Result<(), Stop> {
        let shared = self.shared;
        if !shared.engine().has_joined() {
            self.coordinate().await?;
        }
        if shared.engine().is_in_doubt() {
            self.verify().await?;
            shared.engine().recover();
        }
        let now = shared.now();
        shared.engine().start_round(now);
        let is_last = shared
            .engine()
            .sends_end_at()
            .is_some_and(|at| at <= now.mono);
        if is_last {
            shared.engine().wind_up();
        }
        self.write().await?;
        if is_last {
            cluster::leave(&mut self.store, shared.id).await?;
            self.store.close().await;
            return Err(Stop::Ended(End::Left));
        }

        self.scan().await?;
        let now = shared.now();
        // After the scan, so that a message is routed by a roster no older than itself.
        if shared.engine().wants_snapshot(now) || self.until != Until::Shutdown {
            self.take_snapshot().await?;
            if shared.engine().must_coordinate(&self.snapshot) {
                let version = self.coordinate().await?;
                // What was read before may be from before another relay's last write.
                self.take_snapshot().await?;
                if self.snapshot.version != version {
                    shared.engine().distrust_snapshot();
                    return Ok(());
                }
            }
            self.load().await?;
        }
        self.route().await?;

        if let Until::Settled(end) = self.until {
            test_drain::step(&mut self.store, shared, end).await?;
        }
        let is_idle = self.until == Until::Empty && shared.engine().is_idle();
        if is_idle && !self.store.has_work(shared.now().wall).await? {
            // A short run would otherwise never clean up, nor notice a line that was freed.
            Cleaner::new(shared).clean_all(&mut self.store).await?;
            if !self.store.has_work(shared.now().wall).await? {
                shared.stop();
            }
        }
        Ok(())
    }

    /// Ends the lease unless the writable server has all that this relay has committed.
    async fn verify(&mut self) -> Result<(), Stop> {
        let (shared, store) = (self.shared, &mut self.store);
        let confirmed = shared.engine().last_confirmed();
        store.begin().await?;
        store.lock().await?;
        let (cluster, snapshot) = (
            store.cluster().await?,
            store.snapshot(Some(shared.id)).await?,
        );
        store.commit().await?;
        let engine = shared.engine();
        Err(Stop::Ended(
            match engine.remains(&cluster, &snapshot, confirmed) {
                Remains::All => return Ok(()),
                Remains::Less => End::WentBack,
                // It has left, and did not hear the reply.
                Remains::Nothing if engine.is_stopping() && engine.is_written() => End::Left,
                Remains::Nothing => End::Evicted,
            },
        ))
    }

    /// Writes what is left over from a write that failed, and then what the reads depend on.
    async fn write(&mut self) -> Result<(), Stop> {
        let shared = self.shared;
        loop {
            let next_write = shared.engine().next_write();
            let (write, is_repeat) = match next_write {
                NextWrite::None => return Ok(()),
                NextWrite::Wait => {
                    shared.wake_rounds.notified().await;
                    continue;
                }
                NextWrite::Repeat(entry) => (shared.write(entry), true),
                NextWrite::Write(entry) => (shared.write(entry), false),
            };
            let fence = record(&mut self.store, &write, shared.now().wall).await;
            shared.written(
                write,
                matches!(fence, Ok(Fence::Open | Fence::AlreadyWritten)),
            );
            match fence? {
                Fence::Evicted => return Err(Stop::Ended(End::Evicted)),
                Fence::EarlierWriteLost => return Err(Stop::Ended(End::WentBack)),
                Fence::Open | Fence::AlreadyWritten if is_repeat => {}
                Fence::Open | Fence::AlreadyWritten => return Ok(()),
            }
        }
    }

    async fn scan(&mut self) -> Result<()> {
        let (shared, started) = (self.shared, self.shared.now());
        let Some(limit) = shared.engine().start_reading(started) else {
            return Ok(());
        };
        let scan = match self.snapshot.any_deferred {
            true => statuses::pending(&mut self.store, limit).await?,
            false => self.store.pending(limit).await?,
        };
        let now = shared.now();
        shared.engine().scanned(&scan, now.mono - started.mono, now);
        Ok(())
    }

    async fn take_snapshot(&mut self) -> Result<(), Stop> {
        let (shared, asked_at) = (self.shared, self.shared.now());
        let confirmed = shared.engine().last_confirmed();
        self.snapshot = self.store.snapshot(Some(shared.id)).await?;
        if shared.engine().is_outdated(&self.snapshot, confirmed) {
            self.verify().await?;
            return Err(Error::new(ErrorKind::Settings, READS_FROM_A_REPLICA).into());
        }
        if self.snapshot.any_deferred {
            shared.engine().distrust_completions(asked_at);
        }
        shared.sync(self.snapshot.now, asked_at.mono);
        Ok(())
    }

    /// Gives the roster's version.
    async fn coordinate(&mut self) -> Result<i64, Stop> {
        let (shared, asked_at) = (self.shared, self.shared.now().mono);
        let propose = |cluster: &mut _, dead: &[_]| shared.engine().propose(cluster, dead);
        let (cluster, proposal) =
            cluster::update(&mut self.store, Some(shared.id), propose).await?;
        proposal.map_err(|_| Stop::Ended(End::Evicted))?;
        shared.sync(cluster.now, asked_at);
        let now = shared.now();
        shared.engine().adopt(&cluster, asked_at, now);
        shared.wake_sends.notify_one();
        Ok(cluster.version)
    }

    async fn load(&mut self) -> Result<()> {
        let shared = self.shared;
        if !self.snapshot.any_queues {
            let now = shared.now();
            shared.engine().no_queues(now);
            return Ok(());
        }
        for index in 0..shared.setup.targets.len() {
            let now = shared.now();
            let queries = shared.engine().queue_queries(index, now);
            for query in queries {
                let queues = self.store.search_queues(&query).await?;
                let slots = shared.engine().slots_to_read(index, &query, &queues, now);
                if !slots.is_empty() {
                    let places: Vec<_> = slots
                        .iter()
                        .map(|slot| (slot.queue, slot.position))
                        .collect();
                    let found = self.readers[index]
                        .deliveries(&mut self.store, &places)
                        .await?;
                    let now = shared.now();
                    shared.engine().load(index, &slots, found, now);
                    shared.wake_sends.notify_one();
                    break;
                }
            }
        }
        Ok(())
    }

    async fn route(&mut self) -> Result<()> {
        let (shared, now, snapshot) = (self.shared, self.shared.now(), self.snapshot);
        let horizon = shared.engine().unmatched_horizon(now);
        if let Some(due_by) = horizon {
            let unmatched = self.store.unmatched(due_by).await?;
            shared.engine().route_first(unmatched);
        }
        let limit = shared.engine().postponed_limit(&snapshot, now);
        if let Some(limit) = limit {
            let due = self.store.postponed(now.wall, limit).await?;
            shared.engine().resume(&due);
        }
        let candidates = shared.engine().candidates(now);
        if candidates.is_empty() {
            return Ok(());
        }
        let rows: Vec<_> = candidates.iter().map(|candidate| candidate.row()).collect();
        // An operator may have postponed a row, and deferred its status, since the pulse.
        let is_new = |candidate: &Candidate| matches!(candidate, Candidate::Pending(_));
        let deferred = match snapshot.any_deferred || !candidates.iter().all(is_new) {
            true => DeferredStatuses::read(&mut self.store, &rows).await?,
            false => DeferredStatuses::default(),
        };
        let reader = &mut self.readers[shared.setup.targets.len()];
        let mut found = reader.messages(&mut self.store, &rows).await?;
        for row in found.iter_mut().flatten() {
            deferred.apply(row.key(), &mut row.record);
        }
        let arrivals = Arrivals::new(&candidates, found);
        let checked = snapshot
            .any_queues
            .then(|| shared.engine().queues_to_check(&arrivals));
        let stored = self
            .store
            .queues(checked.as_deref().unwrap_or_default())
            .await?;
        let now = shared.now();
        shared
            .engine()
            .route(arrivals, checked.as_deref(), &stored, now);
        shared.wake_sends.notify_one();
        Ok(())
    }
}
