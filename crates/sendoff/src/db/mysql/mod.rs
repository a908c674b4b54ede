//! MySQL's driver, which MariaDB shares.

use sqlx::mysql::{MySql, MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlRow};

use super::driver::{Meaning, database, never_listen};
use super::errors;

database!(
    MySql,
    MySqlConnection,
    MySqlRow,
    Dialect::MySql,
    address,
    narrow_names,
    adjust,
    never_listen
);

/// What MySQL calls `utf8` has no room for an emoji.
const UNICODE: &str = "utf8mb4";

/// The application's options suit its own statements. Ours need every character, and count the rows
/// that an `UPDATE` finds, whether or not it changes them.
fn adjust(options: MySqlConnectOptions) -> MySqlConnectOptions {
    let options = match options.get_collation() {
        // It cannot be unset, and this one is on every server.
        Some(_) => options.collation("utf8mb4_general_ci"),
        None => options,
    };
    options.charset(UNICODE).found_rows(true)
}

fn narrow_names(options: &MySqlConnectOptions) -> Option<String> {
    let quote = |name| sendoff_core::enqueue::Syntax::MySql.quote(name);
    let collate = (options.get_collation()).map(|name| format!(" COLLATE {}", quote(name)));
    let charset = options.get_charset();
    (!charset.eq_ignore_ascii_case(UNICODE)).then(|| {
        format!(
            "SET NAMES {}{}",
            quote(charset),
            collate.unwrap_or_default()
        )
    })
}

fn address(options: &MySqlConnectOptions) -> String {
    let name = options.get_database().unwrap_or_default();
    match options.get_socket() {
        Some(socket) => format!("{name} at {}", socket.display()),
        None => format!("{}:{}/{name}", options.get_host(), options.get_port()),
    }
}

pub(crate) fn meaning(error: &dyn sqlx::error::DatabaseError) -> Option<Meaning> {
    Some(
        match error.try_downcast_ref::<MySqlDatabaseError>()?.number() {
            1045 | 1698 => errors::BAD_LOGIN,
            1044 | 1142 | 1143 | 1227 => errors::MISSING_RIGHT,
            // 4151 and 1927 are MariaDB's.
            1129 | 1130 | 1820 | 1862 | 3118 | 4151 => errors::SHUT_OUT,
            1040 | 1203 | 1226 => errors::FULL,
            1053 | 1927 => errors::UNREACHABLE,
            1046 | 1049 => errors::NO_DATABASE,
            1146 => errors::NO_TABLE,
            1020 | 1205 | 1213 => errors::CONFLICT,
            1036 | 1290 | 1792 | 1836 | 1874 => errors::READ_ONLY,
            1153 => errors::PACKET_TOO_LARGE,
            _ => return None,
        },
    )
}
