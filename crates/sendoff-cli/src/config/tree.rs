//! The configuration as it was written, before any key has a meaning.

/// Where a value was set. Problems are reported in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The configuration as a whole, for what is missing from it.
    Whole,
    Line(usize),
    Variable(String),
}

pub struct Entry {
    pub key: String,
    /// Whether only a variable's name has the key, which cannot show a hyphen.
    pub is_variables_own: bool,
    pub origin: Origin,
    pub value: Value,
}

pub enum Value {
    /// Numbers and booleans are text too, since that is all a variable or a `${NAME}` can give.
    Text(String),
    List(Vec<Value>),
    Table(Vec<Entry>),
    /// A variable whose bytes are not UTF-8.
    Unreadable,
    /// It has a syntax error, which is reported. An unclosed list takes in the lines after it,
    /// secrets and all, so its items must never be quoted.
    Garbled,
}
