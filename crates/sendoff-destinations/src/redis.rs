//! Redis streams.

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionInfo, IntoConnectionInfo, RedisError,
    TlsCertificates, Value,
};
use sendoff_core::{Delivery, Failure, FailureKind, Reachability};

use crate::broker::{Address, Broker, Link, Outcomes, Record, Route, destination};
use crate::placeholders::Escape;
use crate::{Format, SetupError, Tls, http};

const PAYLOAD: &str = "payload";
const KEY_BYTES: usize = 4096;

/// Adds each message to a Redis stream.
///
/// ```
/// let redis = sendoff_destinations::Redis::new("redis://localhost:6379", "events:{aggregate_type}")?;
/// let trimmed = redis.with_max_length(1_000_000);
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
    link: Link<MultiplexedConnection>,
}

impl Redis {
    /// `url` starts with `redis://`, or with `rediss://` for TLS. The stream's key can hold
    /// placeholders. It connects at the first delivery.
    ///
    /// # Errors
    /// When either is malformed.
    pub fn new(url: &str, stream: &str) -> Result<Self, SetupError> {
        let address = Address::parse(url, "Redis", ["redis", "rediss"])?;
        let stream = Route::new(stream, "the stream's key", Escape::Nothing, KEY_BYTES)?;
        Ok(Self {
            client: Client::open(connection_info(&address)?)
                .map_err(|error| unusable(&address, &error))?,
            stream: stream.keeping(|key| !key.is_empty(), "it cannot be empty")?,
            address,
            max_length: None,
            format: Format::default(),
            link: Link::default(),
        })
    }

    /// Trims each stream to about so many entries, whether or not they have been read.
    pub fn with_max_length(mut self, entries: u64) -> Self {
        self.max_length = Some(entries);
        self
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
        self.link = Link::default();
        Ok(self)
    }

    /// Makes the field `payload` a CloudEvent.
    ///
    /// # Errors
    /// For the binary mode.
    pub fn with_format(mut self, format: Format) -> Result<Self, SetupError> {
        self.format = format.unless_binary("Redis")?;
        Ok(self)
    }

    /// No message is to blame for what Redis refuses, unless it alone keeps failing.
    fn refusal(&self, code: &str, text: Option<&str>) -> Failure {
        use FailureKind::{Throttled, Unavailable, Unreachable};

        let peer = self.peer();
        let (kind, advice) = match code {
            "OOM" => (Throttled, "free some memory, or raise maxmemory"),
            "BUSY" | "LOADING" => (Unreachable, "wait for it"),
            "READONLY" | "MASTERDOWN" => (Unreachable, "give the URL of the primary"),
            "NOAUTH" | "WRONGPASS" => (Unreachable, "check the user and the password"),
            "MISCONF" | "NOREPLICAS" => (Unreachable, "check its disk and its replicas"),
            "ASK" | "MOVED" => (
                Unreachable,
                "Redis Cluster is not supported, so use one primary",
            ),
            "NOPERM" => (Unavailable, "allow XADD on the key"),
            "WRONGTYPE" => (Unavailable, "the key holds no stream, so choose another"),
            // Its text can quote the command.
            _ => {
                let failure =
                    Failure::new(FailureKind::Error, format!("{peer} answered with an error"));
                return failure.with_detail(http::excerpt(text.unwrap_or(code).as_bytes()));
            }
        };
        Failure::new(kind, format!("{peer} answered {code}; {advice}"))
    }

    fn failure(&self, error: &RedisError) -> Failure {
        match error.code() {
            Some(code) => self.refusal(code, error.detail()),
            None => http::broken_connection(self.peer(), error),
        }
    }
}

destination!(Redis);

impl Broker for Redis {
    type Connection = MultiplexedConnection;
    type Prepared = Record;

    fn peer(&self) -> &str {
        &self.address.peer
    }

    fn link(&self) -> &Link<Self::Connection> {
        &self.link
    }

    fn prepare(&self, delivery: &Delivery) -> Result<Record, Failure> {
        Record::new(delivery, &self.stream, &self.format, "")
    }

    async fn connect(&self) -> Result<Self::Connection, Failure> {
        let config =
            (AsyncConnectionConfig::new().set_connection_timeout(None)).set_response_timeout(None);
        let connection = self
            .client
            .get_multiplexed_async_connection_with_config(&config);
        let mut connection = connection.await.map_err(|error| match error.kind() {
            redis::ErrorKind::AuthenticationFailed => self.refusal("WRONGPASS", None),
            _ => http::no_connection(self.peer(), &error),
        })?;
        // Without a sign-in, a command as long as XADD gets only a protocol error.
        match redis::cmd("PING").exec_async(&mut connection).await {
            Err(error) if error.code() != Some("NOPERM") => Err(Failure::new(
                FailureKind::Unreachable,
                self.failure(&error).reason(),
            )),
            _ => Ok(connection),
        }
    }

    /// The client does not tell.
    fn is_open(_: &Self::Connection) -> bool {
        true
    }

    /// A pipeline goes on past a failed command, but a batch has one message of each aggregate.
    async fn publish(
        &self,
        connection: &Self::Connection,
        records: &[&Record],
    ) -> Result<Outcomes, Failure> {
        let mut pipeline = redis::pipe();
        for record in records {
            pipeline.cmd("XADD").arg(&record.route);
            if let Some(entries) = self.max_length {
                pipeline.arg("MAXLEN").arg("~").arg(entries);
            }
            pipeline.arg("*");
            for (name, value) in record.fields().filter(|&(name, _)| name != PAYLOAD) {
                pipeline.arg(name).arg(value);
            }
            pipeline.arg(PAYLOAD).arg(&record.body);
        }
        let replies = pipeline
            .ignore_errors()
            .query_async::<Value>(&mut connection.clone())
            .await;
        let odd = || {
            Failure::unavailable(format!(
                "{} does not answer as Redis does; check the URL",
                self.peer()
            ))
        };
        let replies = match replies.map_err(|error| self.failure(&error))? {
            Value::Array(replies) if replies.len() == records.len() => replies,
            _ => return Err(odd()),
        };
        let outcomes = Vec::from_iter(replies.iter().map(|reply| match reply {
            Value::BulkString(_) => Ok(()),
            Value::ServerError(error) => Err(self.refusal(error.code(), error.details())),
            _ => Err(odd()),
        }));
        // After a failover the same name leads to another server.
        match outcomes.last() {
            Some(Err(failure)) if failure.kind() == FailureKind::Unreachable => {
                Err(failure.clone())
            }
            _ => Ok(outcomes),
        }
    }

    async fn inspect(&self, connection: &Self::Connection) -> Result<Reachability, Failure> {
        let (mut connection, peer) = (connection.clone(), self.peer());
        let mut ask = async |command: &str, argument: &str| {
            match redis::cmd(command)
                .arg(argument)
                .query_async::<String>(&mut connection)
                .await
            {
                // A relay needs only XADD.
                Err(error) if error.code() == Some("NOPERM") => Ok(String::new()),
                reply => reply.map_err(|error| self.failure(&error)),
            }
        };
        if let Some(key) = self.stream.fixed()
            && !matches!(&*ask("TYPE", &key).await?, "" | "none" | "stream")
        {
            return Err(self.refusal("WRONGTYPE", None));
        }
        let is_forgetful = ask("INFO", "persistence").await?.contains("aof_enabled:0");
        Ok(Reachability::Reachable(match is_forgetful {
            true => {
                format!("{peer} answers, but has appendonly off, so a crash loses what it accepted")
            }
            false => format!("{peer} answers; the right to XADD was not tried"),
        }))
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
