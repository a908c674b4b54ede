//! The connection on which PostgreSQL sends the changes of a slot, in the format of `pgoutput`.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pg_walstream::{
    CancellationToken, ColumnData, ColumnInfo, LogicalReplicationMessage, LogicalReplicationParser,
    PgReplicationConnection, ReplicationError, parse_keepalive_message,
};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{CONTROL_SUFFIX, GRANT, SERVER_ID};
use crate::db::Connection;
use crate::db::driver::login::{Login, Pem};
use crate::error::{Error, ErrorKind, Result};
use crate::model::log::{LogEvent, Origin, Position, ServerId, Transaction};
use crate::source::log::{LogColumn, LogRow, Reader, RowEvents, login, position_lost, refusal};
use crate::time::{Micros, SECOND};

const TIMEOUT: Duration = Duration::from_secs(10);
/// The protocol counts time from the start of 2000.
const EPOCH: Micros = 946_684_800 * SECOND;
/// A message of the log follows its kind, two positions and a time.
const HEADER_BYTES: usize = 25;

// The ids of types.
const BOOLEAN: u32 = 16;
const BYTEA: u32 = 17;
const TEXT: u32 = 25;
const PADDED_TEXT: u32 = 1042;

struct WalReader {
    connection: PgReplicationConnection,
    /// The library asks for one. Its reads are simply dropped instead.
    never_cancelled: CancellationToken,
    parser: LogicalReplicationParser,
    relations: BTreeMap<u32, Relation>,
    /// The next insert of the transaction that is being read.
    next: Option<Origin>,
    address: String,
    start: Position,
}

struct Relation {
    columns: Arc<[LogColumn]>,
    types: Vec<u32>,
}

/// Without a `start` it only logs in, and leaves the slot to the relay that has it.
pub(super) async fn connect(
    connection: &mut Connection,
    slot: &str,
    start: Option<&Position>,
) -> Result<(Box<dyn Reader>, ServerId)> {
    let (url, _ca_file) =
        url(&login(connection).await?).map_err(|why| refusal(connection, &why))?;
    let (slot, first) = (slot.to_owned(), start.cloned());
    let open = on_own_thread(move || {
        let mut opened = PgReplicationConnection::connect(&url)?;
        opened.exec("SET DateStyle = ISO")?;
        opened.exec("SET bytea_output = hex")?;
        let server = opened.exec(&format!("SELECT {SERVER_ID}"))?;
        if let Some(Position::Lsn(lsn)) = first {
            let publications = format!("{slot},{slot}{CONTROL_SUFFIX}");
            let options = [("proto_version", "1"), ("publication_names", &publications)];
            opened.start_replication(&slot, lsn, &options)?;
        }
        Ok((opened, server.get_value(0, 0).unwrap_or_default()))
    });
    let (address, start) = (
        connection.address(),
        start.cloned().unwrap_or(Position::Lsn(0)),
    );
    let (connection, server) = in_time(open)
        .await
        .map_err(|error| explain(error, &address, &start))?;
    let reader = WalReader {
        connection,
        never_cancelled: CancellationToken::new(),
        parser: LogicalReplicationParser::with_protocol_version(1),
        relations: BTreeMap::new(),
        next: None,
        address,
        start,
    };
    Ok((Box::new(reader), server))
}

/// The library blocks while it connects. This is not `spawn_blocking`, because a runtime that shuts
/// down would wait for that, and so for a server that does not answer.
async fn on_own_thread<T: Send + 'static>(
    call: impl FnOnce() -> pg_walstream::Result<T> + Send + 'static,
) -> pg_walstream::Result<T> {
    let ((sender, outcome), runtime) = (oneshot::channel(), Handle::current());
    std::thread::Builder::new().spawn(move || {
        // The library registers its socket with the runtime that it finds.
        let _entered = runtime.enter();
        drop(sender.send(call()));
    })?;
    let ended = |_| {
        Err(ReplicationError::backend(
            "the connection's thread has ended",
        ))
    };
    outcome.await.unwrap_or_else(ended)
}

async fn in_time<T>(
    call: impl Future<Output = pg_walstream::Result<T>>,
) -> pg_walstream::Result<T> {
    let late = |_| Err(ReplicationError::timeout("the server did not answer"));
    timeout(TIMEOUT, call).await.unwrap_or_else(late)
}

/// The library reads CAs only from a file, which must last until it has connected.
fn url(login: &Login) -> Result<(String, Option<NamedTempFile>), String> {
    if login.socket.is_some() || login.host.starts_with('/') {
        return Err("replication cannot use a Unix socket; connect through TCP".into());
    }
    if login.certificate.is_some() {
        return Err("replication cannot use a client certificate; log in with a password".into());
    }
    let mut file = None;
    let trusted = match &login.trusted {
        None => None,
        Some(Pem::File(path)) => Some(path.to_string_lossy().into_owned()),
        Some(Pem::Text(text)) => {
            let written =
                NamedTempFile::new().and_then(|mut it| it.write_all(text.as_bytes()).map(|()| it));
            let written = written.map_err(|error| {
                format!("cannot write the trusted CAs to a temporary file: {error}; set TMPDIR to a writable folder")
            })?;
            Some(file.insert(written).path().to_string_lossy().into_owned())
        }
    };
    let options = [
        ("host", Some(login.host.clone())),
        ("port", Some(login.port.to_string())),
        ("user", Some(login.user.clone())),
        ("password", login.password.clone()),
        ("dbname", login.database.clone()),
        ("sslmode", Some(login.tls_mode.clone())),
        ("sslrootcert", trusted),
    ];
    let mut url = "postgres:///?replication=database&tcp_user_timeout=15000".to_owned();
    for (name, value) in options {
        url.extend(
            value.map(|it| format!("&{name}={}", utf8_percent_encode(&it, NON_ALPHANUMERIC))),
        );
    }
    Ok((url, file))
}

