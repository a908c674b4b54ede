//! Stand-ins for the inventory and the mail service, so that the example runs by itself.
//!
//! Both honour `Idempotency-Key`. Both also fail every third new request *after* doing its work,
//! which is the case that the key is for.

mod inventory;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use axum::Router;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::routing::{MethodRouter, post};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL")
        .context("set DATABASE_URL, as in mysql://app:secret@localhost/shop")?;
    let routes = Router::new()
        .route("/reservations", inventory::service(&url).await?)
        .route("/mails", mail());
    let address = std::env::var("LISTEN").unwrap_or("127.0.0.1:8081".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

/// A mail is no database write, so no inbox can guard it. Its provider remembers the keys.
fn mail() -> MethodRouter {
    let seen = Arc::new(Mutex::new(HashSet::<HeaderValue>::new()));
    post(move |headers: HeaderMap, body: String| async move {
        let Some(key) = headers.get("idempotency-key") else {
            return StatusCode::BAD_REQUEST;
        };
        let mut seen = seen.lock().expect("no holder of the lock panics");
        if !seen.insert(key.clone()) {
            println!("ignored a repeat of {body}");
            return StatusCode::OK;
        }
        println!("mailed {body}");
        flaky_answer(seen.len())
    })
}

/// The answer to the `count`th new request, whose work has been done.
fn flaky_answer(count: usize) -> StatusCode {
    match count % 3 {
        1 => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::OK,
    }
}
