//! The SDK's HTTP client, which expires and replaces connections as a webhook's client does.

use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Connector, tls};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::connection::CaptureSmithyConnection;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient,
    SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    BeforeSerializationInterceptorContextRef, BeforeTransmitInterceptorContextRef,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use sendoff_core::{Failure, FailureKind};

use crate::pool::Pool;
use crate::{network, timeout_cause};

pub(super) fn http_client(shared: &aws_config::SdkConfig) -> SharedHttpClient {
    let sleep = shared.sleep_impl();
    let make = move || {
        let settings = HttpConnectorSettings::builder().connect_timeout(network::CONNECT_TIMEOUT);
        let mut builder = Connector::builder()
            .tls_provider(tls::Provider::Rustls(CryptoMode::AwsLc))
            .connector_settings(settings.build())
            .proxy_config(ProxyConfig::from_env())
            .pool_idle_timeout(network::IDLE_TIMEOUT);
        builder.set_sleep_impl(sleep.clone());
        SharedHttpConnector::new(builder.build())
    };
    let pool = Pool::new(make());
    let connector = SharedHttpConnector::new(RenewingConnector { pool, make });
    http_client_fn(move |_, _| connector.clone())
}

struct RenewingConnector<F> {
    pool: Pool<SharedHttpConnector>,
    make: F,
}

impl<F: Fn() -> SharedHttpConnector + Send + Sync> HttpConnector for RenewingConnector<F> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (connector, guard) = self.pool.take(|| Some((self.make)()));
        HttpConnectorFuture::new(async move {
            let response = connector.call(request).await?;
            guard.end();
            Ok(response)
        })
    }
}

impl<F> std::fmt::Debug for RenewingConnector<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RenewingConnector").finish_non_exhaustive()
    }
}

/// Reports to the relay that a request is still waiting for credentials or a connection, so that a
/// timeout then does not count against the message. Holds the peer's name.
#[derive(Debug)]
pub(crate) struct ConnectionProgress(pub String);

impl Intercept for ConnectionProgress {
    fn name(&self) -> &'static str {
        "ConnectionProgress"
    }

    fn read_before_execution(
        &self,
        _: &BeforeSerializationInterceptorContextRef<'_>,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let peer = self.0.clone();
        timeout_cause::set(move || {
            let reason = format!(
                "got no AWS credentials for {peer} within the timeout; check where they come from"
            );
            Some(Failure::new(FailureKind::Unreachable, reason))
        });
        Ok(())
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        settings: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let peer = self.0.clone();
        let connection = settings.load::<CaptureSmithyConnection>().cloned();
        timeout_cause::set(move || {
            let is_connecting = connection.as_ref()?.get().is_none();
            is_connecting.then(|| timeout_cause::not_connected(&peer))
        });
        Ok(())
    }
}
