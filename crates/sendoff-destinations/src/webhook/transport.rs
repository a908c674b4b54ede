//! The HTTP client's certificates and proxy.

use std::sync::Arc;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Proxy, redirect};
use tower::util::MapFutureLayer;
use url::{Position, Url};

use crate::{SetupError, Tls, network, timeout_cause, urls};

#[derive(Clone, Default)]
pub(super) struct Transport {
    pub(super) tls: Tls,
    pub(super) proxy: ProxyChoice,
}

#[derive(Clone, Default)]
pub(super) enum ProxyChoice {
    #[default]
    ByEnvironment,
    Direct,
    Through(Url),
}

impl Transport {
    /// Builds a client that reports when a send is still connecting, so that a timeout then does
    /// not count against the message.
    pub(super) fn for_sending(&self, peer: &str) -> Result<Client, SetupError> {
        let peer = peer.to_owned();
        let layer =
            MapFutureLayer::new(move |connect| report_while_connecting(peer.clone(), connect));
        self.client(|client| client.connector_layer(layer))
    }

    pub(super) fn client(
        &self,
        adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Client, SetupError> {
        let build = || {
            let mut client = Client::builder()
                .user_agent(concat!("sendoff/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .pool_idle_timeout(network::IDLE_TIMEOUT)
                .connect_timeout(network::CONNECT_TIMEOUT);
            if let Some(roots) = &self.tls.roots {
                client = client.tls_certs_only(Certificate::from_pem_bundle(roots.as_bytes())?);
            }
            if let Some(crate::tls::Identity { certificate, key }) = &self.tls.identity {
                let both = if key == certificate {
                    key.clone()
                } else {
                    format!("{certificate}{key}")
                };
                client = client.identity(Identity::from_pem(both.as_bytes())?);
            }
            client = match &self.proxy {
                ProxyChoice::ByEnvironment => client,
                ProxyChoice::Direct => client.no_proxy(),
                ProxyChoice::Through(proxy) => client.proxy(Proxy::all(proxy.clone())?),
            };
            adjust(client).build()
        };
        build().map_err(|error| {
            let cause = network::causes(&error).last().unwrap_or(&error);
            SetupError(format!(
                "cannot set up HTTPS: {cause}; install the system's CA certificates, \
                 or set SSL_CERT_FILE"
            ))
        })
    }
}

/// Reports "not connected" for as long as `connect` exists. If another connection becomes free
/// first, the client finishes this one in a background task, which cannot reach the send's timeout
/// cause to clear it. So the cause holds a weak reference that expires with this future.
async fn report_while_connecting<F: Future>(peer: String, connect: F) -> F::Output {
    let peer = Arc::new(peer);
    let while_connecting = Arc::downgrade(&peer);
    timeout_cause::set(move || Some(timeout_cause::not_connected(&while_connecting.upgrade()?)));
    connect.await
}

impl ProxyChoice {
    pub(super) fn through(proxy: &str) -> Result<Self, SetupError> {
        let example = "http://user:password@proxy.example.com:3128";
        let url = urls::parse_http(proxy, "the proxy's URL", example)?;
        // A password with a / can still form a valid URL, whose host is a piece of the password.
        // Also, the client would silently ignore a proxy URL that it cannot parse.
        if &url[Position::BeforePath..] != "/" || url.as_str().parse::<Uri>().is_err() {
            return Err(SetupError(format!(
                "the proxy's URL is more than a host and a port; write it like {example}, \
                 with the password percent-encoded"
            )));
        }
        Ok(Self::Through(url))
    }

    /// Returns the origin of the proxy that a request to this origin uses.
    pub(super) fn proxy_to(&self, origin: &str) -> Option<String> {
        match self {
            Self::Direct => None,
            Self::Through(proxy) => Some(urls::origin(proxy)),
            Self::ByEnvironment => {
                let proxy = Matcher::from_system().intercept(&origin.parse().ok()?)?;
                let url = Url::parse(&proxy.uri().to_string()).ok()?;
                let address = &url[Position::BeforeHost..Position::AfterPort];
                Some(format!("{}://{address}", url.scheme()))
            }
        }
    }
}
