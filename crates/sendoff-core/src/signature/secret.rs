use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// A key that signs webhooks: `whsec_`, and then 24 to 64 random bytes in base64.
#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

/// Why a text is not a [`Secret`]. It quotes none of that text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the webhook's secret {0}; make one with: echo whsec_$(openssl rand -base64 32)")]
pub struct InvalidSecret(String);

impl Secret {
    /// The `webhook-signature` of a request with this `webhook-id`, `webhook-timestamp` and body.
    pub fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let mac = self.mac(id, timestamp, body).finalize();
        format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes()))
    }

    pub(super) fn mac(&self, id: &str, timestamp: &str, body: &[u8]) -> Hmac<Sha256> {
        let mut mac = self.0.clone();
        for part in [id.as_bytes(), b".", timestamp.as_bytes(), b".", body] {
            mac.update(part);
        }
        mac
    }
}

impl FromStr for Secret {
    type Err = InvalidSecret;

    fn from_str(text: &str) -> Result<Self, InvalidSecret> {
        let refuse = |problem: &str| InvalidSecret(problem.to_owned());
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
            secret.sign("evt_1", "1700000000", br#"{"a":1}"#),
            "v1,hUVxIYXs8Zy9GDiZD1uQbBwXoZGMAB6RVLdZZ3ffmek="
        );
    }
}
