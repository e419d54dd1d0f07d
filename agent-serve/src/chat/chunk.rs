//! The frames of a UI message stream, as the AI SDK's client reads them.

use agent_core::{Name, Value};
use serde::Serialize;

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Chunk {
    Start {
        message_id: String,
        message_metadata: Metadata,
    },
    StartStep,
    FinishStep,
    /// Takes away the parts since the last `StartStep`.
    ResetStep,
    TextStart {
        id: String,
    },
    TextDelta {
        id: String,
        delta: String,
    },
    TextEnd {
        id: String,
    },
    ReasoningStart {
        id: String,
    },
    ReasoningDelta {
        id: String,
        delta: String,
    },
    ReasoningEnd {
        id: String,
    },
    ToolInputAvailable {
        tool_call_id: String,
        tool_name: Name,
        input: Value,
        /// It is always true, which keeps the client from running a tool of its own by that name.
        provider_executed: bool,
    },
    ToolApprovalRequest {
        approval_id: Name,
        tool_call_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// The SDK's word for an approval that the visitor does not answer.
        is_automatic: bool,
    },
    ToolApprovalResponse {
        approval_id: Name,
        approved: bool,
        /// It is given where nobody has answered.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'static str>,
    },
    ToolOutputAvailable {
        tool_call_id: String,
        output: Value,
    },
    ToolOutputError {
        tool_call_id: String,
        error_text: &'static str,
    },
    ToolOutputDenied {
        tool_call_id: String,
    },
    DataProgress {
        data: Progress,
        /// It is always true, which keeps the progress out of the message.
        transient: bool,
    },
    /// The answer of an agent whose output is not text.
    DataAnswer {
        data: Value,
    },
    MessageMetadata {
        message_metadata: Metadata,
    },
    Error {
        error_text: String,
    },
    Finish {
        finish_reason: FinishReason,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Progress {
    pub(super) tool_call_id: String,
    pub(super) text: String,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FinishReason {
    Stop,
    /// The visitor is to answer an approval.
    ToolCalls,
}

/// What an assistant's message carries beside its parts.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) state: State,
    /// How many of the run's steps the message shows. The client sends it back with an approval's
    /// answer, and the stream goes on from there.
    pub(super) steps: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error_id: Option<Name>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    #[default]
    Unfinished,
    Done,
    Failed,
    Cancelled,
}
