//! A simulated receiver, which responds according to a script and records everything that it sees.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use sendoff_core::{Delivery, Destination, Failure, FailureKind, MessageId};
use tokio::time::sleep;

use super::process::Controls;
use crate::store::memory::Server;
use crate::time::Micros;

/// How the receiver responds to one message of a request.
#[derive(Clone, Debug)]
pub(super) enum Response {
    Accept,
    Fail(Failure),
    /// The message is accepted, but the sender is told that it failed.
    AcceptAndFail(Failure),
    /// The request is never answered. The message is accepted after this delay, or never.
    Hang(Option<Duration>),
    /// The message kills the process that sends it.
    Kill,
}

#[derive(Clone, Debug)]
pub(super) enum Event {
    /// The sender froze during the send, which can then time out whatever the response is.
    Delayed(MessageId),
    Sent(MessageId, Response),
    Accepted(MessageId, String),
    /// The request is over. The flag is true if the sender got an answer, and false if it gave up.
    Ended(MessageId, bool),
}

pub(super) type Script = Box<dyn FnMut(&Delivery) -> (Duration, Response) + Send>;

pub(super) struct State {
    /// Decides how long each message takes, and the response to it.
    pub script: Script,
    pub events: Vec<(Micros, Event)>,
    pub peak_requests: usize,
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
            peak_requests: 0,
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

    fn record(&self, event: Event) {
        let now = self.server.state().now();
        self.state().events.push((now, event));
    }

    fn accept(&self, delivery: &Delivery) {
        self.record(Event::Accepted(
            delivery.message().id(),
            delivery.message().payload().to_owned(),
        ));
    }
}

/// The destination through which one process calls a receiver.
pub(super) struct Client {
    receiver: Receiver,
    process: Controls,
}

impl Client {
    async fn running(&self, batch: &[Delivery]) {
        for delivery in batch.iter().filter(|_| self.process.is_frozen()) {
            self.receiver
                .record(Event::Delayed(delivery.message().id()));
        }
        self.process.running().await;
    }
}

struct Request<'a> {
    receiver: &'a Receiver,
    batch: &'a [Delivery],
    is_answered: bool,
}

impl Request<'_> {
    fn answer(mut self) {
        self.is_answered = true;
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        self.receiver.state().requests -= 1;
        for delivery in self.batch {
            (self.receiver).record(Event::Ended(delivery.message().id(), self.is_answered));
        }
    }
}

impl Destination for Client {
    fn max_batch(&self) -> usize {
        self.receiver.max_batch
    }

    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let receiver = &self.receiver;
        self.running(batch).await;
        let mut responses: Vec<_> = {
            let state = &mut *receiver.state();
            state.requests += 1;
            state.peak_requests = state.peak_requests.max(state.requests);
            batch.iter().map(&mut state.script).collect()
        };
        // If the request gets no answer, the sender never learns which messages were accepted.
        if (responses.iter())
            .any(|(_, response)| matches!(response, Response::Hang(_) | Response::Kill))
        {
            for (_, response) in responses
                .iter_mut()
                .filter(|(_, response)| matches!(response, Response::Accept))
            {
                *response = Response::AcceptAndFail(Failure::new(FailureKind::Error, "unheard"));
            }
        }
        let request = Request {
            receiver,
            batch,
            is_answered: false,
        };
        for (delivery, (_, response)) in batch.iter().zip(&responses) {
            receiver.record(Event::Sent(delivery.message().id(), response.clone()));
        }
        if let Some(time) = responses
            .iter()
            .map(|&(time, _)| time)
            .max()
            .filter(|time| !time.is_zero())
        {
            sleep(time).await;
        }

        let (mut results, mut hangs) = (Vec::new(), false);
        for (delivery, (_, response)) in batch.iter().zip(responses) {
            if matches!(response, Response::Accept | Response::AcceptAndFail(_)) {
                receiver.accept(delivery);
            }
            match response {
                Response::Accept => results.push(Ok(())),
                Response::Fail(failure) | Response::AcceptAndFail(failure) => {
                    results.push(Err(failure))
                }
                Response::Kill => self.process.kill(),
                Response::Hang(None) => hangs = true,
                Response::Hang(Some(time)) => {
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
        self.running(batch).await;
        request.answer();
        results
    }
}
