//! The one loop: admit the input, ask the model, run its tools, and check its answer.

use super::delivery::emit;
use super::exit::Failure;
use super::format::OutputFormat;
use super::history::Conversation;
use super::meter::{Meter, Stop};
use super::model::{ModelCall, ModelSettings, RequestTemplate};
use super::state::RunState;
use super::step::{Effect, Path, Step, StepKind, run_hooks};
use super::tools::run_tools;
use crate::slots::hook_inputs::{PendingInput, PendingOutput};
use crate::vocabulary::error::ErrorKind;
use crate::vocabulary::event::ToolResults;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::{Model, Purpose, Reply};
use crate::vocabulary::text::Content;
use crate::vocabulary::tool::Tools;

const WITHHELD: Content = Content::fixed("(This answer was withheld.)");
static NO_TOOLS: Tools = Tools::NONE;

/// Passes the user's text through the `input` hooks.
pub(super) async fn admit_input(run: &RunState, content: Content) -> Result<Content, Failure> {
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

/// Takes turns until the model gives an answer that parses.
pub(super) async fn converse<Out: 'static>(
    run: &RunState,
    conversation: &mut Conversation,
    settings: &ModelSettings,
    template: &RequestTemplate,
    format: &OutputFormat<Out>,
    input: Content,
) -> Result<Out, Failure> {
    let mut call = ModelCall::new(run, settings, template, Purpose::Turn);
    call.is_first_turn = true;
    conversation.push_input(input.clone());
    let mut user_text = Some(input);
    let mut repairs = 0;
    loop {
        let mut turn = Turn::new(call, conversation, user_text.take());
        let turn = Step::begin(run, turn.path(), &mut turn).await?;
        let reply = turn.effect.ask_model().await?;
        call.is_first_turn = false;
        if !reply.0.message.calls.is_empty() {
            turn.effect.run_tools(reply).await?;
            continue;
        }
        if reply.0.message.unfinished {
            turn.effect.record(reply);
            run.meter.check_budgets()?;
            continue;
        }

        let answer = turn.effect.admit_answer(reply).await?;
        let reason = match check(run, format, &answer) {
            Ok(output) => return Ok(output),
            Err(reason) => reason,
        };
        if repairs >= run.meter.repairs() {
            let text = answer;
            return Err(ErrorKind::Answer { text, reason }.into());
        }
        repairs += 1;
        user_text = Some(turn.effect.ask_for_repair(repairs, reason));
        call.purpose = Purpose::Repair;
    }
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
    let mut turn = Turn::new(call, &mut conversation, Some(input));
    let turn = Step::begin(run, turn.path(), &mut turn).await?;
    let reply = turn.effect.ask_model().await?;
    let answer = reply.0.message.content.clone();
    turn.effect.record(reply);
    run.meter.check_budgets()?;
    Ok(answer)
}

/// Gives the output, or the reason why the answer cannot be used.
fn check<Out: 'static>(
    run: &RunState,
    format: &OutputFormat<Out>,
    answer: &Content,
) -> Result<Out, String> {
    let step = Step::open(run, Path::current_turn(run), StepKind::Check);
    let parsed = step.call_sync(|| format.parse(answer.text()));
    let output = parsed.map_err(|fault| format!("reading {fault}"))??;
    run.trace.answered(answer);
    Ok(output)
}

/// One model call, with the tool calls that it asks for.
struct Turn<'a> {
    call: ModelCall<'a>,
    conversation: &'a mut Conversation,
    /// What was added to the history for this turn to answer.
    user_text: Option<Content>,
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
        emit!(
            run.delivery,
            TurnStart {
                input: self.user_text.take(),
                prompt: new_template.map(RequestTemplate::prompt),
                tools: new_template
                    .map(RequestTemplate::tool_names)
                    .unwrap_or_default()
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
    fn new(
        call: ModelCall<'a>,
        conversation: &'a mut Conversation,
        user_text: Option<Content>,
    ) -> Self {
        Self {
            call,
            conversation,
            user_text,
            reply_at: None,
        }
    }

    fn path(&self) -> Path {
        Path::turn(self.conversation.turns().saturating_add(1))
    }

    fn ask_model(&mut self) -> impl Future<Output = Result<Reply, Failure>> {
        self.call.send_or_compact(self.conversation)
    }

    async fn run_tools(&mut self, reply: Reply) -> Result<(), Failure> {
        let run = self.call.run;
        let reply_at = self.record(reply);
        run.meter.check_budgets()?;

        let offered = if self.call.purpose.offers_tools() {
            self.call.template.tools()
        } else {
            &NO_TOOLS
        };
        let (earlier, results) = self.conversation.messages_mut().split_at_mut(reply_at + 1);
        run_tools(run, offered, earlier[reply_at].tool_calls(), results).await
    }

    /// Passes the answer through the `output` hooks. The history gets what they let through, so a
    /// redaction holds in later turns and saved sessions.
    async fn admit_answer(&mut self, mut reply: Reply) -> Result<Content, Failure> {
        let run = self.call.run;
        let mut verdict = Ok(());
        if run.lineage.may_have::<PendingOutput>() {
            let mut output = PendingOutput {
                run: run.lineage.info(),
                content: reply.0.message.content.clone(),
            };
            verdict = run_hooks(run, Path::current_turn(run), &mut output).await;
            let content = if verdict.is_ok() {
                output.content
            } else {
                WITHHELD
            };
            reply.0.message.set_content(content);
        }
        let answer = reply.0.message.content.clone();
        self.record(reply);
        verdict?;
        run.meter.check_budgets()?;
        Ok(answer)
    }

    /// Adds a request for a better answer to the history, and returns it.
    fn ask_for_repair(&mut self, attempt: u32, reason: String) -> Content {
        let request = format!("That answer cannot be used: {reason}. Reply with the JSON alone.");
        let request = Content::from(request);
        self.conversation
            .messages_mut()
            .push(Message::user(&request));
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
        let mut results = ToolResults::default();
        if let Some(reply_at) = self.reply_at {
            for message in &self.conversation.messages()[reply_at..] {
                if let Message::Tool(result) = message {
                    results.0.push(result.clone());
                }
            }
        }
        results
    }
}
