//! What the user says: the run's input and its inbox, through the `input` hooks.

use super::exit::Failure;
use super::history::Conversation;
use super::state::RunState;
use super::step::{Path, Refusal, run_hooks};
use crate::slots::hook_inputs::PendingInput;
use crate::vocabulary::content::Content;

pub(super) async fn admit_input(run: &RunState, content: Content) -> Result<Content, Refusal> {
    if !run.lineage.may_have::<PendingInput>() {
        return Ok(content);
    }
    let mut input = PendingInput {
        run: run.lineage.info(),
        content,
    };
    run_hooks(run, Path::current_turn(run), &mut input).await?;
    Ok(input.content)
}

/// Moves the messages that wait now into the history, and gives them. One that is blocked goes back
/// to its sender, and the run goes on.
pub(super) async fn read_inbox(
    run: &RunState,
    conversation: &mut Conversation,
) -> Result<Vec<Content>, Failure> {
    let mut admitted = Vec::new();
    let Some(mailbox) = conversation.mailbox().cloned() else {
        return Ok(admitted);
    };
    for content in mailbox.waiting() {
        run.meter.check()?;
        match admit_input(run, content).await {
            Ok(content) => {
                conversation.push_from_inbox(content.clone());
                admitted.push(content);
            }
            Err(Refusal::Blocked { .. }) => mailbox.give_first_back(),
            Err(refusal) => return Err(refusal.into()),
        }
    }
    Ok(admitted)
}

/// Closes the inbox, unless there are messages to answer. Those join the history and are given.
pub(super) async fn close_inbox(
    run: &RunState,
    conversation: &mut Conversation,
) -> Result<Vec<Content>, Failure> {
    while conversation
        .mailbox()
        .is_some_and(|mailbox| !mailbox.close_if_empty())
    {
        let admitted = read_inbox(run, conversation).await?;
        if !admitted.is_empty() {
            return Ok(admitted);
        }
    }
    Ok(Vec::new())
}
