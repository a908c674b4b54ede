//! How strictly a database server's certificate is verified, and which CAs are trusted.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sendoff_destinations::is_loopback_host;

use super::options::{CA, MODE, MYSQL, Options, POSTGRES, Server, names_match};
use crate::config::file;

/// The value that `psql` accepts in place of a file, to mean the system's CAs.
const SYSTEM: &str = "system";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Off,
    IfOffered,
    Unchecked,
    CheckIssuer,
    CheckIssuerAndName,
}

impl Mode {
    const ALL: [Self; 5] = [
        Self::Off,
        Self::IfOffered,
        Self::Unchecked,
        Self::CheckIssuer,
        Self::CheckIssuerAndName,
    ];

    pub fn name_for(self, server: &Server) -> &'static str {
        server.modes[self as usize]
    }

    /// Accepts the names of both MySQL and PostgreSQL, since they do not conflict.
    fn parse(name: &str, server: &Server) -> Result<Self, String> {
        let is_named = |mode: &Self| {
            [MYSQL, POSTGRES]
                .iter()
                .any(|s| names_match(mode.name_for(s), name))
        };
        // PostgreSQL's `allow` differs from `prefer` only in what it tries first.
        let allowed = names_match(name, "allow").then_some(Self::IfOffered);
        (Self::ALL.into_iter().find(is_named).or(allowed)).ok_or_else(|| {
            let names = server.modes.join(", ");
            format!("has an {MODE} that Sendoff does not know; it must be one of {names}")
        })
    }
}

pub struct Tls {
    pub mode: Mode,
    /// The only CAs to trust, as PEM.
    pub trusted: Vec<u8>,
}

impl Tls {
    pub fn choose(server: &Server, options: &Options, is_local: bool) -> Result<Self, String> {
        let written = options.get(MODE).map(|name| Mode::parse(name, server));
        let ca = options.get(CA).map(String::as_str);
        let mode = mode(server, written.transpose()?, ca, is_local)?;
        let certificates = match ca {
            _ if mode < Mode::CheckIssuer => Vec::new(),
            None | Some(SYSTEM) => system_cas(),
            Some(ca) => read_ca(ca)?,
        };
        let pem = |der: &CertificateDer| {
            let text = BASE64_STANDARD.encode(der);
            format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
        };
        let trusted = String::from_iter(certificates.iter().map(pem)).into_bytes();
        Ok(Self { mode, trusted })
    }
}

fn mode(
    server: &Server,
    written: Option<Mode>,
    ca: Option<&str>,
    is_local: bool,
) -> Result<Mode, String> {
    Ok(match (written, ca) {
        (Some(Mode::Off), Some(_)) => {
            let off = Mode::Off.name_for(server);
            return Err(format!("has {CA} beside {MODE}={off}; remove one"));
        }
        // Anyone can get a public CA's certificate for a name that they own, so checking only the
        // issuer proves nothing.
        (Some(Mode::CheckIssuer), None | Some(SYSTEM)) => {
            let [.., issuer, name] = server.modes;
            return Err(format!(
                "has {MODE}={issuer} and no CA of its own, so any public certificate would pass; \
                 add {CA}=FILE, or write {MODE}={name}"
            ));
        }
        (_, Some(SYSTEM)) => Mode::CheckIssuerAndName,
        (Some(mode), Some(_)) => mode.max(Mode::CheckIssuer),
        (Some(mode), None) => mode,
        (None, _) if !is_local => Mode::CheckIssuerAndName,
        // A local address with a CA is probably a tunnel, and the certificate names the remote
        // host.
        (None, Some(_)) => Mode::CheckIssuer,
        (None, None) => Mode::IfOffered,
    })
}

/// Whether a host is this machine: a Unix socket's directory, or a loopback name or address.
pub fn is_local(host: &str) -> bool {
    host.starts_with('/') || is_loopback_host(host)
}

/// Leaves out unusable certificates, because the driver would reject the whole list for one of
/// them.
fn system_cas() -> Vec<CertificateDer<'static>> {
    let found = rustls_native_certs::load_native_certs().certs;
    found.into_iter().filter(is_usable).collect()
}

fn is_usable(certificate: &CertificateDer) -> bool {
    RootCertStore::empty().add(certificate.clone()).is_ok()
}

/// Reads the CA certificates from a file, or from the PEM text itself.
fn read_ca(ca: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let (bytes, place) = if ca.contains("-----BEGIN") {
        (ca.as_bytes().to_vec(), "a text".to_owned())
    } else {
        let place = format!("the file {ca:?}");
        let bytes = file::read(ca.as_ref()).map_err(|error| {
            format!("has {place} as its {CA}, which cannot be read: {error}; name a PEM file")
        })?;
        (bytes, place)
    };
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() && found.iter().all(is_usable) => Ok(found),
        _ => Err(format!(
            "has {place} as its {CA}, which holds no certificate or a damaged one; \
             name a PEM file that starts with -----BEGIN CERTIFICATE-----"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::Mode::*;
    use super::*;

    #[test]
    fn only_a_written_mode_or_this_machine_goes_unchecked() {
        let file = Some("ca.pem");
        for (written, ca, is_local, expected) in [
            (None, None, true, Some(IfOffered)),
            (None, None, false, Some(CheckIssuerAndName)),
            (None, file, true, Some(CheckIssuer)),
            (None, file, false, Some(CheckIssuerAndName)),
            (Some(Off), None, false, Some(Off)),
            (Some(Off), file, false, None),
            (Some(IfOffered), file, true, Some(CheckIssuer)),
            (Some(Unchecked), None, false, Some(Unchecked)),
            (Some(Unchecked), file, false, Some(CheckIssuer)),
            (
                Some(Unchecked),
                Some(SYSTEM),
                true,
                Some(CheckIssuerAndName),
            ),
            (Some(CheckIssuer), None, false, None),
        ] {
            let chosen = mode(&MYSQL, written, ca, is_local).ok();
            assert_eq!(chosen, expected, "{written:?} {ca:?} {is_local}");
        }
    }

    #[test]
    fn a_host_is_local_by_its_spelling() {
        for host in ["LocalHost", "127.0.0.2", "[::1]", "/run/postgresql"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["db", "localhost.example.com", "127.0.0.1.example.com"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
