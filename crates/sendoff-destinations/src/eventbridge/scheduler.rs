use std::time::{Duration, SystemTime};

use aws_sdk_scheduler::operation::get_schedule::GetScheduleOutput;
use aws_sdk_scheduler::primitives::DateTime;
use aws_sdk_scheduler::types::{
    FlexibleTimeWindow, FlexibleTimeWindowMode, ScheduleState, SqsParameters, Target,
};
use aws_sdk_scheduler::{Client, config};
use sendoff_core::{Difference, Failure, Rate, Rule, RuleService, Runner};

use super::calls::{RateLimiter, all_pages};
use super::{PAGE, RuleTarget, differences, is_name};
use crate::SetupError;
use crate::aws::ReplyLimit;

/// The smallest regions allow 250.
const CALLS_A_SECOND: u32 = 50;

/// Keeps one schedule of EventBridge Scheduler for each of Sendoff's.
///
/// ```no_run
/// use sendoff_destinations::{EventBridgeScheduler, RuleTarget};
///
/// # async fn example() -> Result<(), sendoff_destinations::SetupError> {
/// let target = RuleTarget::new("arn:aws:sqs:ap-northeast-2:123456789012:crawls")?
///     .role("arn:aws:iam::123456789012:role/crawls")?;
/// let scheduler = EventBridgeScheduler::new(target, "default").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct EventBridgeScheduler {
    client: Client,
    calls: RateLimiter,
    target: RuleTarget,
    group: String,
}

impl EventBridgeScheduler {
    /// `group` is an existing schedule group, such as `default`. The credentials are not checked
    /// until the first call.
    ///
    /// # Errors
    /// When the target has no [role](RuleTarget::role), or the group's name is malformed.
    pub async fn new(target: RuleTarget, group: &str) -> Result<Self, SetupError> {
        if target.role_arn.is_none() {
            let text = "EventBridge Scheduler starts a target only with a role; give it one";
            return Err(SetupError(text.to_owned()));
        }
        if !is_name(group, 64) {
            return Err(SetupError(format!(
                "{group:?} is not a schedule group; use 1 to 64 of A-Z, a-z, 0-9, _, - and ."
            )));
        }
        let (shared, calls) = target.load("EventBridge Scheduler", CALLS_A_SECOND).await;
        let config = config::Builder::from(&shared).interceptor(ReplyLimit);
        Ok(Self {
            client: Client::from_conf(config.build()),
            calls,
            target,
            group: group.to_owned(),
        })
    }

    async fn get(&self, name: &str) -> Result<Option<GetScheduleOutput>, Failure> {
        let get = self.client.get_schedule().group_name(&self.group);
        self.calls.find(get.name(name).send()).await
    }

    fn wanted_target(&self, rule: &Rule) -> Result<Target, Failure> {
        let group = self.target.message_group(&rule.name);
        let group = group.map(|id| SqsParameters::builder().message_group_id(id).build());
        let target = (Target::builder().arn(&self.target.arn))
            .set_role_arn(self.target.role_arn.clone())
            .set_sqs_parameters(group)
            .input(&rule.input);
        Ok(target.build()?)
    }
}

/// The Scheduler first fires a rate at its start date, or at once if it has none. It rejects a date
/// that is long past, so each write uses the next tick as the start date.
fn next_tick(Rate { start, period }: Rate) -> DateTime {
    let since = SystemTime::now().duration_since(start).unwrap_or_default();
    let periods = since.as_secs().checked_div(period.as_secs()).unwrap_or(0) + 1;
    (start + Duration::from_secs(periods * period.as_secs())).into()
}

fn starts_in_step(rule: &Rule, start_date: Option<&DateTime>) -> bool {
    let (Some(rate), Some(date)) = (rule.rate, start_date) else {
        return rule.rate.is_none() && start_date.is_none();
    };
    let before = u64::try_from(next_tick(rate).secs().saturating_sub(date.secs()));
    before.is_ok_and(|seconds| seconds.is_multiple_of(rate.period.as_secs()))
}

