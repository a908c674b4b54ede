//! `[retry]` and `[destinations.NAME.retry]`

use sendoff::RetryPolicy;

use super::section::Section;
use super::values::{duration, number, or_keyword, whole_number};

/// Overrides `base` key by key.
pub fn read(retry: &mut Section, base: RetryPolicy) -> RetryPolicy {
    let mut p = match retry.get("max_retries", or_keyword("unlimited", whole_number)) {
        Some(Some(count)) => base.max_retries(count),
        Some(None) => base.unlimited(),
        None => base,
    };
    // This comes after `max_retries`, because it replaces that limit.
    p = retry.apply(p, "give_up_after", duration, RetryPolicy::give_up_after);
    if retry.has("give_up_after") {
        retry.has_no_effect("max_retries", "beside give_up_after");
    }
    p = retry.apply(p, "initial_backoff", duration, RetryPolicy::initial_backoff);
    p = retry.apply(p, "multiplier", number, RetryPolicy::multiplier);
    p = retry.apply(p, "max_backoff", duration, RetryPolicy::max_backoff);

    // A bad value inherited from `base` has already been reported where it was set.
    let mut problems = p.problems();
    problems.retain(|problem| retry.has(problem.key()));
    retry.refuse_all(problems);
    p
}
