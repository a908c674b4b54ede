//! AMQP 0-9-1, as RabbitMQ speaks it.

mod publisher;

use lapin::tcp::RustlsConnector;
use lapin::types::ShortString;
use lapin::uri::AMQPUri;

use self::publisher::Connection;
use crate::broker::{Address, Route, SharedConnection};
use crate::placeholders::Escape;
use crate::{Format, SetupError, Tls};

const NAME_BYTES: usize = 255;
const URL_OPTIONS: [&str; 5] = [
    "auth_mechanism",
    "channel_max",
    "connection_timeout",
    "frame_max",
    "heartbeat",
];

/// Publishes each message to an exchange of RabbitMQ, as persistent and mandatory, and waits for
/// its confirmation.
///
/// ```
/// let amqp = sendoff_destinations::Amqp::new("amqp://app:secret@localhost", "shop", "{event_type}")?;
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Amqp {
    address: Address,
    uri: AMQPUri,
    exchange: ShortString,
    routing_key: Route,
    /// `None` leaves TLS to the client, with the system's CAs.
    tls: Option<RustlsConnector>,
    format: Format,
    shared_connection: SharedConnection<Connection>,
}

impl Amqp {
    /// `url` starts with `amqp://`, or with `amqps://` for TLS. The exchange must exist, and `""`
    /// is the default one. The routing key can hold placeholders. It connects at the first
    /// delivery.
    ///
    /// # Errors
    /// When a text is malformed. When a password would go to another machine without TLS, unless
    /// the URL has `?tls=false`.
    pub fn new(url: &str, exchange: &str, routing_key: &str) -> Result<Self, SetupError> {
        let address = Address::parse(url, "RabbitMQ", ["amqp", "amqps"], &URL_OPTIONS)?;
        let mut uri: AMQPUri = url.parse().map_err(|why| {
            SetupError(format!(
                "the URL of {} is malformed ({why}); correct it",
                address.peer
            ))
        })?;
        if address.url.password().is_some() {
            let mechanism = uri.query.auth_mechanism.map(|it| it.name());
            if let Some("ANONYMOUS" | "EXTERNAL") = mechanism {
                return Err(SetupError(format!(
                    "the URL of {} has a password, and an auth_mechanism that uses none; remove one",
                    address.peer
                )));
            }
            address.allow_password()?;
        }
        // In the specification a trailing / names the empty virtual host, but users mean the
        // default one.
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        let exchange = short(exchange).ok_or_else(|| {
            SetupError(format!(
                "the exchange's name has over {NAME_BYTES} bytes or a NUL; correct it"
            ))
        })?;
        let routing_key = Route::new(
            routing_key,
            "the routing key",
            Escape::InDottedName,
            NAME_BYTES,
        )?;
        Ok(Self {
            address,
            uri,
            exchange,
            routing_key: routing_key
                .with_rule(|key| !key.contains('\0'), "it cannot have a NUL")?,
            tls: None,
            format: Format::default(),
            shared_connection: SharedConnection::default(),
        })
    }

    /// Sets the certificates.
    ///
    /// # Errors
    /// When the URL has no TLS.
    pub fn with_tls(mut self, tls: Tls) -> Result<Self, SetupError> {
        self.address.require_tls()?;
        self.tls = Some(tls.for_rustls()?.into());
        self.shared_connection = SharedConnection::default();
        Ok(self)
    }

    /// Sends each message as a CloudEvent, or in the default format.
    pub fn with_format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }
}

fn short(text: &str) -> Option<ShortString> {
    ShortString::try_new(text)
        .ok()
        .filter(|_| !text.contains('\0'))
}
