//! Calling hooks with no model.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::run::standalone::{Refused, Standalone};
use crate::slots::hook_inputs::{
    Pending, PendingCall, PendingInput, PendingOutput, PendingRequest, PendingResult,
};
use crate::slots::listeners::{Listeners, Stored};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{Fault, Suppressed};
use crate::vocabulary::message::Message;
use crate::vocabulary::model::Purpose;
use crate::vocabulary::run_info::RunInfo;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;

/// What a chain of hooks made of something.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum HookOutcome<T> {
    /// It goes ahead like this, with any patches.
    Allowed(T),
    /// A hook refused it.
    #[non_exhaustive]
    Blocked {
        /// The hook's name.
        hook: Name,
        /// Its reason.
        reason: String,
    },
    /// A hook is broken, which would end a run with `hook_failed`.
    #[non_exhaustive]
    Failed {
        /// The hook's name.
        hook: Name,
        /// How it failed.
        fault: Fault,
    },
    /// A durable run would wait for a person to approve it like this.
    #[non_exhaustive]
    Asked {
        /// It as they would see it, with any patches.
        value: T,
        /// Why each hook asks.
        reasons: Vec<String>,
    },
}

impl<T> HookOutcome<T> {
    /// What goes ahead, if anything does.
    pub fn allowed(&self) -> Option<&T> {
        match self {
            Self::Allowed(value) => Some(value),
            _ => None,
        }
    }

    /// The reasons, if a person would be asked.
    pub fn asked(&self) -> Option<&[String]> {
        match self {
            Self::Asked { reasons, .. } => Some(reasons),
            _ => None,
        }
    }

    /// The reason, if a hook refused.
    pub fn blocked(&self) -> Option<&str> {
        match self {
            Self::Blocked { reason, .. } => Some(reason),
            _ => None,
        }
    }
}

/// Tests a policy with no model. It folds the hooks with the same code as a run, time-outs
/// included.
///
/// ```
/// # use agent_core::prelude::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let host = TestHost::new(listeners! {
///     hook tool_call("bash") |_| Decision::block("no shell");
/// });
/// assert_eq!(host.tool_call("bash", json!({"command": "ls"})).await.blocked(), Some("no shell"));
/// # }
/// ```
pub struct TestHost {
    hooks: Standalone,
    suppressed: Mutex<Vec<Suppressed>>,
}

impl TestHost {
    /// A host for these hooks.
    pub fn new(listeners: impl Into<Listeners>) -> Self {
        Self {
            hooks: Standalone::new("test", listeners.into()),
            suppressed: Mutex::default(),
        }
    }

    /// Adds a value that the hooks can read by its type.
    #[must_use]
    pub fn context<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.hooks.context.push(Arc::new(value));
        self
    }

    /// Calls the `input` hooks.
    pub async fn input(&self, text: impl Into<Content>) -> HookOutcome<Content> {
        self.fold(
            |run| PendingInput {
                run,
                content: text.into(),
            },
            |input| input.content,
        )
        .await
    }

    /// Calls the `model_request` hooks.
    pub async fn model_request(
        &self,
        prompt: &str,
        messages: impl Into<Vec<Message>>,
    ) -> HookOutcome<PendingRequest> {
        self.fold(
            |run| PendingRequest::new(run, Purpose::Turn, prompt.into(), Arc::new(messages.into())),
            |r| r,
        )
        .await
    }

    /// Calls the `tool_call` hooks, and gives the arguments that would run.
    pub async fn tool_call(&self, tool: &str, arguments: Value) -> HookOutcome<Value> {
        let (tool, call_id, arguments) = (tool.into(), Name::default(), Arc::new(arguments));
        let call = |run| PendingCall {
            run,
            tool,
            call_id,
            arguments,
            attempt: 1,
            annotations: Default::default(),
            asks: Some(Default::default()),
            can_wait: false,
        };
        self.fold(call, |call| Arc::unwrap_or_clone(call.arguments))
            .await
    }

    /// Calls the `tool_result` hooks with a result.
    pub async fn tool_result(
        &self,
        tool: &str,
        arguments: Value,
        result: impl Into<Content>,
    ) -> HookOutcome<Content> {
        self.result(tool, arguments, result.into(), false).await
    }

    /// Calls the `tool_result` hooks with an error's text.
    pub async fn tool_error(
        &self,
        tool: &str,
        arguments: Value,
        text: impl Into<Content>,
    ) -> HookOutcome<Content> {
        self.result(tool, arguments, text.into(), true).await
    }

    /// Calls the `output` hooks.
    pub async fn output(&self, text: impl Into<Content>) -> HookOutcome<Content> {
        self.fold(
            |run| PendingOutput {
                run,
                content: text.into(),
            },
            |output| output.content,
        )
        .await
    }

    /// Takes the failures of fail-open hooks since it was last called.
    pub fn take_suppressed(&self) -> Vec<Suppressed> {
        std::mem::take(&mut *unpoisoned(self.suppressed.lock()))
    }

    async fn result(
        &self,
        tool: &str,
        arguments: Value,
        content: Content,
        is_error: bool,
    ) -> HookOutcome<Content> {
        let (tool, call_id, arguments) = (tool.into(), Name::default(), Arc::new(arguments));
        self.fold(
            |run| PendingResult {
                run,
                tool,
                call_id,
                arguments,
                content,
                structured: None,
                is_error,
            },
            |r| r.content,
        )
        .await
    }

    async fn fold<S: Pending + Stored, T>(
        &self,
        make: impl FnOnce(RunInfo) -> S,
        finish: impl FnOnce(S) -> T,
    ) -> HookOutcome<T> {
        let (judged, suppressed) = self.hooks.fold(make).await;
        unpoisoned(self.suppressed.lock()).extend(suppressed);
        match judged {
            Ok(mut pending) => {
                let asks = pending.asks().into_iter().flat_map(|asks| asks.0.drain(..));
                let reasons: Vec<_> = asks.map(|ask| ask.reason).collect();
                let value = finish(pending);
                if reasons.is_empty() {
                    HookOutcome::Allowed(value)
                } else {
                    HookOutcome::Asked { value, reasons }
                }
            }
            Err(Refused::Blocked { hook, reason }) => HookOutcome::Blocked { hook, reason },
            Err(Refused::Broken { hook, fault }) => HookOutcome::Failed { hook, fault },
        }
    }
}

impl fmt::Debug for TestHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestHost").finish_non_exhaustive()
    }
}
