//! The messages of a run, and of a session between its runs.

mod call_ids;
mod conversation;
mod inbox;
mod session;

pub(crate) use conversation::{Conversation, Lasting, Origin, Transcript};
pub use inbox::Inbox;
#[cfg(feature = "durable")]
pub(crate) use inbox::Mailbox;
pub(crate) use inbox::{InboxOwner, Incoming};
pub(crate) use session::{Counted, History, SessionHistory};
