//! One turn: a model call, with the tool calls that it asks for.

use super::recorded::{Recording, Replay};
use crate::run::answer::{Unusable, pass_output_hooks};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::history::Conversation;
use crate::run::meter::{Meter, Stop};
use crate::run::model::{Answered, ModelCall, RequestTemplate};
use crate::run::state::RunState;
use crate::run::step::{Effect, Path, StepKind};
use crate::run::tools::{Calls, finishes};
use crate::slots::hook_inputs::PendingOutput;
use crate::vocabulary::content::Content;
use crate::vocabulary::event::ToolResults;
use crate::vocabulary::message::{Message, WITHHELD};
use crate::vocabulary::model::{Model, Purpose, Reply};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::Tools;

static NO_TOOLS: Tools = Tools::NONE;

/// What has joined the history in the user's role, for a turn to answer.
#[derive(Default)]
pub(super) struct Said {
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
pub(super) struct Answer {
    pub(super) text: Content,
    /// Its place in the history, if it is the result of a tool that finishes.
    pub(super) result_at: Option<usize>,
}

/// It serves for each turn of a conversation, one after another.
pub(super) struct Turn<'a> {
    pub(super) call: ModelCall<'a>,
    pub(super) conversation: &'a mut Conversation,
    said: Said,
    reply_at: Option<usize>,
    /// The tools that were offered, if the hooks narrowed them.
    pub(super) narrowed: Option<Box<Tools>>,
    /// Only in a durable run.
    pub(super) recording: Option<Box<Recording<'a>>>,
}

impl Effect for Turn<'_> {
    fn kind(&self) -> StepKind {
        StepKind::Turn
    }

    fn charge(&self, meter: &Meter) -> Result<(), Stop> {
        match self.replay() {
            Replay::Nothing => meter.charge_turn(),
            Replay::Reply | Replay::All => Ok(()),
        }
    }

    fn start(&mut self, run: &RunState, path: Path) {
        self.conversation.set_turns(path.turn);
        run.lineage.set_turn(path.turn);
        if let Some(recording) = &mut self.recording {
            recording.start();
        }
        let is_new = self.call.is_first_turn || self.call.purpose == Purpose::Routing;
        let new_template = is_new.then_some(self.call.template);
        let (history, said) = (
            self.conversation.take_unannounced(),
            std::mem::take(&mut self.said),
        );
        if self.replay() == Replay::All {
            return;
        }
        emit!(
            run.delivery,
            TurnStart {
                input: said.text,
                prompt: new_template.map(RequestTemplate::prompt),
                tools: new_template
                    .map(|template| template.tool_names().clone())
                    .unwrap_or_default(),
                inbox: said.inbox,
                history
            }
        );
    }

    fn end(&mut self, run: &RunState) {
        if self.replay() != Replay::All {
            emit!(
                run.delivery,
                TurnEnd {
                    results: self.results()
                }
            );
        }
        self.call.is_first_turn = false;
        (self.reply_at, self.recording) = (None, None);
    }
}

impl<'a> Turn<'a> {
    pub(super) fn new(call: ModelCall<'a>, conversation: &'a mut Conversation, said: Said) -> Self {
        Self {
            call,
            conversation,
            said,
            reply_at: None,
            narrowed: None,
            recording: None,
        }
    }

    /// Gets ready for the next turn, and gives its path.
    pub(super) fn prepare(&mut self) -> Path {
        let path = Path::turn(self.conversation.turns().saturating_add(1));
        if let Some(scope) = &self.call.run.scope {
            self.recording = Some(Box::new(Recording::new(scope, path)));
        }
        path
    }

    fn replay(&self) -> Replay {
        self.recording
            .as_ref()
            .map_or(Replay::Nothing, |recording| recording.replay)
    }

    /// Makes the next turn an ordinary one that answers these messages, if there are any.
    pub(super) fn answer_also(&mut self, from_inbox: Vec<Content>) -> bool {
        let has_any = !from_inbox.is_empty();
        if has_any {
            self.said.inbox.extend(from_inbox);
            (self.call.purpose, self.call.offers_tools) = (Purpose::Turn, true);
        }
        has_any
    }

    pub(super) async fn ask_model(&mut self) -> Result<Reply, Failure> {
        if self.recording.is_some() {
            return boxed(|| self.ask_model_or_log()).await;
        }
        let Answered {
            reply, narrowed, ..
        } = self.call.send_or_compact(self.conversation).await?;
        self.narrowed = narrowed;
        Ok(reply)
    }

