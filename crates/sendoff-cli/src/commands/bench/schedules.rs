//! How long a relay takes to enqueue many schedules that are due in the same minute.

use std::time::{Duration, SystemTime};

use sendoff::Clock;
use sendoff::schedules::NewSchedule;
use sendoff_destinations::Discard;
use serde_json::json;
use tokio::time::Instant;

use super::Bench;
use super::load::{AGGREGATES, message};
use super::report::{Report, median};
use crate::error::{Error, Result};

const MAX_SCHEDULES: u64 = 10_000;
const PER_OWNER: u64 = 10;
/// How long the relay has to start before the schedules are due.
const LEAD: Duration = Duration::from_secs(2);

/// A clock that runs at normal speed but is set ahead, so that the benchmark need not wait for the
/// schedules to be due.
pub struct ShiftedClock {
    start_time: SystemTime,
    at: Instant,
}

impl Clock for ShiftedClock {
    fn now(&self) -> SystemTime {
        self.start_time + self.at.elapsed()
    }
}

impl Bench {
    pub async fn schedules(&self, messages: u64, rounds: u32) -> Result<Report> {
        let count = messages.min(MAX_SCHEDULES);
        let rounds = self
            .rounds(rounds, async || self.one_minute(count).await)
            .await?;
        let [added, enqueued] = [0, 1].map(|at| median(&rounds, |round| round[at]));
        Ok(Report {
            json: json!({"schedules": count, "add_seconds": added, "enqueue_seconds": enqueued}),
            text: format!(
                "Adding {count} schedules in one transaction took {added:.2} s.\n\
                 The last of their messages was enqueued {enqueued:.2} s after they were due."
            ),
        })
    }

    /// Returns the seconds that it took to add the schedules, and to fire them.
    async fn one_minute(&self, count: u64) -> Result<[f64; 2]> {
        let tables = &self.tables;
        tables.recreate().await?;
        let schedule = |n: u64| {
            let (owner, name) = (
                (n / PER_OWNER).to_string(),
                format!("crawl {}", n % PER_OWNER),
            );
            let new = NewSchedule::new(owner, name, "0 3 1 1 ? 2100-2199", "CRAWL_DUE");
            new.time_zone("Asia/Seoul")
                .payload(message(n, AGGREGATES).payload())
        };
        let (all, schedules) = (
            Vec::from_iter((0..count).map(schedule)),
            tables.driver.schedules(),
        );
        let started = Instant::now();
        let ids = schedules.add_all(&all).await?;
        let added = started.elapsed();
        let tick = schedules.get(ids[0]).await?.next[0];
        schedules.close().await;

        let at = Instant::now();
        let relay = tables.driver.relay_with_clock(ShiftedClock {
            start_time: tick - LEAD,
            at,
        });
        let firing = async {
            while tables.count("").await? < count {
                self.sleep_until(Instant::now() + Duration::from_millis(50))
                    .await?;
            }
            let took = at.elapsed().saturating_sub(LEAD);
            self.until_delivered().await.map(|()| took)
        };
        let took = self
            .with_relay(relay.destination("discard", Discard), firing)
            .await?;
        let fired = format!("SELECT COUNT(DISTINCT aggregate_id) FROM {}", tables.name);
        if (tables.count("").await?, tables.number(fired).await?) != (count, count) {
            return Err(Error::Failed(
                "not every schedule fired exactly once".to_owned(),
            ));
        }
        Ok([added, took].map(|time| time.as_secs_f64()))
    }
}
