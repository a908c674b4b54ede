//! The other end of the webhook: it checks each signature, and prints the message.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use standardwebhooks::Webhook;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<()> {
    let secret = std::env::var("WEBHOOK_SECRET").context("set WEBHOOK_SECRET")?;
    let verifier = Arc::new(Webhook::new(&secret)?);
    let routes = Router::new().route("/", post(receive)).with_state(verifier);

    let address = std::env::var("LISTEN").unwrap_or("127.0.0.1:8082".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

/// A message can come twice. A receiver with real work to do would skip a `webhook-id` it has seen.
async fn receive(
    State(verifier): State<Arc<Webhook>>,
    headers: HeaderMap,
    body: String,
) -> StatusCode {
    // Verify the bytes as they came, before any parsing.
    if verifier.verify(body.as_bytes(), &headers).is_err() {
        return StatusCode::UNAUTHORIZED;
    }
    println!("{body}");
    StatusCode::NO_CONTENT
}
