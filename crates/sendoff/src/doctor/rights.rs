//! Whether this user has what `sendoff migrate --print-grants` lists.

use crate::db::Dialect;
use crate::db::migrate::rights;
use crate::error::{ErrorKind, Result};
use crate::store::sql::SqlStore;
use crate::{Finding, Severity};

const CHECK: &str = "rights";

impl SqlStore {
    pub(crate) async fn rights(&mut self) -> Result<Vec<Finding>> {
        if self.dialect() == Dialect::Sqlite {
            return self.file_is_writable().await;
        }
        let mut missing = Vec::new();
        for (suffix, rights) in rights(&self.connection.table) {
            let mut lacks = Vec::new();
            for right in rights.split(", ") {
                if !self.has_right(suffix, right).await? {
                    lacks.push(right);
                }
            }
            if !lacks.is_empty() {
                missing.push(format!(
                    "{} on {}{suffix}",
                    lacks.join(", "),
                    self.connection.table
                ));
            }
        }
        Ok(vec![match missing.is_empty() {
            true => Finding::ok(
                CHECK,
                format!("this user can relay {}", self.connection.table),
            ),
            false => Finding::new(
                CHECK,
                Severity::Problem,
                format!("this user lacks {}", missing.join(" and ")),
                "grant what `sendoff migrate --print-grants` lists",
            ),
        }])
    }

    async fn has_right(&mut self, suffix: &str, right: &str) -> Result<bool> {
        let name = self.name(suffix);
        if self.dialect() == Dialect::Postgres {
            let sql = format!("SELECT 1 WHERE has_table_privilege('{name}', '{right}')");
            return Ok(!self.connection.run(sql).await?.rows.is_empty());
        }
        // MySQL has no such function, and its catalog leaves out roles. But EXPLAIN needs the
        // rights of its statement.
        let statement = match right {
            "SELECT" => format!("SELECT 1 FROM {name} WHERE 1 = 0"),
            "INSERT" => format!("INSERT INTO {name} () VALUES ()"),
            "DELETE" => format!("DELETE FROM {name} WHERE 1 = 0"),
            _ => match self.any_column(suffix).await? {
                Some(column) => format!("UPDATE {name} SET {column} = 0 WHERE 1 = 0"),
                None => return Ok(false),
            },
        };
        match self.connection.run(format!("EXPLAIN {statement}")).await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// There is none if the user has no right on the table.
    async fn any_column(&mut self, suffix: &str) -> Result<Option<String>> {
        let sql = format!(
            "SELECT column_name FROM information_schema.columns \
             WHERE table_schema = DATABASE() AND table_name = '{}{suffix}' AND ordinal_position = 1",
            self.connection.table
        );
        let column = self.texts(sql).await?.pop();
        Ok(column.map(|column| self.dialect().quote(&column)))
    }

    async fn file_is_writable(&mut self) -> Result<Vec<Finding>> {
        let sql = format!("DELETE FROM {} WHERE 1 = 0", self.name("_control"));
        Ok(vec![match self.connection.run(sql).await {
            Ok(_) => Finding::ok(
                CHECK,
                format!("this user can relay {}", self.connection.table),
            ),
            Err(error) if error.kind() == ErrorKind::Database => {
                Finding::of_error(CHECK, Severity::Problem, error)
            }
            Err(_) => Finding::new(
                CHECK,
                Severity::Warning,
                "another process has held the file's write lock for ten seconds",
                "end that process or its transaction; no relay can work meanwhile",
            ),
        }])
    }
}
