//! Where Sendoff's messages can go. Each outside service has a Cargo feature of its name.
//!
//! A destination only sends, and says whose fault a failure is. The relay owns order, retries and
//! timeouts. All of them need a Tokio runtime.

#![warn(missing_docs)]

#[cfg(any(feature = "eventbridge", feature = "sqs"))]
mod aws;
mod discard;
#[cfg(feature = "eventbridge")]
mod eventbridge;
#[cfg(any(feature = "eventbridge", feature = "sqs", feature = "webhook"))]
mod http;
#[cfg(feature = "webhook")]
mod placeholders;
mod setup_error;
#[cfg(feature = "sqs")]
mod sqs;
mod stdout;
#[cfg(feature = "webhook")]
mod webhook;

pub use discard::Discard;
#[cfg(feature = "eventbridge")]
pub use eventbridge::{EventBridgeRules, EventBridgeScheduler, RuleTarget};
#[cfg(feature = "webhook")]
pub use sendoff_core::signature::Secret;
pub use setup_error::SetupError;
#[cfg(feature = "sqs")]
pub use sqs::{Sqs, SqsBuilder};
pub use stdout::Stdout;
#[cfg(feature = "webhook")]
pub use webhook::{Webhook, WebhookBuilder};
