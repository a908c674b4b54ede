use crate::error::{Error, ErrorKind, Result, quoted};

/// Which page of a list to give. The default is the newest 50.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Paging {
    /// The most items to give, from 1 to [`Paging::MAX_LIMIT`].
    pub limit: usize,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Whether to start with the lowest row number.
    pub oldest_first: bool,
}

impl Paging {
    /// The largest page.
    pub const MAX_LIMIT: usize = 1000;

    /// Checks the limit, and gives what the page starts after.
    pub(crate) fn start<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let (limit, most) = (self.limit, Self::MAX_LIMIT);
        if !(1..=most).contains(&limit) {
            let text = format!("the limit is {limit}; it must be from 1 to {most}");
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let parse = |cursor| parse(cursor).ok_or_else(|| bad_cursor(cursor, "the page before"));
        self.cursor.as_deref().map(parse).transpose()
    }
}

impl Default for Paging {
    fn default() -> Self {
        Self {
            limit: 50,
            cursor: None,
            oldest_first: false,
        }
    }
}

pub(crate) fn bad_cursor(cursor: &str, source: &str) -> Error {
    let cursor = quoted(cursor);
    let text = format!("{cursor} is not a cursor for this; pass the one from {source}, unchanged");
    Error::new(ErrorKind::InvalidInput, text)
}
