//! The arithmetic of a retry policy: how long to wait after a failure, and when to give up.

use crate::RetryPolicy;
use crate::model::Progress;
use crate::settings::Budget;
use crate::time::{self, HOUR, Micros};

/// The largest fraction by which jitter shortens a wait.
const JITTER: f64 = 0.2;
const DEFAULT_ATTEMPTS: u32 = 3;

/// For how long after a message's first failure its errors do not count, unless something shows
/// that they are its own fault. `own_limit` is the message's `max_retries`.
pub(super) fn grace_period(policy: &RetryPolicy, own_limit: Option<u32>) -> Micros {
    match own_limit.map_or(policy.budget, Budget::Failures) {
        Budget::Default => 24 * HOUR,
        Budget::Failures(_) => 0,
        Budget::Time(budget) => time::span(budget),
        Budget::Unlimited => Micros::MAX,
    }
}

/// The time of the next attempt, or `None` if the retry limit has been reached.
///
/// `progress` includes the failure. `retry_after` is a wait that the destination has asked for,
/// and `jitter` is a random number from 0 to 1.
pub(in crate::engine) fn next_attempt(
    policy: &RetryPolicy,
    own_limit: Option<u32>,
    progress: &Progress,
    retry_after: Option<Micros>,
    jitter: f64,
    now: Micros,
) -> Option<Micros> {
    let exponent = f64::from(progress.retry_count.saturating_sub(1));
    let growth = policy.multiplier.powf(exponent).min(1e18);
    let wait = (time::span(policy.initial_backoff) as f64 * growth)
        .min(time::span(policy.max_backoff) as f64);
    let next = now + retry_after.unwrap_or((wait * (1.0 - JITTER * jitter)) as Micros);

    match own_limit.map_or(policy.budget, Budget::Failures) {
        Budget::Unlimited => Some(next),
        Budget::Default => (progress.retry_count < DEFAULT_ATTEMPTS).then_some(next),
        Budget::Failures(limit) => (progress.retry_count < limit).then_some(next),
        Budget::Time(budget) => {
            let end = progress
                .first_failed_at
                .unwrap_or(now)
                .saturating_add(time::span(budget));
            (now < end).then_some(next.min(end))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::time::SECOND;

    fn after(
        policy: &RetryPolicy,
        own_limit: Option<u32>,
        retry_count: u32,
        now: Micros,
    ) -> Option<Micros> {
        let progress = Progress {
            retry_count,
            first_failed_at: Some(0),
            ..Progress::default()
        };
        next_attempt(policy, own_limit, &progress, None, 0.0, now)
    }

    #[test]
    fn the_default_is_three_attempts() {
        let waits = [1, 2, 3].map(|count| after(&RetryPolicy::default(), None, count, 0));
        assert_eq!(waits, [Some(10 * SECOND), Some(60 * SECOND), None]);
    }

    #[test]
    fn waits_grow_to_the_cap_and_never_overflow() {
        let policy = RetryPolicy::default().unlimited();
        let waits = [3, 5, u32::MAX].map(|count| after(&policy, None, count, 0));
        assert_eq!(waits, [Some(360 * SECOND), Some(HOUR), Some(HOUR)]);
        assert_eq!(
            after(&policy.initial_backoff(Duration::ZERO), None, u32::MAX, 7),
            Some(7)
        );
    }

    #[test]
    fn a_messages_own_limit_wins() {
        assert_eq!(
            after(&RetryPolicy::default().unlimited(), Some(1), 1, 0),
            None
        );
        assert!(after(&RetryPolicy::default(), Some(9), 8, 0).is_some());
    }

    #[test]
    fn a_budget_in_time_ends_with_a_last_attempt() {
        let policy = RetryPolicy::default().give_up_after(Duration::from_secs(100));
        assert_eq!(after(&policy, None, 50, 70 * SECOND), Some(100 * SECOND));
        assert_eq!(after(&policy, None, 51, 100 * SECOND), None);
    }

    #[test]
    fn jitter_shortens_only_our_own_wait() {
        let (policy, progress) = (
            RetryPolicy::default(),
            Progress {
                retry_count: 1,
                ..Progress::default()
            },
        );
        assert_eq!(
            next_attempt(&policy, None, &progress, None, 1.0, 0),
            Some(8 * SECOND)
        );
        assert_eq!(
            next_attempt(&policy, None, &progress, Some(HOUR), 1.0, 0),
            Some(HOUR)
        );
    }
}
