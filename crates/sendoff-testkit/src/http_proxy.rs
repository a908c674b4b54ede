use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::proxy::address;

/// A forward proxy on loopback that wants a password, and leads to one server. It stops on drop.
pub struct HttpProxy {
    address: SocketAddr,
    passed: Arc<Mutex<Vec<String>>>,
    _stops_on_drop: JoinSet<()>,
}

impl HttpProxy {
    /// Starts one that allows the server in this URL, and refuses any other.
    pub async fn to(url: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.expect("a port on loopback");
        let (own, upstream) = (listener.local_addr().expect("an address"), address(url));
        let (passed, mut task) = (Arc::<Mutex<_>>::default(), JoinSet::new());
        let log = passed.clone();
        task.spawn(async move {
            let mut tasks = JoinSet::new();
            loop {
                let (client, _) = listener.accept().await.expect("a connection");
                tasks.spawn(serve(client, upstream, log.clone()));
            }
        });
        Self {
            address: own,
            passed,
            _stops_on_drop: task,
        }
    }

    /// Its URL, with a user and the password `private/@`.
    pub fn url(&self) -> String {
        format!("http://relay:private%2F%40@{}", self.address)
    }

    /// The method of the first request on each connection that it passed on.
    pub fn passed(&self) -> Vec<String> {
        self.passed.lock().unwrap().clone()
    }
}

async fn serve(
    client: TcpStream,
    upstream: SocketAddr,
    passed: Arc<Mutex<Vec<String>>>,
) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        if client.read_line(&mut head).await? == 0 {
            return Ok(());
        }
    }
    let login = format!(": Basic {}\r\n", BASE64_STANDARD.encode("relay:private/@"));
    let refusal =
        |status| format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    let [method, target, _] = head.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("{head:?} is no request");
    };
    let refused = if !head.contains(&login) {
        Some(refusal("407 Who"))
    } else {
        (!target.contains(&upstream.to_string())).then(|| refusal("403 Not There"))
    };
    if let Some(reply) = refused {
        client.write_all(reply.as_bytes()).await?;
        // Closing with a body unread would reset the connection.
        return tokio::io::copy(&mut client, &mut tokio::io::sink())
            .await
            .map(drop);
    }

    passed.lock().unwrap().push(method.to_owned());
    let mut server = TcpStream::connect(upstream).await?;
    match method {
        "CONNECT" => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
        _ => server.write_all(head.as_bytes()).await?,
    }
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
