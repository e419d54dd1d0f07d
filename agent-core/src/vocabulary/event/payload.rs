//! The catalog of events: each kind's name, description and fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::details::{ModelErrorRecord, Outcome, RecoveryAction, ToolResults};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::media::outline;
use crate::vocabulary::message::{AssistantMessage, Message};
use crate::vocabulary::model::Purpose;
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::ToolFailureKind;
use crate::vocabulary::usage::Usage;

macro_rules! events {
    ($(#[doc = $doc:literal] $kind:ident = $name:literal { $($fields:tt)* })*) => {
        name_table! {
            /// The kinds of [`Event`](crate::Event).
            EventKind, "an event" { $(#[doc = $doc] $kind = $name,)* }
        }

        /// What an [`Event`](crate::Event) tells. Match it with `..`, since fields may be added.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "event", content = "payload")]
        #[non_exhaustive]
        pub enum Payload {
            $(#[doc = $doc] #[serde(rename = $name)] #[non_exhaustive] $kind { $($fields)* },)*
        }

        impl Payload {
            pub(crate) fn kind(&self) -> EventKind {
                match self {
                    $(Self::$kind { .. } => EventKind::$kind,)*
                }
            }
        }
    };
}

events! {
    /// A run began.
    AgentStart = "agent_start" {
        /// It is a durable run that goes on from what is stored.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        resumed: bool,
    }
    /// A run ended, in success, in failure or by being dropped, or a durable one left memory.
    AgentEnd = "agent_end" {
        /// How it ended.
        outcome: Outcome,
        /// The tokens that it spent, nested agents included.
        usage: Usage,
        /// The turns that it took, nested agents included.
        turns: u32,
    }
    /// A turn began: one model call, with the tool calls that it asks for.
    TurnStart = "turn_start" {
        /// The user text that this turn added to the history, after the `input` hooks.
        #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "outline")]
        input: Option<Content>,
        /// The system prompt, before the `model_request` hooks. It is given when it is first used
        /// in a run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompt: Option<Content>,
        /// The names of the tools that go with that prompt.
        #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
        tools: Arc<[Name]>,
        /// The messages from the inbox that follow that text, after the `input` hooks.
        #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "outline")]
        inbox: Vec<Content>,
        /// The messages that the run starts from, on its first turn, if the caller gave or edited
        /// them.
        #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "outline")]
        history: Option<Arc<Vec<Message>>>,
    }
    /// A turn ended.
    TurnEnd = "turn_end" {
        /// What the model is told of its calls, after the `tool_result` hooks.
        #[serde(default, skip_serializing_if = "<[_]>::is_empty", serialize_with = "outline")]
        results: ToolResults,
    }
    /// A model failed or stayed silent, and its fallback is asked.
    ModelSelect = "model_select" {
        /// The model that failed or stayed silent.
        from: Name,
        /// The model that takes over.
        to: Name,
        /// How the first one failed.
        error: ModelErrorRecord,
    }
    /// A streaming model sent more text, or the text so far is void.
    MessageUpdate = "message_update" {
        /// The new text. The `output` hooks have not seen it.
        #[serde(default)]
        delta: Content,
        /// The attempt failed: throw away the text of this turn so far.
        #[serde(default)]
        discard: bool,
    }
    /// A model's reply is whole.
    MessageEnd = "message_end" {
        /// The reply as it joins the history, after the `output` hooks.
        #[serde(default)]
        message: AssistantMessage,
        /// The model that gave it.
        model: Name,
        /// The tokens that it cost.
        usage: Usage,
        /// Why the model stopped, if the server gave a reason that this library does not know.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stop_reason: Option<Name>,
    }
    /// A tool began to run, having passed the `tool_call` hooks.
    ToolExecutionStart = "tool_execution_start" {
        /// The tool's name.
        tool: Name,
        /// The id of the call.
        #[serde(default)]
        call_id: Name,
        /// Which attempt at the call this is, from 1.
        #[serde(default)]
        attempt: u32,
        /// The arguments, with the hooks' patches.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        arguments: Arc<Value>,
    }
    /// A tool finished, failed or was abandoned.
    ToolExecutionEnd = "tool_execution_end" {
        /// The tool's name.
        tool: Name,
        /// The id of the call.
        call_id: Name,
        /// Which attempt at the call this was, from 1.
        attempt: u32,
        /// How it ended.
        outcome: Outcome,
        /// Its result, after the `tool_result` hooks.
        #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "outline")]
        content: Option<Content>,
    }
    /// An attempt at a tool call failed, and this is what is done about it.
    ToolRecovery = "tool_recovery" {
        /// The name that the model called.
        tool: Name,
        /// The id of the call.
        call_id: Name,
        /// Which attempt failed, from 1.
        attempt: u32,
        /// How it failed.
        failure: ToolFailureKind,
        /// The error's text. It is left out if a `tool_result` hook covers the tool, since it has
        /// not passed the hook.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        /// What happens next.
        action: RecoveryAction,
    }
    /// A model call failed or its answer cannot be used, and the model will be asked again.
    Retry = "retry" {
        /// Which attempt failed, from 1.
        attempt: u32,
        /// The wait before the next one, in milliseconds.
        delay_ms: u64,
        /// How the call failed; `None` if it was the answer that cannot be used.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ModelErrorRecord>,
        /// Why the answer did not parse, or why a validator refused it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parse_error: Option<String>,
    }
    /// The history overflowed the model's context, or was about to, and was shrunk.
    Compaction = "compaction" {
        /// Messages before.
        messages_before: usize,
        /// Messages after.
        messages_after: usize,
        /// Bytes of text before, with an allowance for media.
        bytes_before: usize,
        /// The same, after.
        bytes_after: usize,
        /// The overflow, as the server told of it, or in our own words if this is `ahead`.
        error: ModelErrorRecord,
        /// No request was refused: the history passed
        /// [`Compaction::above`](crate::Compaction::above).
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ahead: bool,
        /// What a model wrote in place of the turns that went.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        summary: Option<Content>,
    }
    /// A skill was chosen for the input.
    SkillChosen = "skill_chosen" {
        /// The skill's name.
        skill: Name,
    }
    /// The model loaded a piece of knowledge.
    KnowledgeUsed = "knowledge_used" {
        /// Its name.
        knowledge: Name,
    }
    /// A hook blocked something.
    PermissionDenied = "permission_denied" {
        /// What was blocked.
        at: HookKind,
        /// The hook's name.
        hook: Name,
        /// The tool, if it was a call or a result.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tool: Option<Name>,
        /// The hook's reason.
        #[serde(default)]
        reason: String,
    }
    /// A listener, a recovery handler or a fail-open hook failed, and the run went on.
    ListenerFailed = "listener_failed" {
        /// Its name.
        listener: Name,
        /// How it failed.
        message: String,
    }
    /// A run failed for good.
    Error = "error" {
        /// The error. In JSON its keys stand directly in the payload.
        #[serde(flatten)]
        error: ErrorRecord,
    }
    /// A subscriber fell behind, and its oldest events were shed.
    EventsLost = "events_lost" {
        /// How many, exactly.
        lost: u64,
    }
    /// A model call was billed. These add up to the run's usage, failed calls and summaries too.
    Usage = "usage" {
        /// The model that was called.
        model: Name,
        /// What it was called for.
        purpose: Purpose,
        /// The tokens that the call spent, and their cost if the model has a price.
        usage: Usage,
    }
    /// An extension has used up its restarts and stays down.
    ExtensionDown = "extension_down" {
        /// Its name.
        extension: Name,
        /// A sentence that names it and says how it last failed.
        message: String,
    }
    /// A tool that is running told of its progress.
    ToolExecutionUpdate = "tool_execution_update" {
        /// The tool's name.
        tool: Name,
        /// The id of the call.
        #[serde(default)]
        call_id: Name,
        /// Which attempt at the call this is, from 1.
        #[serde(default)]
        attempt: u32,
        /// What it said. It is left out if a `tool_result` hook covers the tool, since it has not
        /// passed the hook.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<Content>,
    }
    /// A model call has had to wait at a limiter.
    LimiterWait = "limiter_wait" {
        /// The model that was to be called.
        model: Name,
        /// How long it waited, in milliseconds, until its turn came or the run ended.
        waited_ms: u64,
    }
    /// More of a typed answer has streamed in, or what came so far is void.
    OutputUpdate = "output_update" {
        /// The JSON so far, closed into a valid value. A later one only adds to it. The `output`
        /// hooks have not seen it, and it may not parse as the output type yet.
        #[serde(default)]
        output: Arc<Value>,
        /// The attempt failed: throw away the output of this turn so far.
        #[serde(default)]
        discard: bool,
    }
    /// A streaming model sent more of its reasoning, or the reasoning so far is void.
    ReasoningUpdate = "reasoning_update" {
        /// The new text. No hook has seen it.
        #[serde(default)]
        delta: Content,
        /// The attempt failed: throw away the reasoning of this turn so far.
        #[serde(default)]
        discard: bool,
    }
    /// A tool call of a durable run waits for a person.
    ApprovalRequested = "approval_requested" {
        /// The approval's id, with which it is answered.
        id: Name,
        /// The key of the durable run.
        key: Name,
        /// The labels of the durable run.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        labels: BTreeMap<Name, Name>,
        /// The tool's name.
        tool: Name,
        /// The id of the call.
        call_id: Name,
        /// The arguments, with the hooks' patches.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        arguments: Arc<Value>,
        /// Why each hook asks.
        reasons: Vec<String>,
    }
}
