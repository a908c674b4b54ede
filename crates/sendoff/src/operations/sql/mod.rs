//! The queries that only operations need.
//!
//! They read the outbox through the source's view, which has the same columns for a native table
//! and an adopted one.

pub(super) mod activity;
mod conditions;
pub(super) mod counts;
pub(super) mod error_groups;
mod search;

pub(crate) use self::search::{Search, find_by_aggregate};
