//! `type = "sqs"`

use sendoff_destinations::Sqs;

use crate::config::section::Section;
use crate::config::values::{text, unusable};
use crate::target::Target;

pub fn read(section: &mut Section) -> Option<Target> {
    let queue = section.require("queue_url", |url| Sqs::builder(url).map_err(unusable));
    let region = section.get("region", text);
    let endpoint = section.get("endpoint", text);

    let mut queue = queue?;
    if let Some(region) = region {
        queue = queue.region(&region);
    }
    if let Some(endpoint) = endpoint {
        queue = section.accept("endpoint", queue.endpoint(&endpoint).map_err(unusable))?;
    }
    Some(Target::Sqs(queue))
}
