//! The queries that only operations make.

pub(crate) mod conditions;
mod figures;
mod groups;
mod search;

pub(crate) use self::conditions::Search;
pub(crate) use self::figures::{Depth, Load};
pub(crate) use self::search::Span;
