//! The keys with which a webhook calls an ordinary API.

use sendoff_testkit::{Authority, Backend, HttpProxy, Https, Receiver, Reply};
use serde_json::{Value, json};

use crate::support::{Project, column, insert, webhook};

const MANUAL: &str = include_str!("../../../../docs/guides/call-an-api.md");
const ORDER: &str = r#"{"customer": {"name": "Kim \"K\""}, "total": 1.10}"#;

/// The manual's example under a heading, sent to the receiver.
pub fn example(heading: &str, receiver: &Receiver) -> String {
    let (_, section) = MANUAL.split_once(&format!("# {heading}\n")).unwrap();
    let (_, rest) = section.split_once("```toml\n").unwrap();
    let origin = receiver.url().replace("/hook", "");
    let (toml, _) = rest.split_once("```").unwrap();
    toml.replace("https://crm.example.com", &origin)
}

#[tokio::test]
async fn the_manuals_example_calls_an_api() {
    let receiver = Receiver::start(|request| match &*request.target {
        "/orders/known" => Reply::status(409),
        "/orders/unknown" => Reply::status(404),
        _ => Reply::ok(),
    })
    .await;
    let toml = example("Calling an API", &receiver);
    let (mut project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    project.set("CRM_TOKEN", "hunter2$");
    project.set("SENDOFF_RETRY__MAX_RETRIES", "1");
    project.set("SENDOFF_LOG__LEVEL", "trace");
    for id in ["a/b", "known", "unknown"] {
        insert(&db, "outbox", id, ORDER).await;
    }
    insert(&db, "outbox", "nameless", r#"{"total": 1}"#).await;
    project
        .run("run --until-empty")
        .await
        .succeeds()
        .hides("hunter2");

    let [request] = receiver.accepted().try_into().unwrap();
    assert_eq!(
        (&*request.method, &*request.target),
        ("PUT", "/orders/a%2Fb")
    );
    assert_eq!(
        request.text().trim(),
        r#"{"note": "Ordered by Kim \"K\"", "total": 1.10}"#
    );
    assert_eq!(request.header("authorization"), Some("Bearer hunter2$"));
    assert_eq!(
        request.header("idempotency-key"),
        request.header("webhook-id")
    );
    let failed = "SELECT error_message FROM outbox WHERE status <> 'COMPLETED' ORDER BY id";
    let [unknown, nameless] = column(&db, failed).await.try_into().unwrap();
    assert!(unknown.contains("HTTP 404"), "{unknown}");
    assert!(
        nameless.contains("needs {payload.customer.name}"),
        "{nameless}"
    );
}

#[tokio::test]
async fn the_manuals_example_sees_a_refusal_in_a_200() {
    let receiver = Receiver::start(|request| match request.text().contains("C404") {
        true => Reply::ok().body(r#"{"ok": false, "error": "channel_not_found"}"#),
        false => Reply::ok().body(r#"{"ok": true}"#),
    })
    .await;
    let toml = example("APIs that refuse with a 200", &receiver)
        .replace("https://slack.com/api/chat.postMessage", &receiver.url());
    let (mut project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    project.set("SLACK_TOKEN", "hunter2");
    project.set("SENDOFF_RETRY__MAX_RETRIES", "1");
    for channel in ["C1", "C404"] {
        insert(
            &db,
            "outbox",
            channel,
            &json!({"channel": channel}).to_string(),
        )
        .await;
    }
    let run = project.run("run --until-empty").await;
    run.succeeds().hides("channel_not_found");

    let failed = "SELECT error_message FROM outbox WHERE status <> 'COMPLETED'";
    let [error] = column(&db, failed).await.try_into().unwrap();
    let expected = r#"HTTP 200, but ok in its reply is not true: {"ok": false, "error": "channel_"#;
    assert!(error.contains(expected), "{error}");
}

#[tokio::test]
async fn variables_set_headers_and_lists_and_a_dollar_can_precede_a_placeholder() {
    let receiver = Receiver::accepting().await;
    let toml = webhook(&receiver.url())
        + r#"body = '{"price": "$${payload.total}", "in": "${CURRENCY:-USD}"}'
             headers.x_kept = 'from the file'"#;
    let (mut project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    for (key, value) in [
        ("HEADERS__X_API_KEY", "${event_type}"),
        ("HEADERS__X_KEPT", "from a variable"),
        ("SUCCESS_STATUSES", "[200, '3xx']"),
    ] {
        project.set(&format!("SENDOFF_DESTINATIONS__HOOK__{key}"), value);
    }
    insert(&db, "outbox", "1", ORDER).await;
    project.run("run --until-empty").await.succeeds();

    let [request] = receiver.accepted().try_into().unwrap();
    let body: Value = serde_json::from_str(request.text()).unwrap();
    assert_eq!(body, json!({"price": "$1.10", "in": "USD"}));
    assert_eq!(request.header("x-api-key"), Some("$ORDER_CREATED"));
    assert_eq!(request.header("x_kept"), Some("from a variable"));
}

#[tokio::test]
async fn certificates_and_the_proxy_serve_the_relay_and_the_doctor() {
    let ca = Authority::create("ours");
    let https = Https {
        is_mutual: true,
        ..Https::default()
    };
    let receiver = Receiver::https(&ca, https).await;
    let proxy = HttpProxy::to(&receiver.url()).await;
    // Only `run` needs the files.
    let toml = example("Certificates and proxies", &receiver);
    let (mut project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    project.set("CRM_PROXY", proxy.url());
    project.set("CRM_CLIENT_KEY", ca.read("client.key"));
    project
        .run("run")
        .await
        .exits(2)
        .says(r#"ca cannot be read from the file "ca.pem""#);
    project
        .run("doctor")
        .await
        .prints("crm: its connection settings are incomplete here");
    assert_eq!(receiver.connections(), 0);

    for file in ["ca.pem", "client.pem"] {
        project.write(file, ca.read(file));
    }
    // A machine that has no CA certificates of its own.
    project.set("SSL_CERT_FILE", "/dev/null");
    let doctor = project.run("doctor").await;
    doctor
        .succeeds()
        .prints("through the proxy")
        .hides("private");
    insert(&db, "outbox", "1", "{}").await;
    project.run("run --until-empty").await.succeeds();
    assert_eq!((receiver.requests().len(), proxy.passed().len()), (1, 2));

    project.set("HTTPS_PROXY", proxy.url());
    for (key, passed) in [("off", 2), ("", 3)] {
        project.set("CRM_PROXY", key);
        let doctor = project.run("doctor").await;
        doctor
            .succeeds()
            .prints("accepts connections")
            .hides("private");
        assert_eq!(doctor.stdout.contains("through the proxy"), key.is_empty());
        assert_eq!(proxy.passed().len(), passed);
    }

    project.set("SENDOFF_DESTINATIONS__CRM__CLIENT_CERTIFICATE", "");
    project.set("CRM_CLIENT_KEY", "");
    project
        .run("doctor")
        .await
        .exits(1)
        .prints("client certificate");
}

#[tokio::test]
async fn every_problem_is_reported_at_its_line_and_shows_no_secret() {
    let project = Project::with_config(
        r#"database = 'sqlite://x.db'
           [destinations.d]
           type = 'webhook'
           url = 'http://{aggregate_id}/hunter2'
           method = 'FETCH'
           headers.Host = 'hunter2'
           headers.Token = 'a{hunter2}'
           body = '{"hunter2": {payload.a}'
           success_statuses = ['2xx', 'ok']
           message_failure_statuses = '7xx'
           ca = '-----BEGIN hunter2'
           client_key = 'aHVudGVyMg/hunter2'
           proxy = 'http://hunter2:1/hunter2@127.0.0.1'"#,
    );
    let outcome = project.run("run").await;
    outcome.exits(2).says("has 10 problems").hides("hunter2");
    let keys = "url method headers.Host headers.Token body success_statuses \
                message_failure_statuses ca client_key proxy";
    for (line, key) in (4..).zip(keys.split(' ')) {
        outcome.says(&format!("sendoff.toml:{line}: destinations.d.{key} "));
    }
}

/// `migrate` reads the whole configuration, and connects to no destination.
#[tokio::test]
async fn a_token_for_another_machine_needs_https_or_permission() {
    let mut project = Project::with_config(
        "database = 'sqlite://x.db'
         [destinations.crm]
         type = 'webhook'
         url = 'http://crm.example.com/hooks'
         headers.Authorization = 'Bearer hunter2'",
    );
    let refusal = project.run("migrate").await;
    refusal
        .exits(2)
        .says("sendoff.toml:4: destinations.crm.url is not usable")
        .says("set `allow_http = true`")
        .hides("hunter2");
    project.set("SENDOFF_DESTINATIONS__CRM__ALLOW_HTTP", "true");
    project.run("migrate").await.succeeds();
}
