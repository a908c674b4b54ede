//! Runs the relay's loops for the length of one lease, and starts again when a lease is lost.

use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{
    RelayConfig, Shared, Until, cleanup, completion_writer, log_reader, rounds, sends, wake_signal,
};
use crate::error::{Error, ErrorKind, Result};
use crate::store::log::WindowStore;
use crate::store::{self, Session, Store};
use crate::time;

/// How a lease ended.
pub(super) enum End {
    /// The relay has shut down and left the cluster.
    Left,
    /// The lease expired, and another relay removed this one from the cluster.
    Evicted,
    /// The database has lost some of this relay's commits.
    CommitsLost,
    /// The database did not confirm the relay's last write in time. The lease is left to expire.
    TimedOut,
}

/// Runs one lease after another. A relay that has lost its lease joins the cluster again under a
/// new id, with nothing in memory.
pub(super) async fn run<S: Store>(
    open: impl Fn() -> S,
    config: &RelayConfig,
    until: Until,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let mut shutdown = pin!(shutdown);
    let mut random = fastrand::Rng::with_seed(config.seed);
    let mut is_first = true;
    loop {
        let shared = Shared::new(config, &mut random);
        let span = tracing::error_span!("relay", table = %config.table, relay = %format_args!("{:016x}", shared.id));
        let lease = run_lease(&open, &shared, until, is_first, shutdown.as_mut());
        let (end, log_error) = lease.instrument(span.clone()).await;
        let has_joined = shared.engine().membership().has_joined();
        let has_log_ended = log_error.is_some();
        let is_last = shared.engine().membership().is_stopping() && !has_log_ended;
        // This relay's sends have been cancelled, so others need not wait for its lease to expire.
        if matches!(end, Ok(End::CommitsLost) | Err(_)) && has_joined && !is_last {
            let _ = store::cluster::leave(&mut open(), shared.id).await;
        }
        if let Some(error) = log_error {
            if log_reader::is_fatal(&error, is_first) {
                return Err(error);
            }
            config.monitor.round_failed(&error);
            let why = "the relay reads the log again from what is stored";
            span.in_scope(|| tracing::warn!(error = error.to_string(), "{why}"));
            sleep((config.settings.lease / 10).min(Duration::from_secs(1))).await;
        }
        is_first = false;
        let why = match end? {
            End::Left if has_log_ended => continue,
            End::Left => return Ok(()),
            End::TimedOut if is_last => return Err(last_write_timed_out(config)),
            End::TimedOut => {
                "the database did not confirm the relay's last write in time; messages that were \
                 sent before the log broke may be delivered again"
            }
            End::Evicted => {
                "the lease ran out and another relay took over; messages that were being sent may be \
                 delivered again"
            }
            End::CommitsLost => {
                "the database went back, as in a failover to a replica that lags; the relay starts \
                 again from what is stored, and repeats the messages whose completion was lost"
            }
        };
        config.monitor.lease_lost();
        span.in_scope(|| tracing::warn!("{why}"));
        if is_last {
            return Ok(());
        }
    }
}

fn last_write_timed_out(config: &RelayConfig) -> Error {
    let text = format!(
        "the database did not confirm the relay's last write within the shutdown_timeout of {:?}; \
         nothing is lost, but another relay may repeat the last messages",
        config.settings.shutdown_timeout
    );
    Error::new(ErrorKind::Unreachable, text)
}

/// Runs all of the loops in this one task. After `shutdown` they go on until the last round has
/// ended, or until the shutdown timeout. A broken log ends the lease in the same way, and its error
/// is returned too.
async fn run_lease<S: Store>(
    open: impl Fn() -> S,
    shared: &Shared<'_>,
    until: Until,
    is_first: bool,
    shutdown: Pin<&mut impl Future<Output = ()>>,
) -> (Result<End>, Option<Error>) {
    let with_window = || WindowStore::new(open(), &shared.window);
    let mut loops = pin!(async {
        tokio::select! {
            biased;
            never = sends::run(shared) => match never {},
            never = wake_signal::forward(shared) => match never {},
            never = completion_writer::run(with_window, shared) => match never {},
            end = rounds::run(with_window().for_rounds(), shared, until, is_first) => end,
            () = renew(open().for_renewals(), shared) => Ok(End::Evicted),
            never = cleanup::run(open(), shared) => match never {},
        }
    });
    let log_error = tokio::select! {
        biased;
        () = shutdown => None,
        end = &mut loops => return (end, None),
        error = Box::pin(log_reader::run(open(), shared, is_first)) => Some(error),
    };
    if !shared.engine().membership().has_joined() {
        return (Ok(End::Left), log_error);
    }
    shared.stop();
    let end = timeout(shared.config.settings.shutdown_timeout, loops).await;
    (end.unwrap_or(Ok(End::TimedOut)), log_error)
}

/// Renews the lease on a connection of its own, so that a slow round cannot make it expire.
/// Returns when the relay has been evicted.
async fn renew(mut store: impl Store, shared: &Shared<'_>) {
    let lease = shared.config.settings.lease;
    let mut wait = lease / 5;
    loop {
        sleep(wait).await;
        let asked_at = shared.now();
        if !shared.engine().membership().should_renew(asked_at) {
            continue;
        }
        // This times out sooner than other calls, to leave time for a retry within the lease.
        match timeout(lease * 3 / 10, store.renew(shared.id, time::span(lease))).await {
            Ok(Ok(true)) => {
                shared.engine().handle_renewal(asked_at.mono);
                shared.wake_sends.notify_one();
                wait = lease / 5;
            }
            // The last round may just have left the cluster, and ends the lease itself.
            Ok(Ok(false)) if shared.engine().membership().is_stopping() => {}
            Ok(Ok(false)) => return,
            // The rounds get the same error, and log it.
            Ok(Err(_)) | Err(_) => wait = lease / 20,
        }
    }
}
