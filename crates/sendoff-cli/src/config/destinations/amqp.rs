//! `type = "amqp"`

use sendoff_destinations::{Amqp, Format};

use super::keys::{self, CA, apply, checked};
use crate::config::section::Section;
use crate::config::values::unusable;
use crate::target::Target;

pub fn read(section: &mut Section, format: Format) -> Option<Target> {
    const ANY: &str = "amqp://localhost";
    let url = section.require(
        "url",
        checked(|url| Amqp::new(url, "", "").map_err(unusable)),
    );
    let exchange = section.require(
        "exchange",
        checked(|name| Amqp::new(ANY, name, "").map_err(unusable)),
    );
    let key = section.get(
        "routing_key",
        checked(|key| Amqp::new(ANY, "", key).map_err(unusable)),
    );
    let tls = keys::tls(section);

    let key = key.as_deref().unwrap_or("{event_type}");
    let amqp = section.accept("url", Amqp::new(&url?, &exchange?, key).map_err(unusable))?;
    let amqp = apply(section, CA, amqp, tls?, Amqp::with_tls)?;
    Some(Target::Amqp(amqp.with_format(format)))
}
