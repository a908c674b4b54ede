use std::fmt;

use aws_sdk_sqs::{Client, config};
use url::Url;

use super::Sqs;
use crate::aws::{
    ClientSettings, ConnectionProgress, ReplyLimit, builder_methods, is_word, parse_plain_url,
};
use crate::{Format, SetupError, urls};

const EXAMPLE: &str = "https://sqs.us-east-1.amazonaws.com/123456789012/orders";

/// The settings of an [`Sqs`] destination.
#[derive(Clone)]
#[must_use]
pub struct SqsBuilder {
    queue_url: Url,
    access: ClientSettings,
    format: Format,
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
                urls::origin(&queue_url)
            )));
        }
        let host = queue_url.host_str().unwrap_or_default();
        let mut access = ClientSettings::in_region(region_in(host));
        access.endpoint = endpoint_in(&queue_url);
        Ok(Self {
            queue_url,
            access,
            format: Format::default(),
        })
    }

    builder_methods!("SQS");

    /// Builds the destination. The queue and the credentials are not checked until the first
    /// delivery.
    ///
    /// # Errors
    /// When there is no region, or the AWS chain's is malformed.
    pub async fn build(self) -> Result<Sqs, SetupError> {
        let (shared, peer) = self.access.for_sending("SQS").await?;
        let config = config::Builder::from(&shared)
            .interceptor(ReplyLimit)
            .interceptor(ConnectionProgress(peer.clone()));
        Ok(Sqs {
            client: Client::from_conf(config.build()),
            fifo: self.queue_url.path().ends_with(".fifo"),
            queue_url: self.queue_url.into(),
            format: self.format,
            peer,
        })
    }
}

impl fmt::Debug for SqsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqsBuilder")
            .field("access", &self.access)
            .finish_non_exhaustive()
    }
}

/// Returns the endpoint that a queue's URL implies. The SDK ignores the URL's host, so it would
/// send to the region's standard endpoint even for an emulator, a FIPS endpoint or a VPC endpoint.
/// A standard URL returns `None`, which lets the SDK's variables choose the endpoint.
fn endpoint_in(queue_url: &Url) -> Option<Url> {
    let host = queue_url.host_str()?;
    if let ["sqs", _, "amazonaws", "com", ..]
    | [_, "queue", "amazonaws", "com", ..]
    | ["queue", "amazonaws", "com"] = Vec::from_iter(host.split('.'))[..]
        && is_aws(host)
    {
        return None;
    }
    let mut endpoint = queue_url.join("/").ok()?;
    if is_aws(host) {
        endpoint.set_scheme("https").ok()?;
    }
    Some(endpoint)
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
            assert_eq!(builder(host).access.region.as_deref(), Some(region));
        }
    }

    #[test]
    fn only_an_ordinary_host_leaves_the_endpoint_to_the_sdk() {
        for host in [
            "sqs.ap-northeast-2.amazonaws.com",
            "sqs.cn-north-1.amazonaws.com.cn",
            "eu-west-1.queue.amazonaws.com",
            "queue.amazonaws.com",
        ] {
            assert_eq!(builder(host).access.endpoint, None);
        }
        for host in [
            "sqs-fips.us-east-2.amazonaws.com",
            "sqs.eu-west-1.api.aws",
            "vpce-1a2b.sqs.eu-west-1.vpce.amazonaws.com",
        ] {
            for scheme in ["https", "http"] {
                let builder = SqsBuilder::new(&format!("{scheme}://{host}/1/q")).unwrap();
                let endpoint = builder.access.endpoint.unwrap();
                assert_eq!(endpoint.as_str(), format!("https://{host}/"));
            }
        }
    }

    #[test]
    fn fuzz_queue_urls() {
        let samples = [
            EXAMPLE,
            "http://localhost:4566/queue/000000000000/private.fifo",
        ];
        sendoff_testkit::fuzz(&samples, |text| match SqsBuilder::new(text) {
            Ok(SqsBuilder {
                queue_url: url,
                access,
                ..
            }) => {
                let host = url.host_str().unwrap();
                match access.endpoint {
                    Some(endpoint) if is_aws(host) => {
                        assert_eq!((endpoint.scheme(), endpoint.host()), ("https", url.host()))
                    }
                    Some(endpoint) => assert_eq!(endpoint.origin(), url.origin()),
                    None => assert!(host.contains(".amazonaws.com")),
                }
                let is_in_host = |region: String| host.split('.').any(|label| label == region);
                assert!(access.region.is_none_or(is_in_host) || host == "queue.amazonaws.com");
                assert!(url.path_segments().unwrap().count() >= 2);
                assert_eq!(
                    (url.username(), url.password(), url.query()),
                    ("", None, None)
                );
            }
            Err(error) => assert!(!error.0.replace("//", "").contains("/private"), "{error}"),
        });
    }

    #[test]
    fn any_other_queue_gives_its_endpoint() {
        for host in ["localhost:4566", "sqs.example.com"] {
            assert_eq!(builder(host).access.region, None);
            let endpoint = builder(host).access.endpoint.unwrap();
            assert_eq!(endpoint.as_str(), format!("https://{host}/"));
        }
    }
}
