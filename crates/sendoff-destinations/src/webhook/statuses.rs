use sendoff_core::{Failure, FailureKind};

use crate::SetupError;
use crate::error_response::ErrorResponse;

/// Overrides the usual meaning of HTTP statuses, for APIs that differ.
#[derive(Clone, Default)]
pub(super) struct Statuses {
    successes: Option<Vec<u16>>,
    message_failures: Vec<u16>,
}

impl Statuses {
    pub(super) fn set_successes(
        &mut self,
        statuses: impl IntoIterator<Item = u16>,
    ) -> Result<(), SetupError> {
        let statuses = valid(statuses)?;
        if !statuses.iter().any(|&status| status < 400) {
            let text = "the list replaces 2xx, and has no status below 400; add 2xx to it";
            return Err(SetupError(text.to_owned()));
        }
        self.successes = Some(statuses);
        Ok(())
    }

    pub(super) fn set_message_failures(
        &mut self,
        statuses: impl IntoIterator<Item = u16>,
    ) -> Result<(), SetupError> {
        self.message_failures = valid(statuses)?;
        Ok(())
    }

    pub(super) fn accept(&self, status: u16) -> bool {
        match &self.successes {
            Some(successes) => successes.contains(&status),
            None => matches!(status, 200..=299) && !self.message_failures.contains(&status),
        }
    }

    pub(super) fn failure(&self, refusal: &ErrorResponse, peer: &str) -> Failure {
        let (kind, why) = match refusal.status {
            status if self.message_failures.contains(&status) => {
                (FailureKind::Rejected, "is in message_failure_statuses")
            }
            200..=299 => (FailureKind::Error, "is not in success_statuses"),
            _ => return refusal.by_status(peer),
        };
        let reason = format!("{peer} answered HTTP {}, which {why}", refusal.status);
        refusal.failure(kind, reason)
    }
}

fn valid(statuses: impl IntoIterator<Item = u16>) -> Result<Vec<u16>, SetupError> {
    let check = |status| match status {
        200..=599 => Ok(status),
        _ => Err(SetupError(format!(
            "{status} is not a final HTTP status; use those from 200 to 599"
        ))),
    };
    statuses.into_iter().map(check).collect()
}
