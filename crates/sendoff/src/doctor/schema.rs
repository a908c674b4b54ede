//! Checks the schema's version, and whether anything was dropped or altered after the migration.

use super::or_unchecked;
use crate::db::migrate::{RESTORE_TABLE, missing_tables};
use crate::db::old_relays::{self, LastStep};
use crate::db::{Connection, Dialect};
use crate::error::Result;
use crate::store::sql::SqlStore;
use crate::{Finding, Severity, source};

const CHECK: &str = "schema";
const RECREATE: &str = "create it again, with its statement from `sendoff migrate --print`";

/// An adopted table is checked even if the migration has not run yet.
pub(super) async fn check(store: &mut SqlStore) -> Vec<Finding> {
    let mut findings = match store.source().check_all().await {
        Ok(()) => check_tables(store.connection()).await,
        Err(error) => vec![Finding::of_error(CHECK, Severity::Problem, error)],
    };
    let of_source = or_unchecked("source", store.source().diagnose().await);
    // The server's log must be readable before `migrate` can run, so that advice comes first.
    let place = if store.connection().table.reads_log() {
        0
    } else {
        findings.len()
    };
    findings.splice(place..place, of_source);
    findings
}

async fn check_tables(connection: &mut Connection) -> Vec<Finding> {
    let mut findings = or_unchecked(CHECK, missing_parts(connection).await);
    findings.extend(or_unchecked(CHECK, storage_options(connection).await));
    if findings.is_empty() {
        // A missing right is left to the rights check, which names it.
        findings = unfinished_upgrade(connection).await.unwrap_or_default();
    }
    if findings.is_empty() {
        let text = format!("{} is up to date", connection.table);
        findings.push(Finding::ok(CHECK, text));
    }
    findings
}

pub(super) async fn unfinished_upgrade(connection: &mut Connection) -> Result<Vec<Finding>> {
    let (cause, remedy) = match old_relays::last_step(connection).await? {
        LastStep::Done => return Ok(Vec::new()),
        LastStep::Blocked(count) => (
            format!("relays of an earlier release are running ({count} now)"),
            "replace them, and then run `sendoff migrate` again",
        ),
        LastStep::Due => (
            "the last step of its upgrade has not run".to_owned(),
            "run `sendoff migrate` again, as a user who can change tables",
        ),
    };
    let table = &connection.table;
    let text = format!("{table} refuses binary messages, because {cause}");
    Ok(vec![Finding::new(CHECK, Severity::Advice, text, remedy)])
}

/// Finds the tables and the indexes that have been dropped.
async fn missing_parts(connection: &mut Connection) -> Result<Vec<Finding>> {
    let problem = |text, remedy: &str| Finding::new(CHECK, Severity::Problem, text, remedy);
    let tables = missing_tables(connection).await?.into_iter();
    let mut missing = Vec::from_iter(
        tables.map(|name| problem(format!("the table {name} is missing"), RESTORE_TABLE)),
    );
    let (found, table) = (indexes(connection).await?, &connection.table);
    // MySQL shows no index to a user without rights on the table. The rights check reports that.
    if !found.is_empty() {
        let expected = source::capabilities(table).indexes.iter();
        let names = expected.map(|index| connection.dialect.index_name(table.name(), index));
        let lost = names.filter(|name| !found.contains(name));
        missing.extend(
            lost.map(|name| problem(format!("{table} has lost its index {name}"), RECREATE)),
        );
    }
    Ok(missing)
}

async fn indexes(connection: &mut Connection) -> Result<Vec<String>> {
    let found = connection.in_catalog("");
    let sql = match connection.dialect {
        Dialect::MySql | Dialect::MariaDb => format!(
            "SELECT index_name FROM information_schema.statistics \
             WHERE {found}"
        ),
        Dialect::Postgres => format!(
            "SELECT CAST(c.relname AS text) FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid \
             WHERE i.indrelid = {found} AND i.indisvalid"
        ),
        Dialect::Sqlite => format!("SELECT name FROM pragma_index_list({found})"),
    };
    connection.fetch_texts(sql).await
}

/// Finds options of the table itself that defeat the server's settings.
async fn storage_options(connection: &mut Connection) -> Result<Vec<Finding>> {
    let (table, quoted) = (connection.table.clone(), connection.name(""));
    let found = connection.in_catalog("");
    let (sql, finding) = match connection.dialect {
        Dialect::MySql | Dialect::MariaDb => (
            format!(
                "SELECT engine FROM information_schema.tables \
                 WHERE {found} AND engine <> 'InnoDB'"
            ),
            Finding::new(
                CHECK,
                Severity::Problem,
                format!("{table} is not an InnoDB table, so rolled-back messages may be sent"),
                format!("ALTER TABLE {quoted} ENGINE = InnoDB"),
            ),
        ),
        Dialect::Postgres => (
            format!(
                "SELECT option_value FROM pg_class, pg_options_to_table(reloptions) \
                 WHERE oid = {found} AND CASE option_name \
                 WHEN 'autovacuum_enabled' THEN NOT CAST(option_value AS boolean) END"
            ),
            Finding::new(
                CHECK,
                Severity::Warning,
                format!("autovacuum is off for {table}, so it grows and its scans slow down"),
                format!("ALTER TABLE {quoted} RESET (autovacuum_enabled)"),
            ),
        ),
        Dialect::Sqlite => return Ok(Vec::new()),
    };
    let applies = !connection.fetch_texts(sql).await?.is_empty();
    Ok(applies.then_some(finding).into_iter().collect())
}
