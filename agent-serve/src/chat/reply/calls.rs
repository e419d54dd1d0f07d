//! The tool calls of the assistant's message, and their approvals.
//!
//! The SDK sends a visitor's answer only after the stream has ended, and only if the answer is in the last
//! step and the other calls of that step have ended. So calls share one step for as long as they can, and
//! the stream waits for those that are running.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use agent_core::{Name, Update, UpdateKind, Value};

use super::Disclosure;
use super::call::{Call, CallKey, FAILED, NO_RESULT};
use super::step::Step;
use crate::chat::chunk::{Chunk, Progress};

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
    /// The calls that have no result.
    open: BTreeMap<CallKey, Call>,
    /// By its run's id, each call whose result is an answer that a validator may still refuse.
    answers: HashMap<Name, Call>,
    approvals: HashMap<Name, Answerer>,
}

impl Calls {
    pub(super) fn new(disclosure: Arc<Disclosure>) -> Self {
        Self {
            disclosure,
            count: 0,
            open: BTreeMap::new(),
            answers: HashMap::new(),
            approvals: HashMap::new(),
        }
    }

    pub(super) fn answerer_of(&self, approval: &str) -> Option<Answerer> {
        self.approvals.get(approval).copied()
    }

    pub(super) fn questions(&self) -> impl Iterator<Item = &Name> {
        self.open.values().filter_map(|call| self.question_of(call))
    }

    /// Whether all that is open in the last step is a question to the visitor, or a call that cannot end
    /// before one is answered.
    pub(super) fn wait_for_visitor(&self, step: usize, answered: &[Name]) -> bool {
        let asks = |call: &Call| {
            self.question_of(call)
                .is_some_and(|id| !answered.contains(id))
        };
        let asking = Vec::from_iter(self.open.values().filter(|call| asks(call)));
        let waits = |(key, call)| asks(call) || asking.iter().any(|it| self.is_inside(it, key));
        !asking.is_empty()
            && self
                .open
                .iter()
                .filter(|(_, call)| call.step == step)
                .all(waits)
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
                self.begin(update, call_id, tool, arguments, step, out);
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
                if let Some(arguments) = changed_arguments {
                    call.change(arguments, step, out);
                }
                let is_for_visitor =
                    self.disclosure.approvable.contains(&call.tool) && !may_repeat_effect;
                if is_for_visitor {
                    call.disclose(step, out);
                }
                let answerer = if is_for_visitor {
                    Answerer::Visitor
                } else {
                    Answerer::Staff
                };
                self.approvals.insert(id.clone(), answerer);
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
                let call = self.open.get_mut(&key(update, call_id));
                out.extend(call.and_then(|call| call.answer(id, *answer)));
            }
            UpdateKind::CallResult {
                call_id,
                content,
                is_error,
                is_answer,
                changed_arguments,
                ..
            } => {
                let Some(mut call) = self.end(&key(update, call_id), out) else {
                    return;
                };
                if let Some(arguments) = changed_arguments {
                    call.change(arguments, step, out);
                }
                let shown = self
                    .disclosure
                    .shown
                    .contains(&call.tool)
                    .then_some(content);
                out.push(if *is_error {
                    call.without_result(FAILED)
                } else {
                    call.result(shown)
                });
                if *is_answer {
                    self.answers.insert(update.run_id().into(), call);
                }
            }
            UpdateKind::AnswerRefused { .. } => {
                let call = self.answers.remove(update.run_id());
                out.extend(call.map(|call| call.without_result(FAILED)));
            }
            _ => {}
        }
    }

    /// Ends the calls that are still open when their run has ended.
    pub(super) fn close_all(&mut self, out: &mut Vec<Chunk>) {
        let open = std::mem::take(&mut self.open).into_values();
        out.extend(open.map(|call| call.without_result(NO_RESULT)));
    }

    fn begin(
        &mut self,
        update: &Update,
        call_id: &Name,
        tool: &Name,
        arguments: &Value,
        step: &mut Step,
        out: &mut Vec<Chunk>,
    ) {
        let outer = update
            .outer_call()
            .map(|(run_id, call_id)| (run_id.into(), call_id.into()));
        let is_approvable = self.disclosure.approvable.contains(tool);
        // The tool around a nested agent cannot end before the visitor has answered, so that question needs
        // a new step. But no other question may be left behind in the old one.
        let last_step = || {
            self.open
                .iter()
                .filter(|(_, call)| call.step == step.number())
        };
        let needs_new_step = is_approvable
            && outer.is_some()
            && last_step().any(|((run_id, _), _)| run_id != update.run_id())
            && last_step().all(|(_, call)| call.arguments.is_none());
        step.admit_call(needs_new_step, out);
        self.count += 1;
        let call = Call {
            id: format!("{}-{}", update.run_id(), self.count),
            tool: tool.clone(),
            outer,
            step: step.number(),
            arguments: is_approvable.then(|| arguments.clone()),
            is_disclosed: self.disclosure.shown.contains(tool),
            approval: None,
            is_refused: false,
        };
        out.push(call.input(arguments));
        let replaced = self.open.insert(key(update, call_id), call);
        out.extend(replaced.map(|call| call.without_result(NO_RESULT)));
    }

    /// A call that has failed its agent has no result, so those inside this one end with it. One that waits
    /// for an answer belongs to a run that was spawned, and goes on.
    fn end(&mut self, key: &CallKey, out: &mut Vec<Chunk>) -> Option<Call> {
        let is_left = |(_, call): &(_, &Call)| call.approval.is_none() && self.is_inside(call, key);
        let left = Vec::from_iter(self.open.iter().filter(is_left).map(|(key, _)| key.clone()));
        let left = left.iter().filter_map(|key| self.open.remove(key));
        out.extend(left.map(|call| call.without_result(NO_RESULT)));
        self.open.remove(key)
    }

    fn is_inside(&self, call: &Call, outer: &CallKey) -> bool {
        let next = |key: &&CallKey| self.open.get(*key)?.outer.as_ref();
        std::iter::successors(call.outer.as_ref(), next).any(|key| key == outer)
    }

    fn question_of<'a>(&self, call: &'a Call) -> Option<&'a Name> {
        (call.approval.as_ref()).filter(|id| self.answerer_of(id) == Some(Answerer::Visitor))
    }
}

fn key(update: &Update, call_id: &Name) -> CallKey {
    (update.run_id().into(), call_id.clone())
}
