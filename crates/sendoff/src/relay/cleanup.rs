//! Applies retention, and writes the statuses that had to wait. The loop runs only on the router's relay.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;
use tracing::warn;

use super::Shared;
use super::log::{ErrorLogThrottle, Reminder};
use crate::backlog::cleanup::{CleanupPass, resume_orphaned_queues};
use crate::error::Result;
use crate::model::{QueueKey, RowId};
use crate::store::{Store, statuses};
use crate::{FailedAction, Status, time};

/// Each message that had to stay puts the next pass off by this much, so that many of them are
/// not read again and again.
const REST_PER_KEPT: Duration = Duration::from_millis(2);
/// Deferred statuses are tried under the relays' lock, so a try that leaves some is followed by
/// this many times its length of rest.
const REST_FACTOR: time::Micros = 4;

pub(super) async fn run(mut store: impl Store, shared: &Shared<'_>) -> Infallible {
    let interval = (shared.setup.settings.lease / 4).min(Duration::from_secs(1));
    let mut cleaner = Cleaner::new(shared);
    let mut error_log = ErrorLogThrottle::new("the clean-up");
    loop {
        sleep(interval).await;
        if shared.engine().is_router() {
            match cleaner.clean(&mut store).await {
                Ok(()) => error_log.clear(),
                Err(error) => drop(error_log.report(&error)),
            }
        }
    }
}

pub(super) struct Cleaner<'a> {
    shared: &'a Shared<'a>,
    next_pass: [time::Micros; 2],
    queues_cursor: Option<QueueKey>,
    next_deferred: time::Micros,
    deferred_cursor: Option<RowId>,
    deferrals: Reminder,
    refusals: Reminder,
}

impl<'a> Cleaner<'a> {
    pub fn new(shared: &'a Shared<'a>) -> Self {
        Self {
            shared,
            next_pass: [0; 2],
            queues_cursor: None,
            next_deferred: 0,
            deferred_cursor: None,
            deferrals: Reminder::default(),
            refusals: Reminder::default(),
        }
    }

    pub async fn clean_all(mut self, store: &mut impl Store) -> Result<()> {
        loop {
            self.clean(store).await?;
            if self.queues_cursor.is_none() {
                return Ok(());
            }
        }
    }

    /// Applies retention, and looks at one page of the lines. A step that keeps failing, say for
    /// want of a right on the archive, does not keep the others from running.
    async fn clean(&mut self, store: &mut impl Store) -> Result<()> {
        let mut outcome = self.write_deferred(store).await;
        let settings = &self.shared.setup.settings;
        let retention = &settings.retention;
        let archives = retention.failed_action == FailedAction::Archive;
        let kinds = [
            (Status::Completed, retention.completed, false),
            (Status::Failed, retention.failed, archives),
        ];
        for ((status, kept_for, archives), next_pass) in kinds.into_iter().zip(&mut self.next_pass)
        {
            let now = self.shared.now();
            let Some(kept_for) = kept_for.filter(|_| *next_pass <= now.mono) else {
                continue;
            };
            let mut pass = CleanupPass::new(
                status,
                now.wall - time::span(kept_for),
                archives.then_some(now.wall),
            );
            outcome = outcome.and(pass.finish(store).await);
            *next_pass = self.shared.now().mono + time::span(REST_PER_KEPT) * pass.kept as i64;
            if let Some(error) = pass.refusal {
                *next_pass += time::span(settings.lease);
                if self.refusals.is_due() {
                    warn!(
                        error,
                        "the clean-up leaves a row in place, and goes on with the others"
                    );
                }
            }
        }
        let woken = resume_orphaned_queues(store, self.queues_cursor, self.shared.now().wall).await;
        let outcome = outcome.and(woken.map(|cursor| self.queues_cursor = cursor));
        outcome.and(store.forget_deleted().await)
    }

    async fn write_deferred(&mut self, store: &mut impl Store) -> Result<()> {
        let started = self.shared.now();
        if started.mono < self.next_deferred {
            return Ok(());
        }
        let tried = statuses::write_deferred(store, self.deferred_cursor, started.wall).await?;
        self.deferred_cursor = tried.0;
        if let Some(left) = tried.1 {
            let now = self.shared.now().mono;
            self.next_deferred = now + REST_FACTOR * (now - started.mono);
            if self.deferrals.is_due() {
                warn!(
                    error = left.describe(),
                    "a status waits in a side table until its row can be updated; delivery goes on"
                );
            }
        }
        Ok(())
    }
}
