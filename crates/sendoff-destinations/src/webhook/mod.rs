mod body;
mod builder;
mod check;
mod headers;
mod oauth2;
mod redaction;
mod statuses;
mod success_reply;
mod transport;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Client, Request, Response, StatusCode};
use sendoff_core::{Delivery, Destination, Failure, FailureKind, Reachability};

pub use self::builder::WebhookBuilder;
pub use self::oauth2::OAuth2;
use self::oauth2::TokenCache;
use crate::error_response::ErrorResponse;
use crate::pool::{Pool, RequestGuard};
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
    tokens: Option<Arc<TokenCache>>,
    /// The origin of the proxy, if requests use one.
    proxy: Option<String>,
    /// The receiver's name in error messages.
    peer: String,
}

/// A response whose body has not been read.
struct Answer {
    response: Response,
    /// The header that the request had.
    authorization: Option<HeaderValue>,
}

impl Webhook {
    /// Makes an unsigned webhook. A user and password in the URL are sent as Basic authentication.
    ///
    /// # Errors
    /// When the URL is not an HTTP or HTTPS one, or the system has no CA certificates. When it is
    /// an `http://` one with a user, on another machine, which needs [`WebhookBuilder::allow_http`].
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
        let mut request = self.request(delivery)?;
        let Some(tokens) = &self.tokens else {
            return self.outcome(self.exchange(request).await?).await;
        };
        let token = tokens.authorization(&self.client()).await?;
        if let Some(mut first) = request.try_clone() {
            first.headers_mut().insert(AUTHORIZATION, token.clone());
            let answer = self.exchange(first).await?;
            if answer.response.status() != StatusCode::UNAUTHORIZED {
                return self.outcome(answer).await;
            }
            tokens.discard(&token);
        }
        let token = tokens.authorization(&self.client()).await?;
        request.headers_mut().insert(AUTHORIZATION, token);
        self.outcome(self.exchange(request).await?).await
    }

    fn request(&self, delivery: &Delivery) -> Result<Request, Failure> {
        let settings = &self.settings;
        let url = settings.url.fill(delivery)?;
        let body = (settings.body).of(delivery, &settings.method, &settings.format)?;
        let headers =
            (settings.headers).of(delivery, body.as_ref(), &settings.format, &self.secrets)?;
        let request = (self.client().request(settings.method.clone(), url))
            .headers(headers)
            .body(body.map(|body| body.bytes).unwrap_or_default());
        request.build().map_err(|error| self.no_answer(error))
    }

    fn take_client(&self) -> (Client, RequestGuard) {
        (self.pool).take(|| self.settings.transport.for_sending(&self.peer).ok())
    }

    /// The client, for work that says nothing about the connections to the receiver.
    fn client(&self) -> Client {
        let (client, guard) = self.take_client();
        guard.end();
        client
    }

    async fn exchange(&self, request: Request) -> Result<Answer, Failure> {
        let authorization = request.headers().get(AUTHORIZATION).cloned();
        let (client, guard) = self.take_client();
        let response = client.execute(request).await;
        if (response.as_ref().err()).is_none_or(|error| error.is_connect()) {
            guard.end();
        }
        Ok(Answer {
            response: response.map_err(|error| self.no_answer(error))?,
            authorization,
        })
    }

    async fn outcome(&self, mut answer: Answer) -> Result<(), Failure> {
        let (settings, response) = (&self.settings, &mut answer.response);
        let (status, mut body, mut unmet) = (response.status(), Vec::new(), None);
        let is_accepted = settings.statuses.accept(status.as_u16());
        if is_accepted && status.is_success() && settings.success_reply.is_set() {
            let read = read_body(response, &mut body, success_reply::MAX_BYTES).await;
            read.map_err(|error| self.no_answer(error))?;
            unmet = settings.success_reply.check(&body).err();
        } else {
            // The status has decided, so a body that breaks off or never ends changes nothing.
            let read = read_body(response, &mut body, REPLY_BYTES);
            let _ = tokio::time::timeout(REPLY_TIMEOUT, read).await;
        }
        if is_accepted && unmet.is_none() {
            return Ok(());
        }
        let header = |name| answer.response.headers().get(name)?.to_str().ok();
        let refusal = ErrorResponse {
            status: status.as_u16(),
            location: header(LOCATION),
            retry_after: header(RETRY_AFTER),
            body: &redaction::redact(&body, &self.credentials(&answer)),
        };
        Err(match unmet {
            Some(problem) => {
                let reason = format!(
                    "{} answered HTTP {}, but {problem}",
                    self.peer, refusal.status
                );
                refusal.failure(FailureKind::Error, reason)
            }
            None => settings.statuses.failure(&refusal, &self.peer),
        })
    }

    /// What the receiver must not be able to echo into a stored error.
    fn credentials(&self, answer: &Answer) -> Vec<Vec<u8>> {
        let without_scheme = |value: &HeaderValue| {
            let mut words = value.as_bytes().splitn(2, |&byte| byte == b' ');
            words
                .next()
                .map(|first| words.next().unwrap_or(first).to_vec())
        };
        let configured = self.settings.headers.possible_secrets().map(Vec::from);
        (configured.chain(answer.authorization.as_ref().and_then(without_scheme)))
            .chain(self.settings.url.possible_secrets().map(Vec::from))
            .chain((self.settings.oauth2.as_ref()).map(|it| it.client_secret().into()))
            .collect()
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

/// Reads until the body ends, or has passed the limit.
async fn read_body(
    response: &mut Response,
    body: &mut Vec<u8>,
    limit: usize,
) -> reqwest::Result<()> {
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(())
}

impl Destination for Webhook {
    async fn send(&self, batch: &[Delivery]) -> Vec<Result<(), Failure>> {
        let mut results = Vec::with_capacity(batch.len());
        for delivery in batch {
            results.push(timeout_cause::scope(batch, self.call(delivery)).await);
        }
        results
    }

    /// Connects, with TLS if the URL has it, and makes no request. With OAuth2 it also gets a token.
    async fn check(&self) -> Reachability {
        check::check(self).await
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
