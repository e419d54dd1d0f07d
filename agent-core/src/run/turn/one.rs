//! One turn: a model call, with the tool calls that it asks for.

use crate::run::answer::{Unusable, pass_output_hooks};
use crate::run::checkpoint::Patched;
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::history::Conversation;
use crate::run::meter::{Meter, Stop};
use crate::run::model::{ModelCall, RequestTemplate};
use crate::run::state::RunState;
use crate::run::step::{Effect, Key, Path, StepKind};
use crate::run::tools::{Calls, ToldCalls, finishes};
use crate::vocabulary::content::Content;
use crate::vocabulary::event::ToolResults;
use crate::vocabulary::message::{Message, WITHHELD};
use crate::vocabulary::model::Purpose;
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::Tools;

static NO_TOOLS: Tools = Tools::NONE;

/// The messages in the user's role that the next turn answers, kept for its `turn_start` event.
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
    /// The answer's index in the history, if it is the result of a finishing tool.
    pub(super) result_at: Option<usize>,
}

impl From<Content> for Answer {
    fn from(text: Content) -> Self {
        Self {
            text,
            result_at: None,
        }
    }
}

/// The state of the current turn. One value is reused for all the turns of a conversation.
pub(super) struct Turn<'a> {
    pub(super) call: ModelCall<'a>,
    pub(super) conversation: &'a mut Conversation,
    said: Said,
    /// The place of this turn's reply in the history.
    pub(super) reply_at: Option<usize>,
    /// The tools that were offered, if the hooks narrowed them.
    pub(super) narrowed: Option<Box<Tools>>,
    told: ToldCalls,
}

impl Effect for &mut Turn<'_> {
    fn kind(&self) -> StepKind {
        StepKind::Turn
    }

    fn charge(&self, meter: &Meter) -> Result<(), Stop> {
        meter.charge_turn()
    }

    fn start(&mut self, run: &RunState) {
        let turn = self.next_number();
        self.conversation.set_turns(turn);
        run.lineage.set_turn(turn);
        let is_new = self.call.is_first_turn || self.call.purpose == Purpose::Routing;
        let new_template = is_new.then_some(self.call.template);
        let (history, said) = (
            self.conversation.take_unannounced(),
            std::mem::take(&mut self.said),
        );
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
        // A suspended run takes its turn again, and is charged for it then.
        if !run.checkpoint.is_suspended() {
            run.meter.close_turn();
        }
        emit!(
            run.delivery,
            TurnEnd {
                results: self.results()
            }
        );
        self.call.is_first_turn = false;
        self.reply_at = None;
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
            told: ToldCalls::default(),
        }
    }

    fn next_number(&self) -> u32 {
        self.conversation.turns().saturating_add(1)
    }

    pub(super) fn next_path(&self) -> Path {
        match self.call.purpose {
            Purpose::Routing => Key::Route.into(),
            _ => Key::Turn(self.next_number()).into(),
        }
    }

    /// Makes the next turn an ordinary one that answers these messages, if there are any. Gives
    /// whether there were.
    pub(super) fn answer_also(&mut self, from_inbox: Vec<Content>) -> bool {
        let has_any = !from_inbox.is_empty();
        if has_any {
            self.said.inbox.extend(from_inbox);
            (self.call.purpose, self.call.offers_tools) = (Purpose::Turn, true);
        }
        has_any
    }

    pub(super) fn offered<'t>(call: &ModelCall<'t>, narrowed: &'t Option<Box<Tools>>) -> &'t Tools {
        match narrowed {
            _ if !call.offers_tools => &NO_TOOLS,
            Some(narrowed) => narrowed,
            None => call.template.tools(),
        }
    }

    /// Runs the calls of this turn's reply. Gives the result that finishes the run, if one does.
    pub(super) async fn run_tools(&mut self) -> Result<Option<Answer>, Failure> {
        let Some(reply_at) = self.reply_at else {
            return Ok(None);
        };
        let offered = Self::offered(&self.call, &self.narrowed);
        let mut open = self.conversation.open_results(reply_at);
        let run = self.call.run;
        let calls = Calls::new(run, offered, open.history, reply_at, &self.told);
        calls.run(&mut open.results).await?;
        let has_passed = calls.has_passed_answer();
        let finishing = open
            .results
            .iter()
            .position(|result| finishes(offered, result));
        drop(open);
        if self.call.offers_tools {
            self.call.purpose = Purpose::Turn;
        }
        let Some(place) = finishing.map(|place| reply_at + 1 + place) else {
            return Ok(None);
        };
        if !has_passed {
            boxed(|| self.judge_saved_result(place)).await?;
        }
        Ok(Some(Answer {
            text: self.conversation.messages()[place].content().clone(),
            result_at: Some(place),
        }))
    }

    /// Passes a saved result through the `output` hooks. A result has not passed them yet if it was
    /// saved before its tool became a finishing one, or in the first version of the log.
    async fn judge_saved_result(&mut self, place: usize) -> Result<(), Failure> {
        let result = &mut self.conversation.messages_mut()[place];
        let given = result.content().clone();
        // A run that ends during the hooks must not keep what they would have taken out.
        result.replace_content(WITHHELD);
        let run = self.call.run;
        let judging = async {
            let (text, verdict) = pass_output_hooks(run, given.clone()).await;
            verdict.map(|()| Patched::between(&given, text))
        };
        let patched = run.once(Key::Answer(run.lineage.turn()), judging).await?;
        result.replace_content(patched.applied_to(given));
        Ok(())
    }

    /// Tells the model why its answer cannot be used, and makes the next turn a repair.
    pub(super) fn ask_for_repair(&mut self, attempt: u32, answer: &Answer, unusable: Unusable) {
        let Unusable { reason, refused } = unusable;
        self.call.purpose = Purpose::Repair;
        // A repair goes without tools only if the answer was the model's own text and did not
        // parse.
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

    fn results(&mut self) -> ToolResults {
        let results = self.reply_at.map(|at| self.conversation.results(at));
        ToolResults(results.unwrap_or_default())
    }
}
