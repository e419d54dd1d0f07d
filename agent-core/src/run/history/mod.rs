//! The messages of a run, and of a session between its runs.

mod call_ids;
mod conversation;
mod inbox;
mod session;

pub(crate) use conversation::{Conversation, Origin, Transcript};
pub use inbox::Inbox;
pub(crate) use inbox::{InboxOwner, Incoming, Mailbox};
pub(crate) use session::{Counted, History, SessionHistory};
