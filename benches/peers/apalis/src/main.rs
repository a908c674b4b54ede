//! apalis-mysql, which keeps no order. See `compare.js` for what a peer reads and prints.

use std::sync::Arc;
use std::time::{Duration, Instant};

use apalis::prelude::*;
use apalis_mysql::{Config, MySqlPool, MySqlStorage, PoolOptions};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

type Payload = Box<RawValue>;

// It commits two updates for each job, so what helps is many connections, whose commits share a
// flush: 64 were a third faster than 16, and 128 no better. A buffer of 100 was a sixth slower,
// and four workers no faster than one.
const CONNECTIONS: u32 = 64;
const BUFFER: usize = 1000;

#[tokio::main]
async fn main() -> Result<(), BoxDynError> {
    let pool: MySqlPool = PoolOptions::new()
        .max_connections(CONNECTIONS)
        .test_before_acquire(false)
        .connect(&std::env::var("PEER_DATABASE")?)
        .await?;
    MySqlStorage::setup(&pool).await?;
    let config = Config::new("orders").set_buffer_size(BUFFER);
    let mut storage = MySqlStorage::<Payload, _, _>::new_with_config(&pool, &config);

    let mut payloads = Vec::new();
    for line in std::io::stdin().lines() {
        payloads.push(RawValue::from_string(line?)?);
    }
    let jobs = u32::try_from(payloads.len())?;
    storage.push_bulk(payloads).await?;
    sqlx::raw_sql("ANALYZE TABLE jobs").execute(&pool).await?;
    // `run_at` has whole seconds, and waiting for it is no part of the work.
    tokio::time::sleep(Duration::from_secs(1)).await;

    // One permit for each run of the handler.
    let handled = Arc::new(Semaphore::new(0));
    let started = Instant::now();
    let worker = WorkerBuilder::new("worker")
        .backend(storage)
        .concurrency(CONNECTIONS as usize)
        .data(handled.clone())
        .build(handle);
    tokio::select! {
        ended = worker.run() => return Err(format!("the worker ended early: {ended:?}").into()),
        done = all_done(&pool, &handled, jobs) => done?,
    }
    let seconds = started.elapsed().as_secs_f64();

    let done: i64 = sqlx::query_scalar("SELECT COUNT(*) FROM jobs WHERE status = 'Done'")
        .fetch_one(&pool)
        .await?;
    let repeated = handled.available_permits();
    if done != i64::from(jobs) || repeated > 0 {
        return Err(format!("of {jobs} jobs, {done} are done and {repeated} ran twice").into());
    }
    println!("{seconds}");
    Ok(())
}

async fn handle(_: Payload, handled: Data<Arc<Semaphore>>) {
    handled.add_permits(1);
}

/// Asks the database only after the last job has run, so that asking does not slow the worker.
async fn all_done(pool: &MySqlPool, handled: &Semaphore, jobs: u32) -> Result<(), BoxDynError> {
    handled.acquire_many(jobs).await?.forget();
    let unfinished = "SELECT 1 FROM jobs WHERE status <> 'Done' LIMIT 1";
    while sqlx::query(unfinished)
        .fetch_optional(pool)
        .await?
        .is_some()
    {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}
