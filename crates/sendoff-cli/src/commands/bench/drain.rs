//! The production relay, with its default settings, and a destination that checks the order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sendoff::{Database, Delivery, Destination, Failure, Outbox};
use sendoff_destinations::Discard;

use super::{go_on, tables};
use crate::error::{Error, Result};
use crate::shutdown::Shutdown;

struct Tally {
    /// The number that each aggregate's next message must have.
    next: Vec<AtomicU64>,
    in_order: AtomicU64,
    out_of_order: AtomicU64,
}

struct Checking(Arc<Tally>);

impl Destination for Checking {
    fn max_batch(&self) -> usize {
        Discard.max_batch()
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let Tally {
            next,
            in_order,
            out_of_order,
        } = &*self.0;
        let aggregates = next.len() as u64;
        for delivery in batch {
            let is_next =
                |n: u64| next[(n % aggregates) as usize].swap(n + aggregates, Relaxed) == n;
            let is_in_order = tables::number(delivery.message().payload()).is_some_and(is_next);
            if is_in_order { in_order } else { out_of_order }.fetch_add(1, Relaxed);
        }
        Discard.send(batch).await
    }
}

pub async fn relay<DB: Database>(
    outbox: &Outbox<DB>,
    messages: u64,
    aggregates: u64,
    shutdown: &Shutdown,
) -> Result<()> {
    let next = (0..aggregates).map(AtomicU64::new).collect();
    let tally = Arc::new(Tally {
        next,
        in_order: 0.into(),
        out_of_order: 0.into(),
    });
    let (relay, stop) = (
        outbox
            .relay()
            .destination("discard", Checking(tally.clone())),
        shutdown.clone(),
    );
    // In a task, as `sendoff run` has it.
    let task = tokio::spawn(relay.run_until_empty(async move { stop.requested().await }));
    task.await
        .map_err(|error| Error::Failed(error.to_string()))??;
    go_on(shutdown)?;

    let (in_order, out_of_order) = (
        tally.in_order.load(Relaxed),
        tally.out_of_order.load(Relaxed),
    );
    if (in_order, out_of_order) != (messages, 0) {
        return Err(Error::Failed(format!(
            "of {messages} messages, {in_order} arrived in order and {out_of_order} out of order or twice"
        )));
    }
    Ok(())
}
