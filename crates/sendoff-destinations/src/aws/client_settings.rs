//! The region, endpoint and credentials of an AWS client.

use std::fmt;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use url::Url;

use super::{connections, is_word, parse_plain_url};
use crate::{SetupError, urls};

const SET_REGION: &str = "set `region` or AWS_REGION to one like us-east-1";

#[derive(Clone, Default)]
pub(crate) struct ClientSettings {
    pub region: Option<String>,
    pub endpoint: Option<Url>,
    credentials: Option<Credentials>,
}

impl ClientSettings {
    pub fn in_region(region: Option<&str>) -> Self {
        Self {
            region: region.map(str::to_owned),
            ..Self::default()
        }
    }

    pub fn set_region(&mut self, region: &str) -> Result<(), SetupError> {
        self.region = Some(valid_region(region)?.to_owned());
        Ok(())
    }

    pub fn set_endpoint(&mut self, url: &str, service: &str) -> Result<(), SetupError> {
        let what = format!("the {service} endpoint");
        self.endpoint = Some(parse_plain_url(url, &what, "http://localhost:4566")?);
        Ok(())
    }

    pub fn set_keys(&mut self, key_id: String, secret: String) {
        self.credentials = Some(Credentials::new(key_id, secret, None, None, "sendoff"));
    }

    /// Loads the SDK's configuration, with retries off because the caller retries. Without
    /// `call_timeout`, the caller also enforces the deadline.
    pub async fn load(&self, call_timeout: Option<Duration>) -> SdkConfig {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = self.region.clone() {
            loader = loader.region(Region::new(region));
        }
        if let Some(credentials) = self.credentials.clone() {
            loader = loader.credentials_provider(credentials);
        }
        if let Some(endpoint) = &self.endpoint {
            // The SDK rejects a custom endpoint together with AWS_USE_FIPS_ENDPOINT or similar
            // variables, which only choose among a region's own endpoints.
            loader = (loader.use_fips(false).use_dual_stack(false))
                .endpoint_url(endpoint.as_str().trim_end_matches('/'));
        }
        let mut timeouts = TimeoutConfig::disabled().to_builder();
        if let Some(timeout) = call_timeout {
            timeouts = timeouts.operation_timeout(timeout);
        }
        let shared = loader.load().await;
        (shared
            .to_builder()
            .http_client(connections::http_client(&shared)))
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts.build())
        .build()
    }

    /// Returns the SDK's configuration for a destination, and the service's name for error
    /// messages.
    pub async fn for_sending(&self, service: &str) -> Result<(SdkConfig, String), SetupError> {
        let config = self.load(None).await;
        let region = config
            .region()
            .ok_or_else(|| SetupError(format!("{service} has no region; {SET_REGION}")))?;
        let peer = self.peer(service, valid_region(region.as_ref())?);
        Ok((config, peer))
    }

    pub fn peer(&self, service: &str, region: &str) -> String {
        match &self.endpoint {
            Some(endpoint) => format!("{service} in {region} at {}", urls::origin(endpoint)),
            None => format!("{service} in {region}"),
        }
    }
}

impl fmt::Debug for ClientSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientSettings")
            .field("region", &self.region)
            .field("endpoint", &self.endpoint.as_ref().map(urls::origin))
            .finish_non_exhaustive()
    }
}

fn valid_region(text: &str) -> Result<&str, SetupError> {
    match is_word(text) {
        true => Ok(text),
        false => Err(SetupError(format!(
            "{text:?} is not a region; {SET_REGION}"
        ))),
    }
}

/// The methods of settings that have the field `access`.
macro_rules! access_methods {
    ($service:expr) => {
        /// Sets the region. The default is the one in the URL or ARN, or else the AWS chain's.
        ///
        /// # Errors
        /// When it is malformed.
        pub fn region(mut self, region: &str) -> Result<Self, $crate::SetupError> {
            self.access.set_region(region)?;
            Ok(self)
        }

        /// Sets where requests go, in place of the region's endpoint.
        ///
        /// # Errors
        /// When the text is not an HTTP or HTTPS URL, or has a user, a query or a fragment.
        pub fn endpoint(mut self, url: &str) -> Result<Self, $crate::SetupError> {
            self.access.set_endpoint(url, $service)?;
            Ok(self)
        }

        /// Uses fixed keys, in place of the AWS chain.
        pub fn credentials(mut self, key_id: impl Into<String>, secret: impl Into<String>) -> Self {
            self.access.set_keys(key_id.into(), secret.into());
            self
        }
    };
}
pub(crate) use access_methods;

/// The methods of a builder that has the fields `access` and `format`.
macro_rules! builder_methods {
    ($service:expr) => {
        $crate::aws::access_methods!($service);

        /// Sends each message as a CloudEvent, or in the default format.
        ///
        /// # Errors
        /// When the format is the binary mode of CloudEvents.
        pub fn format(mut self, format: $crate::Format) -> Result<Self, $crate::SetupError> {
            self.format = format.reject_binary($service)?;
            Ok(self)
        }
    };
}
pub(crate) use builder_methods;
