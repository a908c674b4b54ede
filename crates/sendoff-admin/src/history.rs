//! The last half hour of samples, for the charts. It is kept in memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sendoff::operations::Sample;
use tokio::time::{Instant, sleep, sleep_until};

use crate::outboxes::Outbox;
use crate::sampler::{GLANCE, Sampler};

const LENGTH: Duration = Duration::from_secs(30 * 60);

/// The time between samples, at least and at most.
const SHORTEST: Duration = Duration::from_secs(5);
const LONGEST: Duration = Duration::from_secs(60);

/// Between those, sampling keeps one connection busy for one part in so many of the time.
const THRIFT: u32 = 50;

/// The time between samples while nothing happens and nobody looks.
const IDLE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct History(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    samples: VecDeque<(Instant, Sample)>,
    viewed_at: Option<Instant>,
}

impl History {
    /// The samples, oldest first. Asking keeps them coming.
    pub fn view(&self) -> Vec<Sample> {
        let mut kept = self.kept();
        kept.viewed_at = Some(Instant::now());
        let samples = kept.samples.iter();
        samples.map(|(_, sample)| sample.clone()).collect()
    }

    fn is_viewed(&self) -> bool {
        let viewed_at = self.kept().viewed_at;
        viewed_at.is_some_and(|at| at.elapsed() < LENGTH)
    }

    /// Drops what is too old.
    fn kept(&self) -> MutexGuard<'_, Kept> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let old = (kept.samples).partition_point(|(at, _)| at.elapsed() > LENGTH);
        kept.samples.drain(..old);
        kept
    }
}

/// The routing relay always samples, so that the charts have a past when someone comes to look.
/// Any other process samples only for a viewer, so that replicas add no load.
pub(crate) async fn keep(outbox: Arc<Outbox>) {
    let (mut sampler, mut last) = (Sampler::new(&outbox), None::<Instant>);
    loop {
        let is_needed = || outbox.is_routing() || outbox.history.is_viewed();
        sampler.wait_until(is_needed).await;
        let started = Instant::now();
        let since_last = last.replace(started).map(|last| started - last);
        let window = since_last.filter(|window| *window < 2 * LONGEST);
        let is_busy = match sampler.take(window.unwrap_or(SHORTEST)).await {
            Ok(sample) => {
                let is_busy = sample.backlog + sample.completed + sample.failed > 0;
                outbox.history.kept().samples.push_back((started, sample));
                is_busy
            }
            // The relay's log and the other routes tell of the database's trouble.
            Err(error) => {
                tracing::debug!(%error, table = outbox.table(), "cannot take a sample, so the charts will have a gap");
                false
            }
        };
        sleep_until(started + (started.elapsed() * THRIFT).clamp(SHORTEST, LONGEST)).await;
        while !is_busy && !outbox.history.is_viewed() && started.elapsed() < IDLE {
            sleep(GLANCE).await;
        }
    }
}
