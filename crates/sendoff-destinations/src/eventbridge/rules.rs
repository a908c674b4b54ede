use aws_sdk_eventbridge::types::{RuleState, SqsParameters, Target};
use aws_sdk_eventbridge::{Client, config};
use sendoff_core::{Difference, Failure, FailureKind, Rule, RuleService, Runner};

use super::calls::{RateLimiter, all_pages, classify_code};
use super::{PAGE, RuleTarget, differences};
use crate::aws::ReplyLimit;
use crate::aws::failure::classify;

/// The id of the target that Sendoff manages. A rule's other targets are left alone.
const TARGET_ID: &str = "sendoff";
/// AWS allows 50, and `sendoff schedule sync` may run beside a relay.
const CALLS_A_SECOND: u32 = 20;

/// Keeps one scheduled rule on the default event bus for each schedule.
///
/// ```no_run
/// use sendoff_destinations::{EventBridgeRules, RuleTarget};
///
/// # async fn example() -> Result<(), sendoff_destinations::SetupError> {
/// let target = RuleTarget::new("arn:aws:sqs:ap-northeast-2:123456789012:crawls")?;
/// let rules = EventBridgeRules::new(target).await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct EventBridgeRules {
    client: Client,
    calls: RateLimiter,
    target: RuleTarget,
}

impl EventBridgeRules {
    /// Creates the client. The credentials are not checked until the first call.
    pub async fn new(target: RuleTarget) -> Self {
        let (shared, calls) = target.load("EventBridge", CALLS_A_SECOND).await;
        let config = config::Builder::from(&shared).interceptor(ReplyLimit);
        Self {
            client: Client::from_conf(config.build()),
            calls,
            target,
        }
    }

    fn wanted_target(&self, rule: &Rule) -> Result<Target, Failure> {
        let group = self.target.message_group(&rule.name);
        let group = group.map(|id| SqsParameters::builder().message_group_id(id).build());
        let target = (Target::builder().id(TARGET_ID).arn(&self.target.arn))
            .set_role_arn(self.target.role_arn.clone())
            .set_sqs_parameters(group)
            .input(&rule.input);
        Ok(target.build()?)
    }

    /// Lists a rule's targets, or returns `None` if the rule does not exist. A rule has at most
    /// five, so one page is enough.
    async fn targets(&self, name: &str) -> Result<Option<Vec<Target>>, Failure> {
        let list = self.client.list_targets_by_rule().rule(name);
        let found = self.calls.find(list.send()).await?;
        Ok(found.map(|reply| reply.targets.unwrap_or_default()))
    }

    async fn own_target(&self, name: &str) -> Result<Option<Target>, Failure> {
        let mut all = self.targets(name).await?.into_iter().flatten();
        Ok(all.find(|target| target.id() == TARGET_ID))
    }

    /// A call about targets can succeed as a whole, and still fail for Sendoff's target.
    fn entry_failure(&self, code: Option<&str>, text: Option<&str>) -> Failure {
        let (code, text) = (code.unwrap_or_default(), text.unwrap_or_default());
        let (kind, reason) = classify(&self.calls.peer, code, text, classify_code);
        Failure::new(kind.unwrap_or(FailureKind::Error), reason).with_detail(text)
    }
}

fn state_of(rule: &Rule) -> RuleState {
    match rule.enabled {
        true => RuleState::Enabled,
        false => RuleState::Disabled,
    }
}

impl RuleService for EventBridgeRules {
    fn runner(&self) -> Runner {
        Runner::EventBridge
    }

    fn target(&self) -> &str {
        &self.target.arn
    }

    async fn target_of(&self, name: &str) -> Result<Option<String>, Failure> {
        Ok(self.own_target(name).await?.map(|target| target.arn))
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>, Failure> {
        let page = |token| async move {
            let list = self.client.list_rules().name_prefix(prefix).limit(PAGE);
            let page = self.calls.make(list.set_next_token(token).send()).await?;
            let names = page.rules.into_iter().flatten().filter_map(|it| it.name);
            Ok((names.collect(), page.next_token))
        };
        all_pages(&self.calls.peer, page).await
    }

    async fn compare(&self, rule: &Rule) -> Result<Vec<Difference>, Failure> {
        let describe = self.client.describe_rule().name(&rule.name);
        let Some(found) = self.calls.find(describe.send()).await? else {
            return Ok(vec![Difference::Missing]);
        };
        let targets = self.targets(&rule.name).await?.unwrap_or_default();
        let wanted = self.wanted_target(rule)?;
        // What Sendoff does not set, such as a retry policy, is not compared.
        let is_wanted = |target: &Target| {
            (target.id(), target.arn(), target.role_arn())
                == (wanted.id(), wanted.arn(), wanted.role_arn())
                && (target.input(), target.sqs_parameters())
                    == (wanted.input(), wanted.sqs_parameters())
        };
        let has_timing = found.schedule_expression() == Some(&rule.expression)
            && found.event_pattern().is_none();
        Ok(differences([
            (Difference::Timing, has_timing),
            (Difference::State, found.state() == Some(&state_of(rule))),
            (
                Difference::Description,
                found.description() == Some(&rule.description),
            ),
            (Difference::Target, targets.iter().any(is_wanted)),
        ]))
    }

    async fn put(&self, rule: &Rule, differences: &[Difference]) -> Result<(), Failure> {
        self.target.require_every_tick(rule)?;
        let is_new = differences.contains(&Difference::Missing);
        if differences != [Difference::Target] {
            let describe = self.client.describe_rule().name(&rule.name);
            let old = match is_new {
                true => None,
                false => self.calls.find(describe.send()).await?,
            };
            // This replaces the whole rule, and would enable one whose state is left out.
            let put = (self.client.put_rule().name(&rule.name))
                .schedule_expression(&rule.expression)
                .description(&rule.description)
                .set_role_arn(old.and_then(|old| old.role_arn))
                .state(state_of(rule));
            self.calls.make(put.send()).await?;
        }
        if is_new || differences.contains(&Difference::Target) {
            let mut target = self.wanted_target(rule)?;
            if !is_new && let Some(old) = self.own_target(&rule.name).await? {
                target.dead_letter_config = old.dead_letter_config;
                target.retry_policy = old.retry_policy;
            }
            let put = self.client.put_targets().rule(&rule.name).targets(target);
            let reply = self.calls.make(put.send()).await?;
            if let Some(failed) = reply.failed_entries().first() {
                return Err(self.entry_failure(failed.error_code(), failed.error_message()));
            }
        }
        Ok(())
    }

    async fn remove(&self, name: &str) -> Result<(), Failure> {
        let Some(targets) = self.targets(name).await? else {
            return Ok(());
        };
        if targets.iter().any(|target| target.id() == TARGET_ID) {
            let remove = self.client.remove_targets().rule(name).ids(TARGET_ID);
            let reply = self.calls.find(remove.send()).await?;
            if let Some(failed) = reply
                .as_ref()
                .and_then(|reply| reply.failed_entries().first())
            {
                return Err(self.entry_failure(failed.error_code(), failed.error_message()));
            }
        }
        if targets.iter().any(|target| target.id() != TARGET_ID) {
            return Err(Failure::permanent(format!(
                "the rule {name} stays, because it has a target that Sendoff did not add; remove \
                 that, and run `sendoff schedule sync`"
            )));
        }
        let delete = self.client.delete_rule().name(name);
        self.calls.find(delete.send()).await.map(drop)
    }
}
