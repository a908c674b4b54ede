//! The HTTP API, metrics and dashboard of Sendoff, a transactional outbox.
