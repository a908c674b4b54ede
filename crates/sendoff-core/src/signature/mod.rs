//! Makes and verifies the signatures of [Standard Webhooks](https://www.standardwebhooks.com).

mod secret;
mod verifier;

pub use self::secret::{InvalidSecret, Secret};
pub use self::verifier::{InvalidSignature, Verifier};
