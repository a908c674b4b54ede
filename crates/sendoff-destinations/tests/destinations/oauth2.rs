//! OAuth2, against a real server, and against stand-ins for servers that behave otherwise.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use sendoff_core::FailureKind::{Unavailable, Unreachable};
use sendoff_core::{Destination, Reachability, TimeoutCause};
use sendoff_destinations::{OAuth2, Webhook};
use sendoff_testkit::{
    Authority, Front, FrontRules, HttpProxy, OAuth2Server, Receiver, Reply, Request, eventually,
};
use serde_json::{Value, json};

use crate::transport::mutual;
use crate::{deliver, delivery, failure, message, numbered};

const SECRET: &str = OAuth2Server::CLIENT_SECRET;

fn client(token_url: &str) -> OAuth2 {
    OAuth2::new(token_url, OAuth2Server::CLIENT_ID, &format!("{SECRET}\n")).unwrap()
}

fn webhook(url: &str, client: OAuth2) -> Webhook {
    let builder = Webhook::builder(url).unwrap();
    builder.oauth2(client).build().unwrap()
}

async fn deliver_at_once(webhook: &Webhook, count: usize) {
    join_all((0..count).map(async |_| deliver(webhook, &numbered(1)).await)).await;
}

fn last_token(api: &Receiver) -> String {
    let request = api.requests().pop().unwrap();
    request
        .header("authorization")
        .unwrap()
        .replace("Bearer ", "")
}

fn form(request: &Request) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(&request.body)
        .into_owned()
        .collect()
}

fn grant(number: usize, expires_in: Value) -> Reply {
    let token = format!("private/token+{number}");
    Reply::ok().body(json!({"access_token": token, "expires_in": expires_in}).to_string())
}

/// A token endpoint that asks `choose` for each reply, with the request's number from 1.
async fn endpoint(choose: impl Fn(usize, &Request) -> Reply + Send + 'static) -> Receiver {
    let mut count = 0;
    Receiver::start(move |request| {
        count += 1;
        choose(count, request)
    })
    .await
}

#[tokio::test]
#[ignore = "needs oidc-provider; run scripts/test"]
async fn sends_share_a_token_and_renew_it_once_after_a_401() {
    let api = Receiver::accepting().await;
    let server = OAuth2Server::protecting(&api.url()).await;
    let client = client(&server.token_url()).scopes(["orders:read orders:write"]);
    let webhook = webhook(&server.api_url(), client.unwrap());
    deliver_at_once(&webhook, 20).await;
    assert_eq!(server.issued().await, [last_token(&api)]);
    let scope = Some("orders:read orders:write");
    assert_eq!(api.accepted()[0].header("token-scope"), scope);

    server.revoke_tokens().await;
    deliver_at_once(&webhook, 20).await;
    assert_eq!(server.issued().await[1..], [last_token(&api)]);
    assert_eq!(api.requests().len(), 40);
}

#[tokio::test]
#[ignore = "needs oidc-provider; run scripts/test"]
async fn a_refused_client_is_an_outage_and_the_check_says_why() {
    let api = Receiver::accepting().await;
    let server = OAuth2Server::protecting(&api.url()).await;
    let client = client(&server.token_url());
    let greedy = webhook(&server.api_url(), client.clone().scopes(["admin"]).unwrap());
    let plain = webhook(&server.api_url(), client);
    for (webhook, secret, code) in [
        (&greedy, SECRET, "invalid_scope"),
        (&plain, "other", "invalid_client"),
    ] {
        server.set_secret(secret).await;
        let failure = failure(webhook).await;
        assert_eq!(failure.kind(), Unreachable);
        assert!(failure.reason().contains(code), "{failure}");
        assert_eq!(webhook.check().await, Reachability::Unreachable(failure));
    }
    server.set_secret(SECRET).await;
    assert!(matches!(plain.check().await, Reachability::Reachable(_)));
    assert!(api.requests().is_empty());
    deliver(&plain, &numbered(1)).await;
}

