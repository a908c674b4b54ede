//! The command line. The doc comments on its types are the help text.

mod bench;
mod demo;
mod init;
mod migrate;
mod run;
mod send;
mod status;

use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};

use crate::config::{Config, Purpose};
use crate::error::Result;
use crate::logging;
use crate::shutdown::Shutdown;

/// A transactional outbox: delivers the messages that your application saves in its database.
#[derive(Parser)]
#[command(name = "sendoff", version)]
#[command(after_help = "Start with `sendoff demo`, which needs no set-up.")]
pub struct Cli {
    /// The configuration file [default: $SENDOFF_CONFIG, or sendoff.toml if it exists]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a small shop, a relay and a flaky receiver on SQLite, with no set-up
    Demo(demo::Args),
    /// Write a sendoff.toml for SQLite and stdout, which works unedited
    Init,
    /// Create or upgrade the tables, and register the destinations
    Migrate(migrate::Args),
    /// Deliver messages until SIGTERM or Ctrl-C
    Run(run::Args),
    /// Save one message, or a file of them
    Send(Box<send::Args>),
    /// Show counts, lag, destinations and relays
    Status(status::Args),
    /// Measure how fast this database is drained, in tables of its own
    Bench(bench::Args),
}

impl Cli {
    pub async fn execute(self) -> Result<()> {
        // Not left to clap, which refuses the empty value that a compose file passes for "unset".
        let variable = std::env::var_os("SENDOFF_CONFIG").filter(|path| !path.is_empty());
        let path = self.config.or(variable.map(PathBuf::from));
        let path = path.as_deref();
        match self.command {
            Command::Demo(args) => demo::execute(args, Shutdown::on_signals()?).await,
            Command::Init => init::execute(path),
            Command::Migrate(args) => migrate::execute(args, start(path)?).await,
            Command::Run(args) => {
                // First, so that a signal during start-up is a clean stop too.
                let shutdown = Shutdown::on_signals()?;
                run::execute(args, start_for(path, Purpose::Run)?, shutdown).await
            }
            Command::Bench(args) => {
                let shutdown = Shutdown::on_signals()?;
                bench::execute(args, Config::load(path, Purpose::Other)?, shutdown).await
            }
            Command::Send(args) => send::execute(*args, start(path)?).await,
            Command::Status(args) => status::execute(args, start(path)?).await,
        }
    }
}

fn start(path: Option<&Path>) -> Result<Config> {
    start_for(path, Purpose::Other)
}

/// Reads the configuration, and starts the logs as it says.
fn start_for(path: Option<&Path>, purpose: Purpose) -> Result<Config> {
    let config = Config::load(path, purpose)?;
    logging::start(config.log.clone());
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
    Ok(config)
}
