//! The result of one check of an outbox's surroundings.

use serde::Serialize;

/// How much a [`Finding`] matters, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Nothing is wrong.
    Ok,
    /// All works, and could work better.
    Advice,
    /// It could not be inspected, most often for lack of a right that a relay does not need.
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
    /// What was checked, as one fixed word such as `schema` or `rights`.
    pub check: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub text: String,
    /// What to do, unless all is well.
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

    /// Any other.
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

    /// From one of Sendoff's errors, whose text ends with a semicolon and what to do.
    pub fn of_error(check: &'static str, severity: Severity, error: impl ToString) -> Self {
        let error = error.to_string();
        let (text, remedy) =
            (error.rsplit_once("; ")).unwrap_or((&error, "mend that, and try again"));
        Self::new(check, severity, text, remedy)
    }
}