#[tokio::test]
#[ignore = "needs oidc-provider; run scripts/test"]
async fn a_short_lived_token_is_replaced_without_a_401() {
    let api = Receiver::accepting().await;
    let server = OAuth2Server::protecting(&api.url()).await;
    server.set_lifetime(1).await;
    let webhook = webhook(&api.url(), client(&server.token_url()));
    eventually("a third token", async || {
        deliver(&webhook, &numbered(1)).await;
        server
            .issued()
            .await
            .iter()
            .skip(2)
            .any(|it| *it == last_token(&api))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs oidc-provider; run scripts/test"]
async fn tokens_are_fetched_with_the_webhooks_certificates_and_proxy() {
    let (api, ca) = (Receiver::accepting().await, Authority::create("ours"));
    let server = OAuth2Server::protecting(&api.url()).await;
    let rules = FrontRules {
        tls: Some(&ca),
        login: None,
    };
    let front = Front::to(&server.token_url(), rules).await;
    let proxy = HttpProxy::to(front.url()).await;
    let builder = Webhook::builder(&front.url().replace("/token", "/api")).unwrap();
    let builder = builder.tls(mutual(&ca, &ca)).proxy(&proxy.url()).unwrap();
    let webhook = builder.oauth2(client(front.url())).build().unwrap();
    deliver(&webhook, &numbered(1)).await;
    assert_eq!(proxy.passed().len(), front.connections());
    assert_eq!(api.accepted().len(), 1);
}

/// Moves Tokio's clock, which then runs on so that no network call times out.
async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_token_is_renewed_early_and_outlasts_a_failed_renewal() {
    let tokens = endpoint(|number, _| match number {
        ..=2 => grant(number, json!("1000")),
        _ => Reply::status(503),
    })
    .await;
    let api = Receiver::accepting().await;
    let webhook = webhook(&api.url(), client(&tokens.url()));
    deliver(&webhook, &numbered(1)).await;
    skip(600).await;
    deliver(&webhook, &numbered(1)).await;
    assert_eq!(tokens.requests().len(), 1);

    skip(200).await;
    deliver(&webhook, &numbered(1)).await;
    assert_eq!(last_token(&api), "private/token+1");
    eventually("the second token", async || {
        deliver(&webhook, &numbered(1)).await;
        last_token(&api) == "private/token+2"
    })
    .await;

    skip(800).await;
    deliver(&webhook, &numbered(1)).await;
    tokens.wait_for_requests(3).await;
    deliver(&webhook, &numbered(5)).await;
    skip(200).await;
    assert_eq!(failure(&webhook).await.kind(), Unreachable);
}

#[tokio::test]
async fn a_token_without_a_lifetime_is_kept_and_renewed_in_time() {
    let tokens = endpoint(|number, _| grant(number, Value::Null)).await;
    let api = Receiver::accepting().await;
    let webhook = webhook(&api.url(), client(&tokens.url()));
    deliver(&webhook, &numbered(3)).await;
    assert_eq!(tokens.requests().len(), 1);
    skip(301).await;
    deliver(&webhook, &numbered(1)).await;
    tokens.wait_for_requests(2).await;
}

#[tokio::test]
async fn a_server_that_wants_the_secret_in_the_body_gets_it_there_from_then_on() {
    let tokens = endpoint(|number, request| match request.header("authorization") {
        Some(_) => Reply::status(400).body(r#"{"error": "invalid_request"}"#),
        None => grant(number, json!(100)),
    })
    .await;
    let api = Receiver::accepting().await;
    let client = client(&tokens.url()).scopes(["a", "b"]).unwrap();
    let webhook = webhook(&api.url(), client.audience("https://crm/"));
    deliver(&webhook, &numbered(1)).await;
    skip(100).await;
    deliver(&webhook, &numbered(1)).await;

    let [basic, _, in_body] = tokens.requests().try_into().unwrap();
    assert!(!basic.text().contains("client_secret"));
    let expected = json!({
        "grant_type": "client_credentials", "scope": "a b", "audience": "https://crm/",
        "client_id": OAuth2Server::CLIENT_ID, "client_secret": SECRET,
    });
    assert_eq!(json!(form(&in_body)), expected);
}

#[tokio::test]
async fn a_second_401_is_final_and_its_echo_of_the_token_is_not_stored() {
    let tokens = endpoint(|number, _| grant(number, json!(3600))).await;
    let api = Receiver::start(|request| {
        let token = request.header("authorization").unwrap();
        Reply::status(401).body(format!("expired: {token}"))
    })
    .await;
    let failure = failure(&webhook(&api.url(), client(&tokens.url()))).await;
    assert_eq!(failure.kind(), Unavailable);
    let stored = failure.to_string();
    assert!(stored.ends_with("expired: Bearer [redacted]"), "{stored}");
    assert_eq!((tokens.requests().len(), api.requests().len()), (2, 2));
}

#[tokio::test]
async fn whatever_is_wrong_with_the_endpoint_is_an_outage_that_shows_no_secret() {
    type Choose = fn(usize, &Request) -> Reply;
    let cases: [(Choose, &str); 9] = [
        (|_, _| Reply::hang_up(), "cannot connect"),
        (|_, _| Reply::status(500).body(SECRET), "HTTP 500"),
        (
            |_, _| Reply::status(302).header("location", "/hunter2"),
            "check token_url",
        ),
        (
            |_, _| Reply::status(401).body(json!({"error": SECRET}).to_string()),
            "refused the client",
        ),
        (
            |_, _| Reply::ok().body(r#"{"error": "invalid_scope"}"#),
            "check the scopes",
        ),
        (|_, _| Reply::ok().body("access_token=hunter2"), "no JSON"),
        (|_, _| Reply::ok().endless_body(), "no JSON"),
        (
            |_, _| Reply::ok().body(r#"{"access_token": "hunter2\n"}"#),
            "control character",
        ),
        (
            |_, _| Reply::ok().body(r#"{"access_token": "hunter2", "token_type": "DPoP"}"#),
            "bearer",
        ),
    ];
    let api = Receiver::accepting().await;
    for (choose, problem) in cases {
        let tokens = endpoint(choose).await;
        let webhook = webhook(&api.url(), client(&(tokens.url() + "?key=hunter2")));
        let failures = join_all((0..10).map(|_| failure(&webhook))).await;
        for failure in failures {
            assert_eq!(failure.kind(), Unreachable);
            assert!(failure.reason().contains(problem), "{failure}");
            assert!(!format!("{failure} {webhook:?}").contains("hunter2"));
        }
        assert!(tokens.requests().len() <= 2, "the sends share a failure");
    }
    assert!(api.requests().is_empty());
}

#[tokio::test]
async fn a_timeout_while_waiting_for_a_token_is_not_the_messages() {
    let tokens = endpoint(|_, _| Reply::hang()).await;
    let api = Receiver::accepting().await;
    let (webhook, cause) = (
        webhook(&api.url(), client(&tokens.url())),
        TimeoutCause::default(),
    );
    let batch = [delivery(message(1, "{}")).with_timeout_cause(cause.clone())];
    tokio::select! {
        results = webhook.send(&batch) => panic!("{results:?}"),
        () = tokens.wait_for_requests(1) => {}
    }
    let failure = cause.get().unwrap();
    assert_eq!(failure.kind(), Unreachable);
    assert!(failure.reason().contains("token endpoint"), "{failure}");
}

#[test]
fn malformed_or_conflicting_settings_are_refused() {
    let build = |url, client| Webhook::builder(url).unwrap().oauth2(client).build();
    assert!(build("http://u:p@localhost", client("http://localhost")).is_err());
    assert!(OAuth2::new("https://u:p@localhost", "id", "secret").is_err());
    assert!(OAuth2::new("https://localhost", "id", "\n").is_err());
    assert!(client("http://localhost").scopes(["a\"b"]).is_err());
}
