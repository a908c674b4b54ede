//! The cases that measure how fast a relay with default settings delivers waiting messages.

use std::ops::Range;
use std::time::Instant;

use serde_json::json;

use super::load::AGGREGATES;
use super::receiver::Receiver;
use super::report::{Report, median};
use super::{Bench, in_task};
use crate::error::{Error, Result};
use crate::output::{columns, to_stderr};

/// The textbook poller is so slow that it is timed on only this fraction of the messages.
const TEXTBOOK_DIVISOR: u64 = 20;

#[derive(Clone, Copy)]
enum Drainer {
    Floor,
    Textbook,
    Discard { aggregates: u64 },
    Webhook,
}

const RELAY: Drainer = Drainer::Discard {
    aggregates: AGGREGATES,
};

/// The JSON key and the title of each drainer.
const DRAINERS: [(&str, &str, Drainer); 5] = [
    ("floor", "The floor (batched SQL only)", Drainer::Floor),
    ("textbook", "The textbook poller", Drainer::Textbook),
    ("many_aggregates", "Sendoff, 10,000 aggregates", RELAY),
    (
        "one_aggregate",
        "Sendoff, one aggregate",
        Drainer::Discard { aggregates: 1 },
    ),
    ("webhook", "Sendoff, a signed webhook", Drainer::Webhook),
];

impl Bench {
    pub async fn drain(&self, messages: u64, rounds: u32) -> Result<Report> {
        let round = async || {
            let mut rates = Vec::new();
            for (_, title, drainer) in DRAINERS {
                let divisor = if matches!(drainer, Drainer::Textbook) {
                    TEXTBOOK_DIVISOR
                } else {
                    1
                };
                rates.push(self.rate(title, drainer, 0..messages / divisor).await?);
            }
            Ok(rates)
        };
        let rounds = self.rounds(rounds, round).await?;

        let (mut json, mut rows) = (json!({}), Vec::new());
        for (at, (key, title, _)) in DRAINERS.into_iter().enumerate() {
            let rate = median(&rounds, |round| round[at]);
            let [of_floor, of_textbook] = [0, 1].map(|base| median(&rounds, |r| r[at] / r[base]));
            json[key] =
                json!({"per_second": rate, "of_floor": of_floor, "of_textbook": of_textbook});
            rows.push([
                title.into(),
                format!("{rate:.0}"),
                format!("{of_floor:.2}"),
                format!("{of_textbook:.1}"),
            ]);
        }
        let text = columns(["DRAINING", "PER SECOND", "VS FLOOR", "VS TEXTBOOK"], rows);
        Ok(Report { json, text })
    }

    pub async fn relay_alone(&self, messages: u64, rounds: u32) -> Result<Report> {
        let round = async || self.rate("Sendoff", RELAY, 0..messages).await;
        let rate = median(&self.rounds(rounds, round).await?, |&rate| rate);
        let text = format!("Sendoff drains {rate:.0} messages a second.");
        Ok(Report {
            json: json!({"per_second": rate}),
            text,
        })
    }

    pub async fn scale(&self, messages: u64, rounds: u32) -> Result<Report> {
        let sizes = [
            ("usual", "The usual number of messages", 0..messages),
            ("long_backlog", "Ten times as many", 0..10 * messages),
            (
                "kept_rows",
                "The usual number, in a full table",
                10 * messages..11 * messages,
            ),
        ];
        let round = async || {
            let mut rates = Vec::new();
            for (_, title, numbers) in sizes.clone() {
                rates.push(self.rate(title, RELAY, numbers).await?);
            }
            Ok(rates)
        };
        let rounds = self.rounds(rounds, round).await?;

        let (mut json, mut rows) = (json!({}), Vec::new());
        for (at, (key, title, _)) in sizes.into_iter().enumerate() {
            let (rate, of_usual) = (
                median(&rounds, |r| r[at]),
                median(&rounds, |r| r[at] / r[0]),
            );
            json[key] = json!({"per_second": rate, "of_usual": of_usual});
            rows.push([title.into(), format!("{rate:.0}"), format!("{of_usual:.2}")]);
        }
        Ok(Report {
            json,
            text: columns(["SCALE", "PER SECOND", "VS USUAL"], rows),
        })
    }

    /// Saves the messages with these numbers, drains them, and returns the messages per second. The
    /// tables are recreated if the numbers start at 0.
    async fn rate(&self, title: &str, drainer: Drainer, numbers: Range<u64>) -> Result<f64> {
        let (first, end) = (numbers.start, numbers.end);
        if first == 0 {
            self.tables.recreate().await?;
        }
        let aggregates = match drainer {
            Drainer::Discard { aggregates } => aggregates,
            _ => AGGREGATES,
        };
        self.fill(numbers, aggregates).await?;

        let (receiver, relay) = (
            Receiver::new(first..first + aggregates, drop),
            self.tables.driver.relay(),
        );
        let relay = match drainer {
            Drainer::Webhook => relay.destination("webhook", receiver.webhook().await?),
            _ => relay.destination("discard", receiver.clone()),
        };
        let (bench, started) = (self.clone(), Instant::now());
        in_task(async move {
            match drainer {
                Drainer::Floor => bench.floor().await,
                Drainer::Textbook => bench.textbook().await,
                Drainer::Discard { .. } | Drainer::Webhook => {
                    relay.run_until_empty(bench.shutdown.requested()).await?;
                    bench.check_shutdown()?;
                    receiver.check_arrivals(end - first)
                }
            }
        })
        .await?;
        let rate = (end - first) as f64 / started.elapsed().as_secs_f64();

        let completed = self.tables.count(" WHERE status = 'COMPLETED'").await?;
        if completed != end {
            return Err(Error::Failed(format!(
                "{title} completed {completed} of {end} messages"
            )));
        }
        to_stderr(&format!("  {title}: {rate:.0} a second"));
        Ok(rate)
    }
}
