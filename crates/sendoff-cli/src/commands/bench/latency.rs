//! The time from a producer's commit to the arrival at a webhook.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use sendoff::{Dialect, RelaySettings};
use serde_json::json;
use tokio::time::sleep_until;

use super::Bench;
use super::figures::{Report, median, percentile};
use super::load::{AGGREGATES, message};
use super::receiver::Receiver;
use crate::error::Result;
use crate::output::{columns, to_stderr};

const PER_SECOND: u64 = 200;

#[derive(Clone, Copy, PartialEq)]
enum Waking {
    Never,
    InProcess,
    Notify,
}

const WAYS: [(&str, &str, Waking); 3] = [
    ("polling", "By polling", Waking::Never),
    ("woken", "Woken in the process", Waking::InProcess),
    ("notify", "Woken by NOTIFY", Waking::Notify),
];

impl Bench {
    pub async fn latency(&self, seconds: u64, rounds: u32) -> Result<Report> {
        let ways = &WAYS[..if self.tables.dialect == Dialect::Postgres {
            3
        } else {
            2
        }];
        let round = async || {
            let mut figures = Vec::new();
            for &(_, title, waking) in ways {
                let delays = self.delays(seconds * PER_SECOND, waking).await?;
                let [middle, p99] = [0.5, 0.99].map(|part| percentile(delays.clone(), part));
                to_stderr(&format!("  {title}: {middle:.1} ms"));
                figures.push([middle, p99]);
            }
            Ok(figures)
        };
        let rounds = self.rounds(rounds, round).await?;

        let (mut json, mut rows) = (json!({}), Vec::new());
        for (at, &(key, title, _)) in ways.iter().enumerate() {
            let [middle, p99] = [0, 1].map(|figure| median(&rounds, |round| round[at][figure]));
            json[key] = json!({"median_ms": middle, "p99_ms": p99});
            rows.push([title.into(), format!("{middle:.1}"), format!("{p99:.1}")]);
        }
        Ok(Report {
            json,
            text: columns(["COMMIT TO WEBHOOK", "MEDIAN MS", "P99 MS"], rows),
        })
    }

    /// Commits messages one by one at an even pace, and gives each one's delay in milliseconds.
    async fn delays(&self, messages: u64, waking: Waking) -> Result<Vec<f64>> {
        self.tables.renew().await?;
        let arrivals: Arc<[OnceLock<Instant>]> = (0..messages).map(|_| OnceLock::new()).collect();
        let noted = arrivals.clone();
        let receiver = Receiver::new(0..AGGREGATES, move |n| {
            noted.get(n as usize).map(|at| at.set(Instant::now()));
        });
        let (driver, notifies) = (&self.tables.driver, waking == Waking::Notify);
        let relay = driver
            .relay()
            .with_settings(RelaySettings::default().notify(notifies));
        let relay = relay.destination("webhook", receiver.webhook().await?);

        let write = async {
            let (started, mut commits) = (Instant::now(), Vec::new());
            for n in 0..messages {
                sleep_until((started + Duration::from_micros(n * 1_000_000 / PER_SECOND)).into())
                    .await;
                self.go_on()?;
                let notify = notifies.then(|| format!("NOTIFY {}", self.tables.name));
                driver.save(vec![message(n, AGGREGATES)], notify).await?;
                commits.push(Instant::now());
                if waking == Waking::InProcess {
                    driver.wake();
                }
            }
            self.until_delivered().await.map(|()| commits)
        };
        let commits = self.beside(relay, write).await?;
        receiver.require(messages)?;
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
