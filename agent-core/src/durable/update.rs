//! What a follower of a durable run is told.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;

use super::store::filter::Cursor;
use super::store::head::Head;
use super::store::intervention::InterventionKind;
use super::store::unsettled::SettlementKind;
use crate::vocabulary::approval::{AnswerKind, Millis, system_time};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::text::Name;

/// One thing that has happened in a durable run. It holds only what has passed the hooks.
///
/// It serializes as one object, such as
/// `{"type": "text", "text": "Hel", "cursor": "…", "agent": "desk", "run_id": "…", "at": 1767…}`,
/// where `at` is in milliseconds since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Update {
    #[serde(flatten)]
    pub(super) kind: UpdateKind,
    pub(super) cursor: Cursor,
    #[serde(flatten)]
    pub(super) source: Source,
    pub(super) at: Millis,
}

/// The run that an update comes from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Source {
    pub(super) agent: Name,
    pub(super) run_id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) parent_run_id: Option<Name>,
    /// The innermost tool call that the run is nested in, as the id of the calling run and that of
    /// the call.
    #[serde(skip)]
    pub(super) outer_call: Option<(Name, Name)>,
}

impl Source {
    pub(super) fn of(head: &Head) -> Self {
        Self {
            agent: head.agent.clone(),
            run_id: head.run_id.clone(),
            parent_run_id: None,
            outer_call: None,
        }
    }
}

impl Update {
    pub(super) fn new(source: Source, at: Millis, kind: UpdateKind) -> Self {
        Self {
            kind,
            cursor: Cursor::default(),
            source,
            at,
        }
    }

    /// What has happened.
    pub fn kind(&self) -> &UpdateKind {
        &self.kind
    }

    /// The cursor to give to [`after`](crate::Updates::after), in any process, to go on after this
    /// update.
    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// The name of the nested agent that the update comes from, or else that of the durable agent.
    pub fn agent(&self) -> &str {
        &self.source.agent
    }

    /// The id of that agent's run.
    pub fn run_id(&self) -> &str {
        &self.source.run_id
    }

    /// The id of the run around that one, if it is nested.
    pub fn parent_run_id(&self) -> Option<&str> {
        self.source.parent_run_id.as_deref()
    }

    /// The innermost tool call that the update's run is nested in, as the id of the calling run and
    /// that of the call.
    pub fn outer_call(&self) -> Option<(&str, &str)> {
        let (run_id, call_id) = self.source.outer_call.as_ref()?;
        Some((run_id, call_id))
    }

    /// When it was stored. For streamed text and progress, it is when this process read them.
    pub fn at(&self) -> SystemTime {
        system_time(self.at)
    }
}

/// What an [`Update`] tells. Match it with `..`, since fields may be added.
///
/// `Text`, `Reasoning`, `Reset` and `Progress` are not kept, and a follower may miss them. The others
/// are steps, and each arrives once and in order. An agent inside a tool gives its calls, but no text
/// or reply.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum UpdateKind {
    /// More of the reply that a model is streaming.
    #[non_exhaustive]
    Text {
        /// What follows the text so far.
        text: String,
    },
    /// More of the model's reasoning, if the run [keeps that](crate::Submission::keep_reasoning).
    #[non_exhaustive]
    Reasoning {
        /// What follows the reasoning so far.
        text: String,
    },
    /// The streamed text and reasoning that no reply has replaced are void, since their attempt failed
    /// or was cut off.
    #[non_exhaustive]
    Reset {},
    /// A model's reply is whole.
    #[non_exhaustive]
    Reply {
        /// The turn, counted from 1 across the session.
        turn: u32,
        /// All its text, which takes the place of what was streamed. It is empty if the model only
        /// calls tools, or if an `output` hook holds back what it has not seen.
        text: String,
        /// All the reasoning that the model streamed for it, if the run
        /// [keeps that](crate::Submission::keep_reasoning).
        #[serde(skip_serializing_if = "String::is_empty")]
        reasoning: String,
        /// The model offers the text as its answer. If that does not parse or a validator refuses it,
        /// another reply follows.
        is_answer: bool,
    },
    /// A message that was [sent](crate::Durable::send) to the run has joined its history.
    #[non_exhaustive]
    Message {
        /// The message, as the `input` hooks left it.
        content: Content,
    },
    /// The model has called a tool, and the `tool_call` hooks have checked the call.
    #[non_exhaustive]
    Call {
        /// The call's id within its run.
        call_id: Name,
        /// The tool's name.
        tool: Name,
        /// The arguments as the `tool_call` hooks left them, without the values that the hooks
        /// added.
        arguments: Value,
    },
    /// A running tool has told of its progress.
    #[non_exhaustive]
    Progress {
        /// The call's id.
        call_id: Name,
        /// The tool's name.
        tool: Name,
        /// The tool's latest progress message. It is left out if a `tool_result` hook covers the
        /// tool.
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
    /// A call has ended. One that ends its run has no result.
    // A public variant named `Result` would make rustc spell out `std::result::Result` in users' errors.
    #[serde(rename = "result")]
    #[non_exhaustive]
    CallResult {
        /// The call's id.
        call_id: Name,
        /// The tool's name.
        tool: Name,
        /// The tool's result as the hooks left it, or what the model is told of a failure.
        content: Content,
        /// The tool is a finishing one, so this is offered as the run's answer.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_answer: bool,
        /// The call failed or was refused.
        is_error: bool,
        /// The call's arguments, if they have changed since an update last gave them, as when a person
        /// has approved a smaller amount.
        #[serde(skip_serializing_if = "Option::is_none")]
        changed_arguments: Option<Value>,
    },
    /// A validator has refused the answer that the run has just offered, in a reply or in a result.
    #[non_exhaustive]
    AnswerRefused {},
    /// A call waits for a person.
    #[non_exhaustive]
    Approval {
        /// The id to answer it with.
        id: Name,
        /// The call's id.
        call_id: Name,
        /// The tool's name.
        tool: Name,
        /// Why a person is asked.
        reasons: Vec<String>,
        /// As [`Approval::may_repeat_effect`](crate::Approval::may_repeat_effect).
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        may_repeat_effect: bool,
        /// The call's arguments, if they have changed since an update last gave them.
        #[serde(skip_serializing_if = "Option::is_none")]
        changed_arguments: Option<Value>,
    },
    /// An approval has been closed.
    #[non_exhaustive]
    Answered {
        /// The approval's id.
        id: Name,
        /// The call's id.
        call_id: Name,
        /// How it was closed.
        answer: AnswerKind,
        /// Who answered, if anybody did.
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Name>,
    },
    /// A person has [settled](crate::Store::settle) a call.
    #[non_exhaustive]
    Settled {
        /// The call's idempotency key.
        idempotency_key: String,
        /// The tool's name.
        tool: Name,
        /// What the person found.
        settlement: SettlementKind,
        /// Who that was.
        by: Name,
    },
    /// A person has [intervened](crate::Store::intervene).
    #[non_exhaustive]
    Intervened {
        /// What the person did.
        action: InterventionKind,
        /// Who that was.
        by: Name,
    },
    /// The run had failed, and has been reopened.
    #[non_exhaustive]
    Retried {
        /// What it had failed with.
        error: Box<ErrorRecord>,
    },
    /// The run has given its answer. Nothing follows.
    #[non_exhaustive]
    Done {
        /// The answer, as JSON.
        output: Value,
    },
    /// The run has failed. Nothing follows, unless somebody reopens it.
    #[non_exhaustive]
    Failed {
        /// The error. Its message is meant for operators, and not for end users.
        error: Box<ErrorRecord>,
    },
}
