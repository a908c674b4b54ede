//! NATS JetStream.

use std::error::Error;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::context::{GetStreamByNameErrorKind, PublishError, PublishErrorKind};
use async_nats::jetstream::{self, Context, ErrorCode};
use async_nats::{ConnectErrorKind, ConnectOptions, HeaderMap, HeaderName, HeaderValue};
use futures_util::future::join_all;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use rustls::{ClientConfig, RootCertStore};
use sendoff_core::{Delivery, Failure, FailureKind, Reachability};

use crate::broker::{
    Address, Broker, CLIENTS_ANSWER_TIME, Link, Outcomes, Record, Route, destination,
};
use crate::format::IN_ATTRIBUTE;
use crate::placeholders::Escape;
use crate::{Format, SetupError, Tls, fields, http};

/// The server closes a connection whose command line passes 4 KiB.
const SUBJECT_BYTES: usize = 3072;

/// Publishes each message to a NATS JetStream stream, and waits for its acknowledgement.
///
/// ```
/// let nats = sendoff_destinations::Nats::new(["nats://localhost:4222"], "shop.{event_type}")?;
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Nats {
    addresses: Vec<Address>,
    peer: String,
    subject: Route,
    credentials: Option<String>,
    tls: Option<ClientConfig>,
    format: Format,
    link: Link<Context>,
}

pub(crate) struct Prepared {
    subject: String,
    headers: HeaderMap,
    body: String,
}

impl Nats {
    /// Each URL starts with `nats://`, or with `tls://` to insist on TLS. The first one's
    /// `user:password@` or `token@` is used for all. The subject can hold placeholders. It
    /// connects at the first delivery.
    ///
    /// # Errors
    /// When there is no URL, or a text is malformed.
    pub fn new(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        subject: &str,
    ) -> Result<Self, SetupError> {
        let parse = |url: &str| Address::parse(url, "NATS", ["nats", "tls"]);
        let addresses = urls.into_iter().map(|url| parse(url.as_ref()));
        let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
        let first = addresses.first();
        let first =
            first.ok_or_else(|| SetupError("NATS has no URL; give at least one".to_owned()))?;
        let subject = Route::new(subject, "the subject", Escape::InDottedName, SUBJECT_BYTES)?;
        let rule = "it must be words with one dot between them, without spaces or wildcards, and not start with $";
        Ok(Self {
            peer: first.peer.clone(),
            addresses,
            subject: subject.keeping(is_subject, rule)?,
            credentials: None,
            tls: None,
            format: Format::default(),
            link: Link::default(),
        })
    }

    /// Signs in with the text of a `.creds` file, or with an NKey's seed.
    ///
    /// # Errors
    /// When it is neither.
    pub fn with_credentials(mut self, text: &str) -> Result<Self, SetupError> {
        let text = text.trim_start_matches('\u{feff}').trim().replace('\r', "");
        if !is_seed(&text) && ConnectOptions::with_credentials(&format!("{text}\n")).is_err() {
            let text = "the credentials are malformed; give a whole .creds file, or a seed that starts with SU";
            return Err(SetupError(text.to_owned()));
        }
        (self.credentials, self.link) = (Some(text), Link::default());
        Ok(self)
    }

    /// Sets the certificates.
    ///
    /// # Errors
    /// When a URL does not insist on TLS.
    pub fn with_tls(mut self, tls: Tls) -> Result<Self, SetupError> {
        self.addresses.iter().try_for_each(Address::require_tls)?;
        let mut roots = RootCertStore::empty();
        if tls.roots.is_none() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let config = tls.client_config(roots);
        let config = config.map_err(|error| SetupError(format!("cannot set up TLS: {error}")))?;
        (self.tls, self.link) = (Some(config), Link::default());
        Ok(self)
    }

    /// Sends each message as a CloudEvent, or in the default format.
    pub fn with_format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }

    fn options(&self) -> std::io::Result<ConnectOptions> {
        let mut options = (ConnectOptions::new().name("sendoff"))
            // Leaves time for the next server, if one is silent.
            .connection_timeout(Duration::from_secs(2))
            // A client would go on trying after it has been dropped.
            .max_reconnects(self.addresses.len());
        if let Some(config) = self.tls.clone() {
            options = options.tls_client_config(config);
        }
        // The client passes over a URL's user.
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let url = &self.addresses[0].url;
        options = match (url.username(), url.password()) {
            ("", None) => options,
            (token, None) => options.token(decoded(token)),
            (user, Some(password)) => options.user_and_password(decoded(user), decoded(password)),
        };
        match &self.credentials {
            None => Ok(options),
            Some(seed) if is_seed(seed) => Ok(options.nkey(seed.clone())),
            Some(file) => options.credentials(&format!("{file}\n")),
        }
    }

    fn no_stream(&self) -> Failure {
        Failure::unavailable(format!(
            "{} has no stream for the subject; create one that has it, with JetStream on",
            self.peer
        ))
    }

    fn failure(&self, error: &PublishError) -> Failure {
        let (peer, cause) = (&self.peer, error.source());
        let refusal = cause.and_then(|cause| cause.downcast_ref::<jetstream::Error>());
        let too_large = [
            ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM,
            ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM,
        ];
        match (error.kind(), refusal) {
            (PublishErrorKind::MaxPayloadExceeded, _) => Failure::permanent(format!(
                "the message is too large for {peer}; make it smaller, or raise max_payload"
            )),
            (_, Some(refusal)) if too_large.contains(&refusal.error_code()) => {
                Failure::permanent(format!(
                    "the message is too large for its stream at {peer}; make it smaller, or raise max_msg_size"
                ))
            }
            (_, Some(refusal)) => Failure::unavailable(format!(
                "{peer} answered: {refusal}; check the stream's limits and health"
            )),
            (PublishErrorKind::StreamNotFound, _) => self.no_stream(),
            (PublishErrorKind::TimedOut, _) => Failure::unavailable(format!(
                "{peer} acknowledged nothing in time; check that it is up, and that the user may \
                 publish to the subject and subscribe to _INBOX.>"
            )),
            _ => Failure::unavailable(format!(
                "{peer} gave no acknowledgement; check the connection, and the stream"
            )),
        }
    }
}

