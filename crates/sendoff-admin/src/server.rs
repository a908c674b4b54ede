//! An HTTP server with limits, so that clients cannot use up the relay's file descriptors.
//! `axum::serve` has no such limits.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::http::Request;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::AdminService;

/// How long to wait for a request's headers. The time starts at the previous response, so this also
/// closes idle connections.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

/// A quarter of the usual limit of open files.
const MAX_CONNECTIONS: usize = 256;

pub(crate) async fn serve(service: AdminService, mut listener: TcpListener) {
    let (mut tasks, mut open) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        // After an error, axum's `accept` waits and tries again.
        let (stream, peer) = Listener::accept(&mut listener).await;
        while tasks.try_join_next().is_some() {}
        open.retain(|task| !task.is_finished());
        // Close the oldest connection. If new connections had to wait instead, stalled clients
        // would make the relay's health check fail.
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tasks.spawn(serve_connection(service.clone(), stream, peer)));
    }
}

async fn serve_connection(service: AdminService, stream: TcpStream, peer: SocketAddr) {
    let service = TowerToHyperService::new(service);
    let with_peer = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        service.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), with_peer);
    if let Err(error) = connection.await {
        tracing::trace!(%error, %peer, "a connection to the admin port ended");
    }
}
