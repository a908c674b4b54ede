//! The round loop, which does all of a relay's reading, one call to the store at a time.
//! [`Engine`](crate::engine::Engine) lists the steps of a round.

use std::time::Duration;

use super::cleanup::Cleaner;
use super::log::ErrorLogThrottle;
use super::memory::BudgetMember;
use super::{End, Shared, Until, test_drain};
use crate::backlog::write::write_changes;
use crate::db::errors;
use crate::engine::{Candidate, CandidateMessages, NextWrite, Now, StoredState};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{MessageRow, Scan, StoreSnapshot};
use crate::store::log::WindowStore;
use crate::store::reader::MessageReader;
use crate::store::statuses::{self, DeferredStatuses};
use crate::store::{BacklogRows, ClusterRows, Fence, MessageRows, Session, Store, cluster};

const READS_FROM_A_REPLICA: &str = "a read missed what this relay had just written, so a proxy \
    sends its reads to a replica; connect to the writer, or have the proxy send all of this user's \
    statements there";

/// Why a round stopped early.
enum Interruption {
    LeaseEnded(End),
    Failed(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<End> for Interruption {
    fn from(end: End) -> Self {
        Self::LeaseEnded(end)
    }
}

/// Runs rounds until the lease ends, or an error is fatal. `is_starting` is true for the relay's
/// first lease, until a round succeeds.
pub(super) async fn run(
    store: WindowStore<impl Store>,
    shared: &Shared<'_>,
    until: Until,
    mut is_starting: bool,
) -> Result<End> {
    let (monitor, lease) = (&shared.config.monitor, shared.config.settings.lease);
    let mut rounds = Rounds {
        store,
        shared,
        until,
        memory: shared.config.memory.join(),
        snapshot: StoreSnapshot::default(),
        new_messages: MessageReader::default(),
        backlog_readers: Vec::new(),
    };
    let mut error_log = ErrorLogThrottle::new("the relay");
    loop {
        // This is longer than a call to the store can last before it times out.
        monitor.set_alive(5 * lease + Duration::from_secs(60));
        let (outcome, now) = (rounds.round().await, shared.now());
        shared.log_notices();
        let error = match outcome {
            Ok(()) => None,
            Err(Interruption::Failed(error)) => Some(error),
            Err(Interruption::LeaseEnded(end)) => return Ok(end),
        };
        let is_waiting = rounds.memory.end_round(shared.engine().memory_usage());
        shared
            .engine()
            .handle_round_end(error.as_ref(), is_waiting, now);
        monitor.set_quiet(error.is_none() && shared.engine().is_quiet(now));
        let Some(error) = error else {
            is_starting = false;
            error_log.clear();
            monitor.set_ready(lease);
            rounds.wait().await;
            continue;
        };
        let is_fatal = match error.kind() {
            ErrorKind::SchemaTooNew => true,
            // At the start this is a mistake in the set-up. Later, someone may be about to fix it.
            ErrorKind::AccessDenied | ErrorKind::Settings if is_starting => true,
            // A tenant can be dropped at any time. Its group reports that, and tries it again.
            _ if shared.config.is_in_group && errors::is_missing(&error) => true,
            // An application's test should fail rather than hang.
            _ => {
                matches!(until, Until::Settled(_))
                    && shared.engine().membership().lease.keeps_failing(now)
            }
        };
        if is_fatal {
            return Err(error);
        }
        monitor.round_failed(&error);
        // A transaction may still be open, and would keep its connection from the other outboxes.
        rounds.store.close().await;
        tokio::time::sleep(error_log.report(&error).min(lease / 10)).await;
    }
}

struct Rounds<'a, S> {
    store: WindowStore<S>,
    shared: &'a Shared<'a>,
    until: Until,
    memory: BudgetMember,
    snapshot: StoreSnapshot,
    new_messages: MessageReader,
    /// One for each destination.
    backlog_readers: Vec<MessageReader>,
}

impl<S: Store> Rounds<'_, S> {
    async fn wait(&mut self) {
        // A store that answers at once would otherwise starve the other loops.
        tokio::task::coop::consume_budget().await;
        loop {
            let now = self.shared.now();
            let at = self.shared.engine().poll_round_time(now);
            if at <= now.mono {
                return;
            }
            self.shared.wait(&self.shared.wake_rounds, Some(at)).await;
        }
    }

