//! Reads the database's log into the window while the relay is the router, and keeps the checkpoint
//! moving when no message does.
//!
//! Nothing here resumes a stream that has broken. What it had read may never have committed on the
//! server that answers next, so the relay ends its lease, and starts again from what is stored.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};
use tracing::info;

use super::Shared;
use super::log::ErrorLogThrottle;
use crate::error::{Error, ErrorKind, Result};
use crate::model::log::{LogEvent, Origin};
use crate::store::log::{Window, server_changed};
use crate::store::{LogStream, Store};

/// How often a relay looks whether it has become the router, and a stopping one whether its window is empty.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// The longest time between two checkpoints.
const LONGEST_CYCLE: Duration = Duration::from_secs(2);
/// Both servers send heartbeats far more often than this.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// A PostgreSQL server that is shutting down refuses statements, and waits for its log's readers to
/// leave. So the log is closed after this many statements in a row have failed.
const FAILURES_BEFORE_CLOSING: u32 = 3;

/// Returns why the relay must end its lease. `is_starting` is true for its first lease.
pub(super) async fn run(mut store: impl Store, shared: &Shared<'_>, is_starting: bool) -> Error {
    if !shared.config.table.reads_log() {
        return std::future::pending().await;
    }
    let mut error_log = ErrorLogThrottle::new("the reader of the log");
    let stream = loop {
        while !shared.engine().membership().is_router() {
            sleep(CHECK_INTERVAL).await;
        }
        match open(&mut store, shared).await {
            Ok(stream) => break stream,
            Err(error) if is_fatal(&error, is_starting) => return error,
            Err(error) => {
                shared.config.monitor.round_failed(&error);
                store.close().await;
                sleep(error_log.report(&error)).await;
            }
        }
    };
    let mut store_overdue = pin!(store_overdue(shared));
    let error = tokio::select! {
        biased;
        never = &mut store_overdue => match never {},
        Err(error) = follow_head(store, shared) => error,
        Err(error) = read(stream, shared) => error,
    };
    // Whatever makes the rest readable, such as other settings, may not suit what came before.
    if error.kind() == ErrorKind::UnreadableLog {
        let emptied = async {
            while shared.window.with(|it| it.rows().next().is_some()) == Some(true) {
                sleep(CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            never = store_overdue => match never {},
            _ = timeout(2 * shared.config.settings.lease, emptied) => {}
        }
    }
    error
}

/// Whether the relay must stop, rather than read the log again.
pub(super) fn is_fatal(error: &Error, is_starting: bool) -> bool {
    match error.kind() {
        ErrorKind::UnreadableLog => true,
        // At the start this is a mistake in the set-up. Later, someone may be about to fix it.
        ErrorKind::AccessDenied | ErrorKind::Settings => is_starting,
        _ => false,
    }
}

fn cycle(shared: &Shared<'_>) -> Duration {
    (shared.config.settings.lease / 5).min(LONGEST_CYCLE)
}

/// How long a message may stay in the window.
fn patience(shared: &Shared<'_>) -> Duration {
    cycle(shared) * 3 / 2
}

async fn open<S: Store>(store: &mut S, shared: &Shared<'_>) -> Result<S::Stream> {
    // Under the lock, no proxy sends the read to a replica.
    store.begin().await?;
    store.lock().await?;
    let (checkpoint, server) = store.checkpoint().await?;
    store.commit().await?;
    let (stream, read_from) = store.open_log(&checkpoint.start).await?;
    if read_from != server {
        return Err(server_changed());
    }
    info!(position = %checkpoint.start, "reading the database's log");
    (shared.window).open(Window::new(checkpoint, server, patience(shared)));
    Ok(stream)
}

async fn read(mut stream: impl LogStream, shared: &Shared<'_>) -> Result<Infallible> {
    let mut ticks = interval(cycle(shared));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut heard_at, mut most_bytes) = (Instant::now(), 0);
    loop {
        let has_room = shared.window.with(|it| it.has_room(most_bytes)) == Some(true);
        tokio::select! {
            biased;
            _ = ticks.tick() => {
                most_bytes = shared.config.memory.window_bytes();
                let confirmed = shared.window.with(|it| it.confirmed().cloned()).flatten();
                stream.confirm(confirmed.as_ref()).await?;
                if !has_room {
                    heard_at = Instant::now();
                } else if heard_at.elapsed() > LONGEST_SILENCE {
                    let text = format!("the database has sent nothing of its log for {LONGEST_SILENCE:?}");
                    return Err(Error::new(ErrorKind::Unreachable, text));
                }
            }
            () = shared.window.has_shrunk.notified(), if !has_room => {}
            event = stream.next(), if has_room => {
                heard_at = Instant::now();
                handle(event?, shared)?;
            }
        }
    }
}

fn handle(event: LogEvent, shared: &Shared<'_>) -> Result<()> {
    let handle = |window: &mut Window| {
        let had_rows = window.rows().next().is_some();
        let is_insert = matches!(event, LogEvent::Insert(..));
        match event {
            LogEvent::Insert(origin, _) if window.is_done(&origin) => {}
            LogEvent::Insert(origin, Ok(message)) => window.add(origin, message),
            LogEvent::Insert(origin, Err(cause)) => return Err(unreadable(&origin, &cause)),
            LogEvent::ClusterChanged => window.handle_cluster_change(),
            LogEvent::Reached(position, at) => window.handle_reached(position, at),
            LogEvent::Other => {}
        }
        Ok((is_insert || !had_rows) && window.rows().next().is_some())
    };
    if shared.window.with(handle).transpose()? == Some(true) {
        shared.engine().handle_wake_up();
        shared.wake_rounds.notify_one();
    }
    Ok(())
}

fn unreadable(origin: &Origin, cause: &str) -> Error {
    let id = &origin.transaction.id;
    let text = format!(
        "cannot read a message of the transaction {id} from the database's log: {cause}. If that \
         cannot be corrected, give the message up with `sendoff log skip {id}`, and insert it again"
    );
    Error::new(ErrorKind::UnreadableLog, text)
}

/// Has the messages stored that have waited too long, so that no destination holds the log back.
async fn store_overdue(shared: &Shared<'_>) -> Infallible {
    loop {
        if shared.window.with(|it| it.overdue().next().is_some()) == Some(true) {
            request_write(shared);
            sleep(CHECK_INTERVAL).await;
        } else {
            sleep(patience(shared) / 8).await;
        }
    }
}

/// Asks where the log ends, which shows how far the reader is behind. It also has a checkpoint
/// written if no message has caused one, or an idle outbox would keep a busy server's whole log.
async fn follow_head(mut store: impl Store, shared: &Shared<'_>) -> Result<Infallible> {
    let (mut failures, mut checkpoints) = (0, 0);
    loop {
        let start = shared.window.with(|it| it.stored_start().clone());
        let start = start.ok_or_else(server_changed)?;
        match store.log_head(&start).await {
            Ok(head) if shared.window.with(|it| it.server == head.server) != Some(true) => {
                return Err(server_changed());
            }
            Ok(head) => {
                failures = 0;
                shared.window.with(|it| it.handle_head(head, start));
            }
            Err(error) => {
                failures += 1;
                if failures == FAILURES_BEFORE_CLOSING || is_fatal(&error, false) {
                    return Err(error);
                }
            }
        }
        sleep(cycle(shared) / 4).await;
        let is_stale = shared.window.with(|window| {
            // Someone may have made a stored message `PENDING` by hand.
            window.may_have_stored_pending = true;
            window.checkpoints == checkpoints
        });
        if is_stale == Some(true) {
            request_write(shared);
        }
        sleep(cycle(shared) * 3 / 4).await;
        checkpoints = shared.window.with(|it| it.checkpoints).unwrap_or(0);
    }
}

fn request_write(shared: &Shared<'_>) {
    shared.engine().request_write();
    shared.wake_rounds.notify_one();
}
