//! `type = "webhook"`

use std::ops::RangeInclusive;

use sendoff_destinations::{Format, Secret, SetupError, Webhook, WebhookBuilder as Builder};

use super::keys::{self, optional, set};
use super::{conditions, oauth2};
use crate::config::section::Section;
use crate::config::values::{boolean, must_be, text, unusable};
use crate::target::Target;

/// Replaces a missing or invalid URL, so that the other keys are still checked.
const NO_URL: &str = "http://localhost";

pub fn read(section: &mut Section, format: Format) -> Option<Target> {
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
    for (path, values) in section.section("success_reply", conditions::read) {
        set(section, "success_reply", &mut builder, |b| {
            b.success_reply(&path, values)
        });
    }
    let has_oauth2 = section.is_table("oauth2");
    let oauth2 = section.section("oauth2", |table| has_oauth2.then(|| oauth2::read(table)));
    // If any of these keys is unusable, `doctor` would check a different connection than the relay
    // makes.
    read_transport(section, &mut builder).filter(|()| has_url)?;
    if let Some(client) = oauth2 {
        builder = builder.oauth2(client?);
    }

    let key = ["format", "oauth2"]
        .into_iter()
        .find(|key| section.has(key));
    let key = key.unwrap_or("url");
    let webhook = section.accept(key, builder.format(format).build().map_err(unusable))?;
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

/// Returns `None` if one of the keys is set but unusable.
fn read_transport(section: &mut Section, builder: &mut Builder) -> Option<()> {
    let tls = keys::tls(section);
    if let Some(Some(tls)) = tls.clone() {
        *builder = builder.clone().tls(tls);
    }
    if section.get("allow_http", boolean) == Some(true) {
        *builder = builder.clone().allow_http();
    }
    let proxy = match optional(section, "proxy")?.as_deref() {
        Some("off") => set(section, "proxy", builder, |b| Ok(b.no_proxy())),
        Some(url) => set(section, "proxy", builder, |b| b.proxy(url)),
        None => Some(()),
    };
    tls.and(proxy)
}

/// Parses a status such as `409`, or a class such as `2xx`.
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
