//! The SQL for adopted tables.
