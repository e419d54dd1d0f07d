//! What a scorer is shown.

use std::sync::Arc;

use agent_core::{Message, Name, Usage, Value};

use crate::cases::Case;

/// A tool call that passed the hooks and ran, for real or as a fake.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// The tool's name.
    pub tool: Name,
    /// The arguments, with the hooks' patches.
    pub arguments: Arc<Value>,
}

/// A run that gave an answer, with its case.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answered<In, Out, Expected> {
    /// The case, with its input and what it expects.
    pub case: Arc<Case<In, Expected>>,
    /// The agent's answer.
    pub output: Out,
    /// The tool calls in the order that they began, those of nested agents too. A call that was
    /// retried stands once for each attempt.
    pub calls: Vec<Call>,
    /// What the run added to its history, which has the calls that a hook blocked too.
    pub messages: Vec<Message>,
    /// What the run spent.
    pub usage: Usage,
}

impl<In, Out, Expected> Answered<In, Out, Expected> {
    /// Whether the tool of this name ran.
    pub fn called(&self, tool: &str) -> bool {
        self.calls.iter().any(|call| call.tool == tool)
    }
}
