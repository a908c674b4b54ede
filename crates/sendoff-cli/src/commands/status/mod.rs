//! `sendoff status`

mod json;
mod text;

use crate::config::Config;
use crate::database::with_outbox;
use crate::error::Result;
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// Show one of the configured tables [default: all]
    #[arg(long)]
    table: Option<String>,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(args: Args, config: Config) -> Result<()> {
    let mut tables = Vec::new();
    for table in config.select_tables(args.table.as_deref())? {
        let overview = with_outbox!(&config.database, table, |outbox| {
            outbox.check().await?;
            outbox.overview().await?
        });
        tables.push((table, overview));
    }
    if args.json {
        print(json::render(&tables))
    } else {
        print(text::render(&tables))
    }
}

/// In UTC, to the second.
fn time(time: std::time::SystemTime) -> String {
    format!("{:.0}", jiff::Timestamp::try_from(time).unwrap_or_default())
}
