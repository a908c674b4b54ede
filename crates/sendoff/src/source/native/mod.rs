//! The outbox table that Sendoff creates.

mod retention;
