//! `[retention]`

use sendoff::{FailedAction, Retention};

use super::section::Section;
use super::values::{duration, one_of, or_word};

const ACTIONS: &[(&str, FailedAction)] = &[
    ("archive", FailedAction::Archive),
    ("delete", FailedAction::Delete),
];

pub fn read(retention: &mut Section) -> Retention {
    let time = or_word("forever", duration);
    let mut r = Retention::default();
    r = retention.apply(r, "completed", &time, Retention::completed);
    r = retention.apply(r, "failed", &time, Retention::failed);
    retention.apply(
        r,
        "failed_action",
        one_of(ACTIONS),
        Retention::failed_action,
    )
}
