//! Receives the benchmark's messages, and checks that each arrives once and in order.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::serve::ListenerExt;
use sendoff::{Delivery, Destination, Failure, FailureKind};
use sendoff_destinations::{Discard, Webhook};
use tokio::net::TcpListener;

use super::load;
use crate::error::{Error, Result};

/// This is not a real secret. It is set only so that the cost of signing is measured.
const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// Used as a destination, the receiver discards messages, or fails as unreachable while it is down.
#[derive(Clone)]
pub struct Receiver(Arc<Counts>);

struct Counts {
    /// The number that each aggregate's next message must have.
    next: Vec<AtomicU64>,
    in_order: AtomicU64,
    out_of_order: AtomicU64,
    is_down: AtomicBool,
    on_arrival: Box<dyn Fn(u64) + Send + Sync>,
}

impl Receiver {
    /// `first` contains the number of each aggregate's first message. `on_arrival` is called with
    /// the number of each message that arrives in order.
    pub fn new(first: Range<u64>, on_arrival: impl Fn(u64) + Send + Sync + 'static) -> Self {
        let (aggregates, mut next): (_, Vec<_>) = (first.end - first.start, first.collect());
        next.sort_by_key(|n| n % aggregates);
        Self(Arc::new(Counts {
            next: next.into_iter().map(AtomicU64::new).collect(),
            in_order: 0.into(),
            out_of_order: 0.into(),
            is_down: false.into(),
            on_arrival: Box::new(on_arrival),
        }))
    }

    fn receive(&self, payload: &str) {
        let (counts, aggregates) = (&self.0, self.0.next.len() as u64);
        let is_next =
            |&n: &u64| counts.next[(n % aggregates) as usize].swap(n + aggregates, Relaxed) == n;
        match load::number(payload).filter(is_next) {
            Some(n) => {
                (counts.on_arrival)(n);
                counts.in_order.fetch_add(1, Relaxed)
            }
            None => counts.out_of_order.fetch_add(1, Relaxed),
        };
    }

    pub fn arrived(&self) -> u64 {
        self.0.in_order.load(Relaxed)
    }

    pub fn set_down(&self, is_down: bool) {
        self.0.is_down.store(is_down, Relaxed);
    }

    pub fn check_arrivals(&self, messages: u64) -> Result<()> {
        let (in_order, out_of_order) = (self.arrived(), self.0.out_of_order.load(Relaxed));
        if (in_order, out_of_order) == (messages, 0) {
            return Ok(());
        }
        Err(Error::Failed(format!(
            "of {messages} messages, {in_order} arrived in order and {out_of_order} out of order or twice"
        )))
    }

    /// Serves HTTP on loopback, and returns a signed webhook that posts to that server.
    pub async fn webhook(&self) -> Result<Webhook> {
        let failed = |error: &dyn std::error::Error| {
            Error::Failed(format!("cannot start a receiver: {error}"))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(|e| failed(&e))?;
        let url = format!("http://{}/", listener.local_addr().map_err(|e| failed(&e))?);
        let receiver = self.clone();
        let hook = move |headers: HeaderMap, body: String| async move {
            if !headers.contains_key("webhook-signature") {
                return StatusCode::BAD_REQUEST;
            }
            receiver.receive(&body);
            StatusCode::NO_CONTENT
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(hook))).into_future());
        let webhook = Webhook::new(&url).and_then(|hook| Ok(hook.with_secret(SECRET.parse()?)));
        webhook.map_err(|e| failed(&e))
    }
}

impl Destination for Receiver {
    fn max_batch(&self) -> usize {
        Discard.max_batch()
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        if self.0.is_down.load(Relaxed) {
            let failure = Failure::new(FailureKind::Unreachable, "the benchmark's outage");
            return vec![Err(failure); batch.len()];
        }
        for delivery in batch {
            self.receive(delivery.message().payload());
        }
        Discard.send(batch).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_a_repeat_and_a_swap_are_each_noticed() {
        let is_sound = |numbers: &[u64]| {
            let receiver = Receiver::new(3..5, drop);
            for &n in numbers {
                receiver.receive(load::message(n, 2).payload());
            }
            receiver.check_arrivals(4).is_ok()
        };
        assert!(is_sound(&[4, 3, 5, 6]));
        assert!(!is_sound(&[3, 4, 5]) && !is_sound(&[3, 4, 5, 6, 6]) && !is_sound(&[5, 4, 3, 6]));
    }
}
