//! One tool call as a part of the assistant's message.

use agent_core::{AnswerKind, Content, Name, Value, json};

use super::step::Step;
use crate::chat::chunk::Chunk;

pub(super) const FAILED: &str = "The call failed.";
/// The call may have had its effect, so the visitor is not told that it failed.
pub(super) const NO_RESULT: &str = "The call has no result.";
const CHANGED: &str = "The call was changed.";

/// The ids of a run and of one of its calls.
pub(super) type CallKey = (Name, Name);

pub(super) struct Call {
    /// The client's id for it. The model's is not used, since it is unique only within one run.
    pub(super) id: String,
    pub(super) tool: Name,
    /// The call whose tool has started this one's run.
    pub(super) outer: Option<CallKey>,
    /// The number of the step that has its part.
    pub(super) step: usize,
    /// They are kept only for a tool that the visitor may be asked to approve.
    pub(super) arguments: Option<Value>,
    /// The visitor sees the arguments.
    pub(super) is_disclosed: bool,
    /// The approval that it waits for.
    pub(super) approval: Option<Name>,
    pub(super) is_refused: bool,
}

impl Call {
    pub(super) fn input(&self, arguments: &Value) -> Chunk {
        Chunk::ToolInputAvailable {
            tool_call_id: self.id.clone(),
            tool_name: self.tool.clone(),
            input: if self.is_disclosed {
                arguments.clone()
            } else {
                json!({})
            },
            provider_executed: true,
        }
    }

    pub(super) fn change(&mut self, arguments: &Value, step: &mut Step, out: &mut Vec<Chunk>) {
        if let Some(kept) = &mut self.arguments {
            kept.clone_from(arguments);
        }
        if self.is_disclosed {
            self.show_again(arguments, step, out);
        }
    }

    /// Shows the arguments in the last step, where the client looks for the visitor's answer.
    pub(super) fn disclose(&mut self, step: &mut Step, out: &mut Vec<Chunk>) {
        let was_disclosed = std::mem::replace(&mut self.is_disclosed, true);
        let is_in_place = was_disclosed && self.step == step.number();
        if let Some(arguments) = self.arguments.clone().filter(|_| !is_in_place) {
            self.show_again(&arguments, step, out);
        }
    }

    /// The protocol changes a part's input only in the last step. So an earlier part is ended, and a new
    /// one takes its place.
    fn show_again(&mut self, arguments: &Value, step: &mut Step, out: &mut Vec<Chunk>) {
        if self.step != step.number() {
            out.push(self.without_result(CHANGED));
            step.admit_call(false, out);
            (self.id, self.step) = (format!("{}+", self.id), step.number());
        }
        out.push(self.input(arguments));
    }

    /// The client knows only a call's latest approval, and fails on an answer to any other.
    pub(super) fn answer(&mut self, id: &Name, answer: AnswerKind) -> Option<Chunk> {
        let approval_id = self.approval.take_if(|latest| latest == id)?;
        let (approved, reason) = match answer {
            AnswerKind::Approved | AnswerKind::ApprovedWith | AnswerKind::Answered => (true, None),
            AnswerKind::Denied => (false, None),
            AnswerKind::Expired => (false, Some("Nobody has answered in time.")),
            _ => (false, Some("The question was withdrawn.")),
        };
        self.is_refused = !approved;
        Some(Chunk::ToolApprovalResponse {
            approval_id,
            approved,
            reason,
        })
    }

    /// A tool's struct or list has reached the model as JSON, and is that again for the client.
    pub(super) fn result(&self, shown: Option<&Content>) -> Chunk {
        let output = shown.map_or(Value::Null, |content| {
            let parsed = serde_json::from_str::<Value>(content.text()).ok();
            let structured = parsed.filter(|value| value.is_object() || value.is_array());
            structured.unwrap_or_else(|| content.text().into())
        });
        Chunk::ToolOutputAvailable {
            tool_call_id: self.id.clone(),
            output,
        }
    }

    pub(super) fn without_result(&self, error_text: &'static str) -> Chunk {
        let tool_call_id = self.id.clone();
        match self.is_refused {
            true => Chunk::ToolOutputDenied { tool_call_id },
            false => Chunk::ToolOutputError {
                tool_call_id,
                error_text,
            },
        }
    }
}
