//! Shrinking the history and asking again, for as long as the history overflows the model's
//! context, is about to, or is refused for something stale in it.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use super::call::{Answered, ModelCall, SendError, Unanswered};
use super::dropped_calls::DroppedCalls;
use super::stale::Search;
use super::trim::{Loss, next_loss};
use super::{ModelSettings, RequestTemplate};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::history::{Conversation, Lasting};
use crate::run::step::{Key, Path, Step, StepKind};
use crate::vocabulary::compaction::{Compaction, Overflow, Shrink, Strategy};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{ErrorKind, Fault, Suppressed};
use crate::vocabulary::event::ModelErrorRecord;
use crate::vocabulary::message::{Message, check_pairing};
use crate::vocabulary::model::size::{size, tokens_in};
use crate::vocabulary::model::{AnyModel, ModelError, ModelErrorKind, Purpose};
use crate::vocabulary::sync::boxed;

/// The most rounds of compaction for one model call. It bounds a custom compaction that frees only
/// a little each time. The built-in one frees a share of the history, and ends far sooner.
const MAX_ROUNDS: u32 = 64;
const SUMMARIZE: &str =
    "Summarize this conversation briefly. Keep facts, decisions and what the tools did.";

/// A copy of the history that is being compacted. It replaces the conversation's history only if a
/// model call with it succeeds.
struct Draft {
    messages: Arc<Vec<Message>>,
    input_at: usize,
    rounds: u32,
    lasting: Lasting,
}

impl Draft {
    fn of(conversation: &mut Conversation) -> Self {
        Self {
            messages: conversation.messages().clone(),
            input_at: conversation.input_at(),
            rounds: 0,
            lasting: Lasting::ForGood,
        }
    }

    fn commit(self, conversation: &mut Conversation) {
        if !Arc::ptr_eq(&self.messages, conversation.messages()) {
            conversation.replace_with_compacted(self.messages, self.input_at, self.lasting);
        }
    }
}

struct Smaller {
    history: Overflow,
    summary: Option<Content>,
}

impl From<Overflow> for Smaller {
    fn from(history: Overflow) -> Self {
        Self {
            history,
            summary: None,
        }
    }
}

