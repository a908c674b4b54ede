//! `type = "webhook"`

use std::ops::RangeInclusive;

use sendoff_destinations::{Secret, SetupError, Webhook, WebhookBuilder as Builder};

use crate::config::section::Section;
use crate::config::values::{must_be, text, unusable};
use crate::target::Target;

/// Stands in for a URL that is missing or wrong, so that the other keys are checked all the same.
const NO_URL: &str = "http://localhost";

const CERTIFICATE: &str = "client_certificate";
const KEY: &str = "client_key";

pub fn read(section: &mut Section) -> Option<Target> {
    let from_url = section.require("url", |url| Webhook::builder(url).map_err(unusable));
    let has_url = from_url.is_some();
    let mut builder = from_url.or_else(|| Webhook::builder(NO_URL).ok())?;
    let secrets = section.list("secret", |text| text.parse::<Secret>().map_err(unusable));
    if secrets.as_ref().is_some_and(Vec::is_empty) {
        section.refuse(
            "secret",
            "is an empty list; to send unsigned, remove the key",
        );
    }
    read_request(section, &mut builder);
    read_statuses(section, &mut builder);
    // Without all of these, `doctor` would try another connection than the relay makes.
    read_transport(section, &mut builder).filter(|()| has_url)?;

    let webhook = section.accept("url", builder.build().map_err(unusable))?;
    let secrets = secrets.into_iter().flatten();
    Some(Target::Webhook(secrets.fold(webhook, Webhook::with_secret)))
}

fn read_request(section: &mut Section, builder: &mut Builder) {
    if let Some(method) = section.get("method", text) {
        set(section, "method", builder, |b| b.method(&method));
    }
    section.section("headers", |headers| {
        for key in headers.keys() {
            let name = headers.with_hyphens(key);
            if let Some(value) = headers.get(key, text) {
                set(headers, key, builder, |b| b.header(&name, &value));
            }
        }
    });
    if let Some(body) = section.get("body", text) {
        set(section, "body", builder, |b| b.body(&body));
    }
}

fn read_statuses(section: &mut Section, builder: &mut Builder) {
    type Setter = fn(Builder, Vec<u16>) -> Result<Builder, SetupError>;
    let lists: [(_, Setter); 2] = [
        ("success_statuses", Builder::success_statuses),
        (
            "message_failure_statuses",
            Builder::message_failure_statuses,
        ),
    ];
    for (key, setter) in lists {
        if let Some(ranges) = section.list(key, statuses) {
            let all = ranges.into_iter().flatten().collect();
            set(section, key, builder, |b| setter(b, all));
        }
    }
}

/// `None` if one of the keys is set and could not be used.
fn read_transport(section: &mut Section, builder: &mut Builder) -> Option<()> {
    let [ca, certificate, key] = ["ca", CERTIFICATE, KEY].map(|name| pem(section, name));
    let ca = ca.and_then(|ca| match ca {
        Some(ca) => set(section, "ca", builder, |b| b.ca_certificates(ca)),
        None => Some(()),
    });
    let identity = certificate.zip(key).and_then(|both| match both {
        (Some(certificate), key) => set(section, CERTIFICATE, builder, |b| {
            b.client_certificate(&certificate, key.as_ref().unwrap_or(&certificate))
        }),
        (None, Some(_)) => section.accept(KEY, Err(format!("needs {CERTIFICATE}; add that too"))),
        (None, None) => Some(()),
    });
    let proxy = match optional(section, "proxy")?.as_deref() {
        Some("off") => set(section, "proxy", builder, |b| Ok(b.no_proxy())),
        Some(url) => set(section, "proxy", builder, |b| b.proxy(url)),
        None => Some(()),
    };
    ca.and(identity).and(proxy)
}

/// Makes a change to the builder, or reports at the key why it cannot be made.
fn set(
    section: &mut Section,
    key: &str,
    builder: &mut Builder,
    change: impl FnOnce(Builder) -> Result<Builder, SetupError>,
) -> Option<()> {
    *builder = section.accept(key, change(builder.clone()).map_err(unusable))?;
    Some(())
}

/// `None` after a problem, and `Some(None)` for a key that is absent or empty.
fn optional(section: &mut Section, key: &str) -> Option<Option<String>> {
    match section.get(key, text) {
        None if section.has(key) => None,
        value => Some(value.filter(|value| !value.is_empty())),
    }
}

/// A file's path, or the PEM text itself, which is how a container's secrets often come.
fn pem(section: &mut Section, key: &str) -> Option<Option<Vec<u8>>> {
    let path = match optional(section, key)? {
        Some(path) if !path.contains("-----") => path,
        inline => return Some(inline.map(String::into_bytes)),
    };
    let read = std::fs::read(&path).map_err(|error| {
        // A key in base64 has no dot, and must not be printed.
        let file = if path.contains('.') {
            format!("the file {path:?}")
        } else {
            "its file".to_owned()
        };
        let why = format!("cannot be read from {file}: {error}; give a path, or the PEM text");
        section.refuse_for_run(key, why);
    });
    read.ok().map(Some)
}

/// `409`, or `2xx`.
fn statuses(text: &str) -> Result<RangeInclusive<u16>, String> {
    let status = |digits| text.to_ascii_lowercase().replace("xx", digits).parse();
    match (status("00"), status("99")) {
        (Ok(first), Ok(last)) if text.len() == 3 => Ok(first..=last),
        _ => Err(must_be(
            text,
            r#"a status such as 409, or a class such as "2xx""#,
        )),
    }
}
