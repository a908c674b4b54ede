//! The demo's dashboard.

use std::net::SocketAddr;

use sendoff_admin::{Access, Admin};

use super::failed;
use crate::admin::{AdminServer, Port};
use crate::config::{self, Listen};
use crate::error::Result;
use crate::output::print;

/// Serves the dashboard on the address that a relay without a configuration file would use. If that
/// port is in use, any free port is chosen.
pub async fn serve(admin: Admin) -> Result<Option<AdminServer>> {
    let (listen, token) = config::admin_of_environment()?;
    let (Listen::Default(address) | Listen::Chosen(address)) = listen else {
        return Ok(None);
    };
    let port = match Port::open(address, token.as_ref()).await {
        Ok(port) => port,
        Err(_) => Port::open(SocketAddr::new(address.ip(), 0), token.as_ref())
            .await
            .map_err(|error| failed(format!("cannot listen on {address}: {error}")))?,
    };
    let seen_message = match port.access {
        Access::Closed => " (set SENDOFF_ADMIN__TOKEN to open it)",
        _ => "",
    };
    print(format!(
        "Dashboard: http://{}/{seen_message}\n",
        port.address
    ))?;
    Ok(Some(port.serve(admin)))
}
