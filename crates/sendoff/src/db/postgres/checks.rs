//! The [checks](crate::db::checks) on PostgreSQL.

use crate::db::Connection;
use crate::db::checks::{OrderRisk, cluster_risk};
use crate::db::migrate::rights;
use crate::error::{Error, ErrorKind, Result};

pub(crate) async fn require_utf8(connection: &mut Connection) -> Result<()> {
    let sql = "SELECT current_setting('server_encoding')".to_owned();
    let encoding = connection.fetch_texts(sql).await?.concat();
    if encoding == "UTF8" {
        return Ok(());
    }
    let address = connection.address();
    let text = format!(
        "the database {address} has the encoding {encoding}; use one that was created with UTF8"
    );
    Err(Error::new(ErrorKind::Database, text))
}

/// The catalog cannot show which rows a policy's condition hides, so only the condition `true`
/// counts as open. A table with row-level security passes if, for each right that a relay needs,
/// one of the user's permissive policies is open and all of the user's restrictive policies are.
pub(crate) async fn require_every_row(connection: &mut Connection) -> Result<()> {
    let (mut needs, mut guarded) = (Vec::new(), Vec::new());
    for (suffix, rights) in rights(&connection.table) {
        let name = connection.dialect.literal(&connection.name(suffix));
        guarded.push(format!("row_security_active(to_regclass({name}))"));
        let need = |right| format!("({name}, '{}')", policy_command(right));
        needs.extend(rights.split(", ").map(need));
    }
    // Each change of the cluster state makes this check, and the query below is slow to plan.
    let any_guarded = format!("SELECT 1 WHERE {}", guarded.join(" OR "));
    if connection.run(any_guarded).await?.rows.is_empty() {
        return Ok(());
    }
    let sql = format!(
        "SELECT DISTINCT name, quote_ident(current_user) FROM (VALUES {}) needs (name, command) \
         WHERE row_security_active(to_regclass(name)) AND NOT ( \
           SELECT COALESCE(bool_or(polpermissive AND is_open) AND bool_and(polpermissive OR is_open), false) \
           FROM pg_policy, LATERAL (SELECT \
             COALESCE(pg_get_expr(polqual, polrelid), CASE command WHEN 'a' THEN pg_get_expr(polwithcheck, polrelid) END, '') = 'true' \
             AND COALESCE(pg_get_expr(polwithcheck, polrelid), 'true') = 'true' AS is_open) judged \
           WHERE polrelid = to_regclass(name) AND CAST(polcmd AS text) IN ('*', command) AND EXISTS ( \
             SELECT 1 FROM unnest(polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)) \
         ORDER BY name",
        needs.join(", ")
    );
    let hidden = connection.fetch(sql, |row| {
        Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned()))
    });
    let (tables, mut users): (Vec<_>, Vec<_>) = hidden.await?.into_iter().unzip();
    let (Some(first), Some(user)) = (tables.first(), users.pop()) else {
        return Ok(());
    };
    // Like any other error, this one ends the transaction.
    connection.close().await;
    let text = format!(
        "row-level security can hide rows of {} from the user {user}, so messages could be \
         missed or repeated; run ALTER ROLE {user} BYPASSRLS, or give each such table a policy \
         like CREATE POLICY sendoff ON {first} TO {user} USING (true), and no restrictive one \
         for that user",
        tables.join(", ")
    );
    Err(Error::new(ErrorKind::AccessDenied, text))
}

/// How `pg_policy` names a command.
fn policy_command(right: &str) -> char {
    match right {
        "SELECT" => 'r',
        "INSERT" => 'a',
        "UPDATE" => 'w',
        _ => 'd',
    }
}

/// Checks the column's own sequence, and any sequence that the column's default calls.
pub(crate) async fn order_risk(
    connection: &mut Connection,
    row_column: &str,
) -> Result<Option<OrderRisk>> {
    let about = "SELECT version() UNION ALL SELECT concat('[', extname, ']') FROM pg_extension";
    let about = connection.fetch_texts(about.to_owned()).await?.concat();
    if let Some(risk) = cluster_risk(&about) {
        return Ok(Some(risk));
    }
    // With joins in place of the subqueries, the server may read the sequences and defaults of every
    // other outbox too.
    let sql = format!(
        "SELECT CAST(a.attname AS text), CAST(CAST(s.seqrelid AS regclass) AS text), s.seqcache, s.seqincrement \
         FROM pg_attribute a JOIN pg_sequence s ON s.seqrelid = ANY ( \
           CAST(to_regclass(pg_get_serial_sequence({name}, a.attname)) AS oid) || ARRAY( \
             SELECT refobjid FROM pg_depend WHERE classid = to_regclass('pg_attrdef') \
             AND objid = (SELECT oid FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum))) \
         WHERE a.attrelid = to_regclass({name}) AND a.attnum > 0 AND NOT a.attisdropped \
         AND (s.seqcache > 1 OR s.seqincrement < 0)",
        name = connection.dialect.literal(&connection.name(""))
    );
    let dialect = connection.dialect;
    let risks = connection.fetch(sql, |row| {
        let (sequence, cache, step) = (row.text(1)?, row.int(2)?, row.int(3)?);
        let (fault, fix) = match step < 0 {
            true => ("counts down".to_owned(), "INCREMENT 1 NO MAXVALUE"),
            false => (
                format!("has CACHE {cache}, so each connection numbers rows independently"),
                "CACHE 1",
            ),
        };
        let risk = OrderRisk {
            cause: format!("its sequence {sequence} {fault}"),
            remedy: format!("run ALTER SEQUENCE {sequence} {fix}"),
        };
        Ok((dialect.quote(row.text(0)?) == row_column).then_some(risk))
    });
    Ok(risks.await?.into_iter().flatten().next())
}
