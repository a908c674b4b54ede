//! What a tick carries, and what it starts.

use sendoff::{Context, Event, Failure};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct CrawlDue {
    pub seller_id: u64,
    pub site: String,
}

impl Event for CrawlDue {
    const AGGREGATE_TYPE: &str = sendoff::schedules::AGGREGATE_TYPE;
    const EVENT_TYPE: &str = "CRAWL_DUE";

    fn aggregate_id(&self) -> String {
        self.seller_id.to_string()
    }
}

/// A real one would fetch the site. A tick is enqueued once, but like any message it can be
/// delivered again after a crash, with the same message id.
pub async fn run(CrawlDue { seller_id, site }: CrawlDue, context: Context) -> Result<(), Failure> {
    let time = context.message().headers().get("schedule-time");
    let time = time.map_or("now", String::as_str);
    println!("crawling {site:?} for seller {seller_id}, as of {time}");
    Ok(())
}
