//! A simulated destination, which notes all that it sees.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use sendoff_core::{Delivery, Destination, Failure, MessageId};
use tokio::time::sleep;

use super::process::Controls;
use crate::store::memory::Server;
use crate::time::Micros;

/// What becomes of one message of a request.
#[derive(Clone, Debug)]
pub(super) enum Fate {
    Accept,
    Fail(Failure),
    /// It is accepted, and the sender hears otherwise.
    AcceptAndFail(Failure),
    /// The request hangs, and lands after this long or never.
    Hang(Option<Duration>),
    /// It kills the process that sends it.
    Kill,
}

#[derive(Clone, Debug)]
pub(super) enum Event {
    Sent(MessageId, Fate),
    Accepted(MessageId, String),
    /// The sender has its answer, or has given up.
    Ended(MessageId),
}

pub(super) type Script = Box<dyn FnMut(&Delivery) -> (Duration, Fate) + Send>;

pub(super) struct State {
    /// Gives the time that a message takes, and its fate.
    pub script: Script,
    pub events: Vec<(Micros, Event)>,
    pub most_requests: usize,
    requests: usize,
}

#[derive(Clone)]
pub(super) struct Receiver {
    number: usize,
    max_batch: usize,
    server: Server,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    pub fn new(server: &Server, number: usize, max_batch: usize, script: Script) -> Self {
        let state = State {
            script,
            events: Vec::new(),
            most_requests: 0,
            requests: 0,
        };
        Self {
            number,
            max_batch,
            server: server.clone(),
            state: Arc::new(Mutex::new(state)),
        }
    }

    pub fn name(&self) -> String {
        format!("destination-{}", self.number)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn client(&self, process: &Controls) -> Client {
        Client {
            receiver: self.clone(),
            process: process.clone(),
        }
    }

    fn note(&self, event: Event) {
        let now = self.server.state().now();
        self.state().events.push((now, event));
    }

    fn accept(&self, delivery: &Delivery) {
        self.note(Event::Accepted(
            delivery.message().id(),
            delivery.message().payload().to_owned(),
        ));
    }
}

/// A receiver as one process calls it.
pub(super) struct Client {
    receiver: Receiver,
    process: Controls,
}

struct Request<'a>(&'a Receiver, &'a [Delivery]);

impl Drop for Request<'_> {
    fn drop(&mut self) {
        self.0.state().requests -= 1;
        self.1
            .iter()
            .for_each(|delivery| self.0.note(Event::Ended(delivery.message().id())));
    }
}

impl Destination for Client {
    fn max_batch(&self) -> usize {
        self.receiver.max_batch
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let receiver = &self.receiver;
        self.process.running().await;
        let fates: Vec<_> = {
            let state = &mut *receiver.state();
            state.requests += 1;
            state.most_requests = state.most_requests.max(state.requests);
            batch.iter().map(&mut state.script).collect()
        };
        let _request = Request(receiver, batch);
        for (delivery, (_, fate)) in batch.iter().zip(&fates) {
            receiver.note(Event::Sent(delivery.message().id(), fate.clone()));
        }
        if let Some(time) = fates
            .iter()
            .map(|&(time, _)| time)
            .max()
            .filter(|time| !time.is_zero())
        {
            sleep(time).await;
        }

        let (mut results, mut hangs) = (Vec::new(), false);
        for (delivery, (_, fate)) in batch.iter().zip(fates) {
            if matches!(fate, Fate::Accept | Fate::AcceptAndFail(_)) {
                receiver.accept(delivery);
            }
            match fate {
                Fate::Accept => results.push(Ok(())),
                Fate::Fail(failure) | Fate::AcceptAndFail(failure) => results.push(Err(failure)),
                Fate::Kill => self.process.kill(),
                Fate::Hang(None) => hangs = true,
                Fate::Hang(Some(time)) => {
                    hangs = true;
                    let (receiver, delivery) = (receiver.clone(), delivery.clone());
                    tokio::spawn(async move {
                        sleep(time).await;
                        receiver.accept(&delivery);
                    });
                }
            }
        }
        if hangs {
            std::future::pending::<()>().await;
        }
        self.process.running().await;
        results
    }
}