destination!(Nats);

impl Broker for Nats {
    type Connection = Context;
    type Prepared = Prepared;

    fn peer(&self) -> &str {
        &self.peer
    }

    fn link(&self) -> &Link<Context> {
        &self.link
    }

    fn prepare(&self, delivery: &Delivery) -> Result<Prepared, Failure> {
        let record = Record::new(delivery, &self.subject, &self.format, "ce-")?;
        let mut headers = HeaderMap::new();
        let mut add = |name: &str, value: &str| {
            let rule = "is illegal at NATS; remove line breaks, and from its name spaces, colons and all beyond ASCII";
            let header = name
                .parse::<HeaderName>()
                .ok()
                .zip(value.parse::<HeaderValue>().ok());
            let (name, value) = header
                .filter(|_| !name.is_empty())
                .ok_or_else(|| fields::bad_header(name, rule))?;
            headers.insert(name, value);
            Ok::<_, Failure>(())
        };
        add("Nats-Msg-Id", &fields::deduplication_id(delivery))?;
        add("content-type", self.format.content_type())?;
        for (name, value) in &record.ours {
            add(name, &utf8_percent_encode(value, IN_ATTRIBUTE).to_string())?;
        }
        for (name, value) in &record.headers {
            // Such a header commands the server, and `Nats-Rollup` can empty a stream.
            if !name.to_ascii_lowercase().starts_with("nats-") {
                add(name, value)?;
            }
        }
        let (subject, body) = (record.route, record.body);
        Ok(Prepared {
            subject,
            headers,
            body,
        })
    }

    async fn connect(&self) -> Result<Context, Failure> {
        // The client logs them.
        let urls = Vec::from_iter(self.addresses.iter().map(Address::without_user));
        let options = self
            .options()
            .map_err(|error| http::no_connection(&self.peer, &error))?;
        let client = options
            .connect(urls)
            .await
            .map_err(|error| match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    let reason =
                        format!("{} refused the sign-in; check the credentials", self.peer);
                    Failure::new(FailureKind::Unreachable, reason)
                }
                _ => http::no_connection(&self.peer, &error),
            })?;
        let mut context = jetstream::new(client);
        context.set_timeout(CLIENTS_ANSWER_TIME);
        Ok(context)
    }

    /// A client that is reconnecting would keep messages, and not say why.
    fn is_open(context: &Context) -> bool {
        context.client().connection_state() == State::Connected
    }

    async fn publish(
        &self,
        context: &Context,
        messages: &[&Prepared],
    ) -> Result<Outcomes, Failure> {
        let mut sends = Vec::new();
        for Prepared {
            subject,
            headers,
            body,
        } in messages
        {
            let sent =
                context.publish_with_headers(subject.clone(), headers.clone(), body.clone().into());
            sends.push(async { sent.await?.await });
        }
        let acks = join_all(sends).await;
        let is_silent = |error: &PublishError| error.kind() == PublishErrorKind::TimedOut;
        match acks.first() {
            Some(Err(error)) if acks.iter().all(|ack| ack.as_ref().is_err_and(is_silent)) => {
                Err(self.failure(error))
            }
            _ => {
                // The subject can hold a part of the payload.
                let outcome = |(ack, message): (&Result<_, _>, &&Prepared)| match ack {
                    Ok(_) => Ok(()),
                    Err(error) => Err(self.failure(error).with_detail(&message.subject)),
                };
                Ok(acks.iter().zip(messages).map(outcome).collect())
            }
        }
    }

    async fn inspect(&self, context: &Context) -> Result<Reachability, Failure> {
        let peer = &self.peer;
        let Some(subject) = self.subject.fixed() else {
            let text = format!(
                "{peer} takes the sign-in; whether a stream has each subject was not tried"
            );
            return Ok(Reachability::Reachable(text));
        };
        match context.stream_by_subject(subject).await {
            Ok(stream) => Ok(Reachability::Reachable(format!(
                "{peer} has the stream {stream:?} for the subject; the right to publish was not tried"
            ))),
            Err(error) if matches!(error.kind(), GetStreamByNameErrorKind::NotFound) => {
                Err(self.no_stream())
            }
            Err(_) => Ok(Reachability::Unknown(format!(
                "{peer} takes the sign-in, but lists no streams; check that JetStream is on, and \
                 allow $JS.API.STREAM.NAMES to have it checked"
            ))),
        }
    }
}

fn is_subject(subject: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || c == '*' || c == '>';
    !subject.starts_with('$')
        && subject
            .split('.')
            .all(|word| !word.is_empty() && !word.contains(is_odd))
}

fn is_seed(text: &str) -> bool {
    text.starts_with("SU") && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
