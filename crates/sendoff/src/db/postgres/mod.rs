//! PostgreSQL's driver.

use std::time::Duration;

use sqlx::postgres::{
    PgConnectOptions, PgConnection, PgDatabaseError, PgListener, PgPoolOptions, PgRow, Postgres,
};
use tokio::time::timeout;

use super::driver::{Heard, Meaning, database};
use super::errors;

database!(
    Postgres,
    PgConnection,
    PgRow,
    Dialect::Postgres,
    address,
    |_| None,
    adjust,
    listen
);

/// PgBouncer refuses this start-up parameter of sqlx's, and we read no floats.
fn adjust(options: PgConnectOptions) -> PgConnectOptions {
    options.extra_float_digits(None)
}

/// A connection that has been swallowed looks like a quiet one, so a quiet one is replaced.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

async fn listen(options: PgConnectOptions, channel: &str, heard: Heard<'_>) -> sqlx::Result<()> {
    let pool = PgPoolOptions::new()
        .max_connections(1)
        .connect_lazy_with(options);
    let mut listener = PgListener::connect_with(&pool).await?;
    listener.eager_reconnect(false);
    let mut is_listening = timeout(LONGEST_SILENCE, listener.listen(channel))
        .await
        .ok()
        .transpose()?
        .is_some();
    while is_listening {
        heard();
        let next = timeout(LONGEST_SILENCE, listener.try_recv()).await;
        is_listening = next.unwrap_or(Ok(None))?.is_some();
    }
    Ok(())
}

fn address(options: &PgConnectOptions) -> String {
    let name = options.get_database().unwrap_or_default();
    format!("{}:{}/{name}", options.get_host(), options.get_port())
}

pub(crate) fn meaning(error: &dyn sqlx::error::DatabaseError) -> Option<Meaning> {
    Some(match error.try_downcast_ref::<PgDatabaseError>()?.code() {
        "28000" | "28P01" => errors::BAD_LOGIN,
        "42501" => errors::MISSING_RIGHT,
        "53300" => errors::FULL,
        "08006" | "57P01" | "57P02" | "57P03" => errors::UNREACHABLE,
        "3D000" => errors::NO_DATABASE,
        "42P01" => errors::NO_TABLE,
        "40001" | "40P01" | "55P03" => errors::CONFLICT,
        "26000" | "42P05" => errors::POOLER,
        "25006" => errors::READ_ONLY,
        _ => return None,
    })
}
