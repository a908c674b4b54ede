//! The port of the health routes, the metrics, the API and the dashboard.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use sendoff_admin::{Access, Admin, AdminService, Token};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::config::{Config, Listen};
use crate::error::{Error, Result};
use crate::output;

/// Serves and samples in the background until it is dropped.
#[must_use]
pub struct Running {
    _service: AdminService,
    _server: JoinSet<()>,
}

pub struct Port {
    listener: TcpListener,
    pub address: SocketAddr,
    pub access: Access,
}

impl Port {
    pub async fn open(address: SocketAddr, token: Option<&Token>) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        Ok(Self {
            address: listener.local_addr()?,
            access: Access::for_server(address, token.cloned()),
            listener,
        })
    }

    pub fn serve(self, admin: Admin) -> Running {
        let service = admin.with_access(self.access).start();
        Running {
            _server: JoinSet::from_iter([service.clone().serve(self.listener)]),
            _service: service,
        }
    }
}

/// Starts what `[admin]` and `[cloudwatch]` ask for.
pub async fn start(config: &Config, mut admin: Admin) -> Result<Option<Running>> {
    if let Some(namespace) = &config.cloudwatch {
        // Past the logger, whose level would drop the line, and whose fields would spoil it.
        admin = admin.with_cloudwatch(namespace.clone(), output::to_stderr);
    }
    let Some(port) = open(config).await? else {
        return Ok(config.cloudwatch.is_some().then(|| Running {
            _service: admin.start(),
            _server: JoinSet::new(),
        }));
    };
    let rest = match port.access {
        Access::Closed => "; set admin.token to open the API and the dashboard on this address",
        _ => ", and the API and the dashboard",
    };
    tracing::info!(address = %port.address, "serving /healthz, /readyz and /metrics{rest}");
    Ok(Some(port.serve(admin)))
}

async fn open(config: &Config) -> Result<Option<Port>> {
    let (Listen::Default(address) | Listen::Chosen(address)) = config.listen else {
        return Ok(None);
    };
    let port = Port::open(address, config.token.as_ref()).await;
    match (port, config.listen) {
        (Ok(port), _) => Ok(Some(port)),
        // Most likely by another relay, and starting a second one should just work.
        (Err(error), Listen::Default(_)) if error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!(
                %address,
                "the default admin port is in use, so this relay serves no HTTP routes; \
                 set admin.listen to another address, or to \"off\""
            );
            Ok(None)
        }
        (Err(error), _) => Err(Error::Failed(format!(
            "cannot listen on {address}: {error}; set admin.listen to another address, or to \"off\""
        ))),
    }
}