fn state_of(rule: &Rule) -> ScheduleState {
    match rule.enabled {
        true => ScheduleState::Enabled,
        false => ScheduleState::Disabled,
    }
}

impl RuleService for EventBridgeScheduler {
    fn runner(&self) -> Runner {
        Runner::EventBridgeScheduler
    }

    fn target(&self) -> &str {
        &self.target.arn
    }

    async fn target_of(&self, name: &str) -> Result<Option<String>, Failure> {
        Ok(self
            .get(name)
            .await?
            .and_then(|found| Some(found.target?.arn)))
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>, Failure> {
        let page = |token| async move {
            let list = (self.client.list_schedules().group_name(&self.group))
                .name_prefix(prefix)
                .max_results(PAGE);
            let page = self.calls.make(list.set_next_token(token).send()).await?;
            let names = page.schedules.into_iter().filter_map(|it| it.name);
            Ok((names.collect(), page.next_token))
        };
        all_pages(&self.calls.peer, page).await
    }

    async fn compare(&self, rule: &Rule) -> Result<Vec<Difference>, Failure> {
        let Some(found) = self.get(&rule.name).await? else {
            return Ok(vec![Difference::Missing]);
        };
        let wanted = self.wanted_target(rule)?;
        // AWS fills in a retry policy of its own.
        let is_wanted = |target: &Target| {
            (target.arn(), target.role_arn()) == (wanted.arn(), wanted.role_arn())
                && (target.input(), target.sqs_parameters())
                    == (wanted.input(), wanted.sqs_parameters())
        };
        let window = found.flexible_time_window().map(FlexibleTimeWindow::mode);
        let has_timing = found.schedule_expression() == Some(&rule.expression)
            && found.schedule_expression_timezone() == Some(&rule.time_zone)
            && window == Some(&FlexibleTimeWindowMode::Off)
            && starts_in_step(rule, found.start_date())
            && found.end_date().is_none();
        Ok(differences([
            (Difference::Timing, has_timing),
            (Difference::State, found.state() == Some(&state_of(rule))),
            (
                Difference::Description,
                found.description() == Some(&rule.description),
            ),
            (Difference::Target, found.target().is_some_and(is_wanted)),
        ]))
    }

    async fn put(&self, rule: &Rule, differences: &[Difference]) -> Result<(), Failure> {
        self.target.require_every_tick(rule)?;
        let old = match differences.contains(&Difference::Missing) {
            true => None,
            false => self.get(&rule.name).await?,
        };
        let window = FlexibleTimeWindow::builder().mode(FlexibleTimeWindowMode::Off);
        let (window, mut target) = (window.build()?, self.wanted_target(rule)?);
        if let Some(old) = old.as_ref().and_then(GetScheduleOutput::target) {
            target
                .dead_letter_config
                .clone_from(&old.dead_letter_config);
            target.retry_policy.clone_from(&old.retry_policy);
        }
        // An update replaces the whole schedule, so it has the same fields. Only its type differs.
        macro_rules! send {
            ($request:expr) => {{
                let request = ($request.group_name(&self.group).name(&rule.name))
                    .schedule_expression(&rule.expression)
                    .schedule_expression_timezone(&rule.time_zone)
                    .set_start_date(rule.rate.map(next_tick))
                    .description(&rule.description)
                    .state(state_of(rule))
                    .flexible_time_window(window)
                    .target(target);
                self.calls.make(request.send()).await.map(drop)
            }};
        }
        match old {
            None => send!(self.client.create_schedule()),
            Some(old) => {
                let update = (self.client.update_schedule())
                    .set_kms_key_arn(old.kms_key_arn)
                    .set_action_after_completion(old.action_after_completion);
                send!(update)
            }
        }
    }

    async fn remove(&self, name: &str) -> Result<(), Failure> {
        let delete = self
            .client
            .delete_schedule()
            .group_name(&self.group)
            .name(name);
        self.calls.find(delete.send()).await.map(drop)
    }
}
