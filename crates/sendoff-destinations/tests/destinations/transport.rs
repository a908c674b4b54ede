//! A webhook over HTTPS, with client certificates and through a proxy. A check must agree with a
//! delivery each time.

use sendoff_core::FailureKind::{Unavailable, Unreachable};
use sendoff_core::{Destination, Reachability};
use sendoff_destinations::{OAuth2, SetupError, Tls, Webhook, WebhookBuilder};
use sendoff_testkit::{Authority, HttpProxy, Https, Receiver};

use crate::{deliver, failure, numbered};

type Outcome = Result<(), SetupError>;

const MUTUAL: Https = Https {
    is_mutual: true,
    is_http2: false,
    is_tls12: false,
};

fn trusting(ca: &Authority, url: &str) -> WebhookBuilder {
    let builder = Webhook::builder(url).unwrap().no_proxy();
    builder.tls(Tls::default().ca_certificates(ca.read("ca.pem")).unwrap())
}

/// Trusts one authority, and has a client certificate from another, or from the same.
pub fn mutual(trusted: &Authority, issuer: &Authority) -> Tls {
    let tls = Tls::default()
        .ca_certificates(trusted.read("ca.pem"))
        .unwrap();
    tls.client_certificate(issuer.read("client.pem"), issuer.read("client.key"))
        .unwrap()
}

async fn works(builder: WebhookBuilder, receiver: &Receiver) {
    let (webhook, before) = (builder.build().unwrap(), receiver.requests().len());
    let checked = webhook.check().await;
    assert!(matches!(checked, Reachability::Reachable(_)), "{checked:?}");
    assert_eq!(receiver.requests().len(), before);
    deliver(&webhook, &numbered(2)).await;
    assert_eq!(receiver.requests().len(), before + 2);
}

/// No message is blamed, and the check gives this remedy.
async fn is_refused(builder: WebhookBuilder, remedy: &str) {
    let webhook = builder.build().unwrap();
    let Reachability::Unreachable(checked) = webhook.check().await else {
        panic!("the check passed, in place of: {remedy}");
    };
    assert!(checked.reason().contains(remedy), "{checked}");
    let sent = failure(&webhook).await;
    assert!(matches!(sent.kind(), Unreachable | Unavailable), "{sent}");
    assert!(!format!("{checked} {sent}").contains("private"), "{sent}");
}

#[tokio::test]
async fn a_server_is_trusted_by_its_ca_and_its_name() {
    let (ca, other) = (Authority::create("ours"), Authority::create("other"));
    let receiver = Receiver::https(&ca, Https::default()).await;
    let url = receiver.url();
    let untrusted = "trust the CA that signed its certificate";
    is_refused(Webhook::builder(&url).unwrap().no_proxy(), untrusted).await;
    is_refused(trusting(&other, &url), untrusted).await;
    let misnamed = url.replace("127.0.0.1", "localhost");
    is_refused(trusting(&ca, &misnamed), "and the URL's host").await;
    assert!(receiver.requests().is_empty());
    works(trusting(&ca, &url), &receiver).await;
}

#[tokio::test]
async fn mutual_tls_needs_the_right_client_certificate() {
    let (ca, other) = (Authority::create("ours"), Authority::create("other"));
    for (is_http2, is_tls12) in [(false, false), (true, false), (false, true)] {
        let https = Https {
            is_http2,
            is_tls12,
            ..MUTUAL
        };
        let receiver = Receiver::https(&ca, https).await;
        let builder = trusting(&ca, &receiver.url());
        is_refused(builder.clone(), "client certificate").await;
        is_refused(
            builder.clone().tls(mutual(&ca, &other)),
            "client certificate",
        )
        .await;
        assert!(receiver.requests().is_empty());
        works(builder.tls(mutual(&ca, &ca)), &receiver).await;
    }
}

#[tokio::test]
async fn https_goes_through_a_proxys_tunnel() -> Outcome {
    let ca = Authority::create("ours");
    let receiver = Receiver::https(&ca, MUTUAL).await;
    let proxy = HttpProxy::to(&receiver.url()).await;
    let unnamed = trusting(&ca, &receiver.url()).proxy(&proxy.url())?;
    let builder = unnamed.clone().tls(mutual(&ca, &ca));

    let wrong = proxy.url().replace("%40", "");
    is_refused(
        builder.clone().proxy(&wrong)?,
        "the password in the proxy's URL",
    )
    .await;
    let to_elsewhere = HttpProxy::to(&wrong).await;
    is_refused(
        builder.clone().proxy(&to_elsewhere.url())?,
        "the proxy allows",
    )
    .await;
    assert_eq!(receiver.connections(), 0);
    is_refused(unnamed, "client certificate").await;

    works(builder, &receiver).await;
    assert_eq!(proxy.passed(), vec!["CONNECT"; receiver.connections()]);
    assert_eq!(receiver.accepted()[0].header("proxy-authorization"), None);
    Ok(())
}

