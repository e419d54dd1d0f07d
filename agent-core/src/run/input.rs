//! What the user says: the run's input and its inbox, through the `input` hooks.

use super::checkpoint::Progress;
use super::exit::Failure;
use super::history::{Conversation, Incoming};
use super::state::RunState;
use super::step::{Key, Refusal, run_hooks};
use crate::slots::hook_inputs::{PendingInput, PendingResult};
use crate::vocabulary::content::Content;
use crate::vocabulary::message::Message;

pub(super) async fn pass_input_hooks(run: &RunState, content: Content) -> Result<Content, Refusal> {
    let mut input = PendingInput {
        run: run.lineage.info(),
        content,
    };
    run_hooks(run, Key::Input.into(), &mut input).await?;
    Ok(input.content)
}

/// Moves the messages that are waiting in the inbox into the history, and gives them. A message
/// that a hook blocks goes back to its sender, and the run goes on.
pub(super) async fn read_inbox(
    run: &RunState,
    conversation: &mut Conversation,
) -> Result<Vec<Content>, Failure> {
    let Some(mailbox) = conversation.mailbox().cloned() else {
        return Ok(Vec::new());
    };
    let turn = conversation.turns().saturating_add(1);
    // A durable run's inbox is in its store, and a commit fetches the latest messages from there.
    // The run can be cancelled in that wait, so it must not stand before what is to be replayed.
    if run.checkpoint.progress(Key::Turn(turn)) == Progress::New && !mailbox.has_replay(turn) {
        run.checkpoint.commit(Key::Turn(turn)).await;
    }
    let mut read = Vec::new();
    for incoming in mailbox.waiting(turn) {
        let admitted = match incoming {
            Incoming::Judged(admitted) => admitted,
            Incoming::New(content) => {
                run.meter.check()?;
                match pass_input_hooks(run, content).await {
                    Ok(content) => Some(content),
                    Err(Refusal::Blocked { .. }) => None,
                    Err(refusal) => return Err(refusal.into()),
                }
            }
        };
        mailbox.take_first(turn, admitted.as_ref());
        if let Some(content) = admitted {
            conversation.messages_mut().push(Message::user(&content));
            read.push(content);
        }
    }
    Ok(read)
}

/// Adds what the library itself has to tell the model before its next request.
pub(super) fn add_notices(run: &RunState, conversation: &mut Conversation) {
    let Some(mailbox) = conversation.mailbox().cloned() else {
        return;
    };
    let is_hooked = |tool: &str| !run.lineage.handlers::<PendingResult>(tool).is_empty();
    for notice in mailbox.notices(conversation.turns().saturating_add(1), &is_hooked) {
        conversation.messages_mut().push(Message::synthetic(notice));
    }
}

/// Closes the inbox, unless there are messages to answer. In that case it adds them to the history
/// and gives them.
pub(super) async fn close_inbox(
    run: &RunState,
    conversation: &mut Conversation,
) -> Result<Vec<Content>, Failure> {
    loop {
        let read = read_inbox(run, conversation).await?;
        let mailbox = conversation.mailbox();
        if !read.is_empty() || mailbox.is_none_or(|mailbox| mailbox.close_if_empty()) {
            return Ok(read);
        }
    }
}
