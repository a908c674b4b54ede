//! The code that the broker destinations share: connecting, batching, and isolating a bad message.

mod address;
mod connection;
mod record;

use std::time::Duration;

use sendoff_core::{Delivery, Failure, FailureKind, Reachability};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::address::Address;
use self::connection::call_or_disconnect;
pub(crate) use self::connection::{PING_TIMEOUT, SharedConnection};
pub(crate) use self::record::{Record, Route};
use crate::{Outcomes, timeout_cause};

/// A broker that is silent for this long counts as down.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(9);
/// The client library's own timeout. It expires first, because its error is more specific.
pub(crate) const CLIENT_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) const MAX_BATCH: usize = 250;

pub(crate) trait Broker: Sync {
    type Connection: Send + Sync;
    type Prepared: Send + Sync;

    /// The broker's name in error messages.
    fn peer(&self) -> &str;
    fn shared_connection(&self) -> &SharedConnection<Self::Connection>;
    fn prepare(&self, delivery: &Delivery) -> Result<Self::Prepared, Failure>;
    fn connect(&self) -> impl Future<Output = Result<Self::Connection, Failure>> + Send;
    /// Returns false if the connection is known to be broken.
    fn is_open(connection: &Self::Connection) -> bool;

    /// Whether the broker still responds on the connection. `next` is the message that is about to
    /// be sent.
    fn ping(
        connection: &Self::Connection,
        next: Option<&Self::Prepared>,
    ) -> impl Future<Output = bool> + Send;

    /// Fails while the broker is blocking publishers on this connection.
    fn check_not_blocked(&self, _: &Self::Connection) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether one bad message can cause this failure for the other messages of its batch.
    fn can_affect_whole_batch(_: &Failure) -> bool {
        false
    }

    /// Returns one outcome for each message. An error means that the connection is no longer
    /// usable.
    fn publish(
        &self,
        connection: &Self::Connection,
        messages: &[&Self::Prepared],
    ) -> impl Future<Output = Result<Outcomes, Failure>> + Send;

    /// Checks for problems that would reject or lose a message, without publishing one.
    fn inspect(
        &self,
        connection: &Self::Connection,
    ) -> impl Future<Output = Result<Reachability, Failure>> + Send;
}

/// Implements `Destination` and `Debug` for a [`Broker`].
macro_rules! destination {
    ($broker:ident) => {
        impl sendoff_core::Destination for $broker {
            fn max_batch(&self) -> usize {
                $crate::broker::MAX_BATCH
            }

            async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
                $crate::broker::send(self, batch).await
            }

            async fn check(&self) -> sendoff_core::Reachability {
                let found = $crate::broker::check(self).await;
                found.unwrap_or_else(sendoff_core::Reachability::Unreachable)
            }
        }

        impl std::fmt::Debug for $broker {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut all = f.debug_struct(stringify!($broker));
                all.field("peer", &self.peer()).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use destination;

pub(crate) async fn send<B: Broker>(broker: &B, batch: &[Delivery]) -> Outcomes {
    let (mut indexes, mut prepared, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for (index, delivery) in batch.iter().enumerate() {
        results.push(broker.prepare(delivery).map(|message| {
            indexes.push(index);
            prepared.push(message);
        }));
    }
    if !prepared.is_empty() {
        let outcomes =
            timeout_cause::scope(batch, publish_all(broker, &Vec::from_iter(&prepared))).await;
        let outcomes = outcomes.unwrap_or_else(|failure| vec![Err(failure); indexes.len()]);
        for (index, outcome) in indexes.into_iter().zip(outcomes) {
            results[index] = outcome;
        }
    }
    results
}

/// Publishes a batch. If one bad message may have failed its neighbours, those messages are sent
/// again one at a time, so that each gets its own outcome.
async fn publish_all<B: Broker>(
    broker: &B,
    messages: &[&B::Prepared],
) -> Result<Outcomes, Failure> {
    let open = connection::open(broker, messages.first().copied());
    let open = timeout_cause::before_sending(broker.peer(), open).await?;
    let peer = broker.peer().to_owned();
    timeout_cause::set(move || {
        let reason = format!("{peer} confirmed nothing within the timeout; check its health");
        Some(Failure::unavailable(reason))
    });
    let (connection, publish_lock) = (&open.connection, broker.shared_connection().publish_lock());
    let deadline = Instant::now() + RESPONSE_TIMEOUT;
    let together = async {
        let _lock = publish_lock.read().await;
        broker.publish(connection, messages).await
    };
    let mut outcomes = call_or_disconnect(broker, &open, deadline, together).await?;
    let is_suspect =
        |outcome: &Result<(), Failure>| outcome.as_ref().is_err_and(B::can_affect_whole_batch);
    if !outcomes.iter().any(is_suspect) {
        return Ok(outcomes);
    }
    // Take the lock exclusively, because the client could mix another batch into these sends.
    // Resending stops halfway to the deadline, to leave time for the batches that are waiting.
    let lock = timeout_at(deadline, publish_lock.write()).await;
    let mut is_in_time = lock.is_ok();
    let suspects = outcomes.iter_mut().zip(messages);
    for (outcome, message) in suspects.filter(|(outcome, _)| is_suspect(outcome)) {
        if !is_in_time {
            let reason = format!(
                "{} refused a batch, which is being resent one message at a time",
                broker.peer()
            );
            *outcome = Err(Failure::new(FailureKind::Throttled, reason));
            continue;
        }
        let alone = broker.publish(connection, std::slice::from_ref(message));
        let answer = call_or_disconnect(broker, &open, deadline, alone).await;
        is_in_time = answer.is_ok() && Instant::now() < deadline - RESPONSE_TIMEOUT / 2;
        *outcome = answer.and_then(|outcomes| outcomes.into_iter().collect());
    }
    Ok(outcomes)
}

pub(crate) async fn check<B: Broker>(broker: &B) -> Result<Reachability, Failure> {
    let open = connection::open(broker, None).await?;
    let deadline = Instant::now() + RESPONSE_TIMEOUT;
    call_or_disconnect(broker, &open, deadline, broker.inspect(&open.connection)).await
}
