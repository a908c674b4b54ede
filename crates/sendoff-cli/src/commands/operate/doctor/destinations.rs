//! Whether each configured destination can be reached from here.

use std::time::Duration;

use futures_util::future::join_all;
use sendoff::{Finding, Reachability, Severity};

use crate::config::{Config, DestinationConfig};

const CHECK: &str = "destination";
const TIMEOUT: Duration = Duration::from_secs(15);

pub async fn reachability(config: &Config) -> Vec<Finding> {
    join_all(config.destinations.iter().map(check)).await
}

async fn check(DestinationConfig { name, target, .. }: &DestinationConfig) -> Finding {
    let finding =
        |severity, text: &str| Finding::of_error(CHECK, severity, format!("{name}: {text}"));
    let Some(target) = target else {
        return finding(
            Severity::Unchecked,
            "its connection settings are incomplete here; provide the variables and files that it needs",
        );
    };
    match tokio::time::timeout(TIMEOUT, target.check()).await {
        Ok(Reachability::Reachable(text)) => Finding::ok(CHECK, format!("{name}: {text}")),
        Ok(Reachability::Unknown(text)) => finding(Severity::Unchecked, &text),
        Ok(Reachability::Unreachable(failure)) => finding(Severity::Problem, failure.reason()),
        Err(_) => finding(
            Severity::Problem,
            &format!("no answer within {TIMEOUT:?}; check its address, and that it is up"),
        ),
    }
}
