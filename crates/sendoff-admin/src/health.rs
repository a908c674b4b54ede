//! `/healthz` and `/readyz`. They ask the relays, and never the database.

use axum::extract::State;
use axum::http::StatusCode;
use sendoff::Monitor;

use crate::outboxes::Outboxes;
use crate::problem::{Problem, Result};

pub(crate) async fn alive(State(outboxes): State<Outboxes>) -> Result<&'static str> {
    probe(&outboxes, Monitor::is_alive, "is not running")
}

pub(crate) async fn ready(State(outboxes): State<Outboxes>) -> Result<&'static str> {
    probe(
        &outboxes,
        Monitor::is_ready,
        "gets no answer from the database",
    )
}

fn probe(outboxes: &Outboxes, test: fn(&Monitor) -> bool, trouble: &str) -> Result<&'static str> {
    match outboxes.relayed().find(|(_, monitor)| !test(monitor)) {
        None => Ok("ok\n"),
        Some((outbox, _)) => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the relay of {} {trouble}; see its log", outbox.table()),
        )),
    }
}
