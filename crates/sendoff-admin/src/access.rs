//! Who may use the API and the dashboard.

use std::net::SocketAddr;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use url::Host;

use crate::Token;
use crate::problem::{Problem, Result};

const SET_A_TOKEN: &str = "set admin.token, or call Admin::with_access in Rust";

/// Who may use the API and the dashboard. Health and metrics are open to all.
///
/// A request to the API that a browser makes for another site's page is always refused.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Access {
    /// Nobody.
    #[default]
    Closed,
    /// Whoever is on this machine. Choose it only for a server that listens on loopback alone.
    Loopback,
    /// Whoever sends this token. The dashboard's own files load without it, and ask for it.
    Token(Token),
    /// Whoever gets this far, for an application that puts its own sign-in in front.
    Open,
}

impl Access {
    /// The token if there is one. Otherwise [`Loopback`](Self::Loopback) for a server that listens
    /// on a loopback address, and [`Closed`](Self::Closed) for any other.
    ///
    /// ```
    /// use sendoff_admin::Access;
    ///
    /// let access = Access::for_server("0.0.0.0:8780".parse()?, None);
    /// assert!(matches!(access, Access::Closed));
    /// # Ok::<(), std::net::AddrParseError>(())
    /// ```
    pub fn for_server(address: SocketAddr, token: Option<Token>) -> Self {
        match token {
            Some(token) => Self::Token(token),
            None if is_loopback(address) => Self::Loopback,
            None => Self::Closed,
        }
    }

    fn check_place(&self, request: &Request) -> Result<()> {
        match self {
            Self::Closed => Err(Problem::forbidden(format!(
                "the API and the dashboard are closed; {SET_A_TOKEN}"
            ))),
            Self::Loopback => check_local(request),
            Self::Token(_) | Self::Open => Ok(()),
        }
    }
}

/// For the dashboard's files, which hold no data, and which other sites may link to.
pub(crate) async fn guard_pages(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Result<Response> {
    access.check_place(&request)?;
    Ok(next.run(request).await)
}

pub(crate) async fn guard_api(
    State(access): State<Access>,
    request: Request,
    next: Next,
) -> Result<Response> {
    access.check_place(&request)?;
    check_origin(&request)?;
    if let Access::Token(token) = &access {
        check_token(token, &request)?;
    }
    Ok(next.run(request).await)
}

fn check_local(request: &Request) -> Result<()> {
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
    let is_forwarded = ["forwarded", "x-forwarded-for", "x-real-ip"]
        .iter()
        .any(|name| request.headers().contains_key(*name));
    if is_forwarded || peer.is_some_and(|peer| !is_loopback(peer.0)) {
        return Err(Problem::forbidden(format!(
            "the request came from another machine or through a proxy; {SET_A_TOKEN}"
        )));
    }
    // A web page can make its own name resolve to this machine, but cannot hide that name.
    let host = host(request);
    if !names_loopback(host) {
        return Err(Problem::forbidden(format!(
            "the Host header is {host:?}; use localhost or 127.0.0.1, or {SET_A_TOKEN}"
        )));
    }
    Ok(())
}

/// Browsers set both headers, and pages cannot. Other clients send neither.
fn check_origin(request: &Request) -> Result<()> {
    let origin = text(request, "origin");
    let is_own = match (text(request, "sec-fetch-site"), origin) {
        // This one holds behind a proxy that rewrites the Host header.
        (Some(site), _) => ["same-origin", "none"].contains(&site),
        (None, Some(origin)) => origin
            .split_once("://")
            .is_some_and(|(_, named)| named.eq_ignore_ascii_case(host(request))),
        (None, None) => true,
    };
    if !is_own {
        return Err(Problem::forbidden(format!(
            "the request came from a page of {}, and only the dashboard's pages may use the API; \
             if you use a proxy, make it forward the Host header",
            origin.map_or("another site".to_owned(), |origin| format!("{origin:?}"))
        )));
    }
    Ok(())
}

fn check_token(token: &Token, request: &Request) -> Result<()> {
    let credentials = text(request, header::AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let detail = match credentials {
        Some((_, offered)) if token.matches(offered.trim()) => return Ok(()),
        Some(_) => "the token is wrong; send the one in admin.token",
        None => "this route needs the token; send it as `Authorization: Bearer TOKEN`",
    };
    Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
}

/// A header that is there but is not text reads as empty, which passes no check.
fn text<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}

/// HTTP/2 has it in the URI.
fn host(request: &Request) -> &str {
    let in_uri = || request.uri().authority().map(Authority::as_str);
    text(request, "host").or_else(in_uri).unwrap_or_default()
}

/// On any port, so that a tunnel works.
fn names_loopback(host: &str) -> bool {
    let name = host.parse::<Authority>().ok();
    match name.and_then(|name| Host::parse(name.host()).ok()) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use sendoff_testkit::fuzz;
    use url::{Position, Url};

    use super::*;

    #[test]
    fn fuzz_a_host_passes_only_if_a_browser_would_stay_on_this_machine() {
        let samples = [
            "localhost:8780",
            "127.0.0.1",
            "[::1]:80",
            "localhost.a.example",
            "a@[::2]",
        ];
        fuzz(&samples, |host| {
            let passes = names_loopback(host);
            let Ok(url) = Url::parse(&format!("http://{host}/")) else {
                return;
            };
            let name = url.host_str().unwrap();
            let address = name.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
            let is_local = name == "localhost" || address.is_ok_and(|ip| ip.is_loopback());
            assert!(is_local || !passes);
            let as_sent = &url[Position::BeforeHost..Position::AfterPort];
            assert_eq!(names_loopback(as_sent), is_local);
        });
    }

    #[test]
    fn fuzz_an_origin_passes_only_with_its_own_host() {
        const HOST: &str = "outbox.example:8780";
        let samples = [
            "http://outbox.example:8780",
            "https://outbox.example",
            "null",
        ];
        fuzz(&samples, |text| {
            // As a browser writes it.
            let origin = Url::parse(text).map(|url| url.origin().ascii_serialization());
            let origin = origin.unwrap_or("null".to_owned());
            let check = |origin: &str| {
                let request = Request::builder()
                    .header("host", HOST)
                    .header("origin", origin);
                Some(check_origin(&request.body(Body::empty()).ok()?).is_ok())
            };
            assert_eq!(
                check(&origin),
                Some(origin.ends_with(&format!("://{HOST}")))
            );
            if check(text) == Some(true) {
                assert!(text.to_lowercase().ends_with(&format!("://{HOST}")));
            }
        });
    }
}
