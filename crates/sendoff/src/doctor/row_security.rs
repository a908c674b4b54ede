//! PostgreSQL's row-level security, which hides rows and skips writes without an error.

use crate::db::Dialect;
use crate::db::migrate::rights;
use crate::error::{Error, ErrorKind, Result};
use crate::store::sql::SqlStore;

impl SqlStore {
    /// Passes a table only if the user's policies let through every row, for each right that a
    /// relay needs. What a policy with a condition hides cannot be told from here.
    pub(crate) async fn require_every_row(&mut self) -> Result<()> {
        if self.dialect() != Dialect::Postgres {
            return Ok(());
        }
        let mut needs = Vec::new();
        for (suffix, rights) in rights(&self.connection.table) {
            let name = self.name(suffix);
            let need = |right| format!("('{name}', '{}')", letter(right));
            needs.extend(rights.split(", ").map(need));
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
        let hidden = self.connection.fetch(sql, |row| {
            Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned()))
        });
        let (tables, mut users): (Vec<_>, Vec<_>) = hidden.await?.into_iter().unzip();
        let (Some(first), Some(user)) = (tables.first(), users.pop()) else {
            return Ok(());
        };
        // Like any error, it ends the transaction.
        self.connection.close().await;
        let text = format!(
            "row-level security can hide rows of {} from the user {user}, so messages would go \
             unsent or be repeated; run ALTER ROLE {user} BYPASSRLS, or give each such table a policy \
             like CREATE POLICY sendoff ON {first} TO {user} USING (true), and no restrictive one \
             for that user",
            tables.join(", ")
        );
        Err(Error::new(ErrorKind::AccessDenied, text))
    }
}

/// How `pg_policy` names a command.
fn letter(right: &str) -> char {
    match right {
        "SELECT" => 'r',
        "INSERT" => 'a',
        "UPDATE" => 'w',
        _ => 'd',
    }
}
