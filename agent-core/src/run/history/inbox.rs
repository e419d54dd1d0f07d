//! Messages for a run that has started. Each is in exactly one of a mailbox's three lists, and
//! moves under one lock, so none can be lost or doubled.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::vocabulary::content::Content;
use crate::vocabulary::sync::unpoisoned;

/// Adds the user's messages to a run while it works, from any thread. It is made by
/// [`Run::inbox`](crate::Run::inbox), and clones share the messages.
///
/// However the run ends, each message is in its final history or is given back, exactly once.
///
/// ```
/// # use agent_core::prelude::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let agent = agent! { "chat": &str -> String; model ScriptedModel::new().say("Booked.") };
/// let run = agent.run("Book a table for two.");
/// let inbox = run.inbox();
/// assert!(inbox.send("Make that three.").is_ok());
/// assert_eq!(run.report().await.messages.len(), 3);
/// assert!(inbox.send("Too late.").is_err());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Inbox(Arc<InMemory>);

impl Inbox {
    /// Adds a message. It passes the `input` hooks and joins the history before the next request,
    /// and the run does not end on an answer while it waits.
    ///
    /// # Errors
    ///
    /// Gives the message back if the run has ended.
    pub fn send(&self, content: impl Into<Content>) -> Result<(), Content> {
        let content = content.into();
        let mut lists = unpoisoned(self.0.0.lock());
        if lists.is_closed {
            return Err(content);
        }
        lists.sent += 1;
        let number = lists.sent;
        lists.waiting.push_back(Sent { number, content });
        Ok(())
    }

    /// Takes the messages that will never be in the history, as they were sent and oldest first:
    /// those that a hook blocked, and once the run has ended, all that it did not keep.
    ///
    /// A run keeps none if the model never replied, or if it is dropped and has no session.
    pub fn unread(&self) -> Vec<Content> {
        let mut unread = std::mem::take(&mut unpoisoned(self.0.0.lock()).given_back);
        unread.sort_by_key(|message| message.number);
        unread.into_iter().map(|message| message.content).collect()
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = unpoisoned(self.0.0.lock());
        f.debug_struct("Inbox")
            .field("waiting", &lists.waiting.len())
            .field("closed", &lists.is_closed)
            .finish_non_exhaustive()
    }
}

/// The run's side of an inbox. In each method, `turn` is the turn that the messages come before.
pub(crate) trait Mailbox: Send + Sync {
    /// The messages that wait, oldest first.
    fn waiting(&self, turn: u32) -> Vec<Incoming>;

    /// Whether messages or notices joined the history before this turn when the run last came to it.
    fn has_replay(&self, _turn: u32) -> bool {
        false
    }

    /// Removes the oldest waiting message. `admitted` is what joins the history for it, or `None`
    /// if a hook has blocked it.
    fn take_first(&self, turn: u32, admitted: Option<&Content>);

    /// What the library has to say before this turn. `is_hooked` tells whether a `tool_result` hook
    /// covers a tool, whose results a notice must then not quote.
    fn notices(&self, _turn: u32, _is_hooked: &dyn Fn(&str) -> bool) -> Vec<Content> {
        Vec::new()
    }

    /// Closes the inbox and gives true, unless a message is waiting.
    fn close_if_empty(&self) -> bool;

    fn close(&self, history_is_kept: bool);
}

#[cfg_attr(
    not(feature = "durable"),
    allow(dead_code, reason = "only a store has judged messages")
)]
pub(crate) enum Incoming {
    New(Content),
    /// The hooks have already seen the message. This is what they let through, or `None` if they
    /// blocked it.
    Judged(Option<Content>),
}

#[derive(Default)]
pub(crate) struct InMemory(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    is_closed: bool,
    sent: u64,
    /// The messages that the run has not taken yet. The hooks may be looking at the first one.
    waiting: VecDeque<Sent>,
    /// The messages that have joined the history. They are given back if that history is thrown
    /// away.
    joined: Vec<Sent>,
    given_back: Vec<Sent>,
}

struct Sent {
    number: u64,
    content: Content,
}

impl Mailbox for InMemory {
    fn waiting(&self, _: u32) -> Vec<Incoming> {
        let lists = unpoisoned(self.0.lock());
        let waiting = lists.waiting.iter();
        Vec::from_iter(waiting.map(|message| Incoming::New(message.content.clone())))
    }

    fn take_first(&self, _: u32, admitted: Option<&Content>) {
        let mut lists = unpoisoned(self.0.lock());
        let first = lists.waiting.pop_front();
        match admitted {
            Some(_) => lists.joined.extend(first),
            None => lists.given_back.extend(first),
        }
    }

    fn close_if_empty(&self) -> bool {
        let mut lists = unpoisoned(self.0.lock());
        lists.is_closed = lists.waiting.is_empty();
        lists.is_closed
    }

    fn close(&self, history_is_kept: bool) {
        let lists = &mut *unpoisoned(self.0.lock());
        lists.is_closed = true;
        lists.given_back.extend(lists.waiting.drain(..));
        if !history_is_kept {
            lists.given_back.append(&mut lists.joined);
        }
    }
}

/// A guard that closes the inbox. The `Run` holds it, so that the inbox closes even if the run is
/// never polled.
pub(crate) struct InboxOwner {
    pub(crate) mailbox: Arc<InMemory>,
    /// A session has the history, or the caller has had the run's result.
    pub(crate) history_outlives_run: bool,
}

impl InboxOwner {
    pub(crate) fn inbox(&self) -> Inbox {
        Inbox(self.mailbox.clone())
    }
}

impl Drop for InboxOwner {
    fn drop(&mut self) {
        self.mailbox.close(self.history_outlives_run);
    }
}
