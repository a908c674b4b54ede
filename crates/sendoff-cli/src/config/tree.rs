//! The configuration as it was written, before any key is interpreted.

/// Where a value was set. Problems are reported in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// The configuration as a whole. Missing keys are reported here.
    Whole,
    Line(usize),
    Variable(String),
}

pub struct Entry {
    pub key: String,
    /// Whether the key is known only from a variable's name, which cannot contain a hyphen.
    pub is_from_variable_name: bool,
    pub origin: Origin,
    pub value: Value,
}

pub enum Value {
    /// Numbers and booleans are text too, because a variable or a `${NAME}` can only supply text.
    Text(String),
    List(Vec<Value>),
    Table(Vec<Entry>),
    /// A variable whose bytes are not UTF-8.
    NotUnicode,
    /// A value with a syntax error, which is already reported. An unclosed list swallows the lines
    /// after it, including any secrets, so its items must never be quoted.
    InvalidToml,
}
