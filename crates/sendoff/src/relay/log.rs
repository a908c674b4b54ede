//! What a relay logs. An idle relay logs nothing, and no line has a payload.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{error, info, warn};

use super::Setup;
use crate::engine::{Notice, Now};
use crate::{Error, time};

/// How often an error that lasts is logged again.
const REMINDER: Duration = Duration::from_secs(30);

pub(super) fn notice(notice: &Notice, setup: &Setup, now: Now) {
    let name = |index: &usize| setup.targets[*index].name.as_str();
    match notice {
        Notice::FailureCounted {
            destination,
            message,
            retry_count,
            next_attempt,
            reason,
        } => {
            let (destination, message_id) =
                (destination.as_ref().map(name), message.id().to_string());
            let (aggregate_type, aggregate_id) = (message.aggregate_type(), message.aggregate_id());
            let (event_type, error) = (message.event_type(), reason.as_str());
            match next_attempt.map(|at| time::duration(at - now.wall).as_millis() as u64) {
                Some(retry_in_ms) => warn!(
                    destination,
                    message_id,
                    event_type,
                    aggregate_type,
                    aggregate_id,
                    retry_count,
                    retry_in_ms,
                    error,
                    "delivery failed, and will be retried"
                ),
                None => error!(
                    destination,
                    message_id,
                    event_type,
                    aggregate_type,
                    aggregate_id,
                    retry_count,
                    error,
                    "delivery failed for good"
                ),
            }
        }
        Notice::Down {
            destination,
            reason,
        } => warn!(
            destination = name(destination),
            error = reason.as_str(),
            "the destination is down; its messages wait in order until it accepts one"
        ),
        Notice::Up { destination } => {
            info!(destination = name(destination), "the destination is back")
        }
        Notice::RanDry { destination } => info!(
            destination = name(destination),
            "no message waits for the destination any more, so it no longer counts as down"
        ),
        Notice::Unserved(name) => warn!(
            destination = name.as_str(),
            "messages wait for a registered destination that no running relay sends to; start one \
             that does, or retire the name with `sendoff destination remove`"
        ),
        // It comes for every message, so the watchdog reports it.
        Notice::UnservedMessage { .. } => {}
        Notice::ClaimsChanged(claims) => {
            let sending = claims
                .shards
                .keys()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(", ");
            info!(
                routing = claims.router,
                sending, "this relay's share of the work"
            );
        }
    }
}

/// Paces the log lines about something that lasts.
#[derive(Default)]
pub(super) struct Reminder(Option<Instant>);

impl Reminder {
    pub fn is_due(&mut self) -> bool {
        let is_due = self.0.is_none_or(|at| at.elapsed() > REMINDER);
        if is_due {
            self.0 = Some(Instant::now());
        }
        is_due
    }
}

/// A loop's run of database errors, logged without a line for each.
pub(super) struct ErrorLogThrottle {
    subject: &'static str,
    errors: u32,
    logged: Option<(String, Instant)>,
}

impl ErrorLogThrottle {
    pub fn new(subject: &'static str) -> Self {
        Self {
            subject,
            errors: 0,
            logged: None,
        }
    }

    /// Logs the error if it is news, and gives the time to wait before the next try.
    pub fn report(&mut self, error: &Error) -> Duration {
        let text = error.to_string();
        if self
            .logged
            .as_ref()
            .is_none_or(|(last, at)| *last != text || at.elapsed() > REMINDER)
        {
            warn!(
                error = text,
                "{} met a database error, and keeps trying", self.subject
            );
            self.logged = Some((text, Instant::now()));
        }
        self.errors = self.errors.saturating_add(1);
        Duration::from_millis(10 << self.errors.min(6))
    }

    pub fn clear(&mut self) {
        if self.logged.take().is_some() {
            info!("{} reaches the database again", self.subject);
        }
        self.errors = 0;
    }
}
