mod body;
mod builder;
mod check;
mod headers;
mod statuses;
mod transport;

use std::fmt;
use std::time::Duration;

use reqwest::header::{LOCATION, RETRY_AFTER};
use reqwest::{Client, Response};
use sendoff_core::{Delivery, Destination, Failure, Reachability};

pub use self::builder::WebhookBuilder;
use crate::error_response::ErrorResponse;
use crate::pool::Pool;
use crate::{Secret, SetupError, network, timeout_cause};

// A connection can be reused only if the response is read to its end. A response that is longer or
// slower than this is abandoned.
const REPLY_BYTES: usize = 64 * 1024;
const REPLY_TIMEOUT: Duration = Duration::from_millis(250);

/// Posts each payload to a URL, with [Standard Webhooks](https://www.standardwebhooks.com) headers.
///
/// Any 2xx status accepts the message. Redirects are not followed. To call an API that wants
/// another request, use the [`builder`](Self::builder).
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
    pool: Pool<Client>,
    settings: Box<WebhookBuilder>,
    secrets: Vec<Secret>,
    /// The origin of the proxy, if requests use one.
    proxy: Option<String>,
    /// The receiver's name in error messages.
    peer: String,
}

impl Webhook {
    /// Makes an unsigned webhook. A user and password in the URL are sent as Basic authentication.
    ///
    /// # Errors
    /// When the URL is not an HTTP or HTTPS one, or the system has no CA certificates.
    pub fn new(url: &str) -> Result<Self, SetupError> {
        Self::builder(url)?.build()
    }

    /// Starts a webhook with a request, statuses, certificates or a proxy of its own.
    ///
    /// # Errors
    /// When the URL is not an HTTP or HTTPS one, or has a placeholder that is unknown or outside
    /// its path and its query.
    pub fn builder(url: &str) -> Result<WebhookBuilder, SetupError> {
        WebhookBuilder::new(url)
    }

    /// Signs requests with this secret too. Give the old and the new one while rotating.
    #[must_use]
    pub fn with_secret(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    async fn call(&self, delivery: &Delivery) -> Result<(), Failure> {
        let (settings, message) = (&self.settings, delivery.message());
        let url = settings.url.fill(message)?;
        let body = settings
            .body
            .of(message, &settings.method, &settings.format)?;
        let headers =
            settings
                .headers
                .of(delivery, body.as_deref(), &settings.format, &self.secrets)?;
        let renew = || settings.transport.for_sending(&self.peer).ok();
        let (client, guard) = self.pool.take(renew);
        let request = (client.request(settings.method.clone(), url))
            .headers(headers)
            .body(body.unwrap_or_default());
        let response = request.send().await;
        if response
            .as_ref()
            .err()
            .is_none_or(|error| error.is_connect())
        {
            guard.end();
        }
        let mut response = response.map_err(|error| self.no_answer(error))?;
        let body = start_of_body(&mut response).await;
        let status = response.status().as_u16();
        if settings.statuses.accept(status) {
            return Ok(());
        }
        let header = |name| response.headers().get(name)?.to_str().ok();
        let refusal = ErrorResponse {
            status,
            location: header(LOCATION),
            retry_after: header(RETRY_AFTER),
            body: &body,
        };
        Err(settings.statuses.failure(&refusal, &self.peer))
    }

    fn no_answer(&self, error: reqwest::Error) -> Failure {
        let error = error.without_url();
        if error.is_connect() || error.is_builder() {
            network::no_connection(&self.peer, &error)
        } else {
            network::broken_connection(&self.peer, &error)
        }
    }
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
    let _ = tokio::time::timeout(REPLY_TIMEOUT, read).await;
    body
}

impl Destination for Webhook {
    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let mut results = Vec::with_capacity(batch.len());
        for delivery in batch {
            results.push(timeout_cause::scope(batch, self.call(delivery)).await);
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
            .field("origin", &self.settings.url.origin())
            .field("secrets", &self.secrets.len())
            .finish_non_exhaustive()
    }
}
