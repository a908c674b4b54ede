//! The loop that sends batches, each in a task of its own.

use std::convert::Infallible;

use tokio::task::JoinSet;
use tracing::Instrument;

use super::Shared;

pub(super) async fn run(shared: &Shared<'_>) -> Infallible {
    let mut tasks = JoinSet::new();
    loop {
        let now = shared.now();
        let (next_at, end_at) = {
            let mut engine = shared.engine();
            while let Some(batch) = engine.next_batch(now) {
                let target = &shared.setup.targets[batch.destination];
                let (sender, timeout) = (target.sender.clone(), target.settings.timeout);
                #[cfg(feature = "opentelemetry")]
                let name = target.name.clone();
                let send = async move {
                    #[cfg(feature = "opentelemetry")]
                    let results =
                        crate::traces::send(&name, &*sender, &batch.deliveries, timeout).await;
                    #[cfg(not(feature = "opentelemetry"))]
                    let results = sender.send(&batch.deliveries, timeout).await;
                    (results, batch, now.mono)
                };
                tasks.spawn(send.in_current_span());
            }
            (engine.next_batch_at(now), engine.sends_end_at())
        };
        shared.log_notices();
        shared.wake_rounds.notify_one();
        shared.wake_lanes.notify_waiters();
        if end_at.is_some_and(|at| at <= now.mono) {
            if !tasks.is_empty() {
                tracing::warn!(
                    sends = tasks.len(),
                    "cancelled the sends in flight to stop in time; they will be repeated"
                );
            }
            drop(tasks);
            return std::future::pending().await;
        }

        let mut next = tokio::select! {
            biased;
            Some(done) = tasks.join_next() => Some(done),
            () = shared.wait(&shared.wake_sends, next_at.into_iter().chain(end_at).min()) => None,
        };
        while let Some(done) = next {
            // A task ends in no other way unless the runtime is shutting down.
            if let Ok((results, batch, started)) = done {
                let (monitor, now) = (&shared.setup.monitor, shared.now());
                monitor.sent(batch.destination, &batch.deliveries, &results, started, now);
                shared.engine().finish(&batch, &results, now);
            }
            next = tasks.try_join_next();
        }
    }
}
