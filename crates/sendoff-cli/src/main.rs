//! The `sendoff` program: a relay that runs by itself, and the commands around it.

mod admin;
mod commands;
mod config;
mod database;
mod error;
mod logging;
mod output;
mod shutdown;
mod target;
mod traces;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;
use crate::error::Error;

/// A message is allocated on one thread and freed on another, at which the system's is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Clients that are given no TLS provider use the process's. This fails only if one is set.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let cli = Cli::parse();
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return Error::Failed(format!("cannot start threads: {error}")).report(),
    };
    let outcome = runtime.block_on(cli.execute());
    // Dropping it would wait for a thread that is stuck in a name look-up or on a full pipe.
    runtime.shutdown_background();
    outcome.map_or_else(Error::report, |()| ExitCode::SUCCESS)
}
