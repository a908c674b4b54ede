//! Whether a connection to Kafka has TLS and SASL.

use rdkafka::ClientConfig;

use crate::{SetupError, urls};

const PROTOCOL: &str = "security.protocol";

/// The choices made with the TLS and SASL methods. They override the property `security.protocol`.
#[derive(Clone, Copy)]
pub(super) struct Security {
    pub tls: Option<bool>,
    pub has_credentials: bool,
    is_on_this_machine: bool,
}

impl Security {
    pub fn of(brokers: &[&str]) -> Self {
        let is_here = |broker: &&str| {
            let url = urls::parse(&format!("kafka://{broker}"), ["kafka"; 2]);
            url.is_ok_and(|url| urls::is_this_machine(&url))
        };
        Self {
            tls: None,
            has_credentials: false,
            is_on_this_machine: brokers.iter().all(is_here),
        }
    }

    /// Whether TLS is on only to protect the password.
    pub fn is_tls_implied(self, config: &ClientConfig) -> bool {
        let is_chosen = self.tls.is_some() || config.get(PROTOCOL).is_some();
        self.has_credentials && !self.is_on_this_machine && !is_chosen
    }

    pub fn applied_to(self, config: &ClientConfig) -> ClientConfig {
        let mut whole = config.clone();
        whole.set(PROTOCOL, self.protocol(config));
        whole
    }

    pub fn validate(self, config: &ClientConfig) -> Result<(), SetupError> {
        let protocol = self.protocol(config);
        if let Some(own) = config.get(PROTOCOL)
            && !own.eq_ignore_ascii_case(protocol)
        {
            return Err(SetupError(format!(
                "the property {PROTOCOL} is {own}, but the settings of TLS and SASL make it \
                 {protocol}; remove one"
            )));
        }
        for (part, remedy) in [
            ("ssl", "set `tls = true`"),
            (
                "sasl",
                "set `username` and `password`, or the property security.protocol",
            ),
        ] {
            let names = config.config_map().into_keys();
            let first = names
                .filter(|name| name.split('.').any(|word| word == part))
                .min();
            if let Some(name) = first.filter(|_| !protocol.contains(part)) {
                return Err(SetupError(format!(
                    "the property {name} has no effect with the protocol {protocol}; {remedy}, or \
                     remove it"
                )));
            }
        }
        Ok(())
    }

    fn protocol(self, config: &ClientConfig) -> &'static str {
        let own = config
            .get(PROTOCOL)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let by_default = own.ends_with("ssl") || self.is_tls_implied(config);
        let has_sasl = self.has_credentials || own.starts_with("sasl");
        match (has_sasl, self.tls.unwrap_or(by_default)) {
            (true, true) => "sasl_ssl",
            (true, false) => "sasl_plaintext",
            (false, true) => "ssl",
            (false, false) => "plaintext",
        }
    }
}
