//! `[admin]`

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use sendoff_admin::Token;

use super::section::Section;
use super::values::{must_be, or_keyword, unless_empty};

const DEFAULT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8780));

/// Where the HTTP API listens.
#[derive(Clone, Copy)]
pub enum Listen {
    /// The user did not choose this address, so the relay still runs if it is in use.
    Default(SocketAddr),
    Chosen(SocketAddr),
    Off,
}

pub fn read(admin: &mut Section) -> (Listen, Option<Token>) {
    let listen = match admin.get("listen", or_keyword("off", address)) {
        None => Listen::Default(DEFAULT),
        Some(Some(address)) => Listen::Chosen(address),
        Some(None) => Listen::Off,
    };
    let token = admin.only_for_run(|admin| admin.get("token", unless_empty));
    (listen, token.flatten())
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let allowed = r#"an IP address and a port, such as "127.0.0.1:8780" or "0.0.0.0:8780""#;
    text.parse().map_err(|_| must_be(text, allowed))
}
