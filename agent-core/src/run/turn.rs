//! The one loop: read the inbox, ask the model, run its tools, and check its answer.

use super::answer::{AnswerRules, Unusable, pass_output_hooks};
use super::delivery::emit;
use super::exit::Failure;
use super::history::Conversation;
use super::input::{close_inbox, read_inbox};
use super::meter::{Meter, Stop};
use super::model::{Answered, ModelCall, ModelSettings, RequestTemplate};
use super::state::RunState;
use super::step::{Effect, Path, Step, StepKind};
use super::tools::{Calls, finishes};
use crate::slots::hook_inputs::PendingOutput;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::ErrorKind;
use crate::vocabulary::event::ToolResults;
use crate::vocabulary::message::{Message, WITHHELD};
use crate::vocabulary::model::{Model, Purpose, Reply};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::Tools;

static NO_TOOLS: Tools = Tools::NONE;

/// Takes turns until there is an answer that can be used, and no message waits in the inbox.
pub(super) async fn converse<Out: 'static>(
    run: &RunState,
    conversation: &mut Conversation,
    settings: &ModelSettings,
    template: &RequestTemplate,
    rules: &AnswerRules<Out>,
    input: Content,
) -> Result<Out, Failure> {
    let ordinary = ModelCall::new(run, settings, template, Purpose::Turn);
    let mut call = ModelCall {
        is_first_turn: true,
        ..ordinary
    };
    conversation.push_input(input.clone());
    let has_inbox = conversation.mailbox().is_some();
    let mut said = Said::from(input);
    let (mut repairs, mut is_mid_reply) = (0, false);
    loop {
        if has_inbox && !is_mid_reply {
            said.inbox
                .extend(boxed(|| read_inbox(run, conversation)).await?);
        }
        if !said.inbox.is_empty() && call.purpose == Purpose::Repair {
            call = ordinary;
        }
        let mut turn = Turn::new(call, conversation, std::mem::take(&mut said));
        let step = Step::begin(run, turn.path(), &mut turn).await?;
        let answered = step.effect.ask_model().await?;
        call.is_first_turn = false;
        let message = &answered.reply.0.message;
        is_mid_reply = message.unfinished && message.calls.is_empty();
        if is_mid_reply {
            step.effect.record(answered.reply);
            run.meter.check_budgets()?;
            continue;
        }

        let answer = if message.calls.is_empty() {
            step.effect.admit_answer(answered.reply).await?
        } else if let Some(place) = step.effect.run_tools(answered).await? {
            boxed(|| step.effect.admit_result(place)).await?
        } else {
            if call.offers_tools {
                call = ordinary;
            }
            continue;
        };
        match rules.check(run, &answer.text).await? {
            Ok(output) => {
                drop(step);
                if has_inbox && answer.result_at.is_none() {
                    said.inbox = boxed(|| close_inbox(run, conversation)).await?;
                }
                if said.inbox.is_empty() {
                    run.trace.answered(&answer.text);
                    return Ok(output.into_inner());
                }
                call = ordinary;
            }
            Err(Unusable { reason, refused }) if repairs >= run.meter.repairs() => {
                let text = answer.text;
                return Err(ErrorKind::Answer {
                    text,
                    reason,
                    refused,
                }
                .into());
            }
            Err(unusable) => {
                repairs += 1;
                call.purpose = Purpose::Repair;
                // Only an answer of the wrong form is mended without tools.
                call.offers_tools = unusable.refused || answer.result_at.is_some();
                said.text = step.effect.ask_for_repair(repairs, &answer, unusable);
            }
        }
    }
}

/// What has joined the history in the user's role, for a turn to answer.
#[derive(Default)]
struct Said {
    /// The input, or a request for a repair.
    text: Option<Content>,
    inbox: Vec<Content>,
}

impl From<Content> for Said {
    fn from(input: Content) -> Self {
        Self {
            text: Some(input),
            inbox: Vec::new(),
        }
    }
}

/// An answer that has passed the `output` hooks.
struct Answer {
    text: Content,
    /// Its place in the history, if it is the result of a tool that finishes.
    result_at: Option<usize>,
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
    let turn = Step::begin(run, turn.path(), &mut turn).await?;
    let Answered { reply, .. } = turn.effect.ask_model().await?;
    let answer = reply.0.message.content.clone();
    turn.effect.record(reply);
    run.meter.check_budgets()?;
    Ok(answer)
}

/// One model call, with the tool calls that it asks for.
struct Turn<'a> {
    call: ModelCall<'a>,
    conversation: &'a mut Conversation,
    said: Said,
    reply_at: Option<usize>,
}

