//! The calls that the model was told had failed, although they may have had their effect. If it
//! asks for the same again, that is the same call, under the same idempotency key (P17).

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::state::CallState;
use crate::run::checkpoint::{CallProgress, Finding};
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{CallKey, CallOutcome, MadeCall, ToolFailureKind};

#[derive(Default)]
pub(crate) struct ToldCalls(Mutex<Vec<ToldCall>>);

#[derive(Clone)]
pub(super) struct ToldCall {
    pub(super) turn: u32,
    pub(super) tool: Name,
    /// The arguments as the model gave them, and as the tool got them.
    pub(super) arguments: [Arc<Value>; 2],
    pub(super) key: CallKey,
    pub(super) kind: ToolFailureKind,
    /// Agents inside the tool have made calls.
    pub(super) has_calls_inside: bool,
    /// A person has since found that the call had its effect, with this result.
    pub(super) finding: Option<Finding>,
}

impl ToldCall {
    /// Where a call starts that asks for this one again.
    pub(super) fn progress(&self) -> CallProgress {
        let made = self.finding.as_ref().map(|_| MadeCall {
            name: self.tool.clone(),
            key: self.key.clone(),
            outcome: CallOutcome::Succeeded,
        });
        CallProgress {
            state: CallState::Unknown,
            finding: self.finding.clone(),
            changed: made.is_some().then(|| self.arguments[1].clone()),
            made,
            ..CallProgress::NEW
        }
    }
}

impl ToldCalls {
    pub(super) fn add(&self, call: ToldCall) {
        let mut calls = unpoisoned(self.0.lock());
        if calls.iter().all(|known| known.key != call.key) {
            calls.push(call);
        }
    }

    pub(super) fn remove(&self, key: &CallKey) {
        unpoisoned(self.0.lock()).retain(|call| call.key != *key);
    }

    pub(super) fn has(&self, tool: &str) -> bool {
        unpoisoned(self.0.lock())
            .iter()
            .any(|call| call.tool == tool)
    }

    /// Finds the earlier call that a new one repeats. Calls of the same reply do not count, since
    /// the model had not been told of their failures yet.
    pub(super) fn find(&self, turn: u32, tool: &str, arguments: &Arc<Value>) -> Option<ToldCall> {
        let calls = unpoisoned(self.0.lock());
        let mut earlier = calls.iter().filter(|call| call.turn < turn);
        let same = earlier.find(|call| call.tool == tool && call.arguments.contains(arguments));
        same.cloned()
    }
}
