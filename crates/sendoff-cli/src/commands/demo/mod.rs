//! `sendoff demo`: a shop, a relay and a flaky webhook receiver in one process.

mod checker;
mod dashboard;
mod event_log;
mod files;
mod shop;
mod warehouse;

use std::fmt::Display;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sendoff::{DestinationSettings, Outbox, Relay, RetryPolicy};
use sendoff_admin::Admin;
use sendoff_destinations::Webhook;
use sqlx::Sqlite;
use tokio::sync::oneshot;
use tracing::Level;

use self::checker::Checker;
use self::event_log::EventLog;
use self::files::Files;
use self::shop::Shop;
use crate::error::{Error, Result};
use crate::logging::{self, LogSettings};
use crate::output::print;
use crate::shutdown::Shutdown;

const DESTINATION: &str = "warehouse";

#[derive(clap::Args)]
pub struct Args {
    /// Stop after this many messages [default: run until Ctrl-C]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    messages: Option<u32>,

    /// Keep the database and a sendoff.toml in this directory, to try the other commands on
    #[arg(long)]
    dir: Option<PathBuf>,
}

pub async fn execute(args: Args, shutdown: Shutdown) -> Result<()> {
    // The demo prints the retries itself, so the relay's warnings about them are not logged.
    logging::start(LogSettings::at(Level::ERROR));
    let files = Files::create(args.dir.as_deref())?;
    let pool = files.open_database().await?;
    let outbox = Outbox::new(pool.clone());
    outbox.migrate().await?;

    let log = EventLog::new(args.messages);
    let checker = Arc::new(Checker::default());
    let url = warehouse::start(log, checker.clone()).await?;
    let webhook = Webhook::new(&url).map_err(failed)?;
    let shop = Shop {
        pool: &pool,
        outbox: &outbox,
        checker: &checker,
        log,
    };
    log.print_intro()?;
    let (running, operations) = (relay(&outbox, &webhook), outbox.operations());
    let admin = Admin::new().with_relay(operations.clone(), running.monitor());
    let dashboard = dashboard::serve(admin).await?;

    let (close, closed) = oneshot::channel();
    let take_orders = async {
        let outcome = shop.take_orders(args.messages, &shutdown).await;
        let _ = close.send(());
        outcome
    };
    let deliver = async {
        let outcome = running.run(async { drop(closed.await) }).await;
        outcome.inspect_err(|_| shutdown.request())
    };
    let (ordered, delivered) = tokio::join!(take_orders, deliver);
    ordered?;
    delivered?;
    relay(&outbox, &webhook).run_until_empty(pending()).await?;

    let summary = checker.summary(operations.exact_overview().await?.completed);
    drop(dashboard);
    operations.close().await;
    pool.close().await;
    print(format!("\n{summary}\n\n{}", files.next_steps()))?;
    if summary.is_clean() {
        Ok(())
    } else {
        Err(Error::Failed(
            "a delivery guarantee was broken; please report the output above".to_owned(),
        ))
    }
}

fn relay(outbox: &Outbox<Sqlite>, webhook: &Webhook) -> Relay {
    // A short backoff, so that the user does not have to wait long for a retry.
    let retry = RetryPolicy::default().initial_backoff(Duration::from_millis(1500));
    let relay = outbox.relay().destination(DESTINATION, webhook.clone());
    relay.configure(DESTINATION, DestinationSettings::default().retry(retry))
}

fn failed(error: impl Display) -> Error {
    Error::Failed(format!("the demo cannot continue: {error}"))
}
