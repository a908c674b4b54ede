//! Metrics as log lines, in CloudWatch's embedded metric format.

use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use sendoff::operations::Sample;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::InvalidSetting;
use crate::outboxes::Outbox;
use crate::sampler::Sampler;

/// One minute is the shortest period of a standard CloudWatch alarm.
const PERIOD: Duration = Duration::from_secs(60);

/// A CloudWatch namespace, such as `MyApp/Outbox`. Make one with `parse`.
#[derive(Clone, Debug)]
pub struct Namespace(String);

impl FromStr for Namespace {
    type Err = InvalidSetting;

    /// # Errors
    /// Fails unless the text has 1 to 255 letters, digits, spaces and `.-_/#:`, is not blank, and
    /// does not start with `AWS/` or a colon.
    fn from_str(text: &str) -> Result<Self, InvalidSetting> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_/#: ".contains(c);
        let is_reserved = text.starts_with("AWS/") || text.starts_with(':');
        if text.trim().is_empty()
            || text.len() > 255
            || is_reserved
            || !text.chars().all(is_allowed)
        {
            return Err(InvalidSetting(format!(
                "{text:?} is not a valid namespace; use 1 to 255 letters, digits, spaces and .-_/#: \
                 and do not start with AWS/ or a colon"
            )));
        }
        Ok(Self(text.to_owned()))
    }
}

#[derive(Clone)]
pub(crate) struct CloudWatch {
    namespace: Namespace,
    write: Arc<dyn Fn(&str) + Send + Sync>,
}

impl CloudWatch {
    pub fn new(namespace: Namespace, write: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let write = Arc::new(write);
        Self { namespace, write }
    }

    pub async fn report(self, outbox: Arc<Outbox>) {
        let (mut sampler, table) = (Sampler::new(&outbox), outbox.table());
        loop {
            sampler.wait_until(|| outbox.is_routing()).await;
            let started = Instant::now();
            match sampler.take(PERIOD).await {
                Ok(sample) => (self.write)(&self.line(table, &sample)),
                Err(error) => {
                    tracing::warn!(%error, table, "cannot read this minute's metrics for CloudWatch");
                }
            }
            sleep_until(started + PERIOD).await;
        }
    }

    fn line(&self, table: &str, sample: &Sample) -> String {
        let since_epoch = sample.at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let finished = (sample.completed + sample.failed).max(1);
        let line = json!({
            "_aws": {
                "Timestamp": since_epoch.as_millis() as u64,
                "CloudWatchMetrics": [{
                    "Namespace": self.namespace.0,
                    "Dimensions": [["Table"]],
                    "Metrics": [
                        {"Name": "OutboxPendingCount", "Unit": "Count"},
                        {"Name": "OutboxFailureRate", "Unit": "Percent"},
                    ],
                }],
            },
            "Table": table,
            "OutboxPendingCount": sample.backlog,
            "OutboxFailureRate": 100.0 * sample.failed as f64 / finished as f64,
        });
        line.to_string()
    }
}
