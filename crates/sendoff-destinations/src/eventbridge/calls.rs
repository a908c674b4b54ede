//! Limits the rate of calls to a service, and classifies its errors.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use sendoff_core::{Failure, FailureKind};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::aws::failure;

/// The wait after a quota error. Retrying sooner would use up calls that other rules need.
const QUOTA_WAIT: Duration = Duration::from_secs(300);

pub(super) type Outcome<T, E> = Result<T, SdkError<E, HttpResponse>>;

/// Clones share one rate limit.
#[derive(Clone, Debug)]
pub(super) struct RateLimiter {
    /// The name of the service in error messages.
    pub peer: String,
    gap: Duration,
    next: Arc<Mutex<Instant>>,
}

impl RateLimiter {
    pub fn new(peer: String, gap: Duration) -> Self {
        let next = Arc::new(Mutex::new(Instant::now()));
        Self { peer, gap, next }
    }

    pub async fn make<T, E>(&self, call: impl Future<Output = Outcome<T, E>>) -> Result<T, Failure>
    where
        E: Error + ProvideErrorMetadata + 'static,
    {
        self.wait_for_turn().await;
        call.await.map_err(|error| self.failure(&error))
    }

    /// Makes a call, and returns `None` if the rule does not exist.
    pub async fn find<T, E>(
        &self,
        call: impl Future<Output = Outcome<T, E>>,
    ) -> Result<Option<T>, Failure>
    where
        E: Error + ProvideErrorMetadata + 'static,
    {
        self.wait_for_turn().await;
        match call.await {
            Err(error) if error.code() == Some("ResourceNotFoundException") => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.failure(&error)),
        }
    }

    async fn wait_for_turn(&self) {
        let mut next = self.next.lock().await;
        sleep_until(*next).await;
        *next = Instant::now() + self.gap;
    }

    fn failure<E>(&self, error: &SdkError<E, HttpResponse>) -> Failure
    where
        E: Error + ProvideErrorMetadata + 'static,
    {
        let failure = failure::request_failure(&self.peer, error, classify_code);
        match error.code() {
            Some("LimitExceededException" | "ServiceQuotaExceededException") => {
                failure.with_delay(QUOTA_WAIT)
            }
            _ => failure,
        }
    }
}

/// The names on every page. A page can be empty, and still have a token for the next.
pub(super) async fn all_pages<F>(
    peer: &str,
    page: impl Fn(Option<String>) -> F,
) -> Result<Vec<String>, Failure>
where
    F: Future<Output = Result<(Vec<String>, Option<String>), Failure>>,
{
    let (mut names, mut token, mut seen) = (Vec::new(), None, HashSet::new());
    loop {
        let (more, next) = page(token).await?;
        names.extend(more);
        token = next.filter(|next| !next.is_empty());
        match &token {
            None => return Ok(names),
            Some(next) if seen.insert(next.clone()) => {}
            Some(_) => {
                let reason = format!("{peer} lists the same page again; check the endpoint");
                return Err(Failure::unavailable(reason));
            }
        }
    }
}

/// A full quota is not an outage, because updates and deletions must still get through.
pub(super) fn classify_code(code: &str, _: &str) -> Option<(FailureKind, &'static str)> {
    use FailureKind::{Rejected, Unavailable, Unreachable};

    Some(match code {
        "LimitExceeded" => (
            Rejected,
            "the quota of rules is reached, which is 300 by default: raise it, delete schedules, \
             or use the runner eventbridge-scheduler",
        ),
        "ServiceQuotaExceeded" => (
            Rejected,
            "the quota of schedules is reached: raise it, or delete schedules",
        ),
        "AccessDenied" | "NotAuthorized" => (
            Unreachable,
            "allow the actions that Sendoff's manual lists for this runner, and iam:PassRole",
        ),
        "ResourceNotFound" => (
            Unavailable,
            "a rule was deleted meanwhile, or the Scheduler's group must be created",
        ),
        "Validation" => (Rejected, "check the target, the role and the expression"),
        "ConcurrentModification" | "Conflict" => (Rejected, "something else is changing the rule"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn clones_take_turns_and_a_rest_saves_up_no_burst() {
        let calls = RateLimiter::new(String::new(), Duration::from_millis(50));
        tokio::time::sleep(Duration::from_secs(10)).await;
        let start = Instant::now();
        let turn = async |calls: RateLimiter| {
            calls.wait_for_turn().await;
            start.elapsed().as_millis()
        };
        let publish_lock = futures_util::future::join_all((0..3).map(|_| turn(calls.clone())));
        assert_eq!(publish_lock.await, [0, 50, 100]);
    }
}
