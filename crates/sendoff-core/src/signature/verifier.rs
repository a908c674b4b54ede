use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::Mac;

use super::Secret;

/// How far a request's timestamp may be from the local clock, as in the specification's own
/// libraries.
const TOLERANCE_SECONDS: u64 = 5 * 60;

const ID: &str = "webhook-id";
const TIMESTAMP: &str = "webhook-timestamp";
const SIGNATURE: &str = "webhook-signature";

/// Verifies that a request is recent, and comes from a sender that has the secret.
///
/// It works with any HTTP server, since it asks for each header by its name in lower case.
///
/// ```
/// use std::collections::HashMap;
/// use std::time::UNIX_EPOCH;
/// use sendoff_core::signature::{Secret, Verifier};
///
/// let secret: Secret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=".parse()?;
/// let now = UNIX_EPOCH.elapsed()?.as_secs().to_string();
/// let headers = HashMap::from([
///     ("webhook-id", "evt_1".to_owned()),
///     ("webhook-signature", secret.sign("evt_1", &now, b"{}")),
///     ("webhook-timestamp", now),
/// ]);
///
/// let verifier = Verifier::new(secret);
/// assert_eq!(verifier.verify(|name| headers.get(name), b"{}")?, "evt_1");
/// assert!(verifier.verify(|name| headers.get(name), b"[]").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Verifier {
    secrets: Vec<Secret>,
}

/// Why a request cannot be trusted. The text is safe to log, and to send in a response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the error texts explain the fields")]
pub enum InvalidSignature {
    /// One of the three headers is absent or unreadable.
    #[error("the header {name} is missing or malformed; give the sender the secret")]
    #[non_exhaustive]
    BadHeader { name: &'static str },

    /// No signature in the request was made with one of the secrets, over this body.
    #[error("no signature matches; check the secret, and verify the exact bytes of the body")]
    Mismatch,

    /// The signature matches, but was made more than five minutes before or after now.
    #[error(
        "the request's time is {seconds} s from this clock, and {TOLERANCE_SECONDS} s are allowed; \
         check both clocks"
    )]
    #[non_exhaustive]
    Stale { seconds: u64 },
}

impl Verifier {
    /// Accepts requests that are signed with this secret.
    pub fn new(secret: Secret) -> Self {
        Self {
            secrets: vec![secret],
        }
    }

