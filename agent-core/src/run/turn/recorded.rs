//! A turn of a durable run: its reply is recorded, or is taken from the log.

use std::sync::Arc;

use super::one::Turn;
use crate::run::answer::pass_output_hooks;
use crate::run::exit::Failure;
use crate::run::log::{Compacted, OpenTurn, Record, Replied, Scope};
use crate::run::model::Answered;
use crate::run::state::RunState;
use crate::run::step::{Path, Refusal};
use crate::vocabulary::content::Content;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::Reply;
use crate::vocabulary::text::Name;

/// How much of a turn an earlier worker finished.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replay {
    Nothing,
    Reply,
    All,
}

pub(super) struct Recording<'a> {
    scope: &'a Scope,
    path: Path,
    pub(super) replay: Replay,
    replied: Option<&'a Replied>,
    open: Option<OpenTurn<'a>>,
    compacted: Option<Compacted>,
}

impl<'a> Recording<'a> {
    pub(super) fn new(scope: &'a Scope, path: Path) -> Self {
        let has_result = |place| scope.get(path.call(place).outcome()).is_some();
        let (replay, replied) = match scope.get(path.outcome()) {
            Some(Record::Reply(replied)) if (0..replied.message.calls.len()).all(has_result) => {
                (Replay::All, Some(&**replied))
            }
            Some(Record::Reply(replied)) => (Replay::Reply, Some(&**replied)),
            _ => (Replay::Nothing, None),
        };
        Self {
            scope,
            path,
            replay,
            replied,
            open: None,
            compacted: None,
        }
    }

    pub(super) fn start(&mut self) {
        self.open = self.replied.is_none().then(|| self.scope.open_turn());
    }

    /// For the result of a tool that finishes.
    pub(super) async fn pass_output_hooks(
        &self,
        run: &RunState,
        given: Content,
    ) -> (Content, Result<(), Refusal>) {
        let path = format!("{}/answer", self.path.outcome());
        if let Some(Record::Answer(changed)) = self.scope.get(&path) {
            return (changed.clone().unwrap_or(given), Ok(()));
        }
        let (text, verdict) = pass_output_hooks(run, given.clone()).await;
        if verdict.is_ok() {
            self.scope
                .add(path, Record::Answer((text != given).then(|| text.clone())));
        }
        (text, verdict)
    }
}

impl Turn<'_> {
    pub(super) async fn ask_model_or_log(&mut self) -> Result<Reply, Failure> {
        if let Some(Recording {
            scope,
            replied: Some(replied),
            ..
        }) = self.recording.as_deref()
        {
            let (scope, replied) = (*scope, *replied);
            return Ok(self.replay_reply(scope, replied).await);
        }
        let before = self.conversation.messages().clone();
        let Answered {
            reply, narrowed, ..
        } = self.call.send_or_compact(self.conversation).await?;
        self.narrowed = narrowed;
        let input_at = self.conversation.input_at();
        let after = self.conversation.messages();
        if let Some(recording) = self
            .recording
            .as_mut()
            .filter(|_| !Arc::ptr_eq(&before, after))
        {
            recording.compacted = Some(Compacted::between(&before, after, input_at));
        }
        Ok(reply)
    }

    async fn replay_reply(&mut self, scope: &Scope, replied: &Replied) -> Reply {
        if let Some(compacted) = &replied.compacted {
            match compacted.applied_to(self.conversation.messages()) {
                Some(messages) => self
                    .conversation
                    .replace_with_compacted(Arc::new(messages), compacted.input_at),
                None => {
                    scope
                        .log
                        .misfit("its history is not the one that was compacted".into())
                        .await
                }
            }
        }
        if let Some(counted) = replied
            .counted
            .filter(|counted| counted.messages == self.conversation.messages().len() + 1)
        {
            self.conversation.set_count(counted.tokens);
        }
        let all = self.call.template.tools();
        self.narrowed = (!replied.withheld.is_empty()).then(|| {
            Box::new(
                all.clone()
                    .filter(|spec| !replied.withheld.contains(&spec.name)),
            )
        });
        replied.message.clone().into()
    }

    pub(super) fn record_reply(&mut self, reply_at: usize) {
        let counted = self.conversation.counted();
        let (Some(recording), Message::Assistant(message)) =
            (&mut self.recording, &self.conversation.messages()[reply_at])
        else {
            return;
        };
        let mut withheld: Vec<Name> = Vec::new();
        if !message.calls.is_empty() {
            let offered = Self::offered(&self.call, &self.narrowed);
            let called = message.calls.iter().map(|call| &call.tool);
            let names = self.call.template.tool_names().iter().chain(called);
            withheld.extend(names.filter(|name| offered.find(name).is_none()).cloned());
        }
        let replied = Replied {
            message: message.clone(),
            withheld,
            compacted: recording.compacted.take(),
            counted,
        };
        recording.open = None;
        recording
            .scope
            .add(recording.path.outcome(), Record::Reply(Box::new(replied)));
    }
}
