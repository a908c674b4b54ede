//! Calls a destination, and gets one result for each message whatever it does.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sendoff_core::{Delivery, Destination, Failure, FailureKind};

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
            // Inside the block, so that a panic before the first await is caught too.
            let call =
                AssertUnwindSafe(async { Destination::send(self, batch).await }).catch_unwind();
            let reason = match tokio::time::timeout(timeout, call).await {
                Ok(Ok(results)) if results.len() == batch.len() => return results,
                Ok(Ok(results)) => format!(
                    "the destination gave {} results for {} messages",
                    results.len(),
                    batch.len()
                ),
                Ok(Err(panic)) => format!("panicked: {}", panic_text(&*panic)),
                Err(_) => format!("no answer within the timeout of {timeout:?}"),
            };
            vec![Err(Failure::new(FailureKind::Error, reason)); batch.len()]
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
