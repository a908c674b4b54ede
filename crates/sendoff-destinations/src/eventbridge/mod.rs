//! Amazon EventBridge: its buses, and the two services that can fire Sendoff's schedules.

mod bus;
mod calls;
mod rules;
mod scheduler;
mod target;

use sendoff_core::Difference;

pub use self::bus::{EventBridge, EventBridgeBuilder};
pub use self::rules::EventBridgeRules;
pub use self::scheduler::EventBridgeScheduler;
pub use self::target::RuleTarget;

/// The largest page size that both services allow.
const PAGE: i32 = 100;

/// Returns the differences whose comparison was false.
fn differences(comparisons: [(Difference, bool); 4]) -> Vec<Difference> {
    let unequal = comparisons.into_iter().filter(|(_, is_equal)| !is_equal);
    unequal.map(|(difference, _)| difference).collect()
}

/// Whether the text is a valid name for a bus or a schedule group.
fn is_name(text: &str, max_bytes: usize) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=max_bytes).contains(&text.len()) && text.chars().all(allowed)
}
