use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, version};
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;

/// A private CA for one test, made by the `openssl` program.
///
/// Its files are `ca.pem`, and `server.pem`, `server.key`, `client.pem` and `client.key`, which it
/// has signed. The server's certificate is for 127.0.0.1 alone.
pub struct Authority(TempDir);

/// What an HTTPS [`Receiver`](crate::Receiver) speaks. The default is HTTP/1.1 over TLS 1.3.
#[derive(Clone, Copy, Debug, Default)]
pub struct Https {
    /// Refuses a client without a certificate from the same authority.
    pub is_mutual: bool,
    /// HTTP/2 alone.
    pub is_http2: bool,
    /// TLS 1.2 alone.
    pub is_tls12: bool,
}

impl Authority {
    /// Makes the files. Authorities of different names do not know each other.
    pub fn create(name: &str) -> Self {
        let authority = Self(TempDir::with_prefix("sendoff-ca-").expect("a temporary directory"));
        let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
        for (file, arguments) in [
            ("ca", "-addext basicConstraints=critical,CA:TRUE".to_owned()),
            (
                "server",
                format!("{signed} -addext subjectAltName=IP:127.0.0.1"),
            ),
            ("client", signed.to_owned()),
        ] {
            authority.openssl(&format!(
                "req -config /dev/null -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
                 -noenc -subj /CN={name}-{file} -keyout {file}.key -out {file}.pem {arguments}"
            ));
        }
        authority
    }

    /// Runs `openssl` among the files, and gives what it prints. The arguments are split at spaces.
    pub fn openssl(&self, arguments: &str) -> String {
        let mut command = Command::new("openssl");
        command.args(arguments.split(' ')).current_dir(&self.0);
        let output = command.output().expect("the openssl program");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "openssl {arguments}: {said}");
        String::from_utf8(output.stdout).expect("text")
    }

    /// Where one of its files is.
    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    /// What one of its files holds.
    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).expect("one of the authority's files")
    }

    pub(crate) fn acceptor(&self, https: Https) -> TlsAcceptor {
        let certificate = |file| CertificateDer::from_pem_file(self.path(file)).expect("PEM");
        let key = PrivateKeyDer::from_pem_file(self.path("server.key")).expect("PEM");
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients = if https.is_mutual {
            let mut roots = RootCertStore::empty();
            roots.add(certificate("ca.pem")).expect("a CA");
            let builder =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            builder.build().expect("a verifier")
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let version = if https.is_tls12 {
            &version::TLS12
        } else {
            &version::TLS13
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[version])
            .expect("a version that the provider has")
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![certificate("server.pem")], key)
            .expect("the certificate's key");
        config.alpn_protocols = vec![if https.is_http2 { "h2" } else { "http/1.1" }.into()];
        Arc::new(config).into()
    }
}
