//! The tool calls of the assistant's message, and their approvals.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use agent_core::{AnswerKind, Content, Name, Update, UpdateKind, Value, json};

use super::Disclosure;
use super::step::Step;
use crate::chat::chunk::{Chunk, Progress};

const FAILED: &str = "The call failed.";
/// The call may have had its effect, so the visitor is not told that it failed.
const NO_RESULT: &str = "The call has no result.";

/// Who may answer an approval.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::chat) enum Answerer {
    Visitor,
    Staff,
    /// It has been answered, has expired or was withdrawn.
    Nobody,
}

pub(super) struct Calls {
    disclosure: Arc<Disclosure>,
    count: usize,
    /// The calls that have no result, by their run's id and their own.
    open: BTreeMap<(Name, Name), Call>,
    approvals: HashMap<Name, Answerer>,
}

struct Call {
    /// The client's id for it. The model's is not used, since it is unique only within one run.
    id: String,
    tool: Name,
    /// They are kept only for a tool that the visitor may be asked to approve.
    arguments: Option<Value>,
    /// The visitor sees the arguments.
    is_disclosed: bool,
    /// The approval that it waits for.
    approval: Option<Name>,
    is_refused: bool,
}

impl Calls {
    pub(super) fn new(disclosure: Arc<Disclosure>) -> Self {
        Self {
            disclosure,
            count: 0,
            open: BTreeMap::new(),
            approvals: HashMap::new(),
        }
    }

    pub(super) fn answerer_of(&self, approval: &str) -> Option<Answerer> {
        self.approvals.get(approval).copied()
    }

    /// Whether some run has nothing left open but questions to the visitor. The SDK would not send an
    /// answer any sooner.
    pub(super) fn wait_for_visitor(&self, answered: &[Name]) -> bool {
        let mut only_asks = HashMap::new();
        for ((run_id, _), call) in &self.open {
            let approval = call.approval.as_ref().filter(|id| !answered.contains(id));
            let asks = approval.and_then(|id| self.answerer_of(id)) == Some(Answerer::Visitor);
            *only_asks.entry(run_id).or_insert(true) &= asks;
        }
        only_asks.into_values().any(|only_asks| only_asks)
    }

    pub(super) fn progress(
        &self,
        update: &Update,
        call_id: &Name,
        text: Option<&str>,
    ) -> Option<Chunk> {
        let call = self.open.get(&key(update, call_id))?;
        let text = text.filter(|_| self.disclosure.shown.contains(&call.tool))?;
        let data = Progress {
            tool_call_id: call.id.clone(),
            text: text.to_owned(),
        };
        Some(Chunk::DataProgress {
            data,
            transient: true,
        })
    }

    pub(super) fn read(&mut self, update: &Update, step: &mut Step, out: &mut Vec<Chunk>) {
        match update.kind() {
            UpdateKind::Call {
                call_id,
                tool,
                arguments,
                ..
            } => {
                let must_stay = self.approvals.values().any(|it| *it == Answerer::Visitor);
                step.admit_call(update.run_id(), must_stay, out);
                self.count += 1;
                let call = Call {
                    id: format!("{}-{}", update.run_id(), self.count),
                    tool: tool.clone(),
                    arguments: self
                        .disclosure
                        .approvable
                        .contains(tool)
                        .then(|| arguments.clone()),
                    is_disclosed: self.disclosure.shown.contains(tool),
                    approval: None,
                    is_refused: false,
                };
                out.push(call.input(arguments));
                let replaced = self.open.insert(key(update, call_id), call);
                out.extend(replaced.map(|call| call.without_result(NO_RESULT)));
            }
            UpdateKind::Approval {
                id,
                call_id,
                reasons,
                may_repeat_effect,
                changed_arguments,
                ..
            } => {
                let Some(call) = self.open.get_mut(&key(update, call_id)) else {
                    return;
                };
                let is_for_visitor = call.arguments.is_some() && !may_repeat_effect;
                let answerer = if is_for_visitor {
                    Answerer::Visitor
                } else {
                    Answerer::Staff
                };
                self.approvals.insert(id.clone(), answerer);
                out.extend(call.change(changed_arguments.as_ref()));
                out.extend(is_for_visitor.then(|| call.disclose()).flatten());
                (call.approval, call.is_refused) = (Some(id.clone()), false);
                out.push(Chunk::ToolApprovalRequest {
                    approval_id: id.clone(),
                    tool_call_id: call.id.clone(),
                    reason: is_for_visitor.then(|| reasons.join("; ")),
                    is_automatic: !is_for_visitor,
                });
            }
            UpdateKind::Answered {
                id,
                call_id,
                answer,
                ..
            } => {
                self.approvals.insert(id.clone(), Answerer::Nobody);
                let Some(call) = self.open.get_mut(&key(update, call_id)) else {
                    return;
                };
                out.extend(call.answer(id, *answer));
            }
            UpdateKind::CallResult {
                call_id,
                content,
                is_error,
                changed_arguments,
                ..
            } => {
                let Some(mut call) = self.open.remove(&key(update, call_id)) else {
                    return;
                };
                out.extend(call.change(changed_arguments.as_ref()));
                let is_shown = self.disclosure.shown.contains(&call.tool);
                out.push(match is_error {
                    true => call.without_result(FAILED),
                    false => Chunk::ToolOutputAvailable {
                        tool_call_id: call.id,
                        output: if is_shown {
                            output(content)
                        } else {
                            Value::Null
                        },
                    },
                });
            }
            _ => {}
        }
    }

    /// Ends the calls that are still open when their run has ended.
    pub(super) fn close_all(&mut self, out: &mut Vec<Chunk>) {
        let open = std::mem::take(&mut self.open).into_values();
        out.extend(open.map(|call| call.without_result(NO_RESULT)));
    }
}

impl Call {
    fn input(&self, arguments: &Value) -> Chunk {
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

    fn change(&mut self, arguments: Option<&Value>) -> Option<Chunk> {
        let arguments = arguments?;
        if let Some(kept) = &mut self.arguments {
            kept.clone_from(arguments);
        }
        self.is_disclosed.then(|| self.input(arguments))
    }

    fn disclose(&mut self) -> Option<Chunk> {
        let was_disclosed = std::mem::replace(&mut self.is_disclosed, true);
        let arguments = self.arguments.as_ref().filter(|_| !was_disclosed)?;
        Some(self.input(arguments))
    }

    /// The client knows only a call's latest approval, and fails on an answer to any other.
    fn answer(&mut self, id: &Name, answer: AnswerKind) -> Option<Chunk> {
        self.approval.take_if(|latest| latest == id)?;
        let approved = matches!(
            answer,
            AnswerKind::Approved | AnswerKind::ApprovedWith | AnswerKind::Answered
        );
        self.is_refused = !approved;
        Some(Chunk::ToolApprovalResponse {
            approval_id: id.clone(),
            approved,
        })
    }

    fn without_result(self, error_text: &'static str) -> Chunk {
        let tool_call_id = self.id;
        match self.is_refused {
            true => Chunk::ToolOutputDenied { tool_call_id },
            false => Chunk::ToolOutputError {
                tool_call_id,
                error_text,
            },
        }
    }
}

fn key(update: &Update, call_id: &Name) -> (Name, Name) {
    (update.run_id().into(), call_id.clone())
}

/// A tool's struct or list has reached the model as JSON, and is that again for the client.
fn output(content: &Content) -> Value {
    let parsed = serde_json::from_str::<Value>(content.text()).ok();
    let structured = parsed.filter(|value| value.is_object() || value.is_array());
    structured.unwrap_or_else(|| content.text().into())
}
