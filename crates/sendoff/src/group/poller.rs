//! Asks the idle outboxes of one database for work, many in each statement.
//!
//! *Polls* look for new messages, and now and then for a change by an operator. They are frequent,
//! so each is about the same outboxes every time, and the database can keep what it needs for them.
//!
//! The *sweep* checks everything. It reads more tables than a server may be able to keep open, and
//! its cost then grows tenfold. So it gets a fixed share of the time, and takes as long as it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::pace::{POLLS_PER_CHANGE_CHECK, Pace};
use super::{Depth, GroupStore, Work};
use crate::error::{Error, Result};

const OUTBOXES_PER_POLL: usize = 56;
/// By default MySQL keeps 250 tables open for a connection, and a poll reads up to two for each outbox.
/// The rest are for the catalog's own tables. With one too many, every poll has to open them all again.
const POLLS_PER_LANE: usize = 2;
/// Polls run one after another, unless one takes this long. Even then only a few run at once,
/// because more would only slow a struggling server down further.
const PATIENCE: Duration = Duration::from_millis(100);
const POLLS_AT_ONCE: usize = 3;

const OUTBOXES_PER_SWEEP_STEP: usize = 8;
/// After each step, the sweep rests for this many times as long as the step took.
const REST_FACTOR: u32 = 100;
const LONGEST_REST: Duration = Duration::from_secs(5);

/// A statement that fails is split into this many, until the outboxes at fault are alone.
const PARTS: usize = 8;
/// How long outboxes are left alone after their whole database has failed to answer.
const REST_WHILE_DOWN: Duration = Duration::from_secs(1);

pub(super) struct Poller<S: GroupStore> {
    pub store: Arc<S>,
    /// By name. An active outbox stays here, so that the polls need not change.
    outboxes: Mutex<BTreeMap<Arc<str>, Entry<S>>>,
}

struct Entry<S: GroupStore> {
    check: Arc<S::WorkCheck>,
    /// Wakes the outbox's task, while that is waiting.
    reply: Option<oneshot::Sender<Option<Error>>>,
    wake_at: Option<Instant>,
    version: Option<i64>,
    /// When everything was last checked. `None` if the version has changed since.
    swept_at: Option<Instant>,
}

/// The outboxes of one statement.
type Batch<S> = Vec<(Arc<str>, Arc<<S as GroupStore>::WorkCheck>)>;

impl<S: GroupStore> Entry<S> {
    fn is_waiting(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| !reply.is_closed())
    }

    fn note(&mut self, work: Work, depth: Depth, pace: &Pace) {
        let now = Instant::now();
        if depth == Depth::Everything {
            self.swept_at = Some(now);
        } else if (self.version.zip(work.version)).is_some_and(|(old, new)| old != new) {
            self.swept_at = None;
        }
        self.version = work.version.or(self.version);
        // An outbox becomes active before its work is due. If it waited for that, a process with
        // other filters could always get there first, and postpone what only this one can send.
        let wake_at = (work.due_in).and_then(|it| now.checked_add(it.saturating_sub(pace.linger)));
        self.wake_at = self.wake_at.into_iter().chain(wake_at).min();
        if self.wake_at.is_some_and(|at| at <= now) {
            self.wake(None);
        }
    }

    fn wake(&mut self, error: Option<Error>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(error);
        }
    }
}

impl<S: GroupStore> Poller<S> {
    pub fn new(store: Arc<S>) -> Self {
        let outboxes = Mutex::default();
        Self { store, outboxes }
    }

    /// Waits until an outbox has work. Fails if that outbox cannot be checked while its database
    /// answers. `known` is what a check of everything has just found.
    pub async fn wait_for_work(
        &self,
        name: &Arc<str>,
        check: Arc<S::WorkCheck>,
        known: Work,
        pace: &Pace,
    ) -> Result<()> {
        let (reply, replied) = oneshot::channel();
        let mut entry = Entry {
            check,
            reply: Some(reply),
            wake_at: None,
            version: None,
            swept_at: None,
        };
        entry.note(known, Depth::Everything, pace);
        self.outboxes().insert(name.clone(), entry);
        replied.await.ok().flatten().map_or(Ok(()), Err)
    }

    pub fn forget(&self, name: &str) {
        self.outboxes().remove(name);
    }

    pub async fn run(&self, pace: &Pace) -> Infallible {
        tokio::select! {
            biased;
            never = self.poll(pace) => never,
            never = self.sweep(pace) => never,
        }
    }

