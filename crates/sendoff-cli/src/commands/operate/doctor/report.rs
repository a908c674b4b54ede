//! Collects the findings, and prints them as text or as JSON.

use sendoff::{Finding, Severity, Table};
use serde::Serialize;
use serde_json::json;

use crate::error::{Error, Result};
use crate::output::{count, escape, print, print_json};

#[derive(Default)]
pub struct Report(Vec<Entry>);

#[derive(Serialize)]
struct Entry {
    table: Option<String>,
    #[serde(flatten)]
    finding: Finding,
}

impl Report {
    pub fn add(&mut self, table: Option<&Table>, findings: impl IntoIterator<Item = Finding>) {
        self.0.extend(findings.into_iter().map(|finding| Entry {
            table: table.map(Table::to_string),
            finding,
        }));
    }

    pub fn print(&self, as_json: bool) -> Result<()> {
        let (problems, warnings) = (self.count(Severity::Problem), self.count(Severity::Warning));
        if as_json {
            return print_json(
                &json!({"problems": problems, "warnings": warnings, "findings": self.0}),
            );
        }
        let mut text = String::new();
        for Entry { finding, .. } in &self.0 {
            let label = match finding.severity {
                Severity::Ok => "ok",
                Severity::Advice => "advice",
                Severity::Unchecked => "unchecked",
                Severity::Problem => "PROBLEM",
                _ => "WARNING",
            };
            text += &format!("{label:11}{:15}{}\n", finding.check, escape(&finding.text));
            if let Some(remedy) = &finding.remedy {
                text += &format!("{:26}-> {}\n", "", escape(remedy));
            }
        }
        let (problems, warnings) = (count(problems, "problem"), count(warnings, "warning"));
        print(format!("{text}\n{problems}, {warnings}."))
    }

    /// Fails if any finding is a problem. Warnings do not change the exit status.
    pub fn verdict(&self) -> Result<()> {
        match self.count(Severity::Problem) {
            0 => Ok(()),
            _ => Err(Error::Logged),
        }
    }

    fn count(&self, severity: Severity) -> u64 {
        let has_severity = |entry: &&Entry| entry.finding.severity == severity;
        self.0.iter().filter(has_severity).count() as u64
    }
}
