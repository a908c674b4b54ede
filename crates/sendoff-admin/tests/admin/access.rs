//! Who may use the API and the dashboard.

use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use sendoff_admin::{Access, Token};
use sendoff_testkit::Backend;

use crate::client::{Client, Exchange, request};
use crate::contract::operations;
use crate::rig::Rig;

const TOKEN: &str = "a-token-for-the-tests";

fn token() -> Token {
    TOKEN.parse().unwrap()
}

async fn get_with(api: &Client, path: &str, headers: &[(&str, &str)]) -> Exchange {
    let with = |request: axum::http::request::Builder, (name, value): &(&str, &str)| {
        request.header(*name, *value)
    };
    api.send(headers.iter().fold(request("GET", path), with), "")
        .await
}

#[tokio::test]
async fn only_health_and_metrics_are_open_to_all() {
    let rig = Rig::new(Backend::Sqlite).await;
    let public: SocketAddr = "0.0.0.0:8780".parse().unwrap();
    for (access, status, page) in [
        (Access::default(), 403, 403),
        (Access::for_server(public, None), 403, 403),
        (Access::for_server(public, Some(token())), 401, 200),
        (
            Access::for_server("127.0.0.1:1".parse().unwrap(), Some(token())),
            401,
            200,
        ),
    ] {
        let api = rig.client(access);
        assert_eq!(api.get("/").await.status, page);
        for operation in operations() {
            let answer = api
                .send(request(&operation.method, &operation.example()), "")
                .await;
            if ["/healthz", "/readyz", "/metrics"].contains(&&*operation.path) {
                assert_eq!(answer.status, 200);
            } else {
                answer.is_problem(status, "token");
            }
        }
    }
}

#[tokio::test]
async fn the_token_must_be_whole() {
    let rig = Rig::new(Backend::Sqlite).await;
    let api = rig.client(Access::Token(token()));
    for (value, is_right) in [
        (format!("Bearer {TOKEN}"), true),
        (format!("bearer  {TOKEN}"), true),
        (format!("Bearer {TOKEN}x"), false),
        (format!("Bearer {}", &TOKEN[..20]), false),
        (format!("Bearer {}", TOKEN.to_uppercase()), false),
        (format!("Basic {TOKEN}"), false),
        ("Bearer ".to_owned(), false),
    ] {
        let headers = [("authorization", &*value), ("host", "outbox.example")];
        let answer = get_with(&api, "/api/v1/tables", &headers).await;
        assert_eq!(answer.status, if is_right { 200 } else { 401 }, "{value}");
        assert_eq!(answer.headers.contains_key("www-authenticate"), !is_right);
        assert!(!answer.text.contains(TOKEN));
    }
}

#[test]
fn a_weak_token_is_refused_and_no_token_is_shown() {
    for text in [
        "",
        "fifteen-letters",
        "sixteen with gaps",
        "비밀번호비밀번호",
    ] {
        assert!(text.parse::<Token>().is_err(), "{text}");
    }
    assert!(!format!("{:?}", Access::Token(token())).contains(TOKEN));
}

#[tokio::test]
async fn loopback_needs_a_local_name_and_a_local_caller() {
    let rig = Rig::new(Backend::Sqlite).await;
    let api = rig.client(Access::for_server("[::1]:8780".parse().unwrap(), None));
    for path in ["/", "/api/v1/tables"] {
        for host in ["localhost", "LOCALHOST:1", "127.0.0.1:9000", "[::1]:8780"] {
            assert_eq!(
                get_with(&api, path, &[("host", host)]).await.status,
                200,
                "{host}"
            );
        }
        for host in [
            "",
            "shop.example:8780",
            "localhost.example",
            "127.0.0.1.example",
            "0.0.0.0",
        ] {
            get_with(&api, path, &[("host", host)])
                .await
                .is_problem(403, "Host");
        }
        let forwarded = get_with(&api, path, &[("x-forwarded-for", "192.0.2.1")]).await;
        forwarded.is_problem(403, "proxy");
        let peer = ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 1)));
        let remote = api.send(request("GET", path).extension(peer), "").await;
        remote.is_problem(403, "another machine");
    }
}

#[tokio::test]
async fn another_sites_page_cannot_use_the_api_but_may_link_to_the_dashboard() {
    let rig = Rig::new(Backend::Sqlite).await;
    let bearer = format!("Bearer {TOKEN}");
    for access in [Access::Loopback, Access::Open, Access::Token(token())] {
        let api = rig.client(access);
        for (header, status) in [
            (("origin", "http://localhost:8780"), 200),
            (("origin", "http://localhost:3000"), 403),
            (("origin", "https://shop.example"), 403),
            (("origin", "null"), 403),
            (("sec-fetch-site", "same-origin"), 200),
            (("sec-fetch-site", "none"), 200),
            (("sec-fetch-site", "same-site"), 403),
            (("sec-fetch-site", "cross-site"), 403),
        ] {
            let headers = [header, ("authorization", &bearer)];
            let answer = get_with(&api, "/api/v1/tables", &headers).await;
            assert_eq!(answer.status, status, "{header:?}");
            assert_eq!(get_with(&api, "/", &headers).await.status, 200);
        }
    }
}
