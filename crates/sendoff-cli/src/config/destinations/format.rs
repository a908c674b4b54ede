//! `format`, and the keys of CloudEvents.

use sendoff_destinations::Format;

use crate::config::section::Section;
use crate::config::values::{one_of, text, unusable};

pub const MODE: &str = "cloudevents_mode";
const SOURCE: &str = "cloudevents_source";

pub fn read(section: &mut Section) -> Format {
    let is_event = section.get("format", one_of(&[("raw", false), ("cloudevents", true)]));
    let is_binary = section.get(MODE, one_of(&[("structured", false), ("binary", true)]));
    let source = section
        .get(SOURCE, text)
        .unwrap_or_else(|| "/sendoff".to_owned());
    if is_event != Some(true) {
        for key in [MODE, SOURCE] {
            if section.has(key) {
                section.refuse(
                    key,
                    r#"needs format = "cloudevents"; add that, or remove this"#,
                );
            }
        }
        return Format::default();
    }
    let format = match is_binary {
        Some(true) => Format::cloud_events_binary(&source),
        _ => Format::cloud_events(&source),
    };
    section
        .accept(SOURCE, format.map_err(unusable))
        .unwrap_or_default()
}
