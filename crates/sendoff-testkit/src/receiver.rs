use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::response::Response;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::server::Server;
use crate::wait::until_count;
use crate::{Authority, Checker, Https, Reply, Request};

/// A webhook receiver on loopback that records every request. It stops on drop.
///
/// A request is accepted when its 2xx reply is due, even if the sender has given up by then.
/// The `wait_for_` methods panic after a minute without progress.
pub struct Receiver {
    server: Server,
    log: watch::Sender<Log>,
}

#[derive(Default)]
struct Log {
    requests: Vec<Arc<Request>>,
    accepted: Vec<Arc<Request>>,
    accepted_ids: HashSet<String>,
    checker: Option<Checker>,
}

impl Receiver {
    /// Starts one that asks `choose` for each reply, one request at a time.
    pub async fn start(choose: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::with_log(Log::default(), None, choose)
    }

    /// Starts one that tells the checker of each acceptance at once, and keeps no bodies.
    pub async fn judged(
        checker: &Checker,
        choose: impl FnMut(&Request) -> Reply + Send + 'static,
    ) -> Self {
        let log = Log {
            checker: Some(checker.clone()),
            ..Log::default()
        };
        Self::with_log(log, None, choose)
    }

    fn with_log(
        log: Log,
        tls: Option<TlsAcceptor>,
        choose: impl FnMut(&Request) -> Reply + Send + 'static,
    ) -> Self {
        let keeps_bodies = log.checker.is_none();
        let log = watch::Sender::new(log);
        let (choose, server_log) = (Mutex::new(choose), log.clone());
        let server = Server::start_with(tls, move |head, body| {
            let mut request = Request::new(head, body);
            let reply = choose.lock().unwrap()(&request);
            request.status = reply.response.as_ref().map(|r| r.status().as_u16());
            let body = request.body.clone();
            if !keeps_bodies {
                request.forget_body();
            }
            let request = Arc::new(request);
            server_log.send_modify(|log| log.requests.push(request.clone()));
            // A task of its own outlives the connection, as a real receiver's work does.
            let answer = tokio::spawn(answer(request, body, reply, server_log.clone()));
            answer.map(|response| response.ok().flatten()).boxed()
        });
        Self { server, log }
    }

    /// Starts one that accepts everything.
    pub async fn accepting() -> Self {
        Self::start(|_| Reply::ok()).await
    }

    /// Starts one that accepts everything over HTTPS, with the authority's server certificate.
    pub async fn https(authority: &Authority, https: Https) -> Self {
        let tls = Some(authority.acceptor(https));
        Self::with_log(Log::default(), tls, |_| Reply::ok())
    }

    /// Where to send. Any other path at this origin works too.
    pub fn url(&self) -> String {
        format!("{}/hook", self.server.origin())
    }

    /// Every request, in the order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.log.borrow().requests.clone()
    }

    /// The accepted requests, in the order of acceptance.
    pub fn accepted(&self) -> Vec<Arc<Request>> {
        self.log.borrow().accepted.clone()
    }

    /// How many connections have been opened to it.
    pub fn connections(&self) -> usize {
        self.server.connections()
    }

    /// Waits until `n` requests have come.
    pub async fn wait_for_requests(&self, n: usize) {
        until_count(&self.log, "requests", n, |log| log.requests.len()).await;
    }

    /// Waits until `n` requests are accepted, counting duplicates.
    pub async fn wait_for_accepted(&self, n: usize) {
        until_count(&self.log, "acceptances", n, |log| log.accepted.len()).await;
    }

    /// Waits until `n` different message ids are accepted.
    pub async fn wait_for_distinct(&self, n: usize) {
        until_count(&self.log, "messages", n, |log| log.accepted_ids.len()).await;
    }

    /// Tells the checker of every acceptance so far. Call it once, at the end of a run.
    pub fn tell(&self, checker: &Checker) {
        for request in self.accepted() {
            checker.accepted(request.message_id(), &request.body);
        }
    }

    /// Cuts every connection, and refuses new ones.
    pub async fn stop_listening(&self) {
        self.server.stop_listening().await;
    }

    /// Takes connections again, on the same port.
    pub async fn listen_again(&self) {
        self.server.listen();
    }
}

async fn answer(
    request: Arc<Request>,
    body: Bytes,
    reply: Reply,
    log: watch::Sender<Log>,
) -> Option<Response> {
    if let Some(wait) = reply.wait {
        wait.await;
    }
    let response = reply.response?;
    if response.status().is_success() {
        let id = request.header("webhook-id").map(str::to_owned);
        log.send_modify(|log| {
            if let Some(checker) = &log.checker {
                checker.accepted(request.message_id(), body);
            }
            log.accepted_ids.extend(id);
            log.accepted.push(request);
        });
    }
    Some(response)
}
