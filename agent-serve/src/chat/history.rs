//! A chat's messages for a page that loads. An assistant's message is put together from the chunks
//! that a stream would have carried, as the client does it.

use agent_core::{Content, Name, Value};
use serde::Serialize;

use super::chunk::{Chunk, Metadata};

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Message {
    User {
        id: String,
        parts: Vec<Part>,
    },
    Assistant {
        id: String,
        metadata: Metadata,
        parts: Vec<Part>,
    },
}

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Part {
    StepStart,
    Text {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        state: Option<&'static str>,
    },
    Reasoning {
        id: String,
        text: String,
        state: &'static str,
    },
    File {
        media_type: String,
        url: String,
    },
    DataAnswer {
        data: Value,
    },
    #[serde(untagged)]
    Tool(ToolPart),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolPart {
    /// It is `tool-` and the tool's name.
    r#type: String,
    tool_call_id: String,
    input: Value,
    provider_executed: bool,
    #[serde(flatten)]
    state: ToolState,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Approval>,
}

#[derive(Serialize)]
#[serde(
    tag = "state",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
enum ToolState {
    InputAvailable,
    ApprovalRequested,
    ApprovalResponded,
    OutputAvailable { output: Value },
    OutputError { error_text: &'static str },
    OutputDenied,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Approval {
    id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_reason: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_automatic: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

/// Only whole replies are read here, so each text is complete.
const DONE: &str = "done";

impl Message {
    /// The files come first, as the SDK's `sendMessage` has them.
    pub(super) fn user(id: String, content: &Content) -> Self {
        let files = content.media().iter().filter_map(|media| {
            let media_type = media.media_type().to_owned();
            let url = format!("data:{media_type};base64,{}", media.base64()?);
            Some(Part::File { media_type, url })
        });
        let text = Some(content.text().to_owned()).filter(|text| !text.is_empty());
        let text = text.map(|text| Part::Text { text, state: None });
        let parts = files.chain(text).collect();
        Self::User { id, parts }
    }

    pub(super) fn assistant(id: String, chunks: impl IntoIterator<Item = Chunk>) -> Self {
        let (mut parts, mut metadata) = (Parts::default(), Metadata::default());
        for chunk in chunks {
            match chunk {
                Chunk::MessageMetadata { message_metadata } => metadata = message_metadata,
                chunk => parts.apply(chunk),
            }
        }
        Self::Assistant {
            id,
            metadata,
            parts: parts.all,
        }
    }
}

#[derive(Default)]
struct Parts {
    all: Vec<Part>,
    /// The place of the first part after the last `StepStart`.
    step: usize,
}

impl Parts {
    fn apply(&mut self, chunk: Chunk) {
        match chunk {
            Chunk::StartStep => {
                self.all.push(Part::StepStart);
                self.step = self.all.len();
            }
            Chunk::ResetStep => self.all.truncate(self.step),
            Chunk::TextDelta { delta: text, .. } => {
                self.all.push(Part::Text {
                    text,
                    state: Some(DONE),
                });
            }
            Chunk::ReasoningDelta { id, delta: text } => {
                self.all.push(Part::Reasoning {
                    id,
                    text,
                    state: DONE,
                });
            }
            Chunk::DataAnswer { data } => self.all.push(Part::DataAnswer { data }),
            Chunk::ToolInputAvailable {
                tool_call_id,
                tool_name,
                input,
                provider_executed,
            } => match self.find(self.step, |part| part.tool_call_id == tool_call_id) {
                Some(part) => (part.input, part.state) = (input, ToolState::InputAvailable),
                None => self.all.push(Part::Tool(ToolPart {
                    r#type: format!("tool-{tool_name}"),
                    tool_call_id,
                    input,
                    provider_executed,
                    state: ToolState::InputAvailable,
                    approval: None,
                })),
            },
            Chunk::ToolApprovalRequest {
                approval_id: id,
                tool_call_id,
                reason,
                is_automatic,
            } => {
                if let Some(part) = self.set_state(&tool_call_id, ToolState::ApprovalRequested) {
                    part.approval = Some(Approval {
                        id,
                        request_reason: reason,
                        is_automatic,
                        approved: None,
                        reason: None,
                    });
                }
            }
            Chunk::ToolApprovalResponse {
                approval_id,
                approved,
                reason,
            } => {
                let asks = |part: &ToolPart| {
                    part.approval
                        .as_ref()
                        .is_some_and(|it| it.id == approval_id)
                };
                if let Some(ToolPart {
                    state,
                    approval: Some(approval),
                    ..
                }) = self.find(0, asks)
                {
                    *state = ToolState::ApprovalResponded;
                    (approval.approved, approval.reason) = (Some(approved), reason);
                }
            }
            Chunk::ToolOutputAvailable {
                tool_call_id,
                output,
            } => {
                self.set_state(&tool_call_id, ToolState::OutputAvailable { output });
            }
            Chunk::ToolOutputError {
                tool_call_id,
                error_text,
            } => {
                self.set_state(&tool_call_id, ToolState::OutputError { error_text });
            }
            Chunk::ToolOutputDenied { tool_call_id } => {
                self.set_state(&tool_call_id, ToolState::OutputDenied);
            }
            _ => {}
        }
    }

    fn set_state(&mut self, call_id: &str, state: ToolState) -> Option<&mut ToolPart> {
        let part = self.find(0, |part| part.tool_call_id == call_id)?;
        part.state = state;
        Some(part)
    }

    /// Gives the last such call among the parts from `first` on.
    fn find(
        &mut self,
        first: usize,
        is_wanted: impl Fn(&ToolPart) -> bool,
    ) -> Option<&mut ToolPart> {
        self.all[first..]
            .iter_mut()
            .rev()
            .find_map(|part| match part {
                Part::Tool(part) if is_wanted(part) => Some(part),
                _ => None,
            })
    }
}
