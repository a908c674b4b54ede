//! The limits of the service's own server.

use std::net::SocketAddr;
use std::time::Duration;

use sendoff_admin::Admin;
use sendoff_testkit::in_time;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const PATIENCE: Duration = Duration::from_secs(10);

async fn serve() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(Admin::new().start().serve(listener));
    address
}

/// Whether a health check is answered, and the connection not closed instead.
async fn is_answered(stream: &mut TcpStream) -> bool {
    let exchange = async {
        stream
            .write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
            .await?;
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\nok\n") {
            answer.push(stream.read_u8().await?);
        }
        std::io::Result::Ok(())
    };
    in_time("an answer or the end", exchange).await.is_ok()
}

async fn connect(address: SocketAddr) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    assert!(is_answered(&mut stream).await);
    stream
}

#[tokio::test]
async fn a_connection_that_is_idle_or_stalls_in_its_headers_is_closed() {
    let address = serve().await;
    let mut streams = [connect(address).await, connect(address).await];
    streams[0]
        .write_all(b"GET /healthz HTTP/1.1\r\nho")
        .await
        .unwrap();
    tokio::time::pause();
    tokio::time::advance(PATIENCE).await;
    tokio::time::resume();
    for stream in &mut streams {
        assert!(in_time("the end", stream.read_u8()).await.is_err());
    }
}

#[tokio::test]
async fn one_connection_too_many_closes_the_oldest_alone() {
    let address = serve().await;
    let mut streams = Vec::new();
    for _ in 0..256 {
        streams.push(connect(address).await);
    }
    assert!(is_answered(&mut streams[0]).await);
    streams.push(connect(address).await);
    assert!(!is_answered(&mut streams[0]).await);
    assert!(is_answered(&mut streams[1]).await);
}
