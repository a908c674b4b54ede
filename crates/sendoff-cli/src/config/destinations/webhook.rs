//! `type = "webhook"`

use sendoff_destinations::{Secret, Webhook};

use crate::config::section::Section;
use crate::config::values::unusable;
use crate::target::Target;

pub fn read(section: &mut Section) -> Option<Target> {
    let webhook = section.require("url", |url| Webhook::new(url).map_err(unusable));
    let secrets = section.list("secret", |text| text.parse::<Secret>().map_err(unusable));
    if secrets.as_ref().is_some_and(Vec::is_empty) {
        section.refuse(
            "secret",
            "is an empty list; to send unsigned, remove the key",
        );
    }
    let secrets = secrets.into_iter().flatten();
    Some(Target::Webhook(
        secrets.fold(webhook?, Webhook::with_secret),
    ))
}
