use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use url::Url;

/// Stands between a relay and a server that other tests share, and so cannot really be restarted.
pub struct Proxy {
    /// The database's URL, by way of the proxy.
    pub url: Url,
    is_up: watch::Sender<bool>,
    _stops_on_drop: JoinSet<()>,
}

impl Proxy {
    pub async fn to(database: &str) -> Self {
        let mut url = Url::parse(database).unwrap();
        let usual_port = if url.scheme() == "postgres" {
            5432
        } else {
            3306
        };
        let server = url.socket_addrs(|| Some(usual_port)).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();

        let (is_up, state) = watch::channel(true);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let server: Arc<[SocketAddr]> = server.into();
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, server.clone(), state.clone()));
            }
        });
        Self {
            url,
            is_up,
            _stops_on_drop: task,
        }
    }

    /// While it is down, open connections are cut and new ones are closed at once.
    pub fn set_up(&self, is_up: bool) {
        self.is_up.send_replace(is_up);
    }
}

async fn forward(
    mut client: TcpStream,
    server: Arc<[SocketAddr]>,
    mut is_up: watch::Receiver<bool>,
) {
    let copy = async {
        let mut server = TcpStream::connect(&*server).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        _ = is_up.wait_for(|is_up| !is_up) => {}
        _ = copy => {}
    }
}
