//! Does one thing in every outbox that there is now, for a relay that is meant to finish.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, error_span};

use super::activation::{Controls, config_of};
use super::sql::SqlGroupStore;
use super::{GroupOutbox, GroupStore, discover};
use crate::error::{Error, Result};
use crate::outbox_relay::OutboxRelay;
use crate::relay::{Announcer, RelayConfig, Until, WatchedOutbox};

/// How many outboxes of one database are worked on at a time.
const AT_ONCE: usize = 32;
/// A few outboxes keep a database busy, and more would only make each one's batches smaller. So only
/// this many start together, and another starts when one of them has finished or proves to be slow.
const STARTING_AT_ONCE: usize = 6;
const SLOW_AFTER: Duration = Duration::from_secs(1);

/// Empties every outbox, whether or not other processes are serving it too.
pub(crate) async fn run_until_empty(
    stores: &[Arc<SqlGroupStore>],
    config: &RelayConfig,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let running = Semaphore::new(0);
    let stopped = || running.acquire().map(drop);
    let work = |relay: OutboxRelay| relay.run(Until::Empty, stopped());
    let report_health = async {
        loop {
            config.monitor.set_alive(5 * config.settings.lease);
            config.monitor.set_ready(config.settings.lease);
            sleep(config.settings.lease / 2).await;
        }
    };
    let stop = async {
        shutdown.await;
        running.close();
        sleep(config.settings.shutdown_timeout + Duration::from_secs(1)).await;
    };
    let outcome = tokio::select! {
        biased;
        never = report_health => never,
        outcome = for_each_outbox(stores, config, work) => outcome,
        // Every relay has stopped by now, and the rest are waiting for a database to answer.
        () = stop => Ok(()),
    };
    config.monitor.set_ready(Duration::ZERO);
    config.monitor.set_alive(Duration::ZERO);
    outcome
}

/// Prepares each outbox, and then passes its relay to `work`. It goes on past a failure, and then
/// returns an error that lists every failure.
pub(crate) async fn for_each_outbox<F: Future<Output = Result<()>>>(
    stores: &[Arc<SqlGroupStore>],
    config: &RelayConfig,
    work: impl Fn(OutboxRelay) -> F,
) -> Result<()> {
    let (outboxes, mut failures) = discover(stores).await;
    let mut random = fastrand::Rng::with_seed(config.seed);
    let (mut by_store, mut watched) = (vec![Vec::new(); stores.len()], Vec::new());
    for (index, outbox) in outboxes {
        let own = stores[index].own_targets(&outbox);
        let controls = Controls::new(
            &config.monitor,
            [outbox.set.choose(&config.targets.latest()), own].concat(),
        );
        watched.push(WatchedOutbox {
            name: outbox.name.clone(),
            monitor: controls.monitor.clone(),
            database_error: None,
        });
        let config = config_of(&outbox, config, &controls, random.u64(..));
        by_store[index].push((outbox, config));
    }
    config.monitor.watch_outboxes(watched);

    let work = &work;
    let work_on_all =
        |(store, outboxes): (&Arc<SqlGroupStore>, Vec<(GroupOutbox, RelayConfig)>)| {
            let starts = Arc::new(Semaphore::new(STARTING_AT_ONCE));
            let all = outboxes.into_iter().map(|(outbox, config)| {
                in_turn(starts.clone(), work_on(store.clone(), outbox, config, work))
            });
            stream::iter(Vec::from_iter(all))
                .buffer_unordered(AT_ONCE)
                .collect::<Vec<_>>()
        };
    let mut announcer = Announcer::new(config);
    let outcomes = tokio::select! {
        biased;
        outcomes = join_all(stores.iter().zip(by_store).map(work_on_all)) => outcomes,
        never = announcer.run() => match never {},
    };
    announcer.finish().await;
    failures.extend(outcomes.into_iter().flatten().flatten());

    let Some((_, first)) = failures.first() else {
        return Ok(());
    };
    let lines = failures
        .iter()
        .map(|(name, error)| format!("{name}: {error}"));
    Err(Error::new(first.kind(), Vec::from_iter(lines).join("\n")))
}

/// Holds one of `starts` until the work has ended, or for [`SLOW_AFTER`].
async fn in_turn<T>(starts: Arc<Semaphore>, work: impl Future<Output = T>) -> T {
    let (start, mut work) = (starts.acquire().await, Box::pin(work));
    let early = timeout(SLOW_AFTER, &mut work).await;
    drop(start);
    match early {
        Ok(outcome) => outcome,
        Err(_) => work.await,
    }
}

/// Returns the outbox's name with its error, if it fails.
async fn work_on<F: Future<Output = Result<()>>>(
    store: Arc<SqlGroupStore>,
    outbox: GroupOutbox,
    config: RelayConfig,
    work: &impl Fn(OutboxRelay) -> F,
) -> Option<(String, Error)> {
    let outcome = async {
        outbox.error().map_or(Ok(()), Err)?;
        store.prepare(&outbox, &config).await?;
        Box::pin(work(store.relay(&outbox, config))).await
    };
    let span = error_span!("outbox", outbox = &*outbox.name);
    let error = outcome.instrument(span).await.err()?;
    Some((outbox.name.to_string(), error))
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_next_outbox_starts_when_one_has_finished_or_is_slow() {
        let (starts, began) = (Arc::new(Semaphore::new(1)), Instant::now());
        let work = async |millis| {
            let started = began.elapsed().as_millis();
            sleep(Duration::from_millis(millis)).await;
            started
        };
        let all = [100, 60_000, 0].map(|millis| in_turn(starts.clone(), work(millis)));
        assert_eq!(join_all(all).await, [0, 100, 1100]);
    }
}
