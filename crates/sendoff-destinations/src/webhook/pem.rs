//! Certificates and keys. Each is tried on a client at once, so that an error names the culprit.

use reqwest::{Certificate, Client, ClientBuilder, Identity};

use crate::{SetupError, http};

pub(super) fn roots(pem: &[u8]) -> Result<Vec<Certificate>, SetupError> {
    let what = "the CA certificate";
    let read = |text: &str| {
        let roots = Certificate::from_pem_bundle(text.as_bytes())?;
        trusting(roots.clone()).build().map(|_| roots)
    };
    read(&tidy(pem, what, "CERTIFICATE")?).map_err(|error| malformed(what, &error))
}

pub(super) fn identity(certificate: &[u8], key: &[u8]) -> Result<Identity, SetupError> {
    let mut text = tidy(certificate, "the client certificate", "CERTIFICATE")?;
    if key != certificate {
        text += &tidy(key, "the client key", "PRIVATE KEY")?;
    } else if !text.contains("PRIVATE KEY-----") {
        let text = "the client certificate comes without its key; give the key too";
        return Err(SetupError(text.to_owned()));
    }
    if text.contains("ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        let text = "the client key is encrypted; decrypt it with: openssl pkey -in FILE";
        return Err(SetupError(text.to_owned()));
    }
    let read = || {
        let identity = Identity::from_pem(text.as_bytes())?;
        let client = trusting(Vec::new()).identity(identity.clone());
        client.build().map(|_| identity)
    };
    read().map_err(|error| malformed("the client certificate or its key", &error))
}

/// A client that does not load the system's certificates.
fn trusting(roots: Vec<Certificate>) -> ClientBuilder {
    Client::builder().tls_certs_only(roots)
}

/// The parser would pass over a section that follows a byte-order mark, or is indented.
fn tidy(pem: &[u8], what: &str, label: &str) -> Result<String, SetupError> {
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

fn malformed(what: &str, error: &reqwest::Error) -> SetupError {
    let cause = http::causes(error).last().unwrap_or(error).to_string();
    let remedy = if cause.contains("KeyMismatch") {
        "give the key that the certificate was made for"
    } else {
        "give a whole X.509 version 3 certificate, with its line breaks"
    };
    SetupError(format!("{what} cannot be used ({cause}); {remedy}"))
}
