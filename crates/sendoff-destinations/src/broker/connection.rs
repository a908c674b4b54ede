//! Keeps one connection to a broker, for as long as it answers.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use sendoff_core::{Failure, FailureKind};
use tokio::sync::{Mutex, RwLock};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Broker, RESPONSE_TIMEOUT};
use crate::network::{CONNECT_TIMEOUT, IDLE_TIMEOUT};

/// A connection that does not answer a ping within this time is replaced.
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection that is opened on demand. Clones share it.
pub(crate) struct SharedConnection<C>(Arc<Shared<C>>);

struct Shared<C> {
    current: Mutex<Option<Arc<OpenConnection<C>>>>,
    publish_lock: RwLock<()>,
}

pub(super) struct OpenConnection<C> {
    pub connection: C,
    /// `None` if a call has failed or been cancelled since the last response.
    last_response_at: std::sync::Mutex<Option<Instant>>,
}

impl<C> Default for SharedConnection<C> {
    fn default() -> Self {
        let (current, publish_lock) = (Mutex::new(None), RwLock::new(()));
        Self(Arc::new(Shared {
            current,
            publish_lock,
        }))
    }
}

impl<C> Clone for SharedConnection<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C> SharedConnection<C> {
    /// Batches hold this lock for reading. A message that must be published alone holds it for
    /// writing.
    pub(super) fn publish_lock(&self) -> &RwLock<()> {
        &self.0.publish_lock
    }
}

impl<C> OpenConnection<C> {
    fn last_response_at(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        (self.last_response_at.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

/// Records how a call ended, even if the relay's timeout cancels the call.
struct Call<'a, C> {
    open: &'a OpenConnection<C>,
    is_answered: bool,
}

impl<C> Drop for Call<'_, C> {
    fn drop(&mut self) {
        *self.open.last_response_at() = self.is_answered.then(Instant::now);
    }
}

/// Returns a connection that has recently responded, or opens a new one. `next` is the message that
/// is about to be sent.
pub(super) async fn open<B: Broker>(
    broker: &B,
    next: Option<&B::Prepared>,
) -> Result<Arc<OpenConnection<B::Connection>>, Failure> {
    let open = async {
        let mut current = broker.shared_connection().0.current.lock().await;
        let open = match current.take() {
            Some(open) if is_healthy(broker, &open, next).await => open,
            _ => Arc::new(OpenConnection {
                connection: broker.connect().await?,
                last_response_at: Some(Instant::now()).into(),
            }),
        };
        Ok(current.insert(open).clone())
    };
    timeout(CONNECT_TIMEOUT, open).await.unwrap_or_else(|_| {
        let reason = format!(
            "cannot connect to {} within {CONNECT_TIMEOUT:?}; check its address, and that it is up",
            broker.peer()
        );
        Err(Failure::new(FailureKind::Unreachable, reason))
    })
}

async fn is_healthy<B: Broker>(
    broker: &B,
    open: &OpenConnection<B::Connection>,
    next: Option<&B::Prepared>,
) -> bool {
    let connection = &open.connection;
    if !B::is_open(connection) {
        return false;
    }
    let is_fresh = open
        .last_response_at()
        .is_some_and(|at| at.elapsed() < IDLE_TIMEOUT);
    // A blocked connection cannot answer a ping, and a new one would be blocked too.
    if is_fresh || broker.check_not_blocked(connection).is_err() {
        return true;
    }
    let is_answered = timeout(PING_TIMEOUT, B::ping(connection, next)).await == Ok(true);
    *open.last_response_at() = is_answered.then(Instant::now);
    is_answered
}

/// Runs a call on the connection. After an error or the deadline, the connection is discarded so
/// that the next call opens a new one.
pub(super) async fn call_or_disconnect<B: Broker, T>(
    broker: &B,
    open: &Arc<OpenConnection<B::Connection>>,
    deadline: Instant,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let mut call = Call {
        open,
        is_answered: false,
    };
    let outcome = match timeout_at(deadline, work).await {
        Ok(outcome) => outcome,
        Err(_) => {
            // Another connection would only be blocked too.
            broker.check_not_blocked(&open.connection)?;
            let peer = broker.peer();
            Err(Failure::unavailable(format!(
                "{peer} confirmed nothing within {RESPONSE_TIMEOUT:?}; check its health"
            )))
        }
    };
    call.is_answered = outcome.is_ok();
    drop(call);
    // A task that holds the lock is already replacing the connection, or will get the same error.
    if outcome.is_err()
        && let Ok(mut current) = broker.shared_connection().0.current.try_lock()
    {
        current.take_if(|current| Arc::ptr_eq(current, open));
    }
    outcome
}
