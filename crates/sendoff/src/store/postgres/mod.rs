//! PostgreSQL's driver.

use sqlx::postgres::{PgConnectOptions, PgConnection, PgDatabaseError, PgRow, Postgres};

use super::sql::driver::{Meaning, database};
use super::sql::errors;

database!(
    Postgres,
    PgConnection,
    PgRow,
    Dialect::Postgres,
    address,
    adjust
);

/// PgBouncer refuses this start-up parameter of sqlx's, and we read no floats.
fn adjust(options: PgConnectOptions) -> PgConnectOptions {
    options.extra_float_digits(None)
}

fn address(options: &PgConnectOptions) -> String {
    let name = options.get_database().unwrap_or_default();
    format!("{}:{}/{name}", options.get_host(), options.get_port())
}

pub(super) fn meaning(error: &dyn sqlx::error::DatabaseError) -> Option<Meaning> {
    Some(match error.try_downcast_ref::<PgDatabaseError>()?.code() {
        "28000" | "28P01" => errors::BAD_LOGIN,
        "42501" => errors::MISSING_RIGHT,
        "3D000" => errors::NO_DATABASE,
        "42P01" => errors::NO_TABLE,
        "40001" | "40P01" | "55P03" => errors::CONFLICT,
        "26000" | "42P05" => errors::POOLER,
        "25006" => errors::READ_ONLY,
        _ => return None,
    })
}
