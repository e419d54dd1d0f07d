//! The result of a run that has ended, with its usage and its messages.

use std::sync::Arc;

use crate::run::history::Transcript;
use crate::run::ledger::Ledger;
use crate::run::meter::Spent;
use crate::vocabulary::error::{AgentError, Suppressed};
use crate::vocabulary::message::Message;
use crate::vocabulary::tool::UnknownCall;
use crate::vocabulary::usage::Usage;

/// A run's result, with what it spent and said.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report<Out> {
    /// What awaiting the run would have given.
    pub result: Result<Out, AgentError>,
    /// The tokens spent and their cost, nested agents included.
    pub usage: Usage,
    /// The turns taken, nested agents included.
    pub turns: u32,
    /// The history as the run left it.
    pub messages: Vec<Message>,
    /// What this run added, from its input on, to store after the earlier messages. Compaction
    /// cuts nothing from these and adds no summary. It is empty if the model never replied.
    pub new_messages: Vec<Message>,
    /// The failures that did not end the run, such as a broken listener's. On an error they are
    /// its `suppressed()`.
    pub suppressed: Vec<Suppressed>,
    /// The calls that may or may not have had their effect, nested agents included. A run can
    /// succeed with such a call if a handler has told the model of it.
    pub unknown_calls: Vec<UnknownCall>,
}

pub(crate) struct Ended<Out> {
    pub(super) result: Result<Out, AgentError>,
    pub(super) transcript: Transcript,
    /// This list is empty if the run failed, because the error then holds the suppressed failures.
    pub(super) suppressed: Vec<Suppressed>,
    pub(super) spent: Spent,
    pub(super) ledger: Arc<Ledger>,
}

impl<Out> Ended<Out> {
    pub(crate) fn take_transcript(&mut self) -> Transcript {
        std::mem::take(&mut self.transcript)
    }

    pub(crate) fn into_result(self) -> Result<Out, AgentError> {
        self.result
    }

    pub(crate) fn into_report(self) -> Report<Out> {
        let (messages, new_messages) = self.transcript.into_messages();
        let (suppressed, unknown_calls) = match &self.result {
            Ok(_) => (self.suppressed, self.ledger.unknown_calls()),
            Err(error) => (error.suppressed().to_vec(), error.unknown_calls().to_vec()),
        };
        Report {
            suppressed,
            unknown_calls,
            messages,
            new_messages,
            result: self.result,
            usage: self.spent.usage,
            turns: self.spent.turns,
        }
    }
}
