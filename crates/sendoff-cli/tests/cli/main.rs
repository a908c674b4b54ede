//! Runs the real `sendoff` program as its users do. One test program, because each one that links
//! the drivers and the AWS client takes long to build.

mod bench;
mod configuration;
mod database_errors;
mod demo;
mod destinations;
mod docs;
mod end_to_end;
mod environment;
mod health;
mod init;
mod logs;
mod migrate;
mod run;
mod send;
mod status;
mod support;
