//! Classifies connection failures.

use std::error::Error;
use std::time::Duration;

use sendoff_core::{Failure, FailureKind};

/// For DNS, TCP and TLS together.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a connection is reused after its last response. A receiver or a NAT can silently drop
/// an idle connection, and discovering that during a send would cost a whole timeout.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// The start of rustls's error text when the peer rejects the handshake.
pub(crate) const TLS_ALERT: &str = "received fatal alert";

/// An error, and then its causes.
pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The failure for a request that was never sent.
pub(crate) fn no_connection(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = causes(error).last().unwrap_or(error);
    let remedy = remedy(&cause.to_string()).unwrap_or("check the URL, and that it is up");
    let reason = format!("cannot connect to {peer}: {cause}; {remedy}");
    Failure::new(FailureKind::Unreachable, reason)
}

/// The clients wrap TLS and proxy errors in opaque types, so only the text identifies them.
fn remedy(cause: &str) -> Option<&'static str> {
    let remedies = [
        ("UnknownIssuer", "trust the CA that signed its certificate"),
        (
            "CaUsedAsEndEntity",
            "give the server a certificate that is not a CA's own",
        ),
        (
            "invalid peer certificate",
            "check its certificate, and the URL's host",
        ),
        (
            TLS_ALERT,
            "it refused TLS, so check whether it accepts this client certificate, or needs one",
        ),
        (
            "proxy authorization",
            "check the user and the password in the proxy's URL",
        ),
        (
            "tunnel error",
            "check that the proxy allows this host, and that the host is up",
        ),
    ];
    let found = remedies.into_iter().find(|(sign, _)| cause.contains(sign));
    found.map(|(_, remedy)| remedy)
}

/// The failure for a request that may have arrived.
pub(crate) fn broken_connection(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = causes(error).last().unwrap_or(error);
    // In TLS 1.3 a server refuses a client certificate only after the client has begun to send.
    if cause.to_string().contains(TLS_ALERT) {
        return Failure::unavailable(no_connection(peer, error));
    }
    Failure::unavailable(format!("{peer} sent no complete response: {cause}"))
}