impl Effect for Turn<'_> {
    fn kind(&self) -> StepKind {
        StepKind::Turn
    }

    fn charge(&self, meter: &Meter) -> Result<(), Stop> {
        meter.charge_turn()
    }

    fn start(&mut self, run: &RunState, path: Path) {
        self.conversation.set_turns(path.turn);
        run.lineage.set_turn(path.turn);
        let is_new = self.call.is_first_turn || self.call.purpose == Purpose::Routing;
        let new_template = is_new.then_some(self.call.template);
        let history = self.conversation.take_unannounced();
        emit!(
            run.delivery,
            TurnStart {
                input: self.said.text.take(),
                prompt: new_template.map(RequestTemplate::prompt),
                tools: new_template
                    .map(|template| template.tool_names().clone())
                    .unwrap_or_default(),
                inbox: std::mem::take(&mut self.said.inbox),
                history
            }
        );
    }

    fn end(&mut self, run: &RunState) {
        emit!(
            run.delivery,
            TurnEnd {
                results: self.results()
            }
        );
    }
}

impl<'a> Turn<'a> {
    fn new(call: ModelCall<'a>, conversation: &'a mut Conversation, said: Said) -> Self {
        Self {
            call,
            conversation,
            said,
            reply_at: None,
        }
    }

    fn path(&self) -> Path {
        Path::turn(self.conversation.turns().saturating_add(1))
    }

    fn ask_model(&mut self) -> impl Future<Output = Result<Answered, Failure>> {
        self.call.send_or_compact(self.conversation)
    }

    /// Gives the place in the history of the first result that finishes the run, if there is one.
    async fn run_tools(&mut self, answered: Answered) -> Result<Option<usize>, Failure> {
        let run = self.call.run;
        let reply_at = self.record(answered.reply);
        run.meter.check_budgets()?;

        let offered = match &answered.narrowed {
            _ if !self.call.offers_tools => &NO_TOOLS,
            Some(narrowed) => narrowed,
            None => self.call.template.tools(),
        };
        let mut open = self.conversation.open_results(reply_at);
        Calls::new(run, offered, open.history, reply_at)
            .run(&mut open.results)
            .await?;
        let finishing = open
            .results
            .iter()
            .position(|result| finishes(offered, result));
        Ok(finishing.map(|place| reply_at + 1 + place))
    }

    async fn admit_answer(&mut self, mut reply: Reply) -> Result<Answer, Failure> {
        let run = self.call.run;
        let (mut text, mut verdict) = (reply.0.message.content.clone(), Ok(()));
        if run.lineage.may_have::<PendingOutput>() {
            (text, verdict) = pass_output_hooks(run, text).await;
            reply.0.message.set_content(text.clone());
        }
        self.record(reply);
        verdict?;
        run.meter.check_budgets()?;
        Ok(Answer {
            text,
            result_at: None,
        })
    }

    async fn admit_result(&mut self, place: usize) -> Result<Answer, Failure> {
        let result = &mut self.conversation.messages_mut()[place];
        let given = result.content().clone();
        // A run that ends during the hooks must not keep what they would have taken out.
        result.replace_content(WITHHELD);
        let (text, verdict) = pass_output_hooks(self.call.run, given).await;
        result.replace_content(&text);
        verdict?;
        Ok(Answer {
            text,
            result_at: Some(place),
        })
    }

    /// Tells the model why its answer cannot be used. Gives the message, unless a call's result
    /// says it.
    fn ask_for_repair(
        &mut self,
        attempt: u32,
        answer: &Answer,
        unusable: Unusable,
    ) -> Option<Content> {
        let Unusable { reason, refused } = unusable;
        let complaint = format!("That answer cannot be used: {reason}");
        let messages = self.conversation.messages_mut();
        let request =
            if let Some(Message::Tool(result)) = answer.result_at.map(|at| &mut messages[at]) {
                result.content = complaint.into();
                result.is_error = true;
                None
            } else {
                let request = Content::from(if refused {
                    complaint
                } else {
                    format!("{complaint}. Reply with the JSON alone.")
                });
                messages.push(Message::synthetic(&request));
                Some(request)
            };
        emit!(
            self.call.run.delivery,
            Retry {
                attempt,
                delay_ms: 0,
                error: None,
                parse_error: Some(reason)
            }
        );
        request
    }

    /// Adds the reply to the history, and returns its place.
    fn record(&mut self, reply: Reply) -> usize {
        let reply_at = self.conversation.push_reply(reply.0.message);
        self.reply_at = Some(reply_at);
        if let Message::Assistant(message) = &self.conversation.messages()[reply_at] {
            let asked = &self.call.settings.model;
            emit!(
                self.call.run.delivery,
                MessageEnd {
                    message: message.clone(),
                    model: reply.0.model.unwrap_or_else(|| asked.name().into()),
                    usage: reply.0.usage,
                    stop_reason: reply.0.stop_reason
                }
            );
        }
        reply_at
    }

    fn results(&mut self) -> ToolResults {
        let results = self.reply_at.map(|at| self.conversation.results(at));
        ToolResults(results.unwrap_or_default())
    }
}