    /// Accepts this secret too, while rotating.
    #[must_use]
    pub fn with_secret(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    /// Verifies a request, and returns its message id. The body must be the exact bytes received.
    ///
    /// # Errors
    /// When the request is unsigned, changed, signed with another secret, or not recent.
    pub fn verify<'h, V: AsRef<[u8]> + ?Sized + 'h>(
        &self,
        header: impl Fn(&'static str) -> Option<&'h V>,
        body: &[u8],
    ) -> Result<&'h str, InvalidSignature> {
        self.verify_at(SystemTime::now(), header, body)
    }

    /// Like [`verify`](Self::verify), for a request that came at another time.
    ///
    /// # Errors
    /// As for [`verify`](Self::verify).
    pub fn verify_at<'h, V: AsRef<[u8]> + ?Sized + 'h>(
        &self,
        received_at: SystemTime,
        header: impl Fn(&'static str) -> Option<&'h V>,
        body: &[u8],
    ) -> Result<&'h str, InvalidSignature> {
        let bad = |name| InvalidSignature::BadHeader { name };
        let text = |name| {
            let text = header(name).and_then(|value| str::from_utf8(value.as_ref()).ok());
            text.filter(|text| !text.is_empty()).ok_or(bad(name))
        };
        let (id, timestamp, signatures) = (text(ID)?, text(TIMESTAMP)?, text(SIGNATURE)?);
        let signed_at: u64 = timestamp.parse().map_err(|_| bad(TIMESTAMP))?;
        // Dots separate the parts of the signed text, so an id with a dot could absorb the
        // timestamp and part of the body.
        if id.contains('.') {
            return Err(bad(ID));
        }

        let matches_secret = |secret: &Secret| {
            // The body is hashed once, however many signatures the request has.
            let mac = secret.mac(id, timestamp, body);
            (signatures.split(' '))
                .filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok())
                .any(|given| mac.clone().verify_slice(&given).is_ok())
        };
        if !self.secrets.iter().any(matches_secret) {
            return Err(InvalidSignature::Mismatch);
        }
        let now = received_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        match now.as_secs().abs_diff(signed_at) {
            ..=TOLERANCE_SECONDS => Ok(id),
            seconds => Err(InvalidSignature::Stale { seconds }),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::time::Duration;

    use super::InvalidSignature::{BadHeader, Mismatch, Stale};
    use super::*;

    const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
    const OTHER: &str = "whsec_ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3ODk6Ozw9Pj8=";
    /// From OpenSSL and Python's `standardwebhooks`.
    const GOOD: &str = "v1,hUVxIYXs8Zy9GDiZD1uQbBwXoZGMAB6RVLdZZ3ffmek=";
    const BODY: &str = r#"{"a":1}"#;
    const TIME: u64 = 1_700_000_000;

    fn verifier(secret: &str) -> Verifier {
        Verifier::new(secret.parse().unwrap())
    }

    fn verify(
        verifier: &Verifier,
        change: Option<(&'static str, &[u8])>,
        body: &str,
        now: u64,
    ) -> Result<(), InvalidSignature> {
        let good = [(ID, "evt_1"), (TIMESTAMP, "1700000000"), (SIGNATURE, GOOD)];
        let mut headers = HashMap::from(good.map(|(name, value)| (name, value.as_bytes())));
        headers.extend(change);
        let now = UNIX_EPOCH + Duration::from_secs(now);
        let id = verifier.verify_at(now, |name| headers.get(name), body.as_bytes());
        id.map(|id| assert_eq!(id, "evt_1"))
    }

    #[test]
    fn the_secret_the_body_and_the_time_must_fit() {
        let right = verifier(SECRET);
        for now in [TIME - 300, TIME, TIME + 300] {
            assert_eq!(verify(&right, None, BODY, now), Ok(()));
        }
        for now in [TIME - 301, TIME + 301] {
            assert_eq!(verify(&right, None, BODY, now), Err(Stale { seconds: 301 }));
        }
        assert_eq!(verify(&right, None, r#"{"a": 1}"#, TIME), Err(Mismatch));
        assert_eq!(verify(&verifier(OTHER), None, BODY, TIME), Err(Mismatch));
        let rotating = verifier(OTHER).with_secret(SECRET.parse().unwrap());
        assert_eq!(verify(&rotating, None, BODY, TIME), Ok(()));
    }

    #[test]
    fn each_header_is_checked() {
        let among_others = format!("v1a,b2xk v1,?  v1,b2xk {GOOD}");
        let (cut, other_version) = (&GOOD[..23], GOOD.replace("v1,", "v2,"));
        let bad = |name| Err(BadHeader { name });
        for (name, value, expected) in [
            (SIGNATURE, among_others.as_bytes(), Ok(())),
            (SIGNATURE, cut.as_bytes(), Err(Mismatch)),
            (SIGNATURE, other_version.as_bytes(), Err(Mismatch)),
            (SIGNATURE, b"v1,", Err(Mismatch)),
            (SIGNATURE, b"", bad(SIGNATURE)),
            (ID, b"evt_2", Err(Mismatch)),
            (ID, b"evt.1", bad(ID)),
            (ID, b"\xff", bad(ID)),
            (TIMESTAMP, b"1700000001", Err(Mismatch)),
            (TIMESTAMP, b"-1", bad(TIMESTAMP)),
            (TIMESTAMP, b"99999999999999999999", bad(TIMESTAMP)),
        ] {
            let found = verify(&verifier(SECRET), Some((name, value)), BODY, TIME);
            assert_eq!(found, expected, "{name}: {value:?}");
        }
        let unsigned = verifier(SECRET).verify(|_| None::<&str>, b"");
        assert_eq!(unsigned, Err(BadHeader { name: ID }));
    }
}
