use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::SetupError;

/// A key that signs webhooks: `whsec_`, and then 24 to 64 random bytes in base64.
#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl Secret {
    pub(super) fn sign(&self, id: &str, timestamp: &str, body: &str) -> String {
        let mut mac = self.0.clone();
        for part in [id, ".", timestamp, ".", body] {
            mac.update(part.as_bytes());
        }
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}

impl FromStr for Secret {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        let refuse = |problem: &str| {
            SetupError(format!(
                "the webhook's secret {problem}; make one with: echo whsec_$(openssl rand -base64 32)"
            ))
        };
        // A secret that was read from a file often ends in a line break.
        let encoded = (text.trim().strip_prefix("whsec_"))
            .ok_or_else(|| refuse("does not start with whsec_"))?;
        // The decoder's own error would quote a character of the secret.
        let key =
            (BASE64_STANDARD.decode(encoded)).map_err(|_| refuse("is not base64 after whsec_"))?;
        match Hmac::new_from_slice(&key) {
            Ok(mac) if (24..=64).contains(&key.len()) => Ok(Self(mac)),
            _ => Err(refuse(&format!("has {} bytes, not 24 to 64", key.len()))),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(***)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signature is the one that OpenSSL and Python's `standardwebhooks` give.
    #[test]
    fn a_signature_matches_other_implementations() {
        let secret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n";
        let secret: Secret = secret.parse().unwrap();
        assert_eq!(
            secret.sign("evt_1", "1700000000", r#"{"a":1}"#),
            "v1,hUVxIYXs8Zy9GDiZD1uQbBwXoZGMAB6RVLdZZ3ffmek="
        );
    }
}