    async fn poll(&self, pace: &Pace) -> Infallible {
        let (mut running, mut numbers) = (FuturesUnordered::new(), BTreeSet::new());
        let mut pass = 0;
        loop {
            let next_pass = Instant::now() + pace.idle_interval();
            pass = (pass + 1) % POLLS_PER_CHANGE_CHECK as usize;
            for (number, lane, batch) in self.polls() {
                if !numbers.insert(number) {
                    continue;
                }
                let depth = match (pass + number) % POLLS_PER_CHANGE_CHECK as usize {
                    0 => Depth::Changes,
                    _ => Depth::NewMessages,
                };
                running.push(self.check(batch, depth, lane, pace).map(move |()| number));
                let ended = match running.len() < POLLS_AT_ONCE {
                    true => timeout(PATIENCE, running.next()).await.ok().flatten(),
                    false => running.next().await,
                };
                numbers.retain(|&number| Some(number) != ended);
            }
            while let Ok(Some(number)) = timeout_at(next_pass, running.next()).await {
                numbers.remove(&number);
            }
            sleep_until(next_pass).await;
        }
    }

    /// The polls for which any outbox is waiting, each with its number and its lane.
    fn polls(&self) -> Vec<(usize, usize, Batch<S>)> {
        let outboxes = self.outboxes();
        let all = Vec::from_iter(outboxes.iter());
        let needs_lanes = all.len() > OUTBOXES_PER_POLL * POLLS_PER_LANE;
        let polls = all.chunks(OUTBOXES_PER_POLL).enumerate();
        let wanted = polls.filter(|(_, entries)| entries.iter().any(|(_, it)| it.is_waiting()));
        Vec::from_iter(wanted.map(|(number, entries)| {
            let lane = usize::from(needs_lanes) * (1 + number / POLLS_PER_LANE);
            (number, lane, batch_of(entries))
        }))
    }

    async fn sweep(&self, pace: &Pace) -> Infallible {
        let mut rests_until = Instant::now();
        loop {
            let (started, batch) = (Instant::now(), self.next_sweep_step(rests_until, pace));
            if batch.is_empty() {
                let rest = rests_until.saturating_duration_since(started);
                let interval = pace.idle_interval();
                sleep(if rest.is_zero() {
                    interval
                } else {
                    rest.min(interval)
                })
                .await;
                continue;
            }
            self.check(batch, Depth::Everything, 0, pace).await;
            rests_until = Instant::now() + (started.elapsed() * REST_FACTOR).min(LONGEST_REST);
        }
    }

    /// The outboxes that have changed, and unless the sweep is resting, those whose last check is oldest.
    fn next_sweep_step(&self, rests_until: Instant, pace: &Pace) -> Batch<S> {
        let (outboxes, now) = (self.outboxes(), Instant::now());
        let is_due = |at: Instant| rests_until <= now && at + pace.change_interval() <= now;
        let waiting = outboxes.iter().filter(|(_, it)| it.is_waiting());
        let mut due = Vec::from_iter(waiting.filter(|(_, it)| it.swept_at.is_none_or(is_due)));
        due.sort_by_key(|(_, entry)| entry.swept_at);
        due.truncate(OUTBOXES_PER_SWEEP_STEP);
        batch_of(&due)
    }

    /// Wakes the outboxes that have work, and those that are at fault.
    fn check<'a>(
        &'a self,
        batch: Batch<S>,
        depth: Depth,
        lane: usize,
        pace: &'a Pace,
    ) -> BoxFuture<'a, ()> {
        async move {
            let checks = Vec::from_iter(batch.iter().map(|(_, check)| &**check));
            let error = match self.store.find_work(&checks, depth, lane).await {
                Ok(found) => {
                    let mut outboxes = self.outboxes();
                    for ((name, _), work) in batch.iter().zip(found) {
                        if let Some(entry) = outboxes.get_mut(name) {
                            entry.note(work, depth, pace);
                        }
                    }
                    return;
                }
                Err(error) => error,
            };
            if self.store.ping().await.is_err() {
                // The directory gets the same error, and reports it once for all outboxes.
                sleep(REST_WHILE_DOWN).await;
            } else if let [(name, _)] = batch.as_slice() {
                if let Some(mut entry) = self.outboxes().remove(name) {
                    entry.wake(Some(error));
                }
            } else {
                for part in batch.chunks(batch.len().div_ceil(PARTS)) {
                    self.check(part.to_vec(), depth, lane, pace).await;
                }
            }
        }
        .boxed()
    }

    fn outboxes(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, Entry<S>>> {
        self.outboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn batch_of<S: GroupStore>(entries: &[(&Arc<str>, &Entry<S>)]) -> Batch<S> {
    Vec::from_iter((entries.iter()).map(|&(name, entry)| (name.clone(), entry.check.clone())))
}
