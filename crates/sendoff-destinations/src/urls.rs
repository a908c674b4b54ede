//! URLs from the configuration. No error quotes one, since any part of it may be a secret.

use std::net::IpAddr;

use url::{Position, Url};

use crate::SetupError;

/// The error continues a sentence about the URL.
pub(crate) fn parse(text: &str, schemes: [&str; 2]) -> Result<Url, String> {
    let other_scheme = || format!("does not start with {}:// or {}://", schemes[0], schemes[1]);
    let url = match Url::parse(text) {
        Ok(url) if schemes.contains(&url.scheme()) => url,
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => return Err(other_scheme()),
        Err(error) => return Err(format!("is malformed ({error})")),
    };
    // A password with an @ and a / still forms a valid URL, whose host is a piece of the password.
    if url.authority().contains('@') && url[Position::BeforePath..].contains('@') {
        return Err("has a user, and another @ after its host (write that as %40)".to_owned());
    }
    // An empty variable can leave the host or the port empty. The parser would hide that, by using
    // the default port, or the path's first segment as the host.
    let read = (text.trim_matches(|c| c <= ' ')).replace(['\t', '\n', '\r'], "");
    let after_scheme = read[url.scheme().len()..].strip_prefix("://");
    let mut parts = after_scheme
        .ok_or_else(other_scheme)?
        .split(['/', '\\', '?', '#']);
    match parts.next().unwrap_or_default() {
        "" => Err("has no host".to_owned()),
        authority if authority.ends_with(':') => Err("has an empty port".to_owned()),
        _ => Ok(url),
    }
}

pub(crate) fn parse_http(text: &str, what: &str, example: &str) -> Result<Url, SetupError> {
    parse(text, ["https", "http"])
        .map_err(|problem| SetupError(format!("{what} {problem}; write it like {example}")))
}

pub(crate) fn is_this_machine(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback_host)
}

/// Whether a request to this HTTP or HTTPS URL crosses a network unencrypted.
pub(crate) fn is_exposed(url: &Url) -> bool {
    url.scheme() != "https" && !is_this_machine(url)
}

/// Whether a host is `localhost` or a loopback address. Names are not resolved, because what a name
/// resolves to can change.
#[doc(hidden)]
pub fn is_loopback_host(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback)
}

/// The part of a URL that is safe to log.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

#[cfg(test)]
mod tests {
    use sendoff_testkit::fuzz;

    use super::*;

    #[test]
    fn a_gap_is_not_filled_by_a_guess() {
        for (text, problem) in [
            ("http://localhost:", "has an empty port"),
            ("http://localhost:\n", "has an empty port"),
            ("https://u:p@localhost:/a", "has an empty port"),
            ("http://[::1]:?a", "has an empty port"),
            ("http://user:/password@localhost", "has an empty port"),
            ("https:///token", "has no host"),
            ("https:/token", "does not start with https:// or http://"),
            ("https:token", "does not start with https:// or http://"),
        ] {
            assert_eq!(parse(text, ["https", "http"]), Err(problem.to_owned()));
        }
        for text in [" HTTP://localhost\n", "http://u:@[::1]/a:", "http://h?a:"] {
            assert!(parse(text, ["https", "http"]).is_ok(), "{text}");
        }
    }

    #[test]
    fn a_piece_of_a_password_is_not_taken_for_the_host() {
        let parse = |text| parse(text, ["https", "http"]);
        for text in ["http://u:a@b/c@localhost", "http://u:a@b?c=d@localhost"] {
            assert!(parse(text).unwrap_err().contains("another @"), "{text}");
        }
        for text in ["http://localhost/@a", "http://u:a@b@localhost/%40a"] {
            assert_eq!(parse(text).unwrap().host_str(), Some("localhost"));
        }
    }

    #[test]
    fn fuzz_http_urls() {
        let samples = [
            "https://u:private@localhost:8/a?b#c",
            "http://[::1]/private",
        ];
        fuzz(&samples, |text| match parse_http(text, "it", "this") {
            Ok(url) => {
                assert!(url.has_host() && !origin(&url).contains('@'));
                assert_eq!(parse_http(url.as_str(), "it", "this").unwrap(), url);
            }
            Err(error) => assert!(!error.0.contains("private"), "{error}"),
        });
    }
}
