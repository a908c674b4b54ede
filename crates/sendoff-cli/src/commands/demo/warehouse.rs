//! The receiver: a real webhook on loopback, which refuses some first attempts.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use tokio::net::TcpListener;

use super::checker::{Checker, SeenMessage};
use super::event_log::EventLog;
use super::failed;
use crate::error::Result;

/// Starts the receiver in the background, and returns its URL.
pub async fn start(log: EventLog, checker: Arc<Checker>) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .map_err(failed)?;
    let url = format!("http://{}/", listener.local_addr().map_err(failed)?);
    let hook = move |headers: HeaderMap, body: String| async move {
        receive(&headers, body, log, &checker).unwrap_or(StatusCode::BAD_REQUEST)
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(hook))).into_future());
    Ok(url)
}

fn receive(
    headers: &HeaderMap,
    body: String,
    log: EventLog,
    checker: &Checker,
) -> Option<StatusCode> {
    let header = |name| headers.get(name)?.to_str().ok();
    let id = header("webhook-id")?.parse().ok()?;
    let order: u64 = header("sendoff-aggregate-id")?.parse().ok()?;
    let event_type = header("sendoff-event-type")?;
    let attempt: u32 = header("sendoff-attempt")?.parse().ok()?;

    let (status, what) = if attempt == 1 && event_type == "ORDER_CREATED" && order % 5 == 3 {
        checker.refused();
        let what = "refused with HTTP 500: will be retried, and this order's later messages wait";
        (StatusCode::INTERNAL_SERVER_ERROR, what.to_owned())
    } else {
        checker.accepted(order, SeenMessage { id, body });
        match attempt {
            1 => (StatusCode::OK, "received".to_owned()),
            _ => (StatusCode::OK, format!("received on attempt {attempt}")),
        }
    };
    // If stdout is closed, the shop gets the same error and ends the demo.
    let _ = log.print_event("warehouse", order, event_type, &what);
    Some(status)
}
