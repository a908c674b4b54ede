use std::time::Duration;

use aws_config::SdkConfig;
use sendoff_core::{Failure, Rule};

use super::calls::RateLimiter;
use crate::SetupError;
use crate::aws::{Arn, ClientSettings, access_methods};

/// The services that accept a target's input without further parameters.
const SERVICES: [&str; 4] = ["lambda", "sns", "sqs", "states"];
const DEDUPLICATION_TIME: Duration = Duration::from_secs(5 * 60);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// What every rule starts, and how AWS is reached. For [`EventBridgeRules`](super::EventBridgeRules)
/// and [`EventBridgeScheduler`](super::EventBridgeScheduler).
///
/// ```
/// use sendoff_destinations::RuleTarget;
///
/// let target = RuleTarget::new("arn:aws:sqs:ap-northeast-2:123456789012:crawls")?
///     .role("arn:aws:iam::123456789012:role/crawls")?
///     .rate_limit(10, std::time::Duration::from_secs(1))?;
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RuleTarget {
    pub(super) arn: String,
    pub(super) role_arn: Option<String>,
    access: ClientSettings,
    gap: Option<Duration>,
}

impl RuleTarget {
    /// A Lambda function, an SQS queue, an SNS topic or a state machine.
    ///
    /// # Errors
    /// When the text is the ARN of none of these.
    pub fn new(arn: &str) -> Result<Self, SetupError> {
        match Arn::parse(arn) {
            Some(Arn {
                service,
                region: region @ Some(_),
                ..
            }) if SERVICES.contains(&service) => Ok(Self {
                arn: arn.to_owned(),
                role_arn: None,
                access: ClientSettings::in_region(region),
                gap: None,
            }),
            _ => Err(SetupError(format!(
                "{arn:?} is not the ARN of a Lambda function, an SQS queue, an SNS topic or a state \
                 machine; write it like arn:aws:sqs:us-east-1:123456789012:crawls"
            ))),
        }
    }

    /// The role with which AWS starts the target. EventBridge Scheduler always needs one.
    ///
    /// # Errors
    /// When the text is not a role's ARN.
    pub fn role(mut self, arn: &str) -> Result<Self, SetupError> {
        let is_role = |arn: Arn| arn.service == "iam" && arn.resource.starts_with("role/");
        if !Arn::parse(arn).is_some_and(is_role) {
            return Err(SetupError(format!(
                "{arn:?} is not a role's ARN; write it like arn:aws:iam::123456789012:role/crawls"
            )));
        }
        self.role_arn = Some(arn.to_owned());
        Ok(self)
    }

    access_methods!("EventBridge");

    /// Makes at most so many calls in each period, evenly spaced. The default is 20 a second for
    /// rules, and 50 for the Scheduler.
    ///
    /// # Errors
    /// When that is less than one a second, at which a rule's calls could time out.
    pub fn rate_limit(mut self, calls: u32, period: Duration) -> Result<Self, SetupError> {
        self.gap = period.checked_div(calls);
        match self.gap {
            Some(gap) if gap <= Duration::from_secs(1) => Ok(self),
            _ => Err(SetupError(format!(
                "{calls} calls in {period:?} are too few; allow at least one a second"
            ))),
        }
    }

    /// Returns the message group id, which a FIFO queue requires.
    pub(super) fn message_group<'a>(&self, rule_name: &'a str) -> Option<&'a str> {
        let is_queue = Arn::parse(&self.arn).is_some_and(|arn| arn.service == "sqs");
        (is_queue && self.arn.ends_with(".fifo")).then_some(rule_name)
    }

    /// Fails if a FIFO queue would drop ticks. AWS sends a tick without a deduplication id, so the
    /// queue deduplicates by the payload, which is the same each time. Pausing such a rule is still
    /// allowed.
    pub(super) fn require_every_tick(&self, rule: &Rule) -> Result<(), Failure> {
        let is_fifo = self.message_group(&rule.name).is_some();
        if is_fifo && rule.enabled && rule.shortest_gap < DEDUPLICATION_TIME {
            return Err(Failure::permanent(format!(
                "{} has ticks that are under five minutes apart, and the FIFO queue {} would drop \
                 them as duplicates; fire less often, or use a standard queue or the local runner",
                rule.expression, self.arn
            )));
        }
        Ok(())
    }

    /// Uses no network, since the region is known.
    pub(super) async fn load(
        &self,
        service: &str,
        calls_a_second: u32,
    ) -> (SdkConfig, RateLimiter) {
        let region = self.access.region.as_deref().unwrap_or_default();
        let peer = self.access.peer(service, region);
        let gap = self.gap.unwrap_or(Duration::from_secs(1) / calls_a_second);
        (
            self.access.load(Some(CALL_TIMEOUT)).await,
            RateLimiter::new(peer, gap),
        )
    }
}
