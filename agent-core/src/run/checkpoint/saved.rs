//! What steps save. These types are part of a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::history::{Counted, Lasting};
use crate::run::tools::CallState;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::message::{AssistantMessage, Message};
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{MadeCall, ToolFailureKind};
use crate::vocabulary::usage::Usage;

pub(crate) trait Savable: Clone {
    fn into_saved(self) -> Saved;
    fn from_saved(saved: Saved) -> Option<Self>;
}

macro_rules! saved {
    ($($variant:ident($type:ty),)*) => {
        #[derive(Clone, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum Saved {
            $($variant(Box<$type>),)*
        }

        $(impl Savable for $type {
            fn into_saved(self) -> Saved {
                Saved::$variant(Box::new(self))
            }

            fn from_saved(saved: Saved) -> Option<Self> {
                match saved {
                    Saved::$variant(value) => Some(*value),
                    _ => None,
                }
            }
        })*
    };
}

saved! {
    Patched(Patched),
    Route(Route),
    Reply(Replied),
    Call(CallProgress),
    Checked(Checked),
    Skill(SkillProgress),
    Heard(Heard),
    Forgiven(Forgiven),
    Spent(Tally),
    End(End),
}

/// What hooks made of an input or an answer. It is `None` if they changed nothing.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Patched(pub(crate) Option<Content>);

impl Patched {
    pub(crate) fn between(before: &Content, after: Content) -> Self {
        Self((after != *before).then_some(after))
    }

    pub(crate) fn applied_to(self, before: Content) -> Content {
        self.0.unwrap_or(before)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) skill: Name,
    /// The turn in which a model chose the skill, if one did.
    pub(crate) turn: Option<u32>,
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
    /// The reply's text must be kept from the user, because an `output` hook has not seen it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_held: bool,
}

/// All that has happened to one tool call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CallProgress {
    pub(crate) state: CallState,
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub(crate) attempt: u32,
    /// The attempts before the latest retry of the run, which count against no limit.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) forgiven: u32,
    /// How many of the attempts a handler has asked for with `Recovery::retry` or
    /// `Recovery::repeat`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) retries: u32,
    /// The arguments that a handler or a person gave in place of the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repaired: Option<Arc<Value>>,
    /// The arguments of the latest attempt, if they are not the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) changed: Option<Arc<Value>>,
    /// The call's entry in the ledger. It is `None` for a repeatable tool, and until the body first
    /// starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) made: Option<MadeCall>,
    /// How the latest attempt failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<ToolFailureKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ending: Option<Ending>,
    /// What a person has found out about an unknown outcome, until it has become the ending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) finding: Option<Finding>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    Done(Content),
    NotDone(String),
}

fn first() -> u32 {
    1
}

fn is_first(attempt: &u32) -> bool {
    *attempt == first()
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl CallProgress {
    pub(crate) const NEW: Self = Self {
        state: CallState::New,
        attempt: 1,
        forgiven: 0,
        retries: 0,
        repaired: None,
        changed: None,
        made: None,
        failure: None,
        ending: None,
        finding: None,
    };
}

/// How a call ended, with what the history has for it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Result {
        content: Content,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_listeners: bool,
        /// The tool is a finishing one.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_answer: bool,
    },
    Error {
        content: Content,
    },
    /// The call ended the run, with this message.
    Fatal {
        content: Content,
        message: String,
    },
}

/// The reason for which a validator refused an answer. It is `None` if all passed it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Checked(pub(crate) Option<String>);

/// How far a `#[recorded]` skill has come.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SkillProgress {
    /// The skill's entry in the ledger. It is `None` if the skill is also `#[repeatable]`.
    pub(crate) made: Option<MadeCall>,
    /// The JSON of its output.
    pub(crate) output: Option<String>,
}

/// A mark that the run was retried after this turn's answer could not be used, so its count of
/// repairs starts again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Forgiven;

/// A mark that the listeners of a result or of an error have finished, so a resumed run does not
/// call them again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Heard;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum End {
    Succeeded,
    Failed(Box<StoredError>),
    /// The code that had started the run gave it up.
    Dropped,
}

/// What a run has spent, with the runs nested in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub(crate) usage: Usage,
    pub(crate) turns: u32,
    pub(crate) own_turns: u32,
    pub(crate) tool_calls: usize,
    /// The time for which workers have run it, without the waits for a person.
    pub(crate) millis: u64,
}

/// A compacted history, stored as indexes into the history before it and the messages that are new.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Compacted {
    parts: Vec<Part>,
    pub(crate) input_at: usize,
    #[serde(default, skip_serializing_if = "Lasting::is_for_good")]
    pub(crate) lasting: Lasting,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Part {
    Kept(usize),
    New(Message),
}

impl Compacted {
    pub(crate) fn between(
        before: &[Message],
        after: &[Message],
        input_at: usize,
        lasting: Lasting,
    ) -> Self {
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
            lasting,
        }
    }

    /// Rebuilds the compacted history from `before`. Gives `None` if its indexes do not fit, which
    /// shows that it was made from another history.
    pub(crate) fn applied_to(&self, before: &[Message]) -> Option<Vec<Message>> {
        let message = |part: &Part| match part {
            Part::Kept(place) => before.get(*place).cloned(),
            Part::New(message) => Some(message.clone()),
        };
        let after: Vec<Message> = self.parts.iter().map(message).collect::<Option<_>>()?;
        (self.input_at < after.len()).then_some(after)
    }
}
