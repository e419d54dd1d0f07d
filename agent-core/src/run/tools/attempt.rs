//! One attempt at a tool call: its gate and its execution.

use std::sync::Arc;

use serde_json::Value;

use super::StandIns;
use super::unjudged::{FailedAttempt, Output, Unjudged};
use crate::run::delivery::emit;
use crate::run::log::{Activity, Record, Scope};
use crate::run::spans::Trace;
use crate::run::state::RunState;
use crate::run::step::{Effect, Path, Refusal, Step, StepKind, run_hooks};
use crate::slots::hook_inputs::{Asks, PendingCall};
use crate::vocabulary::approval::Ask;
use crate::vocabulary::content::Content;
use crate::vocabulary::event::Outcome;
use crate::vocabulary::message::{Message, ToolCall};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::{
    DynTool, Earlier, ToolContext, ToolError, ToolFailure, ToolFailureKind, ToolSpec,
};

#[derive(Clone)]
pub(super) struct Attempt<'a> {
    pub(super) run: &'a RunState,
    pub(super) call: &'a ToolCall,
    pub(super) path: Path,
    pub(super) history: &'a Arc<Vec<Message>>,
    pub(super) reply_at: usize,
    /// With any repair, and after the gate with its patches.
    pub(super) arguments: Arc<Value>,
}

impl<'a> Attempt<'a> {
    /// Asks the `tool_call` hooks, and takes on their patches. Gives their wishes to ask a person.
    pub(super) async fn pass_gate(&mut self, spec: &ToolSpec) -> Result<Vec<Ask>, Refusal> {
        let can_wait = self.run.scope.is_some();
        let mut pending = PendingCall {
            run: self.run.lineage.info(),
            tool: self.call.tool.clone(),
            call_id: self.call.id.clone(),
            arguments: self.arguments.clone(),
            attempt: self.path.attempt,
            annotations: spec.annotations(),
            asks: can_wait.then(Asks::default),
            can_wait,
        };
        run_hooks(self.run, self.path, &mut pending).await?;
        self.arguments = pending.arguments;
        Ok(pending.asks.unwrap_or_default().0)
    }

    pub(super) fn execution(&self) -> Execution<'a> {
        Execution {
            attempt: self.clone(),
            recording: None,
            outcome: Outcome::Dropped,
            content: None,
        }
    }

    pub(super) fn failure(&self, error: ToolError) -> FailedAttempt {
        Unjudged::new(Box::new(ToolFailure {
            run: self.run.lineage.info(),
            tool: self.call.tool.clone(),
            call_id: self.call.id.clone(),
            arguments: self.arguments.clone(),
            attempt: self.path.attempt,
            error,
        }))
    }
}

/// A tool at work, until its result has passed the hooks.
pub(super) struct Execution<'a> {
    attempt: Attempt<'a>,
    /// In a durable run: the call, and whether its arguments are not the model's.
    pub(super) recording: Option<(Arc<Activity>, bool)>,
    outcome: Outcome,
    content: Option<Content>,
}

impl Effect for Execution<'_> {
    fn kind(&self) -> StepKind {
        StepKind::ToolExecution
    }

    fn start(&mut self, run: &RunState, path: Path) {
        let call = self.attempt.call;
        emit!(
            run.delivery,
            ToolExecutionStart {
                tool: call.tool.clone(),
                call_id: call.id.clone(),
                attempt: path.attempt,
                arguments: self.attempt.arguments.clone()
            }
        );
    }

    fn record_start(&mut self, scope: &Scope, path: Path) {
        if let Some((activity, is_changed)) = &self.recording {
            activity.set_at_work(true);
            scope.add(
                path,
                Record::Started(is_changed.then(|| self.attempt.arguments.clone())),
            );
        }
    }

    fn span(&self, run: &RunState) -> Trace {
        let attempt = &self.attempt;
        let (ids, context) = (run.lineage.ids(), run.lineage.context());
        Trace::tool(
            ids,
            context,
            attempt.call,
            attempt.path.attempt,
            &attempt.arguments,
        )
    }

    fn end(&mut self, run: &RunState) {
        let call = self.attempt.call;
        emit!(
            run.delivery,
            ToolExecutionEnd {
                tool: call.tool.clone(),
                call_id: call.id.clone(),
                attempt: self.attempt.path.attempt,
                outcome: run.outcome_of(self.outcome),
                content: self.content.take()
            }
        );
    }
}

impl Step<'_, &mut Execution<'_>> {
    /// The only place where a tool runs.
    pub(super) async fn execute(
        &mut self,
        spec: &ToolSpec,
        tool: &dyn DynTool,
        asked: &Value,
    ) -> Result<Unjudged<Output>, FailedAttempt> {
        let attempt = &self.effect.attempt;
        let reporting = attempt.run.delivery.open_progress();
        let cx = ToolContext {
            run: attempt.run.lineage.info(),
            call_id: attempt.call.id.clone(),
            attempt: attempt.path.attempt,
            progress: reporting.as_ref().map(|open| open.for_tool(&spec.name)),
            structured: Default::default(),
            earlier: Some(Earlier {
                history: attempt.history.clone(),
                reply_at: attempt.reply_at,
            }),
        };
        let stand_in = cx
            .context::<StandIns>()
            .and_then(|all| all.0.find(spec.name()));
        let (checked, tool) = stand_in.unwrap_or((spec, tool));
        let call = || match checked.check_keys(&attempt.arguments, asked) {
            Ok(()) => tool.call_boxed(&attempt.arguments, &cx),
            Err(stray) => Box::pin(std::future::ready(Err(stray))),
        };
        let returned = self.call(spec.timeout, call).await;
        match returned.unwrap_or_else(|fault| Err(ToolError::from_fault(fault))) {
            Ok(content) => {
                if self.effect.recording.is_some() {
                    boxed(|| self.check_nested()).await;
                }
                self.effect.outcome = Outcome::Success;
                self.trace.succeeded();
                let structured = cx.structured.into_inner();
                Ok(Unjudged::new(Output {
                    content,
                    structured,
                }))
            }
            Err(mut error) => {
                // Whatever the tool made of that, a retry of it would repeat the call inside.
                if self
                    .effect
                    .recording
                    .as_ref()
                    .is_some_and(|(call, _)| call.was_interrupted())
                {
                    error.kind = ToolFailureKind::Interrupted;
                }
                self.effect.outcome = Outcome::Error;
                self.trace.failed(error.kind.as_str());
                Err(self.effect.attempt.failure(error))
            }
        }
    }

    /// Ends the step with what the hooks made of the result.
    pub(super) fn finish(self, content: &Content) {
        self.trace.delivered(content);
        self.effect.content = Some(content.clone());
    }
}
