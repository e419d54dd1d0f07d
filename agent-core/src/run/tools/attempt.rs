//! One attempt at a tool call.

use std::sync::Arc;

use serde_json::Value;

use super::unjudged::{FailedAttempt, Unjudged};
use crate::run::state::RunState;
use crate::run::step::Path;
use crate::vocabulary::message::ToolCall;
use crate::vocabulary::tool::{CallKey, ToolError, ToolFailure};

#[derive(Clone)]
pub(super) struct Attempt<'a> {
    pub(super) run: &'a RunState,
    pub(super) call: &'a ToolCall,
    pub(super) key: CallKey,
    pub(super) path: Path,
    /// The arguments with any repair, and after the gate with its patches.
    pub(super) arguments: Arc<Value>,
}

impl Attempt<'_> {
    pub(super) fn failure(&self, error: ToolError) -> FailedAttempt {
        Unjudged::new(Box::new(ToolFailure {
            run: self.run.lineage.info(),
            tool: self.call.tool.clone(),
            call_id: self.call.id.clone(),
            key: self.key.clone(),
            arguments: self.arguments.clone(),
            attempt: self.path.attempt,
            error,
            is_outcome_unknown: false,
        }))
    }
}