    pub(super) fn offered<'t>(call: &ModelCall<'t>, narrowed: &'t Option<Box<Tools>>) -> &'t Tools {
        match narrowed {
            _ if !call.offers_tools => &NO_TOOLS,
            Some(narrowed) => narrowed,
            None => call.template.tools(),
        }
    }

    /// Gives the first result that finishes the run, if there is one.
    pub(super) async fn run_tools(&mut self, reply: Reply) -> Result<Option<Answer>, Failure> {
        let (run, calls) = (self.call.run, reply.0.message.calls.len());
        let reply_at = self.keep(reply);
        run.meter.check_budgets()?;
        if self.replay() == Replay::Nothing {
            run.meter.charge_tool_calls(calls)?;
        }

        let offered = Self::offered(&self.call, &self.narrowed);
        let mut open = self.conversation.open_results(reply_at);
        Calls::new(run, offered, open.history, reply_at)
            .run(&mut open.results)
            .await?;
        let finishing = open
            .results
            .iter()
            .position(|result| finishes(offered, result));
        drop(open);
        if self.call.offers_tools {
            self.call.purpose = Purpose::Turn;
        }
        match finishing {
            Some(place) => boxed(|| self.admit_result(reply_at + 1 + place))
                .await
                .map(Some),
            None => Ok(None),
        }
    }

    /// A reply that the model has paused is no answer.
    pub(super) async fn admit_answer(
        &mut self,
        mut reply: Reply,
    ) -> Result<Option<Answer>, Failure> {
        let (run, is_answer) = (self.call.run, !reply.0.message.unfinished);
        if is_answer && run.lineage.may_have::<PendingOutput>() && self.replay() == Replay::Nothing
        {
            let (text, verdict) = pass_output_hooks(run, reply.0.message.content.clone()).await;
            reply.0.message.set_content(text);
            if let Err(refusal) = verdict {
                // It is not recorded, so a retry asks the model again.
                self.push(reply);
                return Err(refusal.into());
            }
        }
        let text = reply.0.message.content.clone();
        self.keep(reply);
        run.meter.check_budgets()?;
        Ok(is_answer.then_some(Answer {
            text,
            result_at: None,
        }))
    }

    async fn admit_result(&mut self, place: usize) -> Result<Answer, Failure> {
        let result = &mut self.conversation.messages_mut()[place];
        let given = result.content().clone();
        // A run that ends during the hooks must not keep what they would have taken out.
        result.replace_content(WITHHELD);
        let (text, verdict) = match &self.recording {
            Some(recording) => recording.pass_output_hooks(self.call.run, given).await,
            None => pass_output_hooks(self.call.run, given).await,
        };
        result.replace_content(&text);
        verdict?;
        Ok(Answer {
            text,
            result_at: Some(place),
        })
    }

    /// Tells the model why its answer cannot be used, and makes the next turn a repair.
    pub(super) fn ask_for_repair(&mut self, attempt: u32, answer: &Answer, unusable: Unusable) {
        let Unusable { reason, refused } = unusable;
        self.call.purpose = Purpose::Repair;
        // Only an answer of the wrong form is mended without tools.
        self.call.offers_tools = refused || answer.result_at.is_some();
        let mut complaint = format!("That answer cannot be used: {reason}");
        let messages = self.conversation.messages_mut();
        if let Some(Message::Tool(result)) = answer.result_at.map(|at| &mut messages[at]) {
            (result.content, result.is_error) = (complaint.into(), true);
        } else {
            if !refused {
                complaint += ". Reply with the JSON alone.";
            }
            messages.push(Message::synthetic(
                &*self.said.text.insert(complaint.into()),
            ));
        }
        if self.replay() != Replay::All {
            emit!(
                self.call.run.delivery,
                Retry {
                    attempt,
                    delay_ms: 0,
                    error: None,
                    parse_error: Some(reason)
                }
            );
        }
    }

    /// Adds the reply to the history and to any log, and returns its place.
    pub(super) fn keep(&mut self, reply: Reply) -> usize {
        let reply_at = self.push(reply);
        if self.recording.is_some() && self.replay() == Replay::Nothing {
            self.record_reply(reply_at);
        }
        reply_at
    }

    fn push(&mut self, reply: Reply) -> usize {
        let reply_at = self.conversation.push_reply(reply.0.message);
        self.reply_at = Some(reply_at);
        if self.replay() == Replay::Nothing
            && let Message::Assistant(message) = &self.conversation.messages()[reply_at]
        {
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
