//! `[cloudwatch]`

use sendoff_admin::Namespace;

use super::section::Section;
use super::values::unless_empty;

pub fn read(cloudwatch: &mut Section) -> Option<Namespace> {
    cloudwatch.get("namespace", unless_empty).flatten()
}
