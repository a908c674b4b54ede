use std::fmt;

use reqwest::Method;

use super::body::Body;
use super::headers::Headers;
use super::oauth2::TokenCache;
use super::statuses::Statuses;
use super::success_reply::SuccessReply;
use super::transport::{ProxyChoice, Transport};
use super::{OAuth2, Webhook};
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
/// `{aggregate_type}`, `{aggregate_id}`, `{headers.NAME}`, `{payload}` and `{payload.field}`. Each
/// is escaped for its place. A message that lacks a field fails at once, with the field's name.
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
    pub(super) success_reply: SuccessReply,
    pub(super) oauth2: Option<OAuth2>,
    pub(super) transport: Transport,
    allows_http: bool,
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
            success_reply: SuccessReply::default(),
            oauth2: None,
            transport: Transport::default(),
            allows_http: false,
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

    /// Accepts a 2xx response only if this field of its JSON has one of these values, as in
    /// `success_reply("ok", [true])`. Call it again to require several fields.
    ///
    /// The path is like `results.0.status`. Values are compared as text, and a missing field is
    /// `null`. Any other response is treated like a 500.
    ///
    /// # Errors
    /// When the path is malformed or is set already, or there is no value.
    pub fn success_reply(
        mut self,
        path: &str,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Result<Self, SetupError> {
        let values = values.into_iter().map(|value| value.to_string());
        self.success_reply.add(path, values.collect())?;
        Ok(self)
    }

    /// Sends an access token with each request. Tokens are fetched with the webhook's certificates
    /// and proxy.
    pub fn oauth2(mut self, client: OAuth2) -> Self {
        self.oauth2 = Some(client);
        self
    }

    /// Sets the certificates for HTTPS.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.transport.tls = tls;
        self
    }

    /// Allows credentials to go unencrypted to an `http://` URL on another machine. That covers a
    /// user in the URL, an `authorization` header, and OAuth2's client secret and tokens.
    pub fn allow_http(mut self) -> Self {
        self.allows_http = true;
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
    /// certificates are set without TLS, or there is more than one of a user in the URL, an
    /// `authorization` header and OAuth2. When credentials would cross a network unencrypted, and
    /// that is not [allowed](Self::allow_http).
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
        let token_origin = self.oauth2.as_ref().map(OAuth2::origin);
        let has_tls = (proxy.iter().chain([&origin]).chain(&token_origin))
            .any(|url| url.starts_with("https:"));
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
        let has_authorization = self.url.has_user() || self.headers.has("authorization");
        if self.oauth2.is_some() && has_authorization {
            return Err(SetupError(format!(
                "{origin} has OAuth2, and also a user in its URL or an authorization header; \
                 remove one"
            )));
        }
        if let Some((origin, credential)) = self.exposed_credential()
            && !self.allows_http
        {
            return Err(SetupError(format!(
                "{origin} would get {credential} unencrypted; start its URL with https://, or \
                 set `allow_http = true` for the webhook"
            )));
        }
        let name = |origin: String| match self.transport.proxy.proxy_to(&origin) {
            Some(proxy) => format!("{origin} (through the proxy {proxy})"),
            None => origin,
        };
        let tokens = (self.oauth2.clone().zip(token_origin))
            .map(|(client, origin)| TokenCache::new(client, &name(origin)));
        let peer = name(origin);
        Ok(Webhook {
            pool: Pool::new(self.transport.for_sending(&peer)?),
            peer,
            proxy,
            tokens,
            secrets: Vec::new(),
            settings: Box::new(self),
        })
    }

    /// Finds a credential that would cross a network unencrypted, and the origin that it goes to.
    /// A signing secret is never sent, so it is not one of them.
    fn exposed_credential(&self) -> Option<(String, &'static str)> {
        let credential = match &self.oauth2 {
            Some(client) if client.is_exposed() => {
                return Some((client.origin(), "the client secret"));
            }
            Some(_) => "the access token",
            None if self.url.has_user() => "the user and password",
            None if self.headers.has("authorization") => "the authorization header",
            None => return None,
        };
        (self.url.is_exposed()).then(|| (self.url.origin(), credential))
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
