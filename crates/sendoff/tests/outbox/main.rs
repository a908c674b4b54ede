//! The library as users meet it, on every database.

mod enqueue;
mod fan_out;
mod handlers;
mod migrations;
mod outages;
mod pacing;
mod plain_sql;
mod retention;
mod retries;
mod rig;
mod sink;
mod waking;
