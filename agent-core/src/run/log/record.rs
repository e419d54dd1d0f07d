//! What a durable run writes down. These are a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::history::Counted;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::message::{AssistantMessage, Message};
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::ToolFailureKind;
use crate::vocabulary::usage::Usage;

/// One is found by its step's path, and a later one takes the place of an earlier.
///
/// A `retries` is how often the run had been retried by then. A failure from before the latest
/// retry no longer counts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// A run began: an agent that is made of several, or not.
    Opened {
        is_pipeline: bool,
    },
    Spent(Tally),
    /// The input passed its hooks, with what they changed it to.
    Input(Option<Content>),
    Route(Name),
    /// A message from the inbox, as it joined the history before this turn. `None` if it was
    /// blocked.
    Letter {
        turn: u32,
        content: Option<Content>,
    },
    Reply(Box<Replied>),
    /// A person is asked. The store keeps the approval itself.
    Asked,
    /// A tool is about to run, with its arguments if they are not the model's.
    Started(Option<Arc<Value>>),
    /// An attempt failed and another follows, with the arguments that a handler gave.
    Again(Option<Value>),
    GaveUp {
        retries: u32,
        kind: ToolFailureKind,
        text: Content,
        message: String,
    },
    /// A retry of the run has set that aside, and the attempt starts again.
    Reopened,
    Result(Content),
    ErrorResult(Content),
    /// A result that listeners are yet to be told of.
    Untold(Content),
    /// The listeners have finished.
    Told,
    /// A finishing result passed the `output` hooks, with what they changed it to.
    Answer(Option<Content>),
    /// The validators passed an answer, or gave this reason.
    Checked(Option<String>),
    SkillStarted {
        retries: u32,
    },
    /// The JSON of a skill's output.
    SkillOutput(String),
    Succeeded,
    Failed {
        retries: u32,
        error: Box<StoredError>,
        was_interrupted: bool,
    },
}

/// What a run has spent, with the runs nested in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub(crate) usage: Usage,
    pub(crate) turns: u32,
    pub(crate) own_turns: u32,
    pub(crate) tool_calls: usize,
    /// While a worker was at it.
    pub(crate) millis: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Replied {
    pub(crate) message: AssistantMessage,
    /// Tools that were not on offer, which a later deploy or hook must not let run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) withheld: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) compacted: Option<Compacted>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) counted: Option<Counted>,
}

/// A smaller history, in terms of the one before it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Compacted {
    parts: Vec<Part>,
    pub(crate) input_at: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Part {
    Kept(usize),
    New(Message),
}

impl Compacted {
    pub(crate) fn between(before: &[Message], after: &[Message], input_at: usize) -> Self {
        let mut searched = 0;
        let mut part =
            |message: &Message| match before[searched..].iter().position(|old| old == message) {
                Some(offset) => {
                    searched += offset + 1;
                    Part::Kept(searched - 1)
                }
                None => Part::New(message.clone()),
            };
        Self {
            parts: after.iter().map(&mut part).collect(),
            input_at,
        }
    }

    /// `None` if it was not made from this history.
    pub(crate) fn applied_to(&self, before: &[Message]) -> Option<Vec<Message>> {
        let message = |part: &Part| match part {
            Part::Kept(place) => before.get(*place).cloned(),
            Part::New(message) => Some(message.clone()),
        };
        let after: Vec<Message> = self.parts.iter().map(message).collect::<Option<_>>()?;
        (self.input_at < after.len()).then_some(after)
    }
}
