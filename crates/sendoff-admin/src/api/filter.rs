//! The filter, which is the same in a query and in a body.

use std::time::SystemTime;

use sendoff::operations::{MessageFilter, Paging};

use super::parameters::Parameters;
use crate::problem::{Problem, Result};

pub(super) fn read(parameters: &mut Parameters) -> Result<MessageFilter> {
    let mut filter = MessageFilter::default();
    filter.ids = parameters.all("ids", str::parse)?;
    filter.status = parameters.one("status", str::parse)?;
    filter.destination = parameters.text("destination")?;
    filter.event_type = parameters.text("event_type")?;
    filter.aggregate_type = parameters.text("aggregate_type")?;
    filter.aggregate_id = parameters.text("aggregate_id")?;
    filter.error = parameters.text("error")?;
    filter.since = parameters.one("since", time)?;
    filter.until = parameters.one("until", time)?;
    filter.failed_since = parameters.one("failed_since", time)?;
    if filter.ids.len() > Paging::MAX_LIMIT {
        return Err(Problem::bad_request(format!(
            "ids has {} values; send at most {} at a time",
            filter.ids.len(),
            Paging::MAX_LIMIT
        )));
    }
    Ok(filter)
}

fn time(text: &str) -> Result<SystemTime, String> {
    let time = text
        .parse::<jiff::Timestamp>()
        .and_then(SystemTime::try_from);
    time.map_err(|_| {
        format!("{text:?} is no time; write 2026-01-31T09:00:00Z, and in a query %2B for a +")
    })
}
