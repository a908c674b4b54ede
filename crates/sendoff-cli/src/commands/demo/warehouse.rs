//! The receiver: a real webhook on loopback, which refuses some first attempts.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use tokio::net::TcpListener;

use super::failed;
use super::ledger::{Ledger, Note};
use super::story::Story;
use crate::error::Result;

/// Starts it in the background, and gives its URL.
pub async fn start(story: Story, ledger: Arc<Ledger>) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .map_err(failed)?;
    let url = format!("http://{}/", listener.local_addr().map_err(failed)?);
    let hook = move |headers: HeaderMap, body: String| async move {
        receive(&headers, body, story, &ledger).unwrap_or(StatusCode::BAD_REQUEST)
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(hook))).into_future());
    Ok(url)
}

fn receive(headers: &HeaderMap, body: String, story: Story, ledger: &Ledger) -> Option<StatusCode> {
    let header = |name| headers.get(name)?.to_str().ok();
    let id = header("webhook-id")?.parse().ok()?;
    let order: u64 = header("sendoff-aggregate-id")?.parse().ok()?;
    let event_type = header("sendoff-event-type")?;
    let attempt: u32 = header("sendoff-attempt")?.parse().ok()?;

    let (status, what) = if attempt == 1 && event_type == "ORDER_CREATED" && order % 5 == 3 {
        ledger.refused();
        let what = "refused with HTTP 500: will be retried, and this order's later messages wait";
        (StatusCode::INTERNAL_SERVER_ERROR, what.to_owned())
    } else {
        ledger.accepted(order, Note { id, body });
        match attempt {
            1 => (StatusCode::OK, "received".to_owned()),
            _ => (StatusCode::OK, format!("received on attempt {attempt}")),
        }
    };
    // If stdout has closed, the shop finds out and ends the demo.
    let _ = story.tell("warehouse", order, event_type, &what);
    Some(status)
}
