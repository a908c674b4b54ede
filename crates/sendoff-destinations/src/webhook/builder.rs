use std::fmt;

use reqwest::Method;

use super::Webhook;
use super::body::Body;
use super::headers::Headers;
use super::statuses::Statuses;
use super::transport::{ProxyChoice, Transport};
use crate::placeholders::UrlTemplate;
use crate::pool::Pool;
use crate::{Format, SetupError, Tls};

const METHODS: [Method; 5] = [
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
    Method::GET,
];

/// The settings of a [`Webhook`] that calls an ordinary API.
///
/// The URL's path and query, header values and the body can hold `{message_id}`, `{event_type}`,
/// `{aggregate_type}`, `{aggregate_id}`, `{payload}` and `{payload.field}`. Each is escaped for its
/// place. A message that lacks a field fails at once, with the field's name.
///
/// ```
/// use sendoff_destinations::Webhook;
///
/// let webhook = Webhook::builder("https://crm.example.com/orders/{aggregate_id}")?
///     .method("PUT")?
///     .header("Idempotency-Key", "{message_id}")?
///     .body(r#"{"note": "Paid by {payload.customer.name}", "total": {payload.total}}"#)?
///     .success_statuses((200..300).chain([409]))?
///     .message_failure_statuses([404])?
///     .build()?;
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct WebhookBuilder {
    pub(super) url: UrlTemplate,
    pub(super) method: Method,
    pub(super) headers: Headers,
    pub(super) body: Body,
    pub(super) format: Format,
    pub(super) statuses: Statuses,
    pub(super) transport: Transport,
}

impl WebhookBuilder {
    pub(super) fn new(url: &str) -> Result<Self, SetupError> {
        Ok(Self {
            url: UrlTemplate::parse(url, "the webhook's URL", "https://example.com/hooks")?,
            method: Method::POST,
            headers: Headers::default(),
            body: Body::Usual,
            format: Format::default(),
            statuses: Statuses::default(),
            transport: Transport::default(),
        })
    }

    /// Sets the method, in place of `POST`. `GET` and `DELETE` have no body unless one is set.
    ///
    /// # Errors
    /// When it is not `POST`, `PUT`, `PATCH`, `DELETE` or `GET`, in either case.
    pub fn method(mut self, method: &str) -> Result<Self, SetupError> {
        let is_meant = |known: &Method| known.as_str().eq_ignore_ascii_case(method);
        self.method = METHODS.into_iter().find(is_meant).ok_or_else(|| {
            SetupError(format!(
                "the method is {method:?}; it must be POST, PUT, PATCH, DELETE or GET"
            ))
        })?;
        Ok(self)
    }

    /// Adds a header to every request. No message's own header can replace it.
    ///
    /// # Errors
    /// When the name is set already, is Sendoff's or belongs to the connection, or HTTP forbids
    /// the name or the value.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, SetupError> {
        if name.eq_ignore_ascii_case("content-type") && !matches!(self.body, Body::Usual) {
            let text = "the content-type decides how the body is escaped; set it before the body";
            return Err(SetupError(text.to_owned()));
        }
        self.headers.add(name, value)?;
        Ok(self)
    }

    /// Sends this in place of the payload. An empty text stands for no body.
    ///
    /// It is JSON, unless a `content-type` [header](Self::header) has been set. In JSON a
    /// placeholder within a string is text, and any other is a whole value.
    ///
    /// # Errors
    /// When it would not be JSON, or has placeholders and is not JSON, a form or plain text.
    pub fn body(mut self, body: &str) -> Result<Self, SetupError> {
        self.body = Body::parse(body, self.headers.content_type())?;
        Ok(self)
    }

    /// Sets the statuses that accept a message, in place of 200 to 299.
    ///
    /// # Errors
    /// When one is not from 200 to 599, or none is below 400.
    pub fn success_statuses(
        mut self,
        statuses: impl IntoIterator<Item = u16>,
    ) -> Result<Self, SetupError> {
        self.statuses.set_successes(statuses)?;
        Ok(self)
    }

    /// Treats these statuses as a problem with the message, such as a 404 from an API that lacks
    /// one order. They count towards the retry limit, and never pause the destination.
    ///
    /// # Errors
    /// When one is not from 200 to 599.
    pub fn message_failure_statuses(
        mut self,
        statuses: impl IntoIterator<Item = u16>,
    ) -> Result<Self, SetupError> {
        self.statuses.set_message_failures(statuses)?;
        Ok(self)
    }

    /// Sets the certificates for HTTPS.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.transport.tls = tls;
        self
    }

    /// Sends each message as a CloudEvent, or in the default format.
    pub fn format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }

    /// Sends through this proxy, whatever `HTTPS_PROXY`, `NO_PROXY` and their like say. A user and
    /// password in its URL are sent to it as Basic authentication.
    ///
    /// # Errors
    /// When the text is not an HTTP or HTTPS URL, or has more after its host and port.
    pub fn proxy(mut self, url: &str) -> Result<Self, SetupError> {
        self.transport.proxy = ProxyChoice::through(url)?;
        Ok(self)
    }

    /// Connects directly, whatever `HTTPS_PROXY` and its like say.
    pub fn no_proxy(mut self) -> Self {
        self.transport.proxy = ProxyChoice::Direct;
        self
    }

    /// Makes the webhook, which is unsigned until it [has a secret](Webhook::with_secret).
    ///
    /// # Errors
    /// When the system's CA certificates are needed and missing. When a structured CloudEvent is
    /// combined with another body or content type, or with a method that has no body. When
    /// certificates are set without TLS, or the URL has a user and an `authorization` header is set
    /// too.
    pub fn build(self) -> Result<Webhook, SetupError> {
        let has_usual_body = matches!(self.body, Body::Usual)
            && !self.headers.has("content-type")
            && !matches!(self.method, Method::GET | Method::DELETE);
        if self.format.is_structured() && !has_usual_body {
            return Err(SetupError(
                "a structured CloudEvent is the whole body; use the binary mode, or remove the \
                 body, the content-type header, and GET or DELETE"
                    .to_owned(),
            ));
        }
        let origin = self.url.origin();
        let proxy = self.transport.proxy.proxy_to(&origin);
        let has_tls = (proxy.iter().chain([&origin])).any(|url| url.starts_with("https:"));
        if self.transport.tls.has_certificates() && !has_tls {
            return Err(SetupError(format!(
                "{origin} has certificates, but no TLS; start its URL with https://"
            )));
        }
        if self.url.has_user() && self.headers.has("authorization") {
            return Err(SetupError(format!(
                "{origin} has a user in its URL, and an authorization header too; remove one"
            )));
        }
        let peer = match &proxy {
            Some(proxy) => format!("{origin} (through the proxy {proxy})"),
            None => origin,
        };
        Ok(Webhook {
            pool: Pool::new(self.transport.for_sending(&peer)?),
            peer,
            proxy,
            secrets: Vec::new(),
            settings: Box::new(self),
        })
    }
}

impl fmt::Debug for WebhookBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookBuilder")
            .field("origin", &self.url.origin())
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}
