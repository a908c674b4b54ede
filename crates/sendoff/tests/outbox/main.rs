//! The library through its public API, on every database.

mod adopted_tables;
mod adopted_times;
mod connections;
mod delays;
mod destinations;
mod enqueue;
mod fan_out;
mod filters;
mod handlers;
mod inbox;
mod lax_sessions;
mod layers;
mod migrations;
mod outages;
mod parsers;
mod plain_sql;
mod retention;
mod retries;
mod retry_skip_replay;
mod rig;
mod schedules;
mod search;
mod sink;
mod tasks;
mod test_helpers;
mod wake_ups;
