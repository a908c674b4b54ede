use std::collections::HashSet;

use url::{Position, Url};

use crate::{SetupError, urls};

/// Sendoff's own option in a URL's query. It is removed before the client sees the URL.
const TLS: &str = "tls";

/// A broker's URL. Only its host and port are safe to log.
#[derive(Clone)]
pub(crate) struct Address {
    pub url: Url,
    pub is_tls: bool,
    /// Whether the URL says `tls=false`, which lets a password cross a network in the clear.
    pub declines_tls: bool,
    /// Such as "Redis at localhost:6379".
    pub peer: String,
    tls_scheme: &'static str,
}

impl Address {
    /// `options` are the query keys that the client understands. Others are rejected, because the
    /// client would silently ignore them.
    pub fn parse(
        text: &str,
        service: &str,
        [plain, tls_scheme]: [&'static str; 2],
        options: &[&str],
    ) -> Result<Self, SetupError> {
        let refuse = |problem: &str| {
            SetupError(format!(
                "the URL of {service} {problem}; write it like {plain}://user:password@host:port, \
                 with the password percent-encoded"
            ))
        };
        let mut url = urls::parse(text, [plain, tls_scheme]).map_err(|problem| refuse(&problem))?;
        // A password with a / can still form a valid URL, whose host is a piece of the password.
        if url[Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(refuse("has an @ or a # after its host"));
        }
        let (options, mut seen) = ([options, &[TLS]].concat(), HashSet::new());
        let mut query = Vec::from_iter(url.query_pairs().into_owned());
        for (key, _) in &query {
            if !options.contains(&key.as_str()) {
                let known = options.join(", ");
                return Err(refuse(&format!("has an option other than {known}")));
            }
            if !seen.insert(key) {
                return Err(refuse(&format!("has the option {key} twice")));
            }
        }
        let is_tls = url.scheme() == tls_scheme;
        let address = &url[Position::BeforeHost..Position::AfterPort];
        let peer = format!("{service} at {address}");
        let tls = query.extract_if(.., |(key, _)| key == TLS).next();
        let declines_tls = match tls.as_ref().map(|(_, value)| value.as_str()) {
            None => Ok(false),
            Some("true") if is_tls => Ok(false),
            Some("false") if !is_tls => Ok(true),
            Some("false") => Err(format!("{tls_scheme}:// and tls=false; remove one")),
            Some(_) => Err(format!(
                "the option tls, which can only be false; for TLS, start it with {tls_scheme}://"
            )),
        };
        let declines_tls =
            declines_tls.map_err(|what| SetupError(format!("the URL of {peer} has {what}")))?;
        url.set_query(None);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(Self {
            url,
            is_tls,
            declines_tls,
            peer,
            tls_scheme,
        })
    }

    /// Fails if a password would cross the network without TLS, unless the URL explicitly allows
    /// that.
    pub fn allow_password(&self) -> Result<(), SetupError> {
        if self.is_tls || self.declines_tls || urls::is_this_machine(&self.url) {
            return Ok(());
        }
        Err(SetupError(format!(
            "{} is not on this machine, and would get its password without TLS; start its URL with \
             {}://, and set `ca` if its CA is a private one, or add ?tls=false to the URL to send \
             the password in the clear",
            self.peer, self.tls_scheme
        )))
    }

    pub fn without_user(&self) -> String {
        format!(
            "{}://{}",
            self.url.scheme(),
            &self.url[Position::BeforeHost..]
        )
    }

    /// Fails without TLS, because certificates on a plain connection would give a false sense of
    /// security.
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

#[cfg(test)]
mod tests {
    use sendoff_testkit::fuzz;

    use super::*;

    #[test]
    fn fuzz_broker_addresses() {
        let parse = |text: &str| Address::parse(text, "it", ["plain", "tls"], &["a"]);
        let samples = [
            "plain://u:private@localhost:1/0?a=1",
            "tls://:private@[::1]",
        ];
        fuzz(&samples, |text| match parse(text) {
            Ok(address) => {
                assert!(address.url.host_str().is_some_and(|host| !host.is_empty()));
                assert!(!address.peer.contains(|c: char| c.is_control() || c == '@'));
                let bare = parse(&address.without_user()).unwrap();
                assert_eq!((bare.url.username(), bare.url.password()), ("", None));
                assert_eq!((bare.peer, bare.is_tls), (address.peer, address.is_tls));
            }
            Err(error) => assert!(!error.0.contains("private"), "{error}"),
        });
    }
}