    async fn round(&mut self) -> Result<(), Interruption> {
        let shared = self.shared;
        shared.update_targets();
        if !shared.engine().membership().has_joined() {
            self.coordinate().await?;
        }
        if shared.engine().membership().must_verify() {
            self.verify().await?;
            shared.engine().handle_verified();
        }
        let now = shared.now();
        let share = self.memory.start_round(shared.engine().memory_usage());
        shared
            .engine()
            .handle_round_start(share, shared.peers(), now);
        let is_last = shared.engine().poll_last_round(now);
        self.write().await?;
        if is_last {
            cluster::leave(&mut self.store, shared.id).await?;
            self.store.close().await;
            return Err(End::Left.into());
        }

        let mut scanned = self.scan().await?;
        let now = shared.now();
        // The snapshot comes after the scan, so that a message is routed to every destination that
        // was registered before the message was committed.
        if shared.engine().poll_snapshot(now) || matches!(self.until, Until::Settled(_)) {
            // The snapshot may show an operator's change that these messages do not have yet.
            scanned.clear();
            self.take_snapshot().await?;
            if shared.engine().poll_coordination(&self.snapshot) {
                let version = self.coordinate().await?;
                // The first snapshot may lack the last write of a relay whose work this relay has
                // just taken over.
                self.take_snapshot().await?;
                if self.snapshot.version != version {
                    shared.engine().handle_stale_cluster_state();
                    return Ok(());
                }
            }
            self.load_backlog().await?;
        }
        self.route(scanned).await?;

        let until = self.until;
        match until {
            Until::Shutdown => {}
            _ if self.has_unread_log().await? => {}
            Until::Empty => self.stop_if_empty().await?,
            Until::Settled(end) => test_drain::step(&mut self.store, shared, end).await?,
        }
        Ok(())
    }

    /// Ends the lease unless the writable server has everything that this relay has committed. The
    /// reads are made under the lock, so that no proxy sends them to a replica.
    async fn verify(&mut self) -> Result<(), Interruption> {
        let (shared, store) = (self.shared, &mut self.store);
        let confirmed = shared.engine().writes().last_confirmed();
        store.begin().await?;
        store.lock().await?;
        let cluster = store.cluster().await?;
        let snapshot = store.snapshot(Some(shared.id)).await?;
        store.commit().await?;
        let engine = shared.engine();
        let may_have_left = engine.membership().is_stopping() && engine.writes().is_written();
        match engine.check_stored_state(&cluster, &snapshot, confirmed) {
            StoredState::Intact => Ok(()),
            StoredState::CommitsLost => Err(End::CommitsLost.into()),
            // The relay has left the cluster, and the reply to that was lost.
            StoredState::Absent if may_have_left => Err(End::Left.into()),
            StoredState::Absent => Err(End::Evicted.into()),
        }
    }

    /// Repeats any writes that have failed, and then writes the changes that the reads depend on.
    async fn write(&mut self) -> Result<(), Interruption> {
        let shared = self.shared;
        loop {
            let next = shared.engine().poll_write();
            let (write, is_repeat) = match next {
                NextWrite::None => return Ok(()),
                NextWrite::Wait => {
                    shared.wake_rounds.notified().await;
                    continue;
                }
                NextWrite::Repeat(write) => (shared.prepare_write(write), true),
                NextWrite::Write(write) => (shared.prepare_write(write), false),
            };
            let fence = write_changes(&mut self.store, &write, shared.now().wall).await;
            let has_committed = matches!(fence, Ok(Fence::Open | Fence::AlreadyWritten));
            shared.finish_write(write, has_committed);
            match fence? {
                Fence::Evicted => return Err(End::Evicted.into()),
                Fence::EarlierWriteLost => return Err(End::CommitsLost.into()),
                Fence::Open | Fence::AlreadyWritten if is_repeat => {}
                Fence::Open | Fence::AlreadyWritten => return Ok(()),
            }
        }
    }

    /// Returns the new rows' messages, if the scan has read them too.
    async fn scan(&mut self) -> Result<Vec<MessageRow>> {
        let (shared, started) = (self.shared, self.shared.now());
        let Some(limit) = shared.engine().poll_scan(started) else {
            return Ok(Vec::new());
        };
        let scan = match self.snapshot.any_deferred {
            true => statuses::pending(&mut self.store, limit).await?,
            false => self.scan_table(limit, started).await?,
        };
        let now = shared.now();
        shared
            .engine()
            .handle_scan(&scan, now.mono - started.mono, now);
        Ok(scan.messages)
    }

    /// Reads the new messages in the same statement, if the engine wants that and the source can.
    async fn scan_table(&mut self, limit: usize, now: Now) -> Result<Scan> {
        let reading = self.shared.engine().poll_reading_scan(now);
        if let Some(reading) = reading
            && let Some(scan) = self.store.pending_messages(&reading).await?
        {
            return Ok(scan);
        }
        self.store.pending(limit).await
    }

    async fn take_snapshot(&mut self) -> Result<(), Interruption> {
        let (shared, asked_at) = (self.shared, self.shared.now());
        let confirmed = shared.engine().writes().last_confirmed();
        self.snapshot = self.store.snapshot(Some(shared.id)).await?;
        if shared
            .engine()
            .membership()
            .is_outdated(&self.snapshot, confirmed)
        {
            // If the writable server has what the snapshot lacks, it came from a replica.
            self.verify().await?;
            return Err(Error::new(ErrorKind::Settings, READS_FROM_A_REPLICA).into());
        }
        shared.engine().handle_snapshot(&self.snapshot, asked_at);
        shared.sync_clock(self.snapshot.now, asked_at.mono);
        Ok(())
    }

