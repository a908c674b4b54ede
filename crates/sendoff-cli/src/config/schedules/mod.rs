//! `[schedules]`

#[cfg_attr(not(feature = "aws"), path = "without_aws.rs")]
mod aws;

use sendoff::schedules::{Missed, Runner, ScheduleSettings};

use self::aws::Service;
use super::section::Section;
use super::values::one_of;
use crate::error::Result;

const MISSED: &[(&str, Missed)] = &[
    ("once", Missed::Once),
    ("all", Missed::All),
    ("skip", Missed::Skip),
];

const AWS_KEYS: &[&str] = &[
    "target_arn",
    "role_arn",
    "group",
    "region",
    "endpoint",
    "rate_limit",
];

pub struct SchedulesConfig {
    pub runner: Runner,
    missed: Missed,
    /// `None` for the local runner, and if the service needs a variable that is not set.
    service: Option<Service>,
}

pub fn runner(name: &str) -> Result<Runner, String> {
    let all = [
        Runner::Local,
        Runner::EventBridge,
        Runner::EventBridgeScheduler,
    ];
    one_of(&all.map(|runner| (runner.as_str(), runner)))(name)
}

pub fn read(section: &mut Section) -> SchedulesConfig {
    let runner = section.get("runner", runner).unwrap_or_default();
    let missed = section.get("missed", one_of(MISSED)).unwrap_or_default();
    let service = section.only_for_run(|section| Service::read(section, runner));
    let unused = match runner {
        Runner::Local => AWS_KEYS,
        Runner::EventBridge => &["group"],
        _ => &[],
    };
    for key in unused {
        section.has_no_effect(key, &format!("with the runner {runner}"));
    }
    SchedulesConfig {
        runner,
        missed,
        service,
    }
}

impl SchedulesConfig {
    /// The settings for a command that only saves schedules.
    pub fn for_saving(&self) -> ScheduleSettings {
        let settings = ScheduleSettings::default();
        settings.runner(self.runner).missed(self.missed)
    }

    /// The settings with a client for the runner's service, if there is one. Nothing connects yet.
    pub async fn with_service(&self) -> Result<ScheduleSettings> {
        match &self.service {
            Some(service) => service.add_to(self.for_saving()).await,
            None => Ok(self.for_saving()),
        }
    }

    /// The name of the destination that [`with_service`](Self::with_service) adds to a relay.
    pub fn destination(&self) -> Option<String> {
        self.service
            .as_ref()
            .map(|_| format!("sendoff.{}", self.runner))
    }
}
