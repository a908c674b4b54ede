//! A deterministic simulation. It runs the production engine and relay loops over a simulated
//! store, clock and destinations. See `docs/reference/guarantees.md`.

mod checks;
mod faults;
mod group;
mod operator;
mod process;
mod receiver;
mod recovery;
mod run;
mod scenarios;
mod writer;

use std::sync::atomic::{AtomicU64, Ordering};

use self::checks::Outcome;

/// Runs a future on one thread, with a clock that jumps ahead whenever every task is waiting.
fn simulate<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(future)
}

fn env_number(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|text| text.parse().expect(variable))
}

/// `SENDOFF_SEEDS` sets how many seeds to run, and `SENDOFF_SEED` replays a single seed.
#[test]
fn the_promises_hold_for_every_seed() {
    let seeds = env_number("SENDOFF_SEED")
        .map_or(0..env_number("SENDOFF_SEEDS").unwrap_or(200), |seed| {
            seed..seed + 1
        });
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut total = Outcome::default();
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| seeds.contains(seed))
        {
            let outcome = std::panic::catch_unwind(|| simulate(run::run(seed)));
            let problems = outcome.as_ref().map_or_else(
                |_| vec!["a panic".into()],
                |outcome| outcome.problems.clone(),
            );
            if !problems.is_empty() {
                next.store(seeds.end, Ordering::Relaxed);
                panic!(
                    "seed {seed} fails. Replay it with: scripts/simulate --seed {seed}\n{}",
                    problems.join("\n")
                );
            }
            total.add(&outcome.unwrap());
        }
        total
    };
    let mut total = Outcome::default();
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        for thread in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            total.add(&thread.join().unwrap());
        }
    });
    let Outcome {
        messages,
        sends,
        duplicates,
        faults,
        commands,
        moves,
        ..
    } = total;
    println!(
        "{} seeds: {messages} messages, {sends} sends, {faults} faults, {commands} changes by an operator, {moves} moves of an outbox between relays, {duplicates} duplicates",
        seeds.end - seeds.start
    );
    assert!(moves > 0 || seeds.end - seeds.start < 100);
}

#[test]
fn a_seed_fixes_the_whole_run() {
    let traces = || {
        (0..40)
            .map(|seed| simulate(run::run(seed)).trace)
            .collect::<Vec<_>>()
    };
    let (first, second) = (traces(), traces());
    assert_eq!(first, second);
    assert_ne!(first[0], first[1]);
}
