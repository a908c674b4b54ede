//! A webhook that gets its tokens from a real OAuth2 server.

use sendoff_testkit::{Backend, OAuth2Server, Receiver};

use crate::api_calls::example;
use crate::support::{Project, insert, webhook};

#[tokio::test]
#[ignore = "needs oidc-provider; run scripts/test"]
async fn the_manuals_example_waits_while_its_client_is_refused() {
    let receiver = Receiver::accepting().await;
    let server = OAuth2Server::protecting(&receiver.url()).await;
    let toml = example("OAuth2", &receiver)
        .replace(
            &receiver.url().replace("/hook", "/orders"),
            &server.api_url(),
        )
        .replace(
            "https://login.example.com/oauth2/token",
            &server.token_url(),
        );
    let (mut project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    project.set("CRM_CLIENT_ID", OAuth2Server::CLIENT_ID);
    project.set("CRM_CLIENT_SECRET", "hunter2 next");
    project.set("SENDOFF_RETRY__MAX_RETRIES", "1");
    project.set("SENDOFF_LOG__LEVEL", "trace");
    insert(&db, "outbox", "1", "{}").await;

    let doctor = project.run("doctor").await;
    doctor.exits(1).prints("invalid_client").hides("hunter2");
    let mut relay = project.start("run");
    relay.logged("refused the client").await;
    assert!(receiver.requests().is_empty());

    server.set_secret("hunter2 next").await;
    receiver.wait_for_accepted(1).await;
    let scope = receiver.accepted()[0]
        .header("token-scope")
        .map(str::to_owned);
    assert_eq!(scope.as_deref(), Some("orders:write"));
    let doctor = project.run("doctor").await;
    doctor.succeeds().prints("issued a token");
    let relay = relay.terminate().await;
    for secret in server.issued().await.iter().chain([&"hunter2".to_owned()]) {
        relay.succeeds().hides(secret);
        doctor.succeeds().hides(secret);
    }
}

#[tokio::test]
async fn each_problem_names_its_key_and_shows_no_secret() {
    const GOOD: &str = "client_id = 'i', client_secret = 'hunter2'";
    for (keys, problem) in [
        ("oauth2 = 'hunter2'".to_owned(), "oauth2 must be a table"),
        (
            format!("oauth2 = {{ {GOOD} }}"),
            "oauth2.token_url is missing",
        ),
        (
            format!("oauth2 = {{ token_url = 'http://login.example.com/hunter2', {GOOD} }}"),
            "oauth2 is not usable: http://login.example.com would get the client secret",
        ),
        (
            format!("oauth2 = {{ token_url = 'http://localhost', scope = 'a', {GOOD} }}"),
            "oauth2.scope is not a known key; did you mean scopes?",
        ),
        (
            format!(
                "oauth2 = {{ token_url = 'http://localhost', {GOOD} }}\nheaders.Authorization = 'hunter2'"
            ),
            "oauth2 is not usable",
        ),
    ] {
        let project = Project::with_config(format!(
            "database = 'sqlite://x.db'\n{}{keys}",
            webhook("http://localhost")
        ));
        let outcome = project.run("status").await;
        outcome
            .exits(2)
            .says(&format!("destinations.hook.{problem}"))
            .hides("hunter2");
    }
}

#[tokio::test]
async fn only_the_relay_needs_the_secret() {
    let toml = webhook("http://localhost")
        + "oauth2 = { token_url = 'http://localhost', client_id = 'i', client_secret = '${UNSET}' }";
    let (project, _db) = Project::migrated(Backend::Sqlite, &toml).await;
    project.run("run").await.exits(2).says("UNSET");
}
