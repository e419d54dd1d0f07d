//! Getting a turn's reply into the history.

use std::sync::Arc;

use super::one::Turn;
use crate::run::answer::pass_output_hooks;
use crate::run::checkpoint::{Compacted, Replied};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::model::Answered;
use crate::run::step::Key;
use crate::vocabulary::message::{AssistantMessage, Message};
use crate::vocabulary::model::{Model, Purpose, Reply};
use crate::vocabulary::text::Name;

impl Turn<'_> {
    /// Asks the model, and gives its reply as the history then has it.
    pub(super) async fn get_reply(&mut self) -> Result<AssistantMessage, Failure> {
        let run = self.call.run;
        let key = Key::Turn(run.lineage.turn());
        // A routing turn's reply is not saved, so that a resumed run cannot mistake it for an
        // answer. Only the chosen skill is saved.
        let is_routing = self.call.purpose == Purpose::Routing;
        if !is_routing && let Some(replied) = run.load(key) {
            return self.restore(replied).await;
        }
        let before = self.conversation.messages().clone();
        let Answered {
            mut reply,
            narrowed,
            is_held,
            ..
        } = self.call.send_or_compact(self.conversation).await?;
        self.narrowed = narrowed;
        let is_compacted = !Arc::ptr_eq(&before, self.conversation.messages());
        let before = is_compacted.then_some(before);

        let message = &mut reply.0.message;
        let mut verdict = Ok(());
        let is_answer = message.calls.is_empty() && !message.unfinished && !is_routing;
        if is_answer {
            let text;
            (text, verdict) = pass_output_hooks(run, message.content.clone()).await;
            message.set_content(text);
            if is_held && verdict.is_ok() {
                self.call.release(message.content.text());
            }
        }
        let (reply_at, message) = self.push_and_emit(reply);
        // An answer that was refused is not saved, so a retry asks the model again.
        verdict?;

        let charged = run.meter.check_budgets();
        if is_routing {
            return Ok(charged.map(|()| message)?);
        }
        let charged = charged.and_then(|()| run.meter.charge_tool_calls(message.calls.len()));
        run.meter.close_turn();
        let (input_at, counted) = (self.conversation.input_at(), self.conversation.counted());
        let lasting = self.conversation.compaction_lasts();
        let after = self.conversation.messages().clone();
        run.save(key, || Replied {
            message: message.clone(),
            withheld: self.withheld(&message),
            compacted: (before.as_ref())
                .map(|before| Compacted::between(before, &after[..reply_at], input_at, lasting)),
            counted,
            is_held: !message.content.text().is_empty() && self.call.holds_back(is_answer),
        });
        charged?;
        Ok(message)
    }

    /// Adds the reply to the history. Gives its index, and the reply with the ids that its calls
    /// have there.
    fn push(&mut self, mut message: AssistantMessage) -> (usize, AssistantMessage) {
        let reply_at = self.conversation.push_reply(message.clone());
        self.reply_at = Some(reply_at);
        if let Message::Assistant(pushed) = &self.conversation.messages()[reply_at] {
            message.calls = pushed.calls.clone();
        }
        (reply_at, message)
    }

    fn push_and_emit(&mut self, reply: Reply) -> (usize, AssistantMessage) {
        let (reply_at, message) = self.push(reply.0.message);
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
        (reply_at, message)
    }

    /// The tools that the agent has or the reply calls, and that were not on offer.
    fn withheld(&self, message: &AssistantMessage) -> Vec<Name> {
        if message.calls.is_empty() {
            return Vec::new();
        }
        let offered = Self::offered(&self.call, &self.narrowed);
        let called = message.calls.iter().map(|call| &call.tool);
        let names = self.call.template.tool_names().iter().chain(called);
        Vec::from_iter(names.filter(|name| offered.find(name).is_none()).cloned())
    }

    /// Replays a saved reply: it changes the history and the tools on offer as the model call did
    /// before the run was resumed.
    async fn restore(&mut self, replied: Replied) -> Result<AssistantMessage, Failure> {
        if let Some(compacted) = &replied.compacted {
            let Some(messages) = compacted.applied_to(self.conversation.messages()) else {
                let why = "its history is not the one that was compacted".to_owned();
                return Err(self.call.run.mismatch(why).await.into());
            };
            self.conversation.replace_with_compacted(
                Arc::new(messages),
                compacted.input_at,
                compacted.lasting,
            );
        }
        if let Some(counted) = replied.counted
            && counted.messages == self.conversation.messages().len() + 1
        {
            self.conversation.set_count(counted.tokens);
        }
        self.narrowed = (!replied.withheld.is_empty()).then(|| {
            let all = self.call.template.tools().clone();
            Box::new(all.filter(|spec| !replied.withheld.contains(&spec.name)))
        });
        Ok(self.push(replied.message).1)
    }
}
