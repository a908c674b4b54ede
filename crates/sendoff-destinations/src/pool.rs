//! Replaces an HTTP client, and so all its connections, when one connection stops responding.
//!
//! Whatever dropped that connection, such as a NAT, has probably dropped the others too, and each
//! would cost a whole timeout. Over HTTP/2 the client would even keep using the dead connection.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

/// Clones share the client.
#[derive(Clone, Debug)]
pub(crate) struct Pool<C>(Arc<Mutex<Generation<C>>>);

#[derive(Debug)]
struct Generation<C> {
    client: C,
    is_stale: Arc<AtomicBool>,
}

/// Tracks one request. If the guard is dropped before [`end`](Self::end), its client is marked
/// stale.
pub(crate) struct RequestGuard(Option<Arc<AtomicBool>>);

impl<C: Clone> Pool<C> {
    pub fn new(client: C) -> Self {
        let is_stale = Arc::default();
        Self(Arc::new(Mutex::new(Generation { client, is_stale })))
    }

    /// Returns the client, after replacing a stale one. The stale client stays in use if `renew`
    /// fails.
    pub fn take(&self, renew: impl FnOnce() -> Option<C>) -> (C, RequestGuard) {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if current.is_stale.load(Ordering::Relaxed)
            && let Some(client) = renew()
        {
            (current.client, current.is_stale) = (client, Arc::default());
        }
        let guard = RequestGuard(Some(current.is_stale.clone()));
        (current.client.clone(), guard)
    }
}

impl RequestGuard {
    /// Records that the request showed no problem with the open connections.
    pub fn end(mut self) {
        self.0 = None;
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        if let Some(is_stale) = &self.0 {
            is_stale.store(true, Ordering::Relaxed);
        }
    }
}
