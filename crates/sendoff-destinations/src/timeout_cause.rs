//! Lets code deep inside a client report what a send is waiting for. If the relay's timeout ends
//! the send, the relay can then tell a connection problem from a problem with the message.

use sendoff_core::{Delivery, Failure, FailureKind, TimeoutCause};

tokio::task_local! {
    static CURRENT: Option<TimeoutCause>;
}

/// Runs a batch's send. Within it, [`set`] reports to the relay that is sending the batch.
pub(crate) async fn scope<T>(batch: &[Delivery], send: impl Future<Output = T>) -> T {
    let timeout_cause = batch.first().and_then(Delivery::timeout_cause).cloned();
    CURRENT.scope(timeout_cause, send).await
}

/// Calls [`TimeoutCause::set`] for the current send. Does nothing outside a relay's send.
pub(crate) fn set(cause: impl Fn() -> Option<Failure> + Send + 'static) {
    if let Ok(Some(timeout_cause)) = CURRENT.try_with(Clone::clone) {
        timeout_cause.set(cause);
    }
}

/// Runs a step that carries no message, such as connecting. A timeout during the step counts
/// against the destination, whatever the code inside the step reports.
pub(crate) async fn before_sending<T>(peer: &str, step: impl Future<Output = T>) -> T {
    let peer = peer.to_owned();
    set(move || Some(not_connected(&peer)));
    let outcome = CURRENT.scope(None, step).await;
    set(|| None);
    outcome
}

pub(crate) fn not_connected(peer: &str) -> Failure {
    let reason = format!(
        "cannot connect to {peer} within the timeout; check its address, and that it is up"
    );
    Failure::new(FailureKind::Unreachable, reason)
}
