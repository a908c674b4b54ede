//! The result of one check that `sendoff doctor` makes.

use serde::Serialize;

/// How much a [`Finding`] matters, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Nothing is wrong.
    Ok,
    /// Everything works, but could work better.
    Advice,
    /// The check could not run, usually because it needs a right that a relay does not need.
    Unchecked,
    /// Messages are delayed, or would be at risk in a crash.
    Warning,
    /// Messages cannot be delivered.
    Problem,
}

/// One line of `sendoff doctor`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked, as a fixed name such as `schema` or `rights`.
    pub check: &'static str,
    /// How much the finding matters.
    pub severity: Severity,
    /// What was found.
    pub text: String,
    /// What to do. `None` if the check passed.
    pub remedy: Option<String>,
}

impl Finding {
    /// A check that passed.
    pub fn ok(check: &'static str, text: impl Into<String>) -> Self {
        Self {
            check,
            severity: Severity::Ok,
            text: text.into(),
            remedy: None,
        }
    }

    /// A check that did not pass.
    pub fn new(
        check: &'static str,
        severity: Severity,
        text: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            check,
            severity,
            text: text.into(),
            remedy: Some(remedy.into()),
        }
    }

    /// Splits one of Sendoff's errors into the finding and the remedy, which follows the last
    /// semicolon.
    pub fn of_error(check: &'static str, severity: Severity, error: impl ToString) -> Self {
        let error = error.to_string();
        let (text, remedy) =
            (error.rsplit_once("; ")).unwrap_or((&error, "fix that, and try again"));
        Self::new(check, severity, text, remedy)
    }
}
