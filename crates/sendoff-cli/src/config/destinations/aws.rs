//! `type = "sqs"`, `"sns"` and `"eventbridge"`

use sendoff_destinations::{EventBridge, Format, Sns, Sqs};

use super::format::MODE;
use super::keys::{apply, optional};
use crate::config::section::Section;
use crate::config::values::{boolean, text, unusable};
use crate::target::Target;

/// Reads the keys that all three types share. If one of their variables is unset there is no
/// builder, because `doctor` would otherwise check a different endpoint than the relay uses.
macro_rules! with_access {
    ($section:ident, $builder:expr, $format:ident) => {{
        let (region, endpoint) = (optional($section, "region"), optional($section, "endpoint"));
        let builder = apply($section, "region", $builder?, region?, |b, name| {
            b.region(&name)
        })?;
        let builder = apply($section, "endpoint", builder, endpoint?, |b, url| {
            b.endpoint(&url)
        })?;
        $section.accept(MODE, builder.format($format).map_err(unusable))
    }};
}

pub fn sqs(section: &mut Section, format: Format) -> Option<Target> {
    let queue = section.require("queue_url", |url| Sqs::builder(url).map_err(unusable));
    with_access!(section, queue, format).map(Target::Sqs)
}

pub fn sns(section: &mut Section, format: Format) -> Option<Target> {
    let topic = section.require("topic_arn", |arn| Sns::builder(arn).map_err(unusable));
    with_access!(section, topic, format).map(Target::Sns)
}

pub fn eventbridge(section: &mut Section, format: Format) -> Option<Target> {
    let name = optional(section, "bus").map(|name| name.unwrap_or_else(|| "default".to_owned()));
    let source = section
        .get("source", text)
        .unwrap_or_else(|| "sendoff".to_owned());
    // Validate `source` with a known good bus first, so that an error names the right key.
    let source = section.accept(
        "source",
        EventBridge::builder("default", &source)
            .map(|_| source)
            .map_err(unusable),
    );
    let bus = (name.zip(source)).and_then(|(name, source)| {
        section.accept(
            "bus",
            EventBridge::builder(&name, &source).map_err(unusable),
        )
    });
    let bus = match section.get("check_bus", boolean) {
        Some(false) => bus.map(|bus| bus.check_bus(false)),
        _ => bus,
    };
    with_access!(section, bus, format).map(Target::EventBridge)
}
