//! The keys of `[schedules]` for the runners that AWS hosts.

use sendoff::schedules::{Runner, ScheduleSettings};
use sendoff_destinations::{EventBridgeRules, EventBridgeScheduler, RuleTarget};

use crate::config::section::Section;
use crate::config::values::{rate, text, unusable};
use crate::error::{Error, Result};

/// The AWS service that fires the schedules.
pub enum Service {
    Rules(RuleTarget),
    Scheduler { target: RuleTarget, group: String },
}

impl Service {
    /// Returns `None` for the local runner, and if a key has a problem.
    pub fn read(section: &mut Section, runner: Runner) -> Option<Self> {
        let (target, group) = (read_target(section, runner), section.get("group", text));
        if group.is_none() && section.has("group") {
            return None;
        }
        match runner {
            Runner::Local => None,
            Runner::EventBridge => target.map(Self::Rules),
            _ => Some(Self::Scheduler {
                target: target?,
                group: group.unwrap_or_else(|| "default".to_owned()),
            }),
        }
    }

    pub async fn add_to(&self, settings: ScheduleSettings) -> Result<ScheduleSettings> {
        match self {
            Self::Rules(target) => Ok(settings.rules(EventBridgeRules::new(target.clone()).await)),
            Self::Scheduler { target, group } => {
                let scheduler = EventBridgeScheduler::new(target.clone(), group).await;
                scheduler
                    .map(|scheduler| settings.rules(scheduler))
                    .map_err(|error| Error::Usage(format!("schedules: {error}")))
            }
        }
    }
}

/// These keys are allowed with the local runner too, so that a variable can switch runners.
fn read_target(section: &mut Section, runner: Runner) -> Option<RuleTarget> {
    let required = match runner {
        Runner::Local => [].as_slice(),
        Runner::EventBridge => &["target_arn"],
        _ => &["target_arn", "role_arn"],
    };
    for key in required {
        if !section.has(key) {
            section.refuse(
                key,
                format!("is missing, and the runner {runner} needs it; add it"),
            );
        }
    }
    let mut target = section.get("target_arn", |arn| RuleTarget::new(arn).map_err(unusable));
    type Set = fn(RuleTarget, &str) -> Result<RuleTarget, String>;
    let keys: [(&str, Set); 4] = [
        ("role_arn", |target, arn| target.role(arn).map_err(unusable)),
        ("region", |target, name| {
            target.region(name).map_err(unusable)
        }),
        ("endpoint", |target, url| {
            target.endpoint(url).map_err(unusable)
        }),
        ("rate_limit", |target, text| {
            let (calls, period) = rate(text)?;
            target.rate_limit(calls, period).map_err(unusable)
        }),
    ];
    for (key, set) in keys {
        // If a key's variable is unset there must be no target, or `sync` could change rules in the
        // wrong place.
        let value = section.get(key, text);
        // `${NAME:-}` expands to empty text, which counts as an absent key.
        let is_left_out = value.as_deref() == Some("") && !required.contains(&key);
        if section.has(key) && !is_left_out {
            let both = target.zip(value);
            target = both.and_then(|(target, value)| section.accept(key, set(target, &value)));
        }
    }
    target
}
