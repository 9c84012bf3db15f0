//! What becomes of finished runs: branches and pull requests, queues of tasks, and the inbox.

mod branch;
mod description;
mod inbox;
mod queue;

pub use branch::{Delivery, check_delivery, deliver, deliver_if_verified};
pub use inbox::{Inbox, InboxItem, next_steps};
pub use queue::{Queue, Skipping};
