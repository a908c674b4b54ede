//! A destination that follows a test's script, and records what it receives.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use sendoff::{Delivery, Destination, Failure, FailureKind};
use sendoff_testkit::in_time;
use tokio::sync::watch;

pub enum Act {
    Accept,
    Fail(Failure),
    /// Never answers.
    Hang,
    /// Accepts once the sink is opened.
    Wait,
}

pub fn fail(kind: FailureKind) -> Act {
    Act::Fail(Failure::new(kind, format!("scripted {kind:?}")))
}

#[derive(Default)]
pub struct Seen {
    pub tried: Vec<String>,
    pub accepted: Vec<String>,
    pub deliveries: Vec<Delivery>,
    pub most_in_flight: usize,
    /// Whether two of an aggregate's messages were ever in flight together.
    pub overlapped: bool,
    in_flight: HashSet<String>,
    is_open: bool,
}

type Script = Box<dyn FnMut(&str, u32) -> Act + Send>;

#[derive(Clone)]
pub struct Sink {
    script: Arc<Mutex<Script>>,
    seen: watch::Sender<Seen>,
    max_batch: usize,
}

impl Sink {
    /// The script gets a message's label and its attempt.
    pub fn new(script: impl FnMut(&str, u32) -> Act + Send + 'static) -> Self {
        Self {
            script: Arc::new(Mutex::new(Box::new(script))),
            seen: watch::Sender::default(),
            max_batch: 1,
        }
    }

    pub fn accepting() -> Self {
        Self::new(|_, _| Act::Accept)
    }

    /// Fails these labels each time, and accepts the rest.
    pub fn failing(labels: &'static str, kind: FailureKind) -> Self {
        Self::new(move |label, _| {
            if labels.split(' ').any(|bad| bad == label) {
                fail(kind)
            } else {
                Act::Accept
            }
        })
    }

    pub fn with_batches(self, max_batch: usize) -> Self {
        Self { max_batch, ..self }
    }

    pub fn rescript(&self, script: impl FnMut(&str, u32) -> Act + Send + 'static) {
        *self.script.lock().unwrap() = Box::new(script);
    }

    pub fn open(&self) {
        self.seen.send_modify(|seen| seen.is_open = true);
    }

    pub fn seen(&self) -> watch::Ref<'_, Seen> {
        self.seen.borrow()
    }

    /// The accepted labels that have this prefix, in order and separated by spaces.
    pub fn accepted(&self, prefix: &str) -> String {
        let seen = self.seen();
        seen.accepted
            .iter()
            .filter(|label| label.starts_with(prefix))
            .cloned()
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn tries(&self, label: &str) -> usize {
        self.seen()
            .tried
            .iter()
            .filter(|tried| *tried == label)
            .count()
    }

    pub async fn wait_until(&self, what: &str, condition: impl FnMut(&Seen) -> bool) {
        drop(in_time(what, self.seen.subscribe().wait_for(condition)).await);
    }

    pub async fn wait_for(&self, accepted: usize) {
        self.wait_until(&format!("{accepted} acceptances"), |seen| {
            seen.accepted.len() >= accepted
        })
        .await;
    }

    async fn receive(&self, delivery: &Delivery) -> Result<(), Failure> {
        let message = delivery.message();
        let label: String = message
            .payload()
            .trim_matches('"')
            .chars()
            .take(40)
            .collect();
        self.seen.send_modify(|seen| {
            seen.tried.push(label.clone());
            seen.deliveries.push(delivery.clone());
            seen.overlapped |= !seen.in_flight.insert(message.aggregate_id().to_owned());
            seen.most_in_flight = seen.most_in_flight.max(seen.in_flight.len());
        });
        let _flight = Flight(&self.seen, message.aggregate_id());
        let act = (self.script.lock().unwrap())(&label, delivery.attempt());
        tokio::task::yield_now().await;
        match act {
            Act::Accept => {}
            Act::Fail(failure) => return Err(failure),
            Act::Hang => std::future::pending().await,
            Act::Wait => {
                self.wait_until("the sink to be opened", |seen| seen.is_open)
                    .await
            }
        }
        self.seen.send_modify(|seen| seen.accepted.push(label));
        Ok(())
    }
}

/// Dropped when its send ends or is cancelled.
struct Flight<'a>(&'a watch::Sender<Seen>, &'a str);

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|seen| _ = seen.in_flight.remove(self.1));
    }
}

impl Destination for Sink {
    fn max_batch(&self) -> usize {
        self.max_batch
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        futures_util::future::join_all(batch.iter().map(|delivery| self.receive(delivery))).await
    }
}
