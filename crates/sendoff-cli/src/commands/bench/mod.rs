//! `sendoff bench`

mod baseline;
mod drain;
mod report;
mod tables;

use std::time::{Duration, Instant};

use sendoff::{Database, Dialect, Outbox};
use sqlx::Pool;

use self::baseline::{Baselines, Plain};
use self::report::Round;
use crate::config::Config;
use crate::database::with_pool;
use crate::error::{Error, Result};
use crate::output::{print, to_stderr};
use crate::shutdown::Shutdown;

const AGGREGATES: u64 = 10_000;
/// The textbook poller is so slow that a part of the messages is enough to time it.
const TEXTBOOK_DIVISOR: u64 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// How many messages each measurement drains
    #[arg(long, default_value_t = 200_000, value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u64).range(100..=100_000_000))]
    messages: u64,

    /// How many times to repeat each; the result is the median
    #[arg(long, default_value_t = 3, value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(args: Args, config: Config, shutdown: Shutdown) -> Result<()> {
    let dialect = config.database.dialect();
    let database = config.database.create_if_missing();
    let rounds = with_pool!(&database, |pool| run(pool, dialect, &args, &shutdown)
        .await?);
    if args.json {
        print(report::json(args.messages, &rounds))
    } else {
        print(report::text(args.messages, &rounds))
    }
}

async fn run<DB: Database>(
    pool: Pool<DB>,
    dialect: Dialect,
    args: &Args,
    shutdown: &Shutdown,
) -> Result<Vec<Round>>
where
    Pool<DB>: Plain,
{
    let outbox = Outbox::new(pool.clone()).with_table(tables::new_name()?);
    // The first call is the library's, whose errors say what to do.
    outbox.migrate().await?;
    let bench = Bench {
        pool: &pool,
        outbox: &outbox,
        dialect,
        shutdown,
    };
    let mut rounds = Vec::new();
    let measured = async {
        for number in 1..=args.rounds {
            to_stderr(&format!(
                "Round {number} of {}, in the table {}",
                args.rounds,
                outbox.table()
            ));
            rounds.push(bench.round(args.messages).await?);
        }
        Ok(())
    };
    let measured: Result<()> = measured.await;
    tables::remove(&pool, dialect, outbox.table()).await?;
    measured.map(|()| rounds)
}

struct Bench<'a, DB: Database> {
    pool: &'a Pool<DB>,
    outbox: &'a Outbox<DB>,
    dialect: Dialect,
    shutdown: &'a Shutdown,
}

impl<DB: Database> Bench<'_, DB>
where
    Pool<DB>: Plain,
{
    async fn round(&self, messages: u64) -> Result<Round> {
        let Self {
            pool,
            outbox,
            dialect,
            shutdown,
        } = *self;
        let baselines = Baselines {
            pool,
            dialect,
            table: outbox.table(),
            shutdown,
        };
        let relay = |aggregates| drain::relay(outbox, messages, aggregates, shutdown);
        let few = messages / TEXTBOOK_DIVISOR;
        let [floor, textbook, many, one] = report::CASES;
        Ok([
            self.rate(floor, messages, AGGREGATES, baselines.floor())
                .await?,
            self.rate(textbook, few, AGGREGATES, baselines.textbook())
                .await?,
            self.rate(many, messages, AGGREGATES, relay(AGGREGATES))
                .await?,
            self.rate(one, messages, 1, relay(1)).await?,
        ])
    }

    /// Fills new tables, and times the work on them. A stop is heeded between statements, since a
    /// cancelled one could leave a lock that keeps the tables from being dropped.
    async fn rate(
        &self,
        case: report::Case,
        messages: u64,
        aggregates: u64,
        work: impl Future<Output = Result<()>>,
    ) -> Result<f64> {
        tables::remove(self.pool, self.dialect, self.outbox.table()).await?;
        self.outbox.migrate().await?;
        tables::fill(self.pool, self.outbox, messages, aggregates, self.shutdown).await?;
        let started = Instant::now();
        work.await?;
        let took = started.elapsed().max(Duration::from_micros(1));
        go_on(self.shutdown)?;

        let completed = self.outbox.overview().await?.completed;
        if completed != messages {
            return Err(Error::Failed(format!(
                "{} completed {completed} of {messages} messages",
                case.title
            )));
        }
        let rate = messages as f64 / took.as_secs_f64();
        to_stderr(&format!("  {}: {rate:.0} a second", case.title));
        Ok(rate)
    }
}

fn go_on(shutdown: &Shutdown) -> Result<()> {
    if shutdown.is_requested() {
        return Err(Error::Failed(
            "stopped before the end; the benchmark's tables are removed".to_owned(),
        ));
    }
    Ok(())
}

fn failed(error: sqlx::Error) -> Error {
    Error::Failed(format!("the benchmark met a database error: {error}"))
}
