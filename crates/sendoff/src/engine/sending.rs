//! Starts sends, and turns their results into changes.

use std::sync::Arc;

use sendoff_core::Failure;

use super::backoff::{next_attempt, patience};
use super::dispatcher::Batch;
use super::health::{self, Attempt, Verdict};
use super::{Engine, Notice, Now};
use crate::OnFailure;
use crate::error::quoted;
use crate::model::{Change, Outcome, Progress};
use crate::time::{self, Micros, SECOND};

const DIED: &str = "the relay died while sending this message";
const CANCELLED: &str = "the send was cancelled, because the relay could not renew its lease";

/// The one careful send that a relay makes at a time.
#[derive(Default)]
pub(super) enum IsolatedSend {
    #[default]
    None,
    /// Waits for this write, which records its attempt.
    Recording(Batch, u64),
    /// At the destination of this index.
    InFlight(usize),
}

impl IsolatedSend {
    fn destination(&self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Recording(batch, _) => Some(batch.destination),
            Self::InFlight(index) => Some(*index),
        }
    }
}

impl Engine {
    /// The next batch to send, if one may start now.
    pub fn next_batch(&mut self, now: Now) -> Option<Batch> {
        if now.mono >= self.lease_end {
            return None;
        }
        match std::mem::take(&mut self.solo) {
            IsolatedSend::Recording(batch, write) if self.write_buffer.is_confirmed(write) => {
                self.solo = IsolatedSend::InFlight(batch.destination);
                return Some(batch);
            }
            other => self.solo = other,
        }
        // Taking turns keeps one destination from having all the careful sends.
        let (first, count) = (self.turn, self.dispatchers.len());
        (0..count).find_map(|step| self.next_batch_of((first + step) % count, now))
    }

    fn next_batch_of(&mut self, index: usize, now: Now) -> Option<Batch> {
        loop {
            let (hash, _) = self.next_queue(index).filter(|&(_, at)| at <= now.mono)?;
            if !self.put_off_unserved(index, hash, now) && !self.give_up_unsent(index, hash, now) {
                let batch = self.dispatchers[index].start_batch(index, hash, now);
                if !batch.careful {
                    return Some(batch);
                }
                self.record_first(batch, hash, now);
            }
        }
    }

    fn next_queue(&self, index: usize) -> Option<(i64, Micros)> {
        let dispatcher = &self.dispatchers[index];
        let (hash, at) = dispatcher.next_queue().filter(|_| !self.is_stopping())?;
        let solo = self.solo.destination();
        let can_go_alone = solo.is_none() && dispatcher.in_flight.is_empty();
        (solo != Some(index) && (can_go_alone || !dispatcher.needs_care(hash)))
            .then_some((hash, at))
    }

    /// When [`Self::next_batch`] will have something, if time alone can bring that about.
    pub fn next_batch_at(&self, now: Now) -> Option<Micros> {
        let times = (0..self.dispatchers.len()).filter_map(|index| self.next_queue(index));
        times
            .map(|(_, at)| at)
            .min()
            .filter(|_| now.mono < self.lease_end)
    }

    /// Makes a line wait if no relay's filter takes its first item here. The older that is, the
    /// less likely it is that such a relay is only restarting.
    fn put_off_unserved(&mut self, index: usize, hash: i64, now: Now) -> bool {
        let dispatcher = &mut self.dispatchers[index];
        let first = dispatcher.queues.first(hash);
        let Some(item) = first.filter(|item| dispatcher.is_unserved(&item.letter.message)) else {
            return false;
        };
        let (message, progress) = (&item.letter.message, item.progress);
        let reason = format!(
            "no running relay takes the event type {} of the aggregate type {} for {name}; start \
             one that does, or if it is no longer wanted there, run `sendoff destination narrow {name}`",
            quoted(message.event_type()),
            quoted(message.aggregate_type()),
            name = dispatcher.config.name,
        );
        let age = now.wall - time::from_system(message.created_at());
        let next = now.wall + (age / 2).clamp(SECOND, health::LONGEST_PAUSE);
        dispatcher.queues.start(hash);
        let failure = Failure::unavailable(&reason);
        self.conclude(index, hash, progress, Some(next), &failure, false);
        self.notices.push(Notice::UnservedMessage {
            destination: index,
            reason,
        });
        true
    }

