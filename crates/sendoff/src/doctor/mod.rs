//! The database's part of `sendoff doctor`, and those of its checks that a relay makes too. It
//! changes no row, and waits for no row's lock.

mod rights;
mod row_numbers;
mod row_security;
mod schema;
mod settings;
mod transactions;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::db::Connector;
use crate::error::Result;
use crate::store::Session;
use crate::store::sql::SqlStore;
use crate::time::{self, SECOND};
use crate::{Finding, Severity, Table};

/// Gives each call ten seconds, so that a stuck database becomes a finding.
const AS_FOR_LEASE: Duration = Duration::from_secs(20);
const CLOCK_TOLERANCE: i64 = 5 * SECOND;

impl SqlStore {
    pub fn for_diagnosis(connector: Arc<dyn Connector>, table: Table) -> Self {
        Self::for_relay(connector, table, AS_FOR_LEASE)
    }

    pub async fn diagnose_server(mut self, old_after: Duration) -> Result<Vec<Finding>> {
        self.connection.connect().await?;
        let mut findings = or_unchecked("settings", self.settings().await);
        findings.extend(or_unchecked("clock", self.clock().await));
        let transactions = self.old_transactions(old_after).await;
        findings.extend(or_unchecked("transactions", transactions));
        self.close().await;
        Ok(findings)
    }

    pub async fn diagnose_table(mut self) -> Vec<Finding> {
        let mut findings = self.schema().await;
        // Rights on a table that is not there cannot be told.
        if findings.iter().all(|f| f.severity != Severity::Problem) {
            findings.extend(or_unchecked("rights", self.rights().await));
            findings.extend(or_unchecked("order", self.row_numbers().await));
        }
        self.close().await;
        findings
    }

    async fn clock(&mut self) -> Result<Vec<Finding>> {
        let sql = format!("SELECT {}", self.dialect().now());
        let before = time::from_system(SystemTime::now());
        let rows = self.connection.fetch(sql, |row| row.int(0)).await?;
        let after = time::from_system(SystemTime::now());
        let theirs = rows.first().copied().unwrap_or_default();
        // The reading was taken at some point between, so a slow reply is no difference.
        let ahead = theirs.saturating_sub(theirs.max(before).min(after));
        if ahead.saturating_abs() <= CLOCK_TOLERANCE {
            let text = "the database's clock agrees with this machine's";
            return Ok(vec![Finding::ok("clock", text)]);
        }
        let seconds = (ahead.saturating_abs().saturating_add(SECOND / 2)) / SECOND;
        let way = if ahead > 0 { "ahead of" } else { "behind" };
        Ok(vec![Finding::new(
            "clock",
            Severity::Warning,
            format!("the database's clock is {seconds} s {way} this machine's"),
            "run NTP on both; schedules follow the database's clock, \
             and the signatures of webhooks and AWS follow the relay's",
        )])
    }

    /// The first column of each row.
    pub(crate) async fn texts(&mut self, sql: String) -> Result<Vec<String>> {
        let text = |row: &dyn crate::db::driver::Row| row.text(0).map(str::to_owned);
        self.connection.fetch(sql, text).await
    }
}

fn or_unchecked(check: &'static str, findings: Result<Vec<Finding>>) -> Vec<Finding> {
    findings.unwrap_or_else(|error| vec![Finding::of_error(check, Severity::Unchecked, error)])
}
