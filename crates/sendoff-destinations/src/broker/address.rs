use url::{Position, Url};

use crate::SetupError;

/// A broker's URL. Only its host and port are safe to log.
#[derive(Clone)]
pub(crate) struct Address {
    pub url: Url,
    pub is_tls: bool,
    /// Such as "Redis at localhost:6379".
    pub peer: String,
    tls_scheme: &'static str,
}

impl Address {
    /// The error does not quote the text, since any part of a malformed URL may be a secret.
    pub fn parse(
        text: &str,
        service: &str,
        [plain, tls_scheme]: [&'static str; 2],
    ) -> Result<Self, SetupError> {
        let problem = match Url::parse(text) {
            Ok(url) if ![plain, tls_scheme].contains(&url.scheme()) => {
                format!("does not start with {plain}:// or {tls_scheme}://")
            }
            // A password with a / can leave a valid URL, whose host is a piece of the password.
            Ok(url) if url[Position::BeforePath..].contains('@') || url.fragment().is_some() => {
                "has an @ or a # after its host".to_owned()
            }
            Ok(url) if url.host_str().is_none_or(str::is_empty) => "has no host".to_owned(),
            Ok(url) => {
                return Ok(Self {
                    is_tls: url.scheme() == tls_scheme,
                    peer: format!(
                        "{service} at {}",
                        &url[Position::BeforeHost..Position::AfterPort]
                    ),
                    url,
                    tls_scheme,
                });
            }
            Err(error) => format!("is malformed ({error})"),
        };
        Err(SetupError(format!(
            "the URL of {service} {problem}; write it like {plain}://user:password@host:port, \
             with the password percent-encoded"
        )))
    }

    pub fn without_user(&self) -> String {
        format!(
            "{}://{}",
            self.url.scheme(),
            &self.url[Position::BeforeHost..]
        )
    }

    /// Certificates on a plain connection would only look safe.
    pub fn require_tls(&self) -> Result<(), SetupError> {
        if self.is_tls {
            return Ok(());
        }
        Err(SetupError(format!(
            "{} has certificates, but no TLS; start its URL with {}://",
            self.peer, self.tls_scheme
        )))
    }
}
