//! The time from a producer's commit to the arrival at a webhook.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use sendoff::{Dialect, RelaySettings};
use serde_json::json;
use tokio::time::sleep_until;

use super::Bench;
use super::load::{AGGREGATES, message};
use super::receiver::Receiver;
use super::report::{Report, median, percentile};
use crate::error::Result;
use crate::output::{columns, to_stderr};

const PER_SECOND: u64 = 200;

#[derive(Clone, Copy, PartialEq)]
enum WakeMode {
    Never,
    InProcess,
    Notify,
}

const MODES: [(&str, &str, WakeMode); 3] = [
    ("polling", "By polling", WakeMode::Never),
    ("woken", "Woken in the process", WakeMode::InProcess),
    ("notify", "Woken by NOTIFY", WakeMode::Notify),
];

impl Bench {
    pub async fn latency(&self, seconds: u64, rounds: u32) -> Result<Report> {
        let modes = &MODES[..if self.tables.dialect == Dialect::Postgres {
            3
        } else {
            2
        }];
        let round = async || {
            let mut figures = Vec::new();
            for &(_, title, mode) in modes {
                let delays = self.delays(seconds * PER_SECOND, mode).await?;
                let [middle, p99] = [0.5, 0.99].map(|part| percentile(delays.clone(), part));
                to_stderr(&format!("  {title}: {middle:.1} ms"));
                figures.push([middle, p99]);
            }
            Ok(figures)
        };
        let rounds = self.rounds(rounds, round).await?;

        let (mut json, mut rows) = (json!({}), Vec::new());
        for (at, &(key, title, _)) in modes.iter().enumerate() {
            let [middle, p99] = [0, 1].map(|figure| median(&rounds, |round| round[at][figure]));
            json[key] = json!({"median_ms": middle, "p99_ms": p99});
            rows.push([title.into(), format!("{middle:.1}"), format!("{p99:.1}")]);
        }
        Ok(Report {
            json,
            text: columns(["COMMIT TO WEBHOOK", "MEDIAN MS", "P99 MS"], rows),
        })
    }

    /// Commits messages one by one at an even pace, and returns the latency of each in
    /// milliseconds.
    async fn delays(&self, messages: u64, mode: WakeMode) -> Result<Vec<f64>> {
        self.tables.recreate().await?;
        let arrivals: Arc<[OnceLock<Instant>]> = (0..messages).map(|_| OnceLock::new()).collect();
        let noted = arrivals.clone();
        let receiver = Receiver::new(0..AGGREGATES, move |n| {
            noted.get(n as usize).map(|at| at.set(Instant::now()));
        });
        let (driver, notifies) = (&self.tables.driver, mode == WakeMode::Notify);
        let relay = driver
            .relay()
            .with_settings(RelaySettings::default().notify(notifies));
        let relay = relay.destination("webhook", receiver.webhook().await?);

        let write = async {
            let (started, mut commits) = (Instant::now(), Vec::new());
            for n in 0..messages {
                sleep_until((started + Duration::from_micros(n * 1_000_000 / PER_SECOND)).into())
                    .await;
                self.check_shutdown()?;
                let notify = notifies.then(|| format!("NOTIFY {}", self.tables.name));
                driver.save(vec![message(n, AGGREGATES)], notify).await?;
                commits.push(Instant::now());
                if mode == WakeMode::InProcess {
                    driver.wake();
                }
            }
            self.until_delivered().await.map(|()| commits)
        };
        let commits = self.with_relay(relay, write).await?;
        receiver.check_arrivals(messages)?;
        let delay = |(commit, arrival): (Instant, &OnceLock<Instant>)| {
            Some(
                arrival
                    .get()?
                    .saturating_duration_since(commit)
                    .as_secs_f64()
                    * 1e3,
            )
        };
        Ok(commits
            .into_iter()
            .zip(arrivals.iter())
            .filter_map(delay)
            .collect())
    }
}
