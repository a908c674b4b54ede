//! `/healthz` and `/readyz`.

use std::io::ErrorKind;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use sendoff::Monitor;
use tokio::net::TcpListener;

use crate::config::Listen;
use crate::error::{Error, Result};

/// Serves the routes in the background, for as long as the process lives.
pub async fn serve(listen: Listen, monitors: &[Monitor]) -> Result<()> {
    let Some(listener) = bind(listen).await? else {
        return Ok(());
    };
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, "serving /healthz and /readyz");
    }
    let routes = Router::new()
        .route(
            "/healthz",
            probe(monitors, Monitor::is_alive, "the relay is not running\n"),
        )
        .route(
            "/readyz",
            probe(
                monitors,
                Monitor::is_ready,
                "the database does not answer\n",
            ),
        );
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn bind(listen: Listen) -> Result<Option<TcpListener>> {
    let (Listen::Default(address) | Listen::Chosen(address)) = listen else {
        return Ok(None);
    };
    match (TcpListener::bind(address).await, listen) {
        (Ok(listener), _) => Ok(Some(listener)),
        // Most likely by another relay, and starting a second one should just work.
        (Err(error), Listen::Default(_)) if error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!(
                %address,
                "the default admin port is taken, so this relay serves no health routes; \
                 set admin.listen to another address, or to \"off\""
            );
            Ok(None)
        }
        (Err(error), _) => Err(Error::Failed(format!(
            "cannot listen on {address}: {error}; set admin.listen to another address, or to \"off\""
        ))),
    }
}

fn probe(monitors: &[Monitor], test: fn(&Monitor) -> bool, trouble: &'static str) -> MethodRouter {
    let monitors = monitors.to_vec();
    get(move || async move {
        if monitors.iter().all(test) {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, trouble)
        }
    })
}
