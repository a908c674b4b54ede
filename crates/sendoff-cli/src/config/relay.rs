//! `[relay]`

use sendoff::{RelaySettings, Retention, RetryPolicy};

use super::section::Section;
use super::values::{boolean, duration, size};

pub struct RelayConfig {
    pub enabled: bool,
    pub settings: RelaySettings,
}

pub fn read(relay: &mut Section, retry: &RetryPolicy, retention: Retention) -> RelayConfig {
    let enabled = relay.get("enabled", boolean).unwrap_or(true);
    let mut s = RelaySettings::default()
        .retry(retry.clone())
        .retention(retention);
    s = relay.apply(s, "poll_interval", duration, RelaySettings::poll_interval);
    s = relay.apply(s, "notify", boolean, RelaySettings::notify);
    s = relay.apply(s, "batch_size", size, RelaySettings::batch_size);
    s = relay.apply(s, "lease", duration, RelaySettings::lease);
    s = relay.apply(s, "min_age", duration, RelaySettings::min_age);
    s = relay.apply(
        s,
        "shutdown_timeout",
        duration,
        RelaySettings::shutdown_timeout,
    );
    relay.refuse_all(s.problems());
    RelayConfig {
        enabled,
        settings: s,
    }
}