    /// Fails a line's first item if it is unfit to send, or has killed too many relays.
    fn give_up_unsent(&mut self, index: usize, hash: i64, now: Now) -> bool {
        let dispatcher = &mut self.dispatchers[index];
        let Some(item) = dispatcher.queues.first(hash) else {
            return false;
        };
        let (limit, before) = (item.letter.message.max_retries(), item.progress);
        let (reason, progress) = if let Some(defect) = &item.letter.defect {
            (defect.clone(), charged(before, now))
        } else if before.suspect
            && next_attempt(&dispatcher.retry, limit, &before, None, 0.0, now.wall).is_none()
        {
            (
                Arc::from(DIED),
                Progress {
                    suspect: false,
                    ..before
                },
            )
        } else {
            return false;
        };
        dispatcher.queues.start(hash);
        self.conclude(
            index,
            hash,
            progress,
            None,
            &Failure::permanent(reason),
            true,
        );
        true
    }

    fn record_first(&mut self, batch: Batch, hash: i64, now: Now) {
        let index = batch.destination;
        if let Some(item) = self.dispatchers[index].queues.first(hash) {
            let (aggregate, message) = (item.letter.aggregate, item.letter.key);
            let progress = Progress {
                suspect: true,
                ..charged(attempted(item.progress, &batch), now)
            };
            self.store_aggregate(aggregate);
            self.write_buffer.push(Change::Attempt {
                queue: self.dispatchers[index].key(hash),
                message,
                outcome: Outcome::Starting,
                progress,
                error: Some(DIED.into()),
            });
        }
        self.turn = (index + 1) % self.dispatchers.len();
        self.solo = IsolatedSend::Recording(batch, self.write_buffer.next_write());
    }

    /// Takes a batch's results, one for each of its deliveries.
    pub fn finish(&mut self, batch: &Batch, results: &[Result<(), Failure>], now: Now) {
        let index = batch.destination;
        let outage = |engine: &Self| engine.dispatchers[index].health.outage().map(str::to_owned);
        let was_out = outage(self).is_some();
        // Successes go last, because they show that the destination is up whatever else failed.
        for (&hash, result) in batch.hashes.iter().zip(results) {
            if let Err(failure) = result {
                self.failed(batch, hash, failure, now);
            }
        }
        for (&hash, _) in batch
            .hashes
            .iter()
            .zip(results)
            .filter(|(_, result)| result.is_ok())
        {
            self.accepted(batch, hash, now);
        }

        match outage(self) {
            Some(reason) if !was_out => {
                self.notices.push(Notice::Down {
                    destination: index,
                    reason,
                });
                self.unload(index, |_| true);
            }
            None if was_out => self.notices.push(Notice::Up { destination: index }),
            _ => {}
        }
        self.end_batch(batch);
    }

    /// Takes back a batch that was cancelled. That says nothing of it, or of its destination.
    pub fn cancel(&mut self, batch: &Batch, now: Now) {
        let (index, failure) = (batch.destination, Failure::unavailable(CANCELLED));
        for &hash in &batch.hashes {
            if let Some(item) = self.dispatchers[index].queues.first(hash) {
                let progress = Progress {
                    attempts: item.progress.attempts.saturating_add(1),
                    ..item.progress
                };
                self.conclude(index, hash, progress, Some(now.wall), &failure, false);
            }
        }
        self.end_batch(batch);
    }

    fn end_batch(&mut self, batch: &Batch) {
        if batch.careful {
            self.solo = IsolatedSend::None;
        }
        let dispatcher = &mut self.dispatchers[batch.destination];
        dispatcher.in_flight.remove(&batch.stamp);
        for &hash in batch
            .hashes
            .iter()
            .filter(|&&hash| !dispatcher.active.contains(hash))
        {
            dispatcher.queues.unload(hash);
        }
    }

