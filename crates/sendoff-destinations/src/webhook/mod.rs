mod check;
mod headers;
mod secret;

use std::fmt;
use std::time::Duration;

use reqwest::header::{LOCATION, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Response, redirect};
use sendoff_core::{Delivery, Destination, Failure, Reachability};
use url::Url;

pub use self::secret::Secret;
use crate::SetupError;
use crate::http::{self, Refusal};

// A connection can be used again only if the reply is read to its end. One that is longer or
// slower than this is not worth waiting for.
const REPLY_BYTES: usize = 64 * 1024;
const REPLY_TIME: Duration = Duration::from_millis(250);

/// Posts each payload to a URL, with [Standard Webhooks](https://www.standardwebhooks.com) headers.
///
/// Any 2xx status accepts the message. Redirects are not followed.
///
/// ```
/// use sendoff_destinations::Webhook;
///
/// let secret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=".parse()?;
/// let webhook = Webhook::new("https://billing.example.com/hooks")?.with_secret(secret);
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Webhook {
    client: Client,
    url: Url,
    origin: String,
    secrets: Vec<Secret>,
}

impl Webhook {
    /// Makes an unsigned webhook. A user and password in the URL are sent as Basic authentication.
    ///
    /// # Errors
    /// When the URL is not an HTTP or HTTPS one, or the system has no CA certificates.
    pub fn new(url: &str) -> Result<Self, SetupError> {
        let url = http::parse_url(url, "the webhook's URL", "https://example.com/hooks")?;
        let client = client(Client::builder())?;
        Ok(Self {
            client,
            origin: http::origin(&url),
            url,
            secrets: Vec::new(),
        })
    }

    /// Signs requests with this secret too. Give the old and the new one while rotating.
    #[must_use]
    pub fn with_secret(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    async fn post(&self, delivery: &Delivery) -> Result<(), Failure> {
        let request = (self.client.post(self.url.clone()))
            .headers(headers::of(delivery, &self.secrets)?)
            .body(delivery.message().payload().to_owned());
        let mut response = request.send().await.map_err(|e| self.no_answer(e))?;
        let body = start_of_body(&mut response).await;
        if response.status().is_success() {
            return Ok(());
        }
        let header = |name| response.headers().get(name)?.to_str().ok();
        let refusal = Refusal {
            status: response.status().as_u16(),
            location: header(LOCATION),
            retry_after: header(RETRY_AFTER),
            body: &body,
        };
        Err(refusal.by_status(&self.origin))
    }

    fn no_answer(&self, error: reqwest::Error) -> Failure {
        let error = error.without_url();
        if error.is_connect() || error.is_builder() {
            http::no_connection(&self.origin, &error)
        } else {
            http::broken_connection(&self.origin, &error)
        }
    }
}

fn client(builder: ClientBuilder) -> Result<Client, SetupError> {
    builder
        .user_agent(concat!("sendoff/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(http::CONNECT_TIMEOUT)
        .build()
        .map_err(|error| {
            let cause = http::causes(&error).last().unwrap_or(&error);
            SetupError(format!(
                "cannot set up HTTPS: {cause}; install the system's CA certificates, \
                 or set SSL_CERT_FILE"
            ))
        })
}

/// The status has decided the outcome, so a body that breaks off or never ends changes nothing.
async fn start_of_body(response: &mut Response) -> Vec<u8> {
    let mut body = Vec::new();
    let read = async {
        while body.len() <= REPLY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = tokio::time::timeout(REPLY_TIME, read).await;
    body
}

impl Destination for Webhook {
    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let mut results = Vec::with_capacity(batch.len());
        for delivery in batch {
            results.push(self.post(delivery).await);
        }
        results
    }

    /// Connects, with TLS if the URL has it, and makes no request.
    async fn check(&self) -> Reachability {
        check::connect_only(self).await
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook")
            .field("origin", &self.origin)
            .field("secrets", &self.secrets.len())
            .finish_non_exhaustive()
    }
}
