//! Decides whether a failed delivery is retried, when, and whether the failure counts towards the
//! message's retry limit.

use sendoff_core::Failure;

use super::backoff::{grace_period, next_attempt};
use super::outage::{self, Blame, FailedAttempt};
use super::{Dispatcher, SendBatch};
use crate::engine::{Notice, Now};
use crate::error::quoted;
use crate::model::{Fields, Filter, Progress};
use crate::time::{self, Micros, SECOND};

pub(super) const CRASHED: &str = "the relay crashed while sending this message";

#[derive(Clone, Copy)]
pub(super) struct RetryDecision {
    /// `None` if the delivery has failed for good.
    pub retry_at: Option<Micros>,
    /// Whether the failure counts towards the retry limit.
    pub is_counted: bool,
    /// The delivery's progress, including this failure.
    pub progress: Progress,
}

impl RetryDecision {
    /// A cancelled send says nothing about the message or the destination. It is due at once.
    pub fn after_cancellation(mut progress: Progress, now: Now) -> Self {
        progress.attempts = progress.attempts.saturating_add(1);
        Self::uncounted(progress, now.wall)
    }

    fn uncounted(progress: Progress, retry_at: Micros) -> Self {
        Self {
            retry_at: Some(retry_at),
            is_counted: false,
            progress,
        }
    }

    fn counted(progress: Progress, retry_at: Option<Micros>) -> Self {
        Self {
            retry_at,
            is_counted: true,
            progress,
        }
    }
}

impl Dispatcher {
    /// Decides what follows a failed attempt at the first delivery of a queue.
    ///
    /// A failure that is the message's fault counts towards its retry limit, and is retried on the
    /// schedule of the retry policy. A failure that is the destination's fault does not count, so
    /// that an outage does not use up the message's retries.
    pub(super) fn decide_retry(
        &mut self,
        batch: &SendBatch,
        hash: i64,
        failure: &Failure,
        jitter: &mut fastrand::Rng,
        now: Now,
    ) -> Option<RetryDecision> {
        let delivery = self.queues.first(hash)?;
        let (policy, limit) = (&self.retry, delivery.loaded.message.max_retries());
        let attempt = FailedAttempt {
            failure,
            hash,
            was_probe: batch.is_probe,
            grace_period: grace_period(policy, limit),
            last_stamp: self.last_stamp,
        };
        let (mut progress, was_failing) = (delivery.progress, self.health.is_failing());
        let blame = self.health.handle_failure(&attempt, &mut progress, now);
        let progress = progress.with_attempt(batch.stamp);

        if blame == Blame::Destination {
            let uncounted_before = (progress.attempts - 1).saturating_sub(progress.retry_count);
            let pause = match (was_failing, self.health.has_accepted_any()) {
                // While the destination is failing, the pauses between its probes set the pace.
                (true, _) => 0,
                // This relay may have started in an outage, and should find that out at once.
                (false, false) => outage::pause(0),
                (false, true) => outage::pause(uncounted_before),
            };
            return Some(RetryDecision::uncounted(progress, now.wall + pause));
        }
        let progress = progress.with_counted_failure(now.wall);
        let retry_after = failure.delay().map(time::span);
        let retry_at = next_attempt(
            policy,
            limit,
            &progress,
            retry_after,
            jitter.f64(),
            now.wall,
        )
        .filter(|_| blame != Blame::Permanent);
        if retry_at.is_none() {
            self.health.probe_soon(now);
        }
        Some(RetryDecision::counted(progress, retry_at))
    }

    /// Returns a failure and a decision if the first delivery of a queue must not be sent, because
    /// it is for another relay, cannot be read, or has crashed relays until its limit was reached.
    pub(super) fn decide_without_sending(
        &self,
        hash: i64,
        notices: &mut Vec<Notice>,
        now: Now,
    ) -> Option<(Failure, RetryDecision)> {
        let delivery = self.queues.first(hash)?;
        let (message, mut progress) = (&delivery.loaded.message, delivery.progress);

        if self.is_unserved(message) {
            let (name, fields) = (&self.config.name, Fields::of(message));
            let own = Filter::of(&self.config.settings);
            let unmet = own.mismatch(&fields).filter(|_| own.matches_types(&fields));
            let reason = format!(
                "no running relay sends the event type {} of the aggregate type {} to {name}{}; start \
                 one that does, or if {name} no longer needs it, run `sendoff destination narrow {name}`",
                quoted(message.event_type()),
                quoted(message.aggregate_type()),
                unmet.map_or(String::new(), |unmet| format!(" when {unmet}")),
            );
            let (failure, destination) = (Failure::unavailable(&reason), self.index);
            notices.push(Notice::UnservedMessage {
                destination,
                reason,
            });
            // The older the message is, the less likely it is that its relay is only restarting.
            let age = now.wall - time::from_system(message.created_at());
            let retry_at = now.wall + (age / 2).clamp(SECOND, outage::LONGEST_PAUSE);
            return Some((failure, RetryDecision::uncounted(progress, retry_at)));
        }
        if let Some(defect) = &delivery.loaded.defect {
            let decision = RetryDecision::counted(progress.with_counted_failure(now.wall), None);
            return Some((Failure::permanent(defect), decision));
        }
        // The crash was counted before the attempt that it interrupted.
        let limit = message.max_retries();
        if progress.suspect
            && next_attempt(&self.retry, limit, &progress, None, 0.0, now.wall).is_none()
        {
            progress.suspect = false;
            return Some((
                Failure::permanent(CRASHED),
                RetryDecision::counted(progress, None),
            ));
        }
        None
    }
}