fn explain(error: ReplicationError, address: &str, start: &Position) -> Error {
    // The last line of a server's error names a function in its source code.
    let cause = error.to_string();
    let lines = cause.lines().filter(|line| !line.starts_with("ROUTINE: "));
    let cause = Vec::from_iter(lines).join(" ");
    let text = format!("cannot read the log of {address}: {cause}");
    match &error {
        ReplicationError::ReplicationSlot(why) => {
            position_lost(start, &format!("the server says {why:?}"))
        }
        ReplicationError::Authentication(_) => Error::new(
            ErrorKind::AccessDenied,
            format!("{text}; check the password and pg_hba.conf"),
        ),
        ReplicationError::PermanentConnection(why) if why.starts_with("[42501]") => {
            Error::new(ErrorKind::AccessDenied, format!("{text}; {GRANT}"))
        }
        _ => Error::new(ErrorKind::Unreachable, text),
    }
    .caused_by(error)
}

impl Reader for WalReader {
    fn read<'a>(&'a mut self, events: &'a mut RowEvents) -> BoxFuture<'a, Result<()>> {
        async move {
            let data = self
                .connection
                .get_copy_data_async(&self.never_cancelled)
                .await;
            let data = data.map_err(|error| explain(error, &self.address, &self.start))?;
            let handled = match data.first() {
                Some(b'w') if data.len() > HEADER_BYTES => {
                    let parsed = self
                        .parser
                        .parse_wal_message_bytes(data.slice(HEADER_BYTES..));
                    parsed.map(|it| self.handle(it.message, events))
                }
                // Within a transaction, the position of a keepalive says nothing new.
                _ => parse_keepalive_message(&data).map(|it| {
                    let reached = LogEvent::Reached(Position::Lsn(it.wal_end), 0);
                    events.extend(self.next.is_none().then_some(reached));
                }),
            };
            handled.map_err(|error| {
                position_lost(&self.start, &format!("it cannot be decoded ({error})"))
            })
        }
        .boxed()
    }

    fn confirm<'a>(&'a mut self, position: Option<&'a Position>) -> BoxFuture<'a, Result<()>> {
        // The server takes 0 for no position.
        let lsn = match position {
            Some(&Position::Lsn(lsn)) => lsn,
            _ => 0,
        };
        async move {
            // A server that is decoding other tables' changes says nothing unless it is asked to reply.
            let sent = in_time(
                self.connection
                    .send_standby_status_update(lsn, lsn, lsn, true),
            )
            .await;
            sent.map_err(|error| explain(error, &self.address, &self.start))
        }
        .boxed()
    }
}

impl WalReader {
    /// Only the application's table has its inserts published, and only the control table its updates.
    fn handle(&mut self, message: LogicalReplicationMessage, events: &mut RowEvents) {
        use LogicalReplicationMessage::{Begin, Commit, Insert, Update};
        match message {
            Begin {
                final_lsn,
                timestamp,
                ..
            } => {
                // Its commit starts at that byte, so any later position includes it.
                let id = Position::Lsn(final_lsn.saturating_add(1));
                let transaction = Transaction::new(id, EPOCH.saturating_add(timestamp));
                let ordinal = 0;
                self.next = Some(Origin {
                    transaction,
                    ordinal,
                });
            }
            Commit {
                end_lsn, timestamp, ..
            } => {
                self.next = None;
                events.push_back(LogEvent::Reached(
                    Position::Lsn(end_lsn),
                    EPOCH.saturating_add(timestamp),
                ));
            }
            LogicalReplicationMessage::Relation {
                relation_id,
                columns,
                ..
            } => drop(self.relations.insert(relation_id, Relation::new(&columns))),
            Insert { relation_id, tuple } => {
                let row = self
                    .relations
                    .get(&relation_id)
                    .map(|it| it.row(&tuple.columns));
                let row = row.ok_or_else(|| "the server has not described its table".to_owned());
                if let Some(next) = &mut self.next {
                    events.push_back(LogEvent::Insert(next.clone(), row));
                    next.ordinal += 1;
                }
            }
            Update { .. } => events.push_back(LogEvent::ClusterChanged),
            _ => {}
        }
    }
}

impl Relation {
    fn new(columns: &[ColumnInfo]) -> Self {
        let column = |column: &ColumnInfo| LogColumn {
            name: column.name.to_string(),
            may_name_large_object: column.type_id == TEXT,
        };
        Self {
            columns: columns.iter().map(column).collect(),
            types: columns.iter().map(|column| column.type_id).collect(),
        }
    }

    fn row(&self, values: &[ColumnData]) -> LogRow {
        let text = |(value, &type_id): (&ColumnData, &u32)| {
            let bytes = value.as_bytes();
            (!value.is_null()).then(|| match type_id {
                BOOLEAN => vec![if bytes == b"t" { b'1' } else { b'0' }],
                BYTEA => from_hex(bytes.get(2..).unwrap_or_default()),
                PADDED_TEXT => bytes.trim_ascii_end().to_vec(),
                _ => bytes.to_vec(),
            })
        };
        LogRow {
            columns: self.columns.clone(),
            values: values.iter().zip(&self.types).map(text).collect(),
        }
    }
}

fn from_hex(digits: &[u8]) -> Vec<u8> {
    let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or(0) as u8;
    (digits
        .chunks_exact(2)
        .map(|pair| value(pair[0]) << 4 | value(pair[1])))
    .collect()
}
