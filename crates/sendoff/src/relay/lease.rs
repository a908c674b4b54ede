//! Runs the relay's loops for the length of one lease, and starts again when a lease is lost.

use std::pin::{Pin, pin};

use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{Setup, Shared, Until, cleanup, completion_writer, rounds, sends, waking};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{self, Store};
use crate::time;

/// How a lease ended.
pub(super) enum End {
    Left,
    Evicted,
    /// The database has lost commits of this relay's.
    WentBack,
}

/// Runs one lease after another. A relay that has lost its lease starts afresh, as a new one.
pub(super) async fn run<S: Store>(
    open: impl Fn() -> S,
    setup: &Setup,
    until: Until,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let mut shutdown = pin!(shutdown);
    let mut random = fastrand::Rng::with_seed(setup.seed);
    let mut is_first = true;
    loop {
        let shared = Shared::new(setup, &mut random);
        let span = tracing::error_span!("relay", table = %setup.table, relay = %format_args!("{:016x}", shared.id));
        let lease = run_lease(&open, &shared, until, is_first, shutdown.as_mut());
        let end = lease.instrument(span.clone()).await;
        let is_stopping = shared.engine().is_stopping();
        // Its sends are cancelled, so the others need not wait for its lease to run out.
        if matches!(end, Ok(End::WentBack) | Err(_)) && shared.engine().has_joined() && !is_stopping
        {
            let _ = store::cluster::leave(&mut open(), shared.id).await;
        }
        let why = match end? {
            End::Left => return Ok(()),
            End::Evicted => {
                "the lease ran out and another relay took over; what was in flight may be repeated"
            }
            End::WentBack => {
                "the database went back, as in a failover to a replica that lags; the relay starts \
                 again from what is stored, and repeats the messages whose completion was lost"
            }
        };
        setup.monitor.lease_lost();
        span.in_scope(|| tracing::warn!("{why}"));
        if is_stopping {
            return Ok(());
        }
        is_first = false;
    }
}

async fn run_lease<S: Store>(
    open: impl Fn() -> S,
    shared: &Shared<'_>,
    until: Until,
    is_first: bool,
    shutdown: Pin<&mut impl Future<Output = ()>>,
) -> Result<End> {
    let mut loops = pin!(async {
        tokio::select! {
            biased;
            never = sends::run(shared) => match never {},
            never = waking::run(shared) => match never {},
            never = completion_writer::run(&open, shared) => match never {},
            end = rounds::run(open(), shared, until, is_first) => end,
            () = renew(open(), shared) => Ok(End::Evicted),
            never = cleanup::run(open(), shared) => match never {},
        }
    });
    tokio::select! {
        biased;
        () = shutdown => {}
        end = &mut loops => return end,
    }
    if !shared.engine().has_joined() {
        return Ok(End::Left);
    }
    shared.stop();
    let limit = shared.setup.settings.shutdown_timeout;
    timeout(limit, loops).await.unwrap_or_else(|_| {
        let text = format!(
            "the database did not take the relay's last write within the shutdown_timeout of {limit:?}; \
             nothing is lost, but another relay may repeat the last messages"
        );
        Err(Error::new(ErrorKind::Unreachable, text))
    })
}

/// Renews the lease on a connection of its own, so that a slow round cannot cost it. Ends when
/// the lease is lost.
async fn renew(mut store: impl Store, shared: &Shared<'_>) {
    let lease = shared.setup.settings.lease;
    let mut wait = lease / 5;
    loop {
        sleep(wait).await;
        let asked_at = shared.now();
        if !shared.engine().should_renew(asked_at) {
            continue;
        }
        // Sooner than other calls, to leave time for another try within the lease.
        match timeout(lease * 3 / 10, store.renew(shared.id, time::span(lease))).await {
            Ok(Ok(true)) => {
                shared.engine().renewed(asked_at.mono);
                shared.wake_sends.notify_one();
                wait = lease / 5;
            }
            // The rounds end by themselves, and may be the ones that have just left.
            Ok(Ok(false)) if shared.engine().is_stopping() => {}
            Ok(Ok(false)) => return,
            // The rounds meet the same trouble, and report it.
            Ok(Err(_)) | Err(_) => wait = lease / 20,
        }
    }
}