impl ModelCall<'_> {
    pub(crate) async fn send_or_compact(
        &self,
        conversation: &mut Conversation,
    ) -> Result<Answered, Failure> {
        let path = Path::current_turn(self.run);
        if let Some(limit) = self.settings.compaction.above {
            return boxed(|| self.send_within(limit, conversation, path)).await;
        }
        match self.send(conversation.messages(), path).await {
            Err(SendError::Fatal(failure)) => Err(failure),
            Ok(answered) => Ok(answered),
            Err(SendError::Unanswered(unanswered)) => {
                boxed(|| self.compact(Draft::of(conversation), conversation, *unanswered)).await
            }
        }
    }

    /// Shrinks the history to about `limit` tokens, and then sends it.
    async fn send_within(
        &self,
        limit: u64,
        conversation: &mut Conversation,
        path: Path,
    ) -> Result<Answered, Failure> {
        let mut draft = Draft::of(conversation);
        let bytes = |draft: &Draft| self.template.size() + size(&draft.messages);
        let bytes_at_first = bytes(&draft);
        let counted = conversation.counted().and_then(|counted| {
            let since = draft.messages.get(counted.messages..)?;
            Some(counted.tokens.saturating_add(tokens_in(size(since))))
        });
        let tokens_at_first = counted.unwrap_or(tokens_in(bytes_at_first));
        loop {
            let share_left = bytes(&draft) as f64 / bytes_at_first as f64;
            let tokens = (tokens_at_first as f64 * share_left) as u64;
            if tokens <= limit {
                break;
            }
            let message = format!("about {tokens} tokens, over `Compaction::above` ({limit})");
            let error = ModelError::new(ModelErrorKind::ContextOverflow, message);
            if let Strategy::None = self.settings.compaction.strategy {
                return Err(ErrorKind::Model { error, attempts: 0 }.into());
            }
            if !self.shrink_once(&mut draft, &error, true).await? {
                break;
            }
        }

        let answered = match self.send(&draft.messages, path).await {
            Err(SendError::Fatal(failure)) => return Err(failure),
            Ok(answered) => {
                draft.commit(conversation);
                answered
            }
            Err(SendError::Unanswered(unanswered)) => {
                self.compact(draft, conversation, *unanswered).await?
            }
        };
        if answered.tokens > 0 {
            conversation.set_count(answered.tokens);
        }
        Ok(answered)
    }

    async fn compact(
        &self,
        mut draft: Draft,
        conversation: &mut Conversation,
        mut unanswered: Unanswered,
    ) -> Result<Answered, Failure> {
        let mut search = Search::default();
        while self.lighten(&mut draft, &mut search, &unanswered).await? {
            let path = unanswered.last_attempt.next_attempt();
            match self.send(&draft.messages, path).await {
                Err(SendError::Fatal(failure)) => return Err(failure),
                Ok(answered) => {
                    draft.commit(conversation);
                    return Ok(answered);
                }
                Err(SendError::Unanswered(again)) => unanswered = *again,
            }
        }
        if unanswered
            .error
            .all()
            .all(|error| error.kind() == ModelErrorKind::BadRequest)
        {
            conversation.leave_out_unseen_media();
        }
        Err(unanswered.into_failure(self.run))
    }

    /// Removes from the draft what may have caused the failure. Gives false if there is nothing to
    /// remove.
    async fn lighten(
        &self,
        draft: &mut Draft,
        search: &mut Search,
        unanswered: &Unanswered,
    ) -> Result<bool, Failure> {
        if let Some(overflow) = unanswered.overflow() {
            // The first model of a failover may hold the whole history once it is back.
            if unanswered.error.kind() != ModelErrorKind::ContextOverflow {
                draft.lasting = Lasting::ForThisRun;
            }
            return self.shrink_once(draft, overflow, false).await;
        }
        let error = &unanswered.error;
        let Some(messages) = search.next_history(error, &draft.messages, draft.input_at) else {
            return Ok(false);
        };
        draft.messages = Arc::new(messages);
        self.back_off(error.clone(), Duration::ZERO, unanswered.last_attempt)
            .await?;
        Ok(true)
    }

    /// Does one round of compaction on the draft. Gives false if the draft cannot shrink any more.
    async fn shrink_once(
        &self,
        draft: &mut Draft,
        overflow: &ModelError,
        ahead: bool,
    ) -> Result<bool, Failure> {
        if draft.rounds == MAX_ROUNDS {
            return Ok(false);
        }
        let path = Key::Compaction(self.run.lineage.turn(), draft.rounds + 1).into();
        let (mut dropped, whole) = DroppedCalls::take_from(&draft.messages, draft.input_at);
        let smaller = self.shrink(&whole.messages, whole.input_at, path).await?;
        let Some(Smaller {
            mut history,
            summary,
        }) = smaller
        else {
            return Ok(false);
        };
        dropped.add_missing(&whole, &history.messages, self.template.tools());
        dropped.put_into(&mut history);
        emit!(
            self.run.delivery,
            Compaction {
                messages_before: draft.messages.len(),
                messages_after: history.messages.len(),
                bytes_before: size(&draft.messages),
                bytes_after: size(&history.messages),
                error: ModelErrorRecord::of(overflow),
                ahead,
                summary,
            }
        );
        *draft = Draft {
            messages: Arc::new(history.messages),
            input_at: history.input_at,
            rounds: draft.rounds + 1,
            lasting: draft.lasting,
        };
        Ok(true)
    }

    /// Applies the agent's strategy once. Gives `None` if the history cannot shrink any more.
    async fn shrink(
        &self,
        messages: &[Message],
        mut input_at: usize,
        path: Path,
    ) -> Result<Option<Smaller>, Failure> {
        let summarizer = match &self.settings.compaction.strategy {
            Strategy::None => return Ok(None),
            Strategy::Trim => None,
            Strategy::Summarize(model) => Some(model.as_ref().unwrap_or(&self.settings.model)),
            Strategy::Custom(shrink) => {
                let shrunk = self.shrink_by(&**shrink, messages, input_at, path).await?;
                return Ok(shrunk.map(Smaller::from));
            }
        };
        let turns = match next_loss(messages, input_at) {
            None => return Ok(None),
            Some(Loss::Results(messages)) => {
                return Ok(Some(Overflow { messages, input_at }.into()));
            }
            Some(Loss::Turns(turns)) => turns,
        };
        let going = &messages[turns.clone()];
        // What came through this run's inbox stays, as its input does.
        let is_of_this_run = turns.start > input_at;
        let mut kept: Vec<Message> = going
            .iter()
            .filter(|message| is_of_this_run && message.is_from_user())
            .cloned()
            .collect();
        let mut summary = None;
        // A summary of a summary would cost a call and free next to nothing.
        let is_summary = matches!(going, [only] if only.is_synthetic());
        if let Some(model) = summarizer.filter(|_| !is_summary)
            && let Some(text) = self.summarize(model, going, path).await?
        {
            let message = [Message::synthetic(format!(
                "Summary of earlier turns: {text}"
            ))];
            if size(&kept) + size(&message) < size(going) {
                kept.extend(message);
                summary = Some(text);
            }
        }
        if !is_of_this_run {
            input_at = input_at - turns.len() + kept.len();
        }
        let mut messages = messages.to_vec();
        messages.splice(turns, kept);
        let history = Overflow { messages, input_at };
        Ok(Some(Smaller { history, summary }))
    }

    async fn shrink_by(
        &self,
        shrink: &Shrink,
        messages: &[Message],
        input_at: usize,
        path: Path,
    ) -> Result<Option<Overflow>, Failure> {
        let overflow = Overflow {
            messages: messages.to_vec(),
            input_at,
        };
        let step = Step::begin(self.run, path, StepKind::Compaction).await?;
        let timeout = self.run.meter.model_timeout();
        let shrunk = step.call(timeout, || shrink(overflow)).await;
        let shrunk = shrunk.and_then(|shrunk| shrunk.map_err(Fault::error));
        match shrunk.and_then(|shrunk| check(shrunk, &messages[input_at..])) {
            Ok(smaller) if size(&smaller.messages) < size(messages) => Ok(Some(smaller)),
            Ok(_) => Ok(None),
            Err(fault) => {
                self.run
                    .delivery
                    .report(Suppressed::new("the compaction", fault));
                Ok(None)
            }
        }
    }

    /// Asks a model for a summary of `turns`. This is an ordinary model call, so that the
    /// `model_request` hooks and the budget apply to it.
    async fn summarize(
        &self,
        model: &AnyModel,
        turns: &[Message],
        path: Path,
    ) -> Result<Option<Content>, Failure> {
        let settings = ModelSettings {
            model: model.clone(),
            retry: self.settings.retry,
            compaction: Compaction::none(),
        };
        let template = RequestTemplate::for_task("", SUMMARIZE, None);
        let call = ModelCall::new(self.run, &settings, &template, Purpose::Summary);
        let messages = Arc::new(vec![Message::user(transcript(turns))]);
        match call.send(&messages, path).await {
            Err(SendError::Fatal(failure)) => Err(failure),
            Ok(Answered { reply, .. }) => {
                self.run.meter.check_budgets()?;
                Ok(Some(reply.0.message.content))
            }
            Err(SendError::Unanswered(unanswered)) => {
                let fault = Fault::error(unanswered.error);
                self.run
                    .delivery
                    .report(Suppressed::new("the summary", fault));
                Ok(None)
            }
        }
    }
}

/// Checks that a custom compaction has kept each call with its result, and all that the user said
/// in this run. `of_run` is the history from the run's input on, as it was before.
fn check(messages: Vec<Message>, of_run: &[Message]) -> Result<Overflow, Fault> {
    check_pairing(&messages).map_err(Fault::error)?;
    let mut input_at = messages.len();
    for said in of_run.iter().rev().filter(|message| message.is_from_user()) {
        let place = messages[..input_at]
            .iter()
            .rposition(|message| message == said);
        input_at = place.ok_or_else(|| {
            Fault::error(if *said == of_run[0] {
                "it dropped the run's input"
            } else {
                "it dropped a message from the run's inbox"
            })
        })?;
    }
    Ok(Overflow { messages, input_at })
}

fn transcript(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages {
        let speaker = match message {
            Message::User(_) => "user",
            Message::Assistant(_) => "assistant",
            Message::Tool(_) => "tool",
        };
        let _ = writeln!(text, "{speaker}: {}", message.content());
        for media in message.content().media() {
            let _ = writeln!(text, "{speaker} attached: {media}");
        }
        for call in message.tool_calls() {
            let _ = writeln!(
                text,
                "assistant calls {}({})",
                call.tool(),
                call.arguments()
            );
        }
    }
    text
}
