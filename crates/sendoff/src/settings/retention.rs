use std::time::Duration;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// What happens to a `FAILED` message when its time is up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailedAction {
    /// Moves it to `<table>_archive`.
    #[default]
    Archive,
    /// Deletes it.
    Delete,
}

/// How long finished messages are kept. An idempotency key ends with its row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Retention {
    pub(crate) completed: Option<Duration>,
    pub(crate) failed: Option<Duration>,
    pub(crate) failed_action: FailedAction,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            completed: Some(DAY),
            failed: Some(7 * DAY),
            failed_action: FailedAction::default(),
        }
    }
}

impl Retention {
    /// How long a `COMPLETED` message stays. `None` is for ever, and zero deletes it on delivery.
    /// Default: 24 h.
    pub fn completed(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.completed = time.into();
        self
    }

    /// How long a `FAILED` message stays. `None` is for ever. It also stays for as long as another
    /// message waits behind it. Default: 7 days.
    pub fn failed(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.failed = time.into();
        self
    }

    /// What then happens to it. Default: [`FailedAction::Archive`].
    pub fn failed_action(mut self, action: FailedAction) -> Self {
        self.failed_action = action;
        self
    }
}
