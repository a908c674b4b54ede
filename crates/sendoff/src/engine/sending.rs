//! Starts sends, and turns their results into changes.

use std::sync::Arc;

use sendoff_core::Failure;

use super::backoff::next_attempt;
use super::dispatcher::Batch;
use super::health::{self, Charge, Verdict};
use super::{Engine, Notice, Now};
use crate::OnFailure;
use crate::model::{Change, Outcome, Progress};
use crate::time::{self, Micros};

const DIED: &str = "the relay died while sending this message";

/// The one careful send that a relay makes at a time.
#[derive(Default)]
pub(super) enum Solo {
    #[default]
    None,
    /// Waits for this write, which records its attempt.
    Recording(Batch, u64),
    /// At the destination of this index.
    InFlight(usize),
}

impl Solo {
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
            Solo::Recording(batch, write) if self.journal.is_confirmed(write) => {
                self.solo = Solo::InFlight(batch.destination);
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
            let (hash, _) = self.next_line(index).filter(|&(_, at)| at <= now.mono)?;
            if !self.give_up_unsent(index, hash, now) {
                let batch = self.dispatchers[index].start_batch(index, hash, now);
                if !batch.careful {
                    return Some(batch);
                }
                self.record_first(batch, hash, now);
            }
        }
    }

    fn next_line(&self, index: usize) -> Option<(i64, Micros)> {
        let dispatcher = &self.dispatchers[index];
        let (hash, at) = dispatcher.next_line().filter(|_| !self.is_stopping())?;
        let solo = self.solo.destination();
        let can_go_alone = solo.is_none() && dispatcher.in_flight.is_empty();
        (solo != Some(index) && (can_go_alone || !dispatcher.needs_care(hash)))
            .then_some((hash, at))
    }

    /// When [`Self::next_batch`] will have something, if time alone can bring that about.
    pub fn next_batch_at(&self, now: Now) -> Option<Micros> {
        let times = (0..self.dispatchers.len()).filter_map(|index| self.next_line(index));
        times
            .map(|(_, at)| at)
            .min()
            .filter(|_| now.mono < self.lease_end)
    }

    /// Fails a line's first item if it is unfit to send, or has killed too many relays.
    fn give_up_unsent(&mut self, index: usize, hash: i64, now: Now) -> bool {
        let dispatcher = &mut self.dispatchers[index];
        let Some(item) = dispatcher.lines.first(hash) else {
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
        dispatcher.lines.start(hash);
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
        if let Some(item) = self.dispatchers[index].lines.first(hash) {
            let (aggregate, message) = (item.letter.aggregate, item.letter.key);
            let progress = Progress {
                suspect: true,
                ..charged(attempted(item.progress, &batch), now)
            };
            self.store_aggregate(aggregate);
            self.journal.push(Change::Attempt {
                line: self.dispatchers[index].key(hash),
                message,
                outcome: Outcome::Starting,
                progress,
                error: Some(DIED.into()),
            });
        }
        self.turn = (index + 1) % self.dispatchers.len();
        self.solo = Solo::Recording(batch, self.journal.next_write());
    }

    /// Takes a batch's results, one for each of its deliveries.
    pub fn finish(&mut self, batch: &Batch, results: &[Result<(), Failure>], now: Now) {
        let index = batch.destination;
        let outage = |engine: &Self| engine.dispatchers[index].health.outage().map(str::to_owned);
        let was_out = outage(self).is_some();
        self.dispatchers[index].in_flight.remove(&batch.stamp);
        if batch.careful {
            self.solo = Solo::None;
        }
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
        let dispatcher = &mut self.dispatchers[index];
        for &hash in batch
            .hashes
            .iter()
            .filter(|&&hash| !dispatcher.active.contains(hash))
        {
            dispatcher.lines.unload(hash);
        }
    }

    fn accepted(&mut self, batch: &Batch, hash: i64, now: Now) {
        let dispatcher = &mut self.dispatchers[batch.destination];
        dispatcher.health.succeeded(batch.stamp, now);
        let line = dispatcher.key(hash);
        match dispatcher.lines.pop(hash) {
            Some((item, true)) => self.journal.push(Change::Attempt {
                line,
                message: item.letter.key,
                outcome: Outcome::Delivered,
                progress: attempted(item.progress, batch),
                error: None,
            }),
            Some((item, false)) => {
                self.ledger
                    .accept(item.letter.aggregate, item.ticket, line, &mut self.journal)
            }
            None => {}
        }
    }

    fn failed(&mut self, batch: &Batch, hash: i64, failure: &Failure, now: Now) {
        let index = batch.destination;
        let dispatcher = &mut self.dispatchers[index];
        let Some(item) = dispatcher.lines.first(hash) else {
            return;
        };
        let (letter, was_down) = (item.letter.clone(), dispatcher.health.is_down());
        let verdict = dispatcher
            .health
            .judge(failure, hash, &item.progress, batch.probe, now);
        let mut progress = attempted(item.progress, batch);

        let next = if verdict == Verdict::Excuse {
            progress.blamed = false;
            // While the destination is down its own pauses set the pace.
            let excused_before = progress.attempts.saturating_sub(progress.retry_count + 1);
            Some(
                now.wall
                    + if was_down {
                        0
                    } else {
                        health::pause(excused_before)
                    },
            )
        } else {
            progress = charged(progress, now);
            let (limit, asked) = (
                letter.message.max_retries(),
                failure.delay().map(time::span),
            );
            next_attempt(
                &dispatcher.retry,
                limit,
                &progress,
                asked,
                self.random.f64(),
                now.wall,
            )
            .filter(|_| verdict != Verdict::GiveUp)
        };
        if let Verdict::ChargeForNow { blamed } = verdict {
            progress.blamed = blamed;
        }
        let outcome = self.conclude(
            index,
            hash,
            progress,
            next,
            failure,
            verdict != Verdict::Excuse,
        );

        let dispatcher = &mut self.dispatchers[index];
        match verdict {
            Verdict::GiveUp | Verdict::Charge => dispatcher.health.uphold(letter.key),
            Verdict::ChargeForNow { .. } if dispatcher.active.contains(hash) => {
                dispatcher.health.remember(Charge {
                    hash,
                    aggregate: letter.aggregate,
                    message: letter.key,
                    released: outcome == Outcome::Release,
                })
            }
            Verdict::ChargeForNow { .. } | Verdict::Excuse => {}
        }
        for charge in self.dispatchers[index].health.take_refunds() {
            self.refund(index, &charge);
        }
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
    ) -> Outcome {
        let settings = &self.dispatchers[index].plan.settings;
        let outcome = match next {
            Some(at) => Outcome::RetryAt(at),
            None if settings.ordered && settings.on_failure == OnFailure::Hold => Outcome::Hold,
            None => Outcome::Release,
        };
        if let Some(item) = self.dispatchers[index].lines.first(hash) {
            self.store_aggregate(item.letter.aggregate);
        }
        let dispatcher = &mut self.dispatchers[index];
        let Some((item, _)) = dispatcher.lines.pop(hash) else {
            return outcome;
        };
        if outcome != Outcome::Release {
            dispatcher.lines.unload(hash);
        }
        self.journal.push(Change::Attempt {
            line: dispatcher.key(hash),
            message: item.letter.key,
            outcome,
            progress,
            error: Some(failure.to_string()),
        });
        if is_charged {
            self.notices.push(Notice::Charged {
                destination: Some(index),
                message: item.letter.message,
                retry_count: progress.retry_count,
                next_attempt: next,
                reason: failure.reason().to_owned(),
            });
        }
        outcome
    }

    fn refund(&mut self, index: usize, charge: &Charge) {
        self.store_aggregate(charge.aggregate);
        let dispatcher = &mut self.dispatchers[index];
        let loaded = dispatcher.lines.first_mut(charge.hash);
        if let Some(item) = loaded.filter(|item| item.letter.key == charge.message) {
            item.progress.refund();
        }
        self.journal.push(Change::Refund {
            line: dispatcher.key(charge.hash),
            message: charge.message,
            released: charge.released,
        });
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
