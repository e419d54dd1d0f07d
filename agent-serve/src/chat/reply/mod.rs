//! Turns a run's updates into the chunks of the assistant's message. All that a visitor sees of a run
//! passes through here, live or when a page loads, and the same steps always make the same message.

mod call;
mod calls;
mod step;

use std::collections::HashSet;
use std::sync::Arc;

use agent_core::{ErrorRecord, Name, Stage, Update, UpdateKind, Value};
pub(super) use calls::Answerer;
use calls::Calls;
use step::Step;

use super::chunk::{Chunk, FinishReason, Metadata, State};

/// What visitors may see and do.
#[derive(Default)]
pub(super) struct Disclosure {
    pub(super) shown: HashSet<Name>,
    pub(super) approvable: HashSet<Name>,
    pub(super) shows_reasoning: bool,
    /// The agent's output is a `String`. Any other is JSON in the model's reply, and is no text to read.
    pub(super) answers_in_text: bool,
}

pub(super) struct Reply {
    disclosure: Arc<Disclosure>,
    step: Step,
    calls: Calls,
    metadata: Metadata,
}

impl Reply {
    pub(super) fn new(disclosure: Arc<Disclosure>) -> Self {
        Self {
            step: Step::default(),
            calls: Calls::new(disclosure.clone()),
            metadata: Metadata::default(),
            disclosure,
        }
    }

    /// How many steps it has read. Streamed text and the run's end are no steps.
    pub(super) fn steps(&self) -> usize {
        self.metadata.steps
    }

    pub(super) fn has_ended(&self) -> bool {
        self.metadata.state != State::Unfinished
    }

    /// Gives `None` if the run has asked for no such approval.
    pub(super) fn answerer_of(&self, approval: &str) -> Option<Answerer> {
        self.calls.answerer_of(approval)
    }

    /// The approvals that the visitor is to answer.
    pub(super) fn questions(&self) -> impl Iterator<Item = &Name> {
        self.calls.questions()
    }

    /// Whether the stream should end for now, so that the client can send the visitor's answer.
    /// Those in `answered` have been sent, although no update says so yet.
    pub(super) fn waits_for_visitor(&self, answered: &[Name]) -> bool {
        self.calls.wait_for_visitor(self.step.number(), answered)
    }

    pub(super) fn read(&mut self, update: &Update) -> Vec<Chunk> {
        // The members of a composed agent write for each other, so only its answer is shown.
        let is_own = update.parent_run_id().is_none();
        let Self {
            disclosure,
            step,
            calls,
            ..
        } = self;
        let out = &mut Vec::new();
        match update.kind() {
            UpdateKind::Text { text, .. } if is_own && disclosure.answers_in_text => {
                step.stream_text(text, out);
            }
            UpdateKind::Reasoning { text, .. } if is_own && disclosure.shows_reasoning => {
                step.stream_reasoning(text, out);
            }
            UpdateKind::Text { .. } | UpdateKind::Reasoning { .. } => {}
            UpdateKind::Reset { .. } => step.void_draft(out),
            UpdateKind::Progress { call_id, text, .. } => {
                out.extend(calls.progress(update, call_id, text.as_deref()));
            }
            UpdateKind::Done { output, .. } => self.succeed(output, out),
            UpdateKind::Failed { error, .. } => self.fail(error, out),
            _ => self.read_step(update, is_own, out),
        }
        std::mem::take(out)
    }

    fn read_step(&mut self, update: &Update, is_own: bool, out: &mut Vec<Chunk>) {
        let disclosure = &self.disclosure;
        match update.kind() {
            UpdateKind::Reply {
                text,
                reasoning,
                is_answer,
                ..
            } if is_own => {
                let shows_text = disclosure.answers_in_text || !is_answer;
                let text = if shows_text { text } else { "" };
                let reasoning = if disclosure.shows_reasoning {
                    reasoning
                } else {
                    ""
                };
                self.step.reply(reasoning, text, *is_answer, out);
            }
            UpdateKind::AnswerRefused { .. } if is_own => {
                self.step.void_answer(out);
                self.calls.read(update, &mut self.step, out);
            }
            // A message from `send` is written for the model. The answer before it stands.
            UpdateKind::Message { .. } => self.step.keep_answer(),
            _ => self.calls.read(update, &mut self.step, out),
        }
        self.metadata.steps += 1;
        if !out.is_empty() {
            out.push(self.metadata_chunk());
        }
    }

    fn succeed(&mut self, output: &Value, out: &mut Vec<Chunk>) {
        self.calls.close_all(out);
        match output.as_str().filter(|_| self.disclosure.answers_in_text) {
            Some(text) => self.step.end_with_answer(text, out),
            None => {
                self.step.end_with_answer("", out);
                out.push(Chunk::DataAnswer {
                    data: output.clone(),
                });
            }
        }
        self.metadata.state = State::Done;
        let finish_reason = FinishReason::Stop;
        out.extend([
            Chunk::FinishStep,
            self.metadata_chunk(),
            Chunk::Finish { finish_reason },
        ]);
    }

    /// The client takes an `abort` chunk for a success, so a cancelled run ends with an error too.
    fn fail(&mut self, error: &ErrorRecord, out: &mut Vec<Chunk>) {
        self.calls.close_all(out);
        self.step.begin(out);
        let (state, words) = match error.stage {
            Stage::Cancelled => (State::Cancelled, "The reply was stopped"),
            _ => (State::Failed, "The reply failed"),
        };
        (self.metadata.state, self.metadata.error_id) = (state, Some(error.id.clone()));
        let error_text = format!("{words} (error {}).", error.id);
        out.extend([self.metadata_chunk(), Chunk::Error { error_text }]);
    }

    fn metadata_chunk(&self) -> Chunk {
        let message_metadata = self.metadata.clone();
        Chunk::MessageMetadata { message_metadata }
    }
}
