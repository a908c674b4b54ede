//! Calls a destination, and returns one result for each delivery even if the call panics, times
//! out, or returns the wrong number of results.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sendoff_core::{Delivery, Destination, Failure, FailureKind, TimeoutCause};

/// A [`Destination`] with its type erased.
pub(crate) trait Sender: Send + Sync {
    fn max_batch(&self) -> usize;
    fn send<'a>(
        &'a self,
        batch: &'a [Delivery],
        timeout: Duration,
    ) -> BoxFuture<'a, Vec<Result<(), Failure>>>;
}

impl<D: Destination> Sender for D {
    fn max_batch(&self) -> usize {
        Destination::max_batch(self)
    }

    fn send<'a>(
        &'a self,
        batch: &'a [Delivery],
        timeout: Duration,
    ) -> BoxFuture<'a, Vec<Result<(), Failure>>> {
        async move {
            // The call is inside the block, so that a panic before its first await is caught too.
            let call = AssertUnwindSafe(async { Destination::send(self, batch).await });
            // After a timeout, the batch's `TimeoutCause` reports whether the call was still
            // connecting. That can depend on what the call holds, so the call outlives the timeout.
            let mut call = pin!(call.catch_unwind());
            let error = |reason: String| Failure::new(FailureKind::Error, reason);
            let failure = match tokio::time::timeout(timeout, &mut call).await {
                Ok(Ok(results)) if results.len() == batch.len() => return results,
                Ok(Ok(results)) => error(format!(
                    "the destination returned {} results for {} messages",
                    results.len(),
                    batch.len()
                )),
                Ok(Err(panic)) => error(format!("panicked: {}", panic_text(&*panic))),
                Err(_) => {
                    let cause = batch.first().and_then(Delivery::timeout_cause);
                    cause.and_then(TimeoutCause::get).unwrap_or_else(|| {
                        error(format!("no answer within the timeout of {timeout:?}"))
                    })
                }
            };
            vec![Err(failure); batch.len()]
        }
        .boxed()
    }
}

fn panic_text(panic: &dyn Any) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic
        .downcast_ref::<&str>()
        .copied()
        .or_else(owned)
        .unwrap_or("no text")
}
