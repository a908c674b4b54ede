//! The schema's version, and what someone may have dropped or altered since the migration.

use super::or_unchecked;
use crate::db::Dialect;
use crate::db::migrate::rights;
use crate::error::{ErrorKind, Result};
use crate::store::Session;
use crate::store::sql::SqlStore;
use crate::{Finding, Severity};

const CHECK: &str = "schema";
const INDEXES: [&str; 2] = ["by_status", "by_aggregate"];
const RECREATE: &str = "create it again, with its statement from `sendoff migrate --print`";

impl SqlStore {
    /// An adopted table is judged before its migration too.
    pub(crate) async fn schema(&mut self) -> Vec<Finding> {
        let mut findings = self.migrated_parts().await;
        if let Ok(Some(layout)) = self.fit().await {
            findings.extend(or_unchecked("source", self.adopted_findings(&layout).await));
        }
        findings
    }

    async fn migrated_parts(&mut self) -> Vec<Finding> {
        if let Err(error) = self.require_tables().await {
            return vec![Finding::of_error(CHECK, Severity::Problem, error)];
        }
        let mut findings = or_unchecked(CHECK, self.missing_parts().await);
        findings.extend(or_unchecked(CHECK, self.storage_options().await));
        if findings.is_empty() {
            let text = format!("{} is up to date", self.connection.table);
            findings.push(Finding::ok(CHECK, text));
        }
        findings
    }

    async fn require_tables(&mut self) -> Result<()> {
        self.require_utf8().await?;
        self.check_schema().await?;
        self.require_fit().await
    }

    async fn missing_parts(&mut self) -> Result<Vec<Finding>> {
        let mut missing = Vec::new();
        for (suffix, _) in rights(&self.connection.table) {
            let sql = format!("SELECT 1 FROM {} WHERE 1 = 0", self.name(suffix));
            match self.connection.run(sql).await {
                Err(error) if error.kind() == ErrorKind::NotMigrated => {
                    missing.push(format!(
                        "the table {}{suffix} is missing",
                        self.connection.table
                    ));
                }
                Err(error) if error.kind() != ErrorKind::AccessDenied => return Err(error),
                _ => {}
            }
        }
        let (found, table) = (self.indexes().await?, &self.connection.table);
        let prefix = match self.dialect().is_mysql() {
            true => String::new(),
            false => format!("{table}_"),
        };
        // MySQL shows none to a user without rights on the table, which is another finding.
        if !found.is_empty() && table.source().is_none() {
            let names = INDEXES.iter().map(|index| format!("{prefix}{index}"));
            let lost = names.filter(|name| !found.contains(name));
            missing.extend(lost.map(|name| format!("{table} has lost its index {name}")));
        }
        let problem = |text| Finding::new(CHECK, Severity::Problem, text, RECREATE);
        Ok(missing.into_iter().map(problem).collect())
    }

    async fn indexes(&mut self) -> Result<Vec<String>> {
        let (table, quoted) = (&self.connection.table, self.name(""));
        self.texts(match self.dialect() {
            Dialect::MySql | Dialect::MariaDb => format!(
                "SELECT index_name FROM information_schema.statistics \
                 WHERE table_schema = DATABASE() AND table_name = '{table}'"
            ),
            Dialect::Postgres => format!(
                "SELECT CAST(c.relname AS text) FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid \
                 WHERE i.indrelid = to_regclass('{quoted}') AND i.indisvalid"
            ),
            Dialect::Sqlite => format!("SELECT name FROM pragma_index_list('{table}')"),
        })
        .await
    }

    /// What one table can have switched off for itself, whatever the server's settings.
    async fn storage_options(&mut self) -> Result<Vec<Finding>> {
        let (table, quoted) = (self.connection.table.clone(), self.name(""));
        let (sql, finding) = match self.dialect() {
            Dialect::MySql | Dialect::MariaDb => (
                format!(
                    "SELECT engine FROM information_schema.tables \
                     WHERE table_schema = DATABASE() AND table_name = '{table}' AND engine <> 'InnoDB'"
                ),
                Finding::new(
                    CHECK,
                    Severity::Problem,
                    format!("{table} is not an InnoDB table, so a rollback may leave its message"),
                    format!("ALTER TABLE {quoted} ENGINE = InnoDB"),
                ),
            ),
            Dialect::Postgres => (
                format!(
                    "SELECT option_value FROM pg_class, pg_options_to_table(reloptions) \
                     WHERE oid = to_regclass('{quoted}') AND CASE option_name \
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
        let applies = !self.texts(sql).await?.is_empty();
        Ok(applies.then_some(finding).into_iter().collect())
    }
}
