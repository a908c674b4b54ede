use std::fs::Permissions;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};
use url::Url;

use crate::eventually;
use crate::proxy::{address, at_port};

/// PgBouncer on loopback, with transaction pooling. It is killed on drop.
#[derive(Debug)]
pub struct PgBouncer {
    url: Url,
    _killed_on_drop: Child,
    _dir: TempDir,
}

impl PgBouncer {
    /// Starts one in front of a database. `settings` are more lines for `[pgbouncer]`.
    pub async fn to(database_url: &str, settings: &str) -> Self {
        // Bound but not listening, it keeps the port from others until PgBouncer has it too.
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.set_reuseaddr(true).expect("SO_REUSEADDR");
        socket
            .bind((Ipv4Addr::LOCALHOST, 0).into())
            .expect("a port");
        let listen = socket.local_addr().expect("an address");
        let (url, server) = (at_port(database_url, listen.port()), address(database_url));

        let dir = TempDir::with_prefix("sendoff-pgbouncer-").expect("a temporary directory");
        let password = url.password().unwrap_or_default();
        let users = format!("\"{}\" \"{password}\"\n", url.username());
        // Two server connections in turn, so that a client seldom gets the same one twice.
        let ini = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n\
             pool_mode = transaction\ndefault_pool_size = 2\nmin_pool_size = 2\n\
             server_round_robin = 1\n{settings}\n",
            server.ip(),
            server.port(),
            listen.port(),
        );
        std::fs::write(dir.path().join("users"), users).expect("a file");
        std::fs::write(dir.path().join("pgbouncer.ini"), ini).expect("a file");

        let mut command = Command::new("pgbouncer");
        // Debian keeps it in a folder that is only on root's PATH.
        let path = std::env::var("PATH").unwrap_or_default();
        command.env("PATH", format!("{path}:/usr/sbin"));
        // It refuses to run as root.
        if dir.path().metadata().expect("an owner").uid() == 0 {
            std::fs::set_permissions(&dir, Permissions::from_mode(0o711)).expect("permissions");
            command.args(["-u", "nobody"]);
        }
        command.arg("pgbouncer.ini").current_dir(&dir);
        let child = command.stderr(Stdio::null()).kill_on_drop(true).spawn();
        let child = child.expect("pgbouncer; run scripts/servers tools");
        eventually("PgBouncer", async || TcpStream::connect(listen).is_ok()).await;
        Self {
            url,
            _killed_on_drop: child,
            _dir: dir,
        }
    }

    /// The database's URL by way of PgBouncer.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }
}
