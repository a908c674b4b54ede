//! Where new messages come from: Sendoff's own table, or one that it has adopted.

pub(crate) mod adopted;
pub(crate) mod message_row;
mod native;
