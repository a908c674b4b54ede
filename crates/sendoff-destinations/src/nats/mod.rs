//! NATS JetStream.

mod publisher;

use async_nats::ConnectOptions;
use async_nats::jetstream::Context;
use rustls::ClientConfig;

use crate::broker::{Address, Route, SharedConnection};
use crate::placeholders::Escape;
use crate::{Format, SetupError, Tls};

/// The server closes a connection whose command line passes 4 KiB.
const SUBJECT_BYTES: usize = 3072;

/// Publishes each message to a NATS JetStream stream, and waits for its acknowledgement.
///
/// ```
/// let nats = sendoff_destinations::Nats::new(["nats://localhost:4222"], "shop.{event_type}")?;
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Nats {
    addresses: Vec<Address>,
    peer: String,
    subject: Route,
    credentials: Option<String>,
    tls: Option<ClientConfig>,
    format: Format,
    shared_connection: SharedConnection<Context>,
}

impl Nats {
    /// Each URL starts with `nats://`, or with `tls://` to insist on TLS. The first one's
    /// `user:password@` or `token@` is used for all. The subject can hold placeholders. It
    /// connects at the first delivery.
    ///
    /// # Errors
    /// When there is no URL, or a text is malformed. When a password or a token would go to another
    /// machine without TLS, unless that machine's URL has `?tls=false`.
    pub fn new(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        subject: &str,
    ) -> Result<Self, SetupError> {
        let parse = |url: &str| Address::parse(url, "NATS", ["nats", "tls"], &[]);
        let addresses = urls.into_iter().map(|url| parse(url.as_ref()));
        let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
        let first = addresses.first();
        let first =
            first.ok_or_else(|| SetupError("NATS has no URL; give at least one".to_owned()))?;
        for address in &addresses {
            let refuse = |problem: &str| {
                Err(SetupError(format!(
                    "the URL of {} has {problem}",
                    address.peer
                )))
            };
            if !matches!(address.url.path(), "" | "/") {
                return refuse("a path; remove it");
            }
            if user(address).is_some_and(|own| Some(own) != user(first)) {
                return refuse(
                    "its own user, but the first URL's user applies to all of them; move it there",
                );
            }
            if user(first).is_some() {
                address.allow_password()?;
            }
        }
        let subject = Route::new(subject, "the subject", Escape::InDottedName, SUBJECT_BYTES)?;
        let rule = "it must be words with one dot between them, without spaces or wildcards, and not start with $";
        Ok(Self {
            peer: first.peer.clone(),
            addresses,
            subject: subject.with_rule(is_subject, rule)?,
            credentials: None,
            tls: None,
            format: Format::default(),
            shared_connection: SharedConnection::default(),
        })
    }

    /// Authenticates with the text of a `.creds` file, or with an NKey's seed.
    ///
    /// # Errors
    /// When it is neither.
    pub fn with_credentials(mut self, text: &str) -> Result<Self, SetupError> {
        let text = text.trim_start_matches('\u{feff}').trim().replace('\r', "");
        if !is_seed(&text) && ConnectOptions::with_credentials(&format!("{text}\n")).is_err() {
            let text = "the credentials are malformed; give a whole .creds file, or a seed that starts with SU";
            return Err(SetupError(text.to_owned()));
        }
        (self.credentials, self.shared_connection) = (Some(text), SharedConnection::default());
        Ok(self)
    }

    /// Sets the certificates.
    ///
    /// # Errors
    /// When a URL does not insist on TLS.
    pub fn with_tls(mut self, tls: Tls) -> Result<Self, SetupError> {
        self.addresses.iter().try_for_each(Address::require_tls)?;
        (self.tls, self.shared_connection) = (Some(tls.for_rustls()?), SharedConnection::default());
        Ok(self)
    }

    /// Sends each message as a CloudEvent, or in the default format.
    pub fn with_format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }
}

/// Returns the URL's user and password. A user without a password is a token.
fn user(address: &Address) -> Option<&str> {
    let (user, _) = address.url.authority().rsplit_once('@')?;
    Some(user)
}

fn is_subject(subject: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || c == '*' || c == '>';
    !subject.starts_with('$')
        && subject
            .split('.')
            .all(|word| !word.is_empty() && !word.contains(is_odd))
}

fn is_seed(text: &str) -> bool {
    text.starts_with("SU") && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placeholders::tests::{accepted, plain_and_awkward};

    #[test]
    fn fuzz_subject_templates() {
        let messages = plain_and_awkward();
        sendoff_testkit::fuzz(
            &["private.{event_type}.a-{aggregate_id}.{payload.b}"],
            |text| {
                let Some(nats) = accepted(Nats::new(["nats://localhost"], text)) else {
                    return;
                };
                for subject in messages.iter().flat_map(|one| nats.subject.of(one)) {
                    let words = text.replace("{payload.b}", "").split('.').count();
                    assert_eq!(
                        subject.split('.').filter(|word| !word.is_empty()).count(),
                        words
                    );
                    assert!(!subject.contains([' ', '\t', '\r', '\n', '\0', '*', '>']));
                    assert!(!subject.starts_with('$') && subject.len() <= SUBJECT_BYTES);
                }
            },
        );
    }
}
