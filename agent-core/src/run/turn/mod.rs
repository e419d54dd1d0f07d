//! The one loop: read the inbox, ask the model, run its tools, and check its answer.

mod one;
mod reply;

use one::{Answer, Said, Turn};

use super::answer::{AnswerRules, Unusable};
use super::checkpoint::Forgiven;
use super::exit::Failure;
use super::history::Conversation;
use super::input::{add_notices, close_inbox, read_inbox};
use super::model::{ModelCall, ModelSettings, RequestTemplate};
use super::state::RunState;
use super::step::{Key, Step};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::ErrorKind;
use crate::vocabulary::model::Purpose;
use crate::vocabulary::sync::boxed;

/// Takes turns until there is an answer that can be used, and no message waits in the inbox.
pub(super) async fn converse<Out: 'static>(
    run: &RunState,
    conversation: &mut Conversation,
    settings: &ModelSettings,
    template: &RequestTemplate,
    rules: &AnswerRules<Out>,
    input: Content,
) -> Result<Out, Failure> {
    let mut call = ModelCall::new(run, settings, template, Purpose::Turn);
    call.is_first_turn = true;
    conversation.push_input(input.clone());
    let has_inbox = conversation.mailbox().is_some();
    let mut turn = Turn::new(call, conversation, Said::from(input));
    let (mut repairs, mut is_mid_reply) = (0, false);
    loop {
        if has_inbox && !is_mid_reply {
            let read = boxed(|| read_inbox(run, turn.conversation)).await?;
            turn.answer_also(read);
            add_notices(run, turn.conversation);
        }
        let step = Step::begin(run, turn.next_path(), &mut turn).await?;
        let reply = boxed(|| step.effect.get_reply()).await?;
        is_mid_reply = reply.unfinished && reply.calls.is_empty();
        let answer = if reply.calls.is_empty() {
            (!is_mid_reply).then(|| Answer::from(reply.content))
        } else {
            step.effect.run_tools().await?
        };
        let Some(answer) = answer else {
            continue;
        };
        let output = match rules.check(run, &answer.text).await? {
            Ok(output) => output,
            Err(unusable) => {
                if let Some(Forgiven) = run.load(Key::Repairs(run.lineage.turn())) {
                    repairs = 0;
                } else if repairs >= run.meter.repairs() {
                    return Err(unmended(answer, unusable));
                }
                repairs += 1;
                step.effect.ask_for_repair(repairs, &answer, unusable);
                continue;
            }
        };
        drop(step);
        if has_inbox && answer.result_at.is_none() {
            let read = boxed(|| close_inbox(run, turn.conversation)).await?;
            if turn.answer_also(read) {
                continue;
            }
        }
        run.trace.answered(&answer.text);
        return Ok(output.into_inner());
    }
}

fn unmended(Answer { text, .. }: Answer, Unusable { reason, refused }: Unusable) -> Failure {
    ErrorKind::Answer {
        text,
        reason,
        refused,
    }
    .into()
}

/// One turn in which the model chooses a skill. Its answer is for the run and not for the user, so
/// it joins no history and passes no `output` hook.
pub(super) async fn ask_for_skill(
    run: &RunState,
    conversation: &mut Conversation,
    settings: &ModelSettings,
    template: &RequestTemplate,
    input: Content,
) -> Result<Content, Failure> {
    let call = ModelCall::new(run, settings, template, Purpose::Routing);
    let mut conversation = conversation.for_routing();
    conversation.push_input(input.clone());
    let mut turn = Turn::new(call, &mut conversation, input.into());
    let step = Step::begin(run, turn.next_path(), &mut turn).await?;
    Ok(step.effect.get_reply().await?.content)
}
