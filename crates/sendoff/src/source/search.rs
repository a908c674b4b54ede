//! The part of a search that a source's indexes can serve.

use crate::Status;
use crate::model::RowId;

pub(crate) struct RowSearch<'a> {
    pub aggregate_type: Option<&'a str>,
    pub aggregate_id: Option<&'a str>,
    /// The statuses that a match can have, in the order of [`Status::ALL`].
    pub statuses: &'a [Status],
    pub span: Span,
    pub limit: usize,
}

/// The row numbers strictly between two bounds, and the end at which a search starts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub after: RowId,
    pub before: RowId,
    pub oldest_first: bool,
}

impl Span {
    pub fn all(oldest_first: bool) -> Self {
        Self {
            after: -RowId::MAX,
            before: RowId::MAX,
            oldest_first,
        }
    }

    /// What remains once the search has passed a row.
    pub fn past(mut self, row: RowId) -> Self {
        match self.oldest_first {
            true => self.after = row,
            false => self.before = row,
        }
        self
    }

    pub fn condition(self, column: &str) -> String {
        format!("{column} > {} AND {column} < {}", self.after, self.before)
    }

    pub fn direction(self) -> &'static str {
        if self.oldest_first { "ASC" } else { "DESC" }
    }
}
