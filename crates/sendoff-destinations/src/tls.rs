//! Certificates and keys. Each is validated when it is set, so that an error names the right one.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::SetupError;

/// The CAs that a destination trusts, and its client certificate. By default it trusts the system's
/// CAs, and has no client certificate.
///
/// ```no_run
/// use sendoff_destinations::{Tls, Webhook};
///
/// let tls = Tls::default()
///     .ca_certificates(std::fs::read("ca.pem")?)?
///     .client_certificate(std::fs::read("client.pem")?, std::fs::read("client.key")?)?;
/// let webhook = Webhook::builder("https://crm.example.com/hooks")?.tls(tls).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Tls {
    /// As PEM.
    pub(crate) roots: Option<String>,
    pub(crate) identity: Option<Identity>,
}

/// As PEM. The two texts can be the same.
#[derive(Clone)]
pub(crate) struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Tls {
    /// Trusts the CA certificates in this PEM text, in place of the system's.
    ///
    /// # Errors
    /// When it has no certificate, or a malformed one.
    pub fn ca_certificates(mut self, pem: impl AsRef<[u8]>) -> Result<Self, SetupError> {
        let what = "the CA certificate";
        self.roots = Some(normalize_pem(pem.as_ref(), what, "CERTIFICATE")?);
        (self.client_config(RootCertStore::empty())).map_err(|error| malformed(what, &*error))?;
        Ok(self)
    }

    /// Presents this certificate, followed by any intermediate ones, to a server that asks for one.
    /// Both arguments are PEM, and they can be the same text.
    ///
    /// # Errors
    /// When either is missing or malformed, the key is encrypted, or it is not the certificate's.
    pub fn client_certificate(
        mut self,
        certificate: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Result<Self, SetupError> {
        let is_one_text = certificate.as_ref() == key.as_ref();
        let certificate = normalize_pem(
            certificate.as_ref(),
            "the client certificate",
            "CERTIFICATE",
        )?;
        if is_one_text && !certificate.contains("PRIVATE KEY-----") {
            let text = "the client certificate comes without its key; give the key too";
            return Err(SetupError(text.to_owned()));
        }
        let key = normalize_pem(key.as_ref(), "the client key", "PRIVATE KEY")?;
        if key.contains("ENCRYPTED PRIVATE KEY") || key.contains("Proc-Type: 4,ENCRYPTED") {
            let text = "the client key is encrypted; decrypt it with: openssl pkey -in FILE";
            return Err(SetupError(text.to_owned()));
        }
        self.identity = Some(Identity { certificate, key });
        (self.client_config(RootCertStore::empty()))
            .map_err(|error| malformed("the client certificate or its key", &*error))?;
        Ok(self)
    }

    pub(crate) fn has_certificates(&self) -> bool {
        self.roots.is_some() || self.identity.is_some()
    }

    /// Builds the settings for a client that accepts a rustls `ClientConfig`.
    #[cfg(any(feature = "amqp", feature = "nats"))]
    pub(crate) fn for_rustls(&self) -> Result<ClientConfig, SetupError> {
        let mut roots = RootCertStore::empty();
        if self.roots.is_none() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        (self.client_config(roots))
            .map_err(|error| SetupError(format!("cannot set up TLS: {error}")))
    }

    /// Builds settings that trust the configured CAs in addition to `roots`.
    fn client_config(&self, mut roots: RootCertStore) -> Result<ClientConfig, Box<dyn Error>> {
        let certificates = |pem: &str| {
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()
        };
        for root in certificates(self.roots.as_deref().unwrap_or_default())? {
            roots.add(root)?;
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        Ok(match &self.identity {
            None => builder.with_no_client_auth(),
            Some(Identity { certificate, key }) => {
                let key = PrivateKeyDer::from_pem_slice(key.as_bytes())?;
                builder.with_client_auth_cert(certificates(certificate)?, key)?
            }
        })
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}

/// Removes byte-order marks and indentation, which would make the parsers skip a section.
fn normalize_pem(pem: &[u8], what: &str, label: &str) -> Result<String, SetupError> {
    let text = String::from_utf8_lossy(pem).replace('\u{feff}', "");
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let end = format!(" {label}-----");
    let begins = |line: &&str| line.starts_with("-----BEGIN") && line.ends_with(&end);
    if !lines.iter().any(begins) {
        return Err(SetupError(format!(
            "{what} has no line -----BEGIN{end}; give it as PEM, in ASCII or UTF-8"
        )));
    }
    Ok(lines.join("\n") + "\n")
}

fn malformed(what: &str, error: &(dyn Error + 'static)) -> SetupError {
    let whole = "give a whole X.509 version 3 certificate, with its line breaks";
    SetupError(match error.downcast_ref::<rustls::Error>() {
        Some(rustls::Error::InconsistentKeys(_)) => {
            format!("{what} cannot be used; give the key that the certificate was made for")
        }
        Some(cause) => format!("{what} cannot be used ({cause}); {whole}"),
        // The PEM reader's error can quote a line.
        None => format!("{what} cannot be used; {whole}"),
    })
}