    fn accepted(&mut self, batch: &Batch, hash: i64, now: Now) {
        let dispatcher = &mut self.dispatchers[batch.destination];
        let queue = dispatcher.key(hash);
        let Some((item, is_stored)) = dispatcher.queues.pop(hash) else {
            return;
        };
        dispatcher
            .health
            .succeeded(batch.stamp, &item.progress, now);
        if is_stored {
            self.write_buffer.push(Change::Attempt {
                queue,
                message: item.letter.key,
                outcome: Outcome::Delivered,
                progress: attempted(item.progress, batch),
                error: None,
            });
        } else {
            let aggregate = item.letter.aggregate;
            (self.ledger).accept(aggregate, item.ticket, queue, &mut self.write_buffer);
        }
    }

    fn failed(&mut self, batch: &Batch, hash: i64, failure: &Failure, now: Now) {
        let index = batch.destination;
        let dispatcher = &mut self.dispatchers[index];
        let Some(item) = dispatcher.queues.first(hash) else {
            return;
        };
        let (policy, limit) = (&dispatcher.retry, item.letter.message.max_retries());
        let attempt = Attempt {
            failure,
            hash,
            was_probe: batch.probe,
            patience: patience(policy, limit),
        };
        let (mut progress, was_down) = (item.progress, dispatcher.health.is_down());
        let verdict = dispatcher.health.judge(&attempt, &mut progress, now);
        progress = attempted(progress, batch);

        let next = match verdict {
            // While the destination is down its own pauses set the pace.
            Verdict::Excuse if was_down => Some(now.wall),
            Verdict::Excuse => {
                let excused_before = (progress.attempts - 1).saturating_sub(progress.retry_count);
                Some(now.wall + health::pause(excused_before))
            }
            Verdict::Count | Verdict::GiveUp => {
                progress = charged(progress, now);
                let (asked, random) = (failure.delay().map(time::span), self.random.f64());
                next_attempt(policy, limit, &progress, asked, random, now.wall)
                    .filter(|_| verdict == Verdict::Count)
            }
        };
        if next.is_none() {
            dispatcher.health.hasten(now);
        }
        let is_charged = verdict != Verdict::Excuse;
        self.conclude(index, hash, progress, next, failure, is_charged);
    }

    /// Records a failure of a line's item in flight, which is retried at `next` or given up.
    fn conclude(
        &mut self,
        index: usize,
        hash: i64,
        progress: Progress,
        next: Option<Micros>,
        failure: &Failure,
        is_charged: bool,
    ) {
        let settings = &self.dispatchers[index].config.settings;
        let outcome = match next {
            Some(at) => Outcome::RetryAt(at),
            None if settings.ordered && settings.on_failure == OnFailure::Hold => Outcome::Hold,
            None => Outcome::Release,
        };
        if let Some(item) = self.dispatchers[index].queues.first(hash) {
            self.store_aggregate(item.letter.aggregate);
        }
        let dispatcher = &mut self.dispatchers[index];
        let Some((item, _)) = dispatcher.queues.pop(hash) else {
            return;
        };
        dispatcher.last_retry = dispatcher.last_retry.max(next.unwrap_or(Micros::MIN));
        if outcome != Outcome::Release {
            dispatcher.queues.unload(hash);
        }
        self.write_buffer.push(Change::Attempt {
            queue: dispatcher.key(hash),
            message: item.letter.key,
            outcome,
            progress,
            error: Some(failure.to_string()),
        });
        if is_charged {
            self.notices.push(Notice::FailureCounted {
                destination: Some(index),
                message: item.letter.message,
                retry_count: progress.retry_count,
                next_attempt: next,
                reason: failure.reason().to_owned(),
            });
        }
    }
}

fn attempted(before: Progress, batch: &Batch) -> Progress {
    Progress {
        attempts: before.attempts.saturating_add(1),
        tried_at: Some(batch.stamp),
        suspect: false,
        ..before
    }
}

fn charged(before: Progress, now: Now) -> Progress {
    Progress {
        retry_count: before.retry_count.saturating_add(1),
        first_failed_at: before.first_failed_at.or(Some(now.wall)),
        ..before
    }
}
