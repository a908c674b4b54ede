use std::fmt;

use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::config::timeout::TimeoutConfig;
use aws_sdk_sqs::config::{self, BehaviorVersion, Credentials, Region};
use url::Url;

use super::Sqs;
use crate::aws::{ReplyLimit, is_word, parse_plain_url};
use crate::{SetupError, http};

const EXAMPLE: &str = "https://sqs.us-east-1.amazonaws.com/123456789012/orders";

/// The settings of an [`Sqs`] destination.
#[derive(Clone)]
#[must_use]
pub struct SqsBuilder {
    queue_url: Url,
    region: Option<String>,
    endpoint: Option<Url>,
    credentials: Option<Credentials>,
}

impl SqsBuilder {
    pub(super) fn new(queue_url: &str) -> Result<Self, SetupError> {
        let queue_url = parse_plain_url(queue_url, "the queue's URL", EXAMPLE)?;
        let (account, name) = queue_url.path().rsplit_once('/').unwrap_or_default();
        let stem = name.strip_suffix(".fifo").unwrap_or(name);
        if account.is_empty() || !is_word(stem) {
            return Err(SetupError(format!(
                "the queue's URL at {} does not end in an account and a queue name; \
                 write it like {EXAMPLE}",
                http::origin(&queue_url)
            )));
        }
        // The SDK takes no address from a queue's URL, and would send an emulator's messages to AWS.
        let host = queue_url.host_str().unwrap_or_default();
        let endpoint = (!is_aws(host)).then(|| queue_url.join("/").ok()).flatten();
        Ok(Self {
            region: region_in(host).map(str::to_owned),
            queue_url,
            endpoint,
            credentials: None,
        })
    }

    /// Sets the region. The default is the one in the queue's URL, or else the AWS chain's.
    pub fn region(mut self, region: &str) -> Self {
        self.region = Some(region.to_owned());
        self
    }

    /// Sets where requests go. The default is the region's endpoint for a queue at AWS, and the
    /// origin of the queue's URL for any other.
    ///
    /// # Errors
    /// When the text is not an HTTP or HTTPS URL.
    pub fn endpoint(mut self, url: &str) -> Result<Self, SetupError> {
        let url = parse_plain_url(url, "the SQS endpoint", "http://localhost:4566")?;
        self.endpoint = Some(url);
        Ok(self)
    }

    /// Uses fixed keys, in place of the AWS chain.
    pub fn credentials(mut self, key_id: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials = Some(Credentials::new(key_id, secret, None, None, "sendoff"));
        self
    }

    /// Makes the destination. The queue and the credentials are first tried by a delivery.
    ///
    /// # Errors
    /// When there is no region, or it is malformed.
    pub async fn build(self) -> Result<Sqs, SetupError> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = self.region {
            loader = loader.region(Region::new(region));
        }
        if let Some(credentials) = self.credentials {
            loader = loader.credentials_provider(credentials);
        }
        let shared = loader.load().await;
        let advice = "set `region` or AWS_REGION to one like us-east-1";
        let region = (shared.region())
            .ok_or_else(|| SetupError(format!("the queue's URL names no region; {advice}")))?
            .as_ref();
        if !is_word(region) {
            return Err(SetupError(format!("{region:?} is not a region; {advice}")));
        }

        // The relay owns retries, and every timeout but this one.
        let timeouts = (TimeoutConfig::disabled().to_builder())
            .connect_timeout(http::CONNECT_TIMEOUT)
            .build();
        let mut config = config::Builder::from(&shared)
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts)
            .interceptor(ReplyLimit);
        let mut peer = format!("SQS in {region}");
        if let Some(endpoint) = &self.endpoint {
            config = config.endpoint_url(endpoint.as_str().trim_end_matches('/'));
            peer = format!("{peer} at {}", http::origin(endpoint));
        }
        Ok(Sqs {
            client: aws_sdk_sqs::Client::from_conf(config.build()),
            fifo: self.queue_url.path().ends_with(".fifo"),
            queue_url: self.queue_url.into(),
            peer,
        })
    }
}

impl fmt::Debug for SqsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqsBuilder")
            .field("region", &self.region)
            .field("endpoint", &self.endpoint.as_ref().map(http::origin))
            .finish_non_exhaustive()
    }
}

fn is_aws(host: &str) -> bool {
    let domains = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];
    domains.iter().any(|domain| host.ends_with(domain))
}

fn region_in(host: &str) -> Option<&str> {
    let labels: Vec<_> = host.split('.').collect();
    let region = match labels[..] {
        ["queue", "amazonaws", "com"] => "us-east-1",
        ["sqs" | "sqs-fips", region, ..] | [_, "sqs", region, ..] | [region, "queue", ..] => region,
        _ => return None,
    };
    (region.contains('-') && region.ends_with(|c: char| c.is_ascii_digit())).then_some(region)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn builder(host: &str) -> SqsBuilder {
        SqsBuilder::new(&format!("https://{host}/123456789012/q")).unwrap()
    }

    #[test]
    fn a_queue_at_aws_gives_its_region() {
        for (host, region) in [
            ("sqs.ap-northeast-2.amazonaws.com", "ap-northeast-2"),
            ("sqs-fips.us-east-2.amazonaws.com", "us-east-2"),
            ("sqs.cn-north-1.amazonaws.com.cn", "cn-north-1"),
            ("sqs.eu-west-1.api.aws", "eu-west-1"),
            ("vpce-1a2b.sqs.eu-west-1.vpce.amazonaws.com", "eu-west-1"),
            ("eu-west-1.queue.amazonaws.com", "eu-west-1"),
            ("queue.amazonaws.com", "us-east-1"),
        ] {
            assert_eq!(builder(host).region.as_deref(), Some(region));
            assert_eq!(builder(host).endpoint, None);
        }
    }

    #[test]
    fn any_other_queue_gives_its_endpoint() {
        for host in ["localhost:4566", "sqs.example.com"] {
            assert_eq!(builder(host).region, None);
            let endpoint = builder(host).endpoint.unwrap();
            assert_eq!(endpoint.as_str(), format!("https://{host}/"));
        }
    }
}
