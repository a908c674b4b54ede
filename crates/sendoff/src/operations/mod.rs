//! What [`Operations`] takes and gives. The results serialize to the JSON of the commands and of
//! the HTTP API.

mod changing;
pub(crate) mod destinations;
mod filter;
mod finding;
pub(crate) mod handle;
mod overview;
mod results;
mod showing;
pub(crate) mod sql;
mod story;
mod watching;

pub use self::filter::{MessageFilter, MessageRef};
pub use self::overview::{
    Activity, DestinationOverview, DestinationState, EventTypeActivity, Overview, RelayOverview,
    Sample,
};
pub use self::results::{Batch, ErrorGroup, MessageSummary, Page, Plan};
pub use self::story::{Blocker, DeliveryStory, Remedy, RemedyKind, Stage, Story};
use crate::Operations;
pub use crate::backlog::commands::Action;
pub use crate::model::{Stall, StallKind};
pub use crate::paging::Paging;
use crate::paging::bad_cursor;