    /// Updates this relay's claims, and returns the new version of the cluster state.
    async fn coordinate(&mut self) -> Result<i64, Interruption> {
        let (shared, asked_at) = (self.shared, self.shared.now().mono);
        let propose =
            |cluster: &mut _, expired: &[_]| shared.engine().propose_claims(cluster, expired);
        let (cluster, proposal) =
            cluster::update(&mut self.store, Some(shared.id), propose).await?;
        proposal.map_err(|_| End::Evicted)?;
        shared.sync_clock(cluster.now, asked_at);
        let now = shared.now();
        shared
            .engine()
            .handle_cluster_state(&cluster, asked_at, now);
        let version = shared.targets().version;
        shared.config.targets.mark_registered(version);
        shared.wake_sends.notify_one();
        Ok(cluster.version)
    }

    async fn load_backlog(&mut self) -> Result<()> {
        let shared = self.shared;
        if !self.snapshot.any_queues {
            let now = shared.now();
            shared.engine().handle_empty_backlog(now);
            return Ok(());
        }
        let count = shared.targets().index_count();
        (self.backlog_readers).resize_with(count, MessageReader::default);
        for (destination, reader) in self.backlog_readers.iter_mut().enumerate() {
            if self.memory.must_wait(Some(destination)) {
                continue;
            }
            let now = shared.now();
            let queries = shared.engine().poll_queue_queries(destination, now);
            for query in queries {
                let queues = self.store.search_queues(&query).await?;
                let positions =
                    shared
                        .engine()
                        .handle_due_queues(destination, &query, &queues, now);
                if !positions.is_empty() {
                    let keys: Vec<_> = positions.iter().map(|at| (at.queue, at.position)).collect();
                    let limit = (self.memory)
                        .read_limit(Some(destination), shared.engine().memory_limits());
                    let found = reader.deliveries(&mut self.store, &keys, limit).await?;
                    let now = shared.now();
                    shared
                        .engine()
                        .handle_deliveries(destination, &positions, found, now);
                    shared.wake_sends.notify_one();
                    break;
                }
            }
        }
        Ok(())
    }

    async fn route(&mut self, scanned: Vec<MessageRow>) -> Result<()> {
        let (shared, now) = (self.shared, self.shared.now());
        if self.memory.must_wait(None) {
            return Ok(());
        }
        let due_by = shared.engine().poll_unmatched(now);
        if let Some(due_by) = due_by {
            let unmatched = self.store.unmatched(due_by).await?;
            shared.engine().handle_unmatched(unmatched);
        }
        let limit = shared.engine().poll_postponed(&self.snapshot, now);
        if let Some(limit) = limit {
            let due = self.store.postponed(now.wall, limit).await?;
            shared.engine().handle_postponed(&due);
        }
        let candidates = shared.engine().poll_candidates(now);
        if candidates.is_empty() {
            return Ok(());
        }
        let mut messages = match CandidateMessages::from_scan(&candidates, scanned) {
            Some(messages) => messages,
            None => self.read_messages(&candidates).await?,
        };
        if self.snapshot.any_queues {
            messages.checked = Some(shared.engine().poll_queues_to_check(&messages));
        }
        let checked = messages.checked.as_deref().unwrap_or_default();
        messages.stored = self.store.queues(checked).await?;
        let now = shared.now();
        shared.engine().handle_messages(messages, now);
        shared.wake_sends.notify_one();
        Ok(())
    }

    async fn read_messages(&mut self, candidates: &[Candidate]) -> Result<CandidateMessages> {
        let rows: Vec<_> = candidates.iter().map(|candidate| candidate.row()).collect();
        // An operator may have postponed a row, and deferred its status, since the snapshot.
        let is_new = |candidate: &Candidate| matches!(candidate, Candidate::Pending(_));
        let deferred = match self.snapshot.any_deferred || !candidates.iter().all(is_new) {
            true => DeferredStatuses::read(&mut self.store, &rows).await?,
            false => DeferredStatuses::default(),
        };
        let limit = (self.memory).read_limit(None, self.shared.engine().memory_limits());
        let mut found = (self
            .new_messages
            .messages_within(&mut self.store, &rows, limit))
        .await?;
        for row in found.iter_mut().flatten() {
            deferred.apply(row.key(), &mut row.record);
        }
        Ok(CandidateMessages::new(candidates, found))
    }

    async fn has_unread_log(&mut self) -> Result<bool> {
        let is_idle = self.shared.engine().is_idle();
        Ok(is_idle && self.shared.config.table.reads_log() && self.store.is_behind_log().await?)
    }

    async fn stop_if_empty(&mut self) -> Result<()> {
        let shared = self.shared;
        let is_idle = shared.engine().is_idle();
        if is_idle && !self.store.has_work(shared.now().wall).await? {
            // A short run would otherwise never clean up, nor notice that a held queue is free
            // because its failed message was deleted.
            Cleaner::new(shared).clean_all(&mut self.store).await?;
            if !self.store.has_work(shared.now().wall).await? {
                shared.stop();
            }
        }
        Ok(())
    }
}
