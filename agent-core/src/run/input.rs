//! What the user says: the run's input and its inbox, through the `input` hooks.

use super::exit::Failure;
use super::history::Conversation;
use super::log::{Record, Scope};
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

/// `admit_input`, for the run's own input, whose hooks a durable run asks only once.
pub(super) async fn admit_recorded_input(
    run: &RunState,
    scope: &Scope,
    given: Content,
) -> Result<Content, Refusal> {
    const INPUT: &str = "input";
    if let Some(Record::Input(changed)) = scope.get(INPUT) {
        return Ok(changed.clone().unwrap_or(given));
    }
    let admitted = admit_input(run, given.clone()).await?;
    scope.add(
        INPUT,
        Record::Input((admitted != given).then(|| admitted.clone())),
    );
    Ok(admitted)
}

pub(super) fn has_inbox(run: &RunState, conversation: &Conversation) -> bool {
    conversation.mailbox().is_some() || run.scope.as_deref().is_some_and(Scope::has_inbox)
}

/// A durable run's inbox is in its store.
async fn read_stored_inbox(
    run: &RunState,
    scope: &Scope,
    conversation: &mut Conversation,
) -> Result<Vec<Content>, Failure> {
    let (turn, mut admitted) = (conversation.turns().saturating_add(1), Vec::new());
    let path = |number: u64| format!("letter:{number}");
    while let Some(Record::Letter {
        turn: before,
        content,
    }) = scope.get(path(conversation.letters_read))
        && *before <= turn
    {
        conversation.letters_read += 1;
        content
            .iter()
            .for_each(|content| conversation.push_from_inbox(content.clone()));
        admitted.extend(content.clone());
    }
    if scope.get(Path::turn(turn).outcome()).is_some() {
        return Ok(admitted);
    }
    // Each commit brings the latest messages back.
    scope.log.flush().await;
    loop {
        let number = conversation.letters_read;
        let Some(given) = scope.log.state().letters.get(&number).cloned() else {
            return Ok(admitted);
        };
        let content = match admit_input(run, given).await {
            Ok(content) => Some(content),
            Err(Refusal::Blocked { .. }) => None,
            Err(refusal) => return Err(refusal.into()),
        };
        conversation.letters_read += 1;
        content
            .iter()
            .for_each(|content| conversation.push_from_inbox(content.clone()));
        admitted.extend(content.clone());
        scope
            .log
            .state()
            .unwritten
            .letters
            .push((number, content.is_none()));
        scope.add(path(number), Record::Letter { turn, content });
    }
}

/// Moves the messages that wait now into the history, and gives them. One that is blocked goes back
/// to its sender, and the run goes on.
pub(super) async fn read_inbox(
    run: &RunState,
    conversation: &mut Conversation,
) -> Result<Vec<Content>, Failure> {
    if let Some(scope) = &run.scope
        && scope.has_inbox()
    {
        return read_stored_inbox(run, scope, conversation).await;
    }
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
    if let Some(scope) = &run.scope
        && scope.has_inbox()
    {
        let admitted = read_stored_inbox(run, scope, conversation).await?;
        scope.log.state().ended_on_answer = admitted.is_empty();
        return Ok(admitted);
    }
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
