//! Stand-ins for the inventory and the mail service, so that the example runs by itself.
//!
//! Both honour `Idempotency-Key`. Both also fail every third new request *after* doing its work,
//! which is the case that the key is for.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::routing::{MethodRouter, post};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/reservations", service("reserved"))
        .route("/mails", service("mailed"));
    let address = std::env::var("LISTEN").unwrap_or("127.0.0.1:8081".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

fn service(done: &'static str) -> MethodRouter {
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
        println!("{done} {body}");
        match seen.len() % 3 {
            1 => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::OK,
        }
    })
}
