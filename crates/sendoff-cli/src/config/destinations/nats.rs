//! `type = "nats"`

use sendoff_destinations::{Format, Nats};

use super::keys::{self, CA, apply, checked, optional, required_list};
use crate::config::section::Section;
use crate::config::values::unusable;
use crate::target::Target;

pub fn read(section: &mut Section, format: Format) -> Option<Target> {
    const ANY: [&str; 1] = ["nats://localhost"];
    let urls = required_list(section, "url", |url| {
        Nats::new([url], "s").map_err(unusable)
    });
    let subject = section.require(
        "subject",
        checked(|subject| Nats::new(ANY, subject).map_err(unusable)),
    );
    let (credentials, seed) = (keys::pem(section, "credentials"), optional(section, "nkey"));
    let tls = keys::tls(section);

    if let (Some(Some(_)), Some(Some(_))) = (&credentials, &seed) {
        section.refuse(
            "nkey",
            "and credentials are two ways to authenticate; remove one",
        );
    }
    let nats = section.accept("url", Nats::new(urls?, &subject?).map_err(unusable))?;
    let nats = apply(section, "credentials", nats, credentials?, |nats, file| {
        nats.with_credentials(&String::from_utf8_lossy(&file))
    })?;
    let nats = apply(section, "nkey", nats, seed?, |nats, seed| {
        nats.with_credentials(&seed)
    })?;
    let nats = apply(section, CA, nats, tls?, Nats::with_tls)?;
    Some(Target::Nats(nats.with_format(format)))
}