#[tokio::test]
async fn plain_http_goes_through_a_proxy_which_is_all_that_a_check_reaches() -> Outcome {
    let receiver = Receiver::accepting().await;
    let proxy = HttpProxy::to(&receiver.url()).await;
    let builder = Webhook::builder(&receiver.url())?;
    let wrong = builder.clone().proxy(&proxy.url().replace("%40", ""))?;
    let refused = failure(&wrong.build()?).await;
    assert_eq!(refused.kind(), Unavailable);
    assert!(
        refused.reason().contains("HTTP 407; check the user"),
        "{refused}"
    );

    let webhook = builder.proxy(&proxy.url())?.build()?;
    let checked = webhook.check().await;
    assert!(matches!(checked, Reachability::Unknown(_)), "{checked:?}");
    deliver(&webhook, &numbered(1)).await;
    assert_eq!(
        (proxy.passed(), receiver.requests().len()),
        (vec!["POST".into()], 1)
    );
    Ok(())
}

#[tokio::test]
async fn pem_is_read_as_people_save_it() -> Outcome {
    let (ca, other) = (Authority::create("ours"), Authority::create("other"));
    let receiver = Receiver::https(&ca, MUTUAL).await;
    let saved = |pem: String| format!("\u{feff}{}", pem.trim().replace('\n', " \r\n  "));
    let bundle = format!("{}\n# ours\n{}", other.read("ca.pem"), ca.read("ca.pem"));
    let both = saved(ca.openssl("ec -in client.key") + &ca.read("client.pem"));
    let tls = Tls::default().ca_certificates(saved(bundle))?;
    let builder =
        (Webhook::builder(&receiver.url())?.no_proxy()).tls(tls.client_certificate(&both, &both)?);
    works(builder, &receiver).await;
    Ok(())
}

#[test]
fn credentials_leave_this_machine_unencrypted_only_if_that_is_allowed() -> Outcome {
    for (scheme, host, is_exposed) in [
        ("http", "crm.example.com", true),
        ("http", "localhost.example.com", true),
        ("http", "192.0.2.1:8080", true),
        ("https", "crm.example.com", false),
        ("http", "localhost", false),
        ("http", "[::1]:8080", false),
    ] {
        let origin = format!("{scheme}://{host}");
        let (plain, secure) = (Webhook::builder(&origin)?, "https://localhost");
        let client = |url| OAuth2::new(url, "id", "hunter2");
        for (builder, credential) in [
            (
                Webhook::builder(&format!("{scheme}://u:hunter2@{host}"))?,
                "the user and password",
            ),
            (
                plain.clone().header("Authorization", "Bearer hunter2")?,
                "the authorization header",
            ),
            (plain.clone().oauth2(client(secure)?), "the access token"),
            (
                Webhook::builder(secure)?.oauth2(client(&origin)?),
                "the client secret",
            ),
        ] {
            let refusal = builder.clone().build().err().map(|it| it.to_string());
            assert_eq!(refusal.is_some(), is_exposed, "{origin} {credential}");
            if let Some(text) = refusal {
                let cause = format!("{origin} would get {credential} unencrypted");
                assert!(text.starts_with(&cause), "{text}");
                assert!(!text.contains("hunter2"), "{text}");
                builder.allow_http().build()?;
            }
        }
        plain.build()?;
    }
    Ok(())
}

#[test]
fn bad_pem_is_explained_without_being_quoted() {
    let ca = Authority::create("ours");
    let (certificate, key) = (ca.read("client.pem"), ca.read("client.key"));
    let encrypted = ca.openssl("pkey -in client.key -aes128 -passout pass:word");
    let hollow = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";
    let new = Tls::default;
    let with_key = |key: &str| new().client_certificate(&certificate, key);
    for (outcome, problem) in [
        (
            new().ca_certificates(""),
            "has no line -----BEGIN CERTIFICATE-----",
        ),
        (
            new().ca_certificates(&key),
            "has no line -----BEGIN CERTIFICATE-----",
        ),
        (new().ca_certificates(&certificate[..200]), "cannot be used"),
        (new().ca_certificates(hollow), "cannot be used"),
        (with_key(&certificate), "comes without its key"),
        (
            with_key(&key.replace('\n', "\\n")),
            "has no line -----BEGIN PRIVATE KEY-----",
        ),
        (with_key(&key[..100]), "cannot be used"),
        (with_key(&encrypted), "is encrypted"),
        (
            with_key(&ca.read("server.key")),
            "the key that the certificate was made for",
        ),
    ] {
        let error = outcome.expect_err(problem).to_string();
        assert!(
            error.contains(problem) && !error.contains(&key[30..50]),
            "{error}"
        );
    }
}
