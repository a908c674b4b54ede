//! Replaces the module `aws` in a program that is built without that feature.

use sendoff::schedules::{Runner, ScheduleSettings};

use super::AWS_KEYS;
use crate::config::section::Section;
use crate::config::values::{not_built_in, text};
use crate::error::Result;

pub enum Service {}

impl Service {
    pub fn read(section: &mut Section, runner: Runner) -> Option<Self> {
        // Reading a key makes it a known one, so a file that has these keys stays valid.
        for key in AWS_KEYS {
            section.get(key, text);
        }
        if runner != Runner::Local {
            section.refuse_for_run("runner", not_built_in(runner.as_str(), "aws"));
        }
        None
    }

    pub async fn add_to(&self, _: ScheduleSettings) -> Result<ScheduleSettings> {
        match *self {}
    }
}
