//! What the destinations that speak HTTP share: URLs, and whose fault a status is.

use std::error::Error;
use std::time::{Duration, SystemTime};

use sendoff_core::{Failure, FailureKind};
use url::Url;

use crate::SetupError;

/// For DNS, TCP and TLS together. It is below the relay's usual timeout, so that a host that drops
/// packets is unreachable, and no message is blamed.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How rustls starts to say that the other side has refused the connection.
pub(crate) const TLS_ALERT: &str = "received fatal alert";

/// How much of a reply is stored with a failure.
const DETAIL_BYTES: usize = 512;

/// One wrong `Retry-After` must not stop a destination for good.
const LONGEST_DELAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The error does not quote the text, since any part of a malformed URL may be a secret.
pub(crate) fn parse_url(text: &str, what: &str, example: &str) -> Result<Url, SetupError> {
    let problem = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "does not start with https:// or http://".to_owned()
        }
        Err(error) => format!("is malformed ({error})"),
    };
    Err(SetupError(format!(
        "{what} {problem}; write it like {example}"
    )))
}

/// The part of a URL that is safe to log.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// An error, and then its causes.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// A request that never left.
pub(crate) fn no_connection(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = causes(error).last().unwrap_or(error);
    let remedy = remedy(&cause.to_string()).unwrap_or("check the URL, and that it is up");
    let reason = format!("cannot connect to {peer}: {cause}; {remedy}");
    Failure::new(FailureKind::Unreachable, reason)
}

/// The clients wrap the errors of TLS and of proxies in ways that leave only the text to go by.
fn remedy(cause: &str) -> Option<&'static str> {
    let remedies = [
        ("UnknownIssuer", "trust the CA that signed its certificate"),
        (
            "CaUsedAsEndEntity",
            "give the server a certificate that is not a CA's own",
        ),
        (
            "invalid peer certificate",
            "check its certificate, and the URL's host",
        ),
        (
            TLS_ALERT,
            "it refused TLS, so check whether it takes this client certificate, or needs one",
        ),
        (
            "proxy authorization",
            "check the user and the password in the proxy's URL",
        ),
        (
            "tunnel error",
            "check that the proxy allows this host, and that the host is up",
        ),
    ];
    let found = remedies.into_iter().find(|(sign, _)| cause.contains(sign));
    found.map(|(_, remedy)| remedy)
}

/// A request that may have arrived.
pub(crate) fn broken_connection(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = causes(error).last().unwrap_or(error);
    // In TLS 1.3 a server refuses a client certificate only after the client has begun to send.
    if cause.to_string().contains(TLS_ALERT) {
        return Failure::unavailable(no_connection(peer, error));
    }
    Failure::unavailable(format!("{peer} gave no complete answer: {cause}"))
}

/// A reply that accepts nothing.
pub(crate) struct Refusal<'a> {
    pub(crate) status: u16,
    pub(crate) location: Option<&'a str>,
    pub(crate) retry_after: Option<&'a str>,
    pub(crate) body: &'a [u8],
}

impl Refusal<'_> {
    /// The failure, judged by the status alone.
    pub(crate) fn by_status(&self, peer: &str) -> Failure {
        let answered = format!("{peer} answered HTTP {}", self.status);
        let reason = match self.status {
            300..=399 => format!(
                "{answered}, a redirect{}, which is not followed; configure the final URL",
                self.redirect_target()
            ),
            401 | 403 => format!("{answered}; check the credentials or the signing secret"),
            407 => format!("{answered}; check the user and the password in the proxy's URL"),
            404 | 410 => format!("{answered}; check the URL"),
            _ => answered,
        };
        self.failure(self.kind(), reason)
    }

    pub(crate) fn kind(&self) -> FailureKind {
        match self.status {
            429 => FailureKind::Throttled,
            300..=399 | 401 | 403 | 404 | 407 | 410 | 502..=504 => FailureKind::Unavailable,
            400..=499 => FailureKind::Rejected,
            _ => FailureKind::Error,
        }
    }

    /// Adds the start of the body, and the wait if the fault is the destination's.
    pub(crate) fn failure(&self, kind: FailureKind, reason: String) -> Failure {
        use FailureKind::{Throttled, Unavailable, Unreachable};

        let failure = Failure::new(kind, reason).with_detail(excerpt(self.body));
        match (kind, self.retry_after.and_then(delay)) {
            (Throttled | Unavailable | Unreachable, Some(delay)) => failure.with_delay(delay),
            _ => failure,
        }
    }

    fn redirect_target(&self) -> String {
        let Some(location) = self.location else {
            return String::new();
        };
        let target = match location.strip_prefix("//") {
            Some(host) => Url::parse(&format!("http://{host}"))
                .map(|url| origin(&url).replacen("http:", "", 1)),
            None => Url::parse(location).map(|url| origin(&url)),
        };
        match target {
            Ok(origin) => format!(" to {origin}"),
            Err(url::ParseError::RelativeUrlWithoutBase) => " within the same origin".to_owned(),
            Err(_) => String::new(),
        }
    }
}

/// The start of a reply, as text.
pub(crate) fn excerpt(body: &[u8]) -> String {
    let start = String::from_utf8_lossy(&body[..body.len().min(DETAIL_BYTES)]);
    if body.len() <= DETAIL_BYTES {
        return start.into_owned();
    }
    // The cut may have split a character.
    format!("{}…", start.trim_end_matches(char::REPLACEMENT_CHARACTER))
}

/// Reads `Retry-After`. No wait at all is left to the back-off, so that it cannot cause a busy loop.
fn delay(text: &str) -> Option<Duration> {
    let delay = if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map_or(LONGEST_DELAY, Duration::from_secs)
    } else {
        let date = httpdate::parse_http_date(text).ok()?;
        date.duration_since(SystemTime::now()).ok()?
    };
    (!delay.is_zero()).then(|| delay.min(LONGEST_DELAY))
}
