//! Redis streams.

mod publisher;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, ConnectionInfo, IntoConnectionInfo, RedisError, TlsCertificates,
};

use crate::broker::{Address, Route, SharedConnection};
use crate::placeholders::Escape;
use crate::{Format, SetupError, Tls};

const KEY_BYTES: usize = 4096;

/// Adds each message to a Redis stream.
///
/// ```
/// let redis = sendoff_destinations::Redis::new("redis://localhost:6379", "events:{aggregate_type}")?;
/// let trimmed = redis.with_max_length(1_000_000)?;
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Redis {
    address: Address,
    client: Client,
    stream: Route,
    max_length: Option<u64>,
    format: Format,
    shared_connection: SharedConnection<MultiplexedConnection>,
}

impl Redis {
    /// `url` starts with `redis://`, or with `rediss://` for TLS. The stream's key can hold
    /// placeholders. It connects at the first delivery.
    ///
    /// # Errors
    /// When either is malformed. When a password would go to another machine without TLS, unless
    /// the URL has `?tls=false`.
    pub fn new(url: &str, stream: &str) -> Result<Self, SetupError> {
        let address = Address::parse(url, "Redis", ["redis", "rediss"], &["protocol"])?;
        match (address.url.username(), address.url.password()) {
            (_, Some(_)) => address.allow_password()?,
            ("", None) => {}
            // Without a password the client would not authenticate at all.
            (_, None) => {
                return Err(SetupError(format!(
                    "the URL of {} has a user and no password; write user:password@, or :password@",
                    address.peer
                )));
            }
        }
        let stream = Route::new(stream, "the stream's key", Escape::Nothing, KEY_BYTES)?;
        Ok(Self {
            client: Client::open(connection_info(&address)?)
                .map_err(|error| unusable(&address, &error))?,
            stream: stream.with_rule(|key| !key.is_empty(), "it cannot be empty")?,
            address,
            max_length: None,
            format: Format::default(),
            shared_connection: SharedConnection::default(),
        })
    }

    /// Trims each stream to about so many entries, whether or not they have been read.
    ///
    /// # Errors
    /// For 0, with which Redis would drop what it accepts, and beyond [`i64::MAX`], which it refuses.
    pub fn with_max_length(mut self, entries: u64) -> Result<Self, SetupError> {
        if !matches!(i64::try_from(entries), Ok(1..)) {
            return Err(SetupError(format!(
                "the stream's length is {entries}; it must be from 1 to {}",
                i64::MAX
            )));
        }
        self.max_length = Some(entries);
        Ok(self)
    }

    /// Sets the certificates.
    ///
    /// # Errors
    /// When the URL has no TLS.
    pub fn with_tls(mut self, tls: Tls) -> Result<Self, SetupError> {
        self.address.require_tls()?;
        let certificates = TlsCertificates {
            root_cert: tls.roots.map(String::into_bytes),
            client_tls: tls.identity.map(|identity| ClientTlsConfig {
                client_cert: identity.certificate.into(),
                client_key: identity.key.into(),
            }),
        };
        let client = Client::build_with_tls(connection_info(&self.address)?, certificates);
        self.client = client.map_err(|error| unusable(&self.address, &error))?;
        self.shared_connection = SharedConnection::default();
        Ok(self)
    }

    /// Makes the field `payload` a CloudEvent.
    ///
    /// # Errors
    /// When the format is the binary mode of CloudEvents.
    pub fn with_format(mut self, format: Format) -> Result<Self, SetupError> {
        self.format = format.reject_binary("Redis")?;
        Ok(self)
    }
}

fn connection_info(address: &Address) -> Result<ConnectionInfo, SetupError> {
    let info = address.url.clone().into_connection_info();
    let info = info.map_err(|error| unusable(address, &error))?;
    Ok(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
}

fn unusable(address: &Address, error: &RedisError) -> SetupError {
    SetupError(format!(
        "{} cannot be set up ({error}); write its URL like redis://user:password@host:6379/0",
        address.peer
    ))
}
