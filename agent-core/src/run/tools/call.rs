//! One tool call: pass the gate, execute, recover, and put the result in the history.

use std::pin::pin;
use std::sync::Arc;

use serde_json::Value;
use tokio::time::sleep;

use super::Calls;
use super::attempt::Attempt;
use super::cut::cut_middle;
use super::recorded::Recording;
use super::recovery::{Plan, decide};
use super::unjudged::{FailedAttempt, Judged, Output, Unjudged};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::join::Siblings;

use crate::run::step::{Path, Recovering, Refusal, Step};
use crate::slots::hook_inputs::PendingCall;
use crate::slots::notices::{KnowledgeUse, ToolUse};
use crate::vocabulary::approval::Ask;
use crate::vocabulary::content::Content;
use crate::vocabulary::json;
use crate::vocabulary::message::{ABANDONED, HOOK_BROKE, ToolCall, ToolResult};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::text::quoted_list;
use crate::vocabulary::tool::{DynTool, ToolError, ToolFailureKind, ToolSpec, Tools};

pub(super) struct Call<'a> {
    pub(super) siblings: &'a Siblings,
    offered: &'a Tools,
    /// What the history will have.
    pub(super) result: &'a mut ToolResult,
    /// The arguments as the model gave them. Text that is not JSON is a JSON string here.
    pub(super) asked: Arc<Value>,
    not_json: Option<serde_json::Error>,
    pub(super) attempt: Attempt<'a>,
    /// Only in a durable run.
    pub(super) recording: Option<Box<Recording<'a>>>,
}

pub(super) enum Attempted {
    /// The history has the result, or the gate's refusal.
    Done,
    Failed(FailedAttempt),
    /// A sibling failed for good while this attempt waited to start.
    Skipped,
}

enum Next {
    Done,
    Retry,
    WithArguments(Value),
    Fail { note: String },
}

impl<'a> Call<'a> {
    pub(super) fn new(
        calls: &'a Calls<'a>,
        call: &'a ToolCall,
        path: Path,
        result: &'a mut ToolResult,
    ) -> Self {
        let Calls {
            run,
            offered,
            ref siblings,
            history,
            reply_at,
        } = *calls;
        let (asked, not_json) = match json::parse(call.arguments()) {
            Ok(mut arguments) => {
                // Before the gate, so that it judges what the tool will get (P7).
                if json::may_need_coercion(&arguments)
                    && let Some((spec, _)) = offered.find(call.tool())
                {
                    json::coerce(&mut arguments, spec.parameters());
                }
                (Arc::new(arguments), None)
            }
            Err(error) => (Arc::new(Value::from(call.arguments())), Some(error)),
        };
        let attempt = Attempt {
            run,
            call,
            path,
            history,
            reply_at,
            arguments: asked.clone(),
        };
        Self {
            siblings,
            offered,
            result,
            asked,
            not_json,
            attempt,
            recording: None,
        }
    }

    pub(super) async fn run(&mut self) -> Result<(), Failure> {
        if let Some(scope) = &self.attempt.run.scope {
            boxed(|| self.run_recorded(scope)).await?;
        } else if let Attempted::Failed(failure) = self.try_once().await? {
            boxed(|| self.recover(failure, self.asked.clone(), 0)).await?;
        }
        // A run that was nested in the tool may have passed a budget, whatever the tool says.
        Ok(self.attempt.run.meter.check_budgets()?)
    }

    pub(super) async fn try_once(&mut self) -> Result<Attempted, Failure> {
        let (spec, tool) = match self.find_tool() {
            Ok(found) => found,
            Err(invalid) => return Ok(Attempted::Failed(self.attempt.failure(invalid))),
        };
        let settled = if self.recording.is_some() {
            boxed(|| self.pass_recorded_gate(spec)).await?
        } else if self.attempt.run.lineage.may_have::<PendingCall>() {
            self.pass_gate(spec).await?.err()
        } else {
            None
        };
        if let Some(settled) = settled {
            return Ok(settled);
        }

        let mut execution = self.attempt.execution();
        execution.recording = self.recording.as_ref().map(|recording| {
            (
                recording.activity.clone(),
                self.attempt.arguments != self.asked,
            )
        });
        let begin = Step::begin(self.attempt.run, self.attempt.path, &mut execution);
        let Some(step) = self.siblings.unless_one_fails(pin!(begin)).await else {
            return Ok(Attempted::Skipped);
        };
        let mut step = step?;
        if let Some(recording) = self.recording.as_ref().filter(|_| spec.is_repeatable) {
            step.record_nested_at(recording.site(self.attempt.path));
        }
        self.record(ABANDONED, true);
        let judged = match step.execute(spec, tool, &self.asked).await {
            Ok(content) => self.deliver(content, false).await?,
            Err(failure) => return Ok(Attempted::Failed(failure)),
        };
        step.finish(&judged.content);
        self.announce(judged).await;
        Ok(Attempted::Done)
    }

    /// Gives the hooks' wishes to ask a person, or how the attempt ends without running.
    pub(super) async fn pass_gate(
        &mut self,
        spec: &ToolSpec,
    ) -> Result<Result<Vec<Ask>, Attempted>, Failure> {
        // Calls that start together all run, even if the first fails without waiting. One that had
        // to wait for its gate does not.
        let failed_before = self.siblings.has_failed();
        let passed = self
            .siblings
            .unless_one_fails(pin!(self.attempt.pass_gate(spec)))
            .await;
        match passed {
            Some(Ok(asks)) if failed_before || !self.siblings.has_failed() => Ok(Ok(asks)),
            Some(Ok(_)) | None => Ok(Err(Attempted::Skipped)),
            Some(Err(Refusal::Blocked { reason, .. })) => Ok(Err(self.refuse(&reason))),
            Some(Err(refusal)) => Err(refusal.into()),
        }
    }

    pub(super) fn refuse(&mut self, reason: &str) -> Attempted {
        self.record(format!("The call was refused: {reason}").into(), true);
        self.log_result(false);
        Attempted::Done
    }

    /// The tool, if it was offered and the arguments are an object.
    fn find_tool(&mut self) -> Result<(&'a ToolSpec, &'a dyn DynTool), ToolError> {
        let Some(found) = self.offered.find(self.attempt.call.tool()) else {
            return Err(unknown_tool(self.offered));
        };
        if let Some(error) = self.not_json.take() {
            if error.is_data() {
                let reason = "the arguments have too many values; split them over several calls";
                return Err(ToolError::bad_arguments(reason));
            }
            let reason = format!("the arguments are not JSON ({error})");
            return Err(ToolError::invalid_call(
                ToolFailureKind::MalformedJson,
                reason,
            ));
        }
        if !self.attempt.arguments.is_object() {
            return Err(ToolError::bad_arguments(
                "the arguments must be a JSON object",
            ));
        }
        Ok(found)
    }

    /// Does as the `on_tool_error` handlers say, until the call has a result or fails for good.
    ///
    /// Each attempt starts from the `unpatched` arguments, so that a gate's patch is not applied on
    /// top of itself.
    pub(super) async fn recover(
        &mut self,
        mut failure: FailedAttempt,
        mut unpatched: Arc<Value>,
        mut retries: u32,
    ) -> Result<(), Failure> {
        loop {
            match self.carry_out_plan(&failure, retries).await? {
                Next::Done => break,
                Next::Fail { note } => return boxed(|| self.give_up(failure, &note)).await,
                Next::Retry => retries += 1,
                Next::WithArguments(repaired) => unpatched = Arc::new(repaired),
            }
            let failed_attempt = self.attempt.clone();
            self.attempt.path = self.attempt.path.next_attempt();
            self.attempt.arguments = unpatched.clone();
            match boxed(|| self.try_once()).await? {
                Attempted::Done => break,
                Attempted::Failed(again) => {
                    std::mem::replace(&mut failure, again).dispose(&self.attempt);
                }
                Attempted::Skipped => {
                    self.attempt = failed_attempt;
                    return boxed(|| self.give_up(failure, "")).await;
                }
            }
        }
        failure.dispose(&self.attempt);
        Ok(())
    }

    async fn carry_out_plan(
        &mut self,
        failure: &FailedAttempt,
        retries: u32,
    ) -> Result<Next, Failure> {
        let run = self.attempt.run;
        let mut step = self.open_recovery(failure);
        // A tool that fails because the run was stopped is not the run's reason for ending.
        if let Some(stop) = run.meter.stop_to_blame() {
            let Some(nested) = failure.as_nested_stop(&stop) else {
                return Err(stop.into());
            };
            step.effect.settle();
            return Err(nested);
        }

        let plan = decide(&step, &self.attempt, failure, retries, self.siblings).await;
        // Apart, so that a run which is nested in a handler does not have this on its stack.
        boxed(|| self.follow(plan, &mut step)).await
    }

    async fn follow(
        &mut self,
        plan: Plan,
        step: &mut Step<'a, Recovering>,
    ) -> Result<Next, Failure> {
        let run = self.attempt.run;
        self.log_plan(&plan);
        let next = match plan {
            Plan::Value(value) => {
                step.effect.settle();
                let judged = self.deliver(value.into(), false).await?;
                self.announce(judged).await;
                Next::Done
            }
            Plan::TellModel(text) => {
                step.effect.settle();
                self.deliver(text.into(), true).await?;
                self.log_result(false);
                Next::Done
            }
            Plan::Fail { note } => Next::Fail { note },
            Plan::WithArguments(repaired) => {
                run.meter.check()?;
                Next::WithArguments(repaired)
            }
            Plan::Retry { wait } => {
                if !wait.is_zero() {
                    self.siblings.unless_one_fails(pin!(sleep(wait))).await;
                }
                run.meter.check()?;
                if self.siblings.has_failed() {
                    Next::Fail {
                        note: String::new(),
                    }
                } else {
                    Next::Retry
                }
            }
        };
        step.effect.settle();
        Ok(next)
    }

    async fn give_up(&mut self, failure: FailedAttempt, note: &str) -> Result<(), Failure> {
        self.siblings.fail();
        let mut step = self.open_recovery(&failure);
        let kind = failure.kind();
        let fatal = failure.into_fatal(&self.attempt, note).await;
        step.effect.settle();
        match fatal.text {
            Some(text) => self.record_result(text, true),
            None => self.record(HOOK_BROKE, true),
        }
        self.log_failure(kind, &fatal.failure);
        Err(fatal.failure)
    }

    fn open_recovery(&self, failure: &FailedAttempt) -> Step<'a, Recovering> {
        let recovering = Recovering::from(failure.to_suppressed(&self.attempt));
        Step::open(self.attempt.run, self.attempt.path, recovering)
    }

    /// Passes a result through the hooks and into the history. Returns what the hooks made of it.
    pub(super) async fn deliver(
        &mut self,
        content: Unjudged<Output>,
        is_error: bool,
    ) -> Result<Judged, Failure> {
        match content.judge(&self.attempt, is_error).await {
            Ok(mut judged) => {
                let spec = self
                    .offered
                    .find(self.attempt.call.tool())
                    .map(|(spec, _)| spec);
                if spec.is_some_and(|spec| spec.finishes) && !judged.is_error {
                    // It is the answer, which a cut or a note would spoil.
                    self.record(judged.content.clone(), false);
                    return Ok(judged);
                }
                if let Some(limit) = spec.and_then(|spec| spec.max_output) {
                    judged.content = cut_middle(judged.content, limit);
                }
                self.record_result(judged.content.clone(), judged.is_error);
                Ok(judged)
            }
            Err(broken) => {
                self.record(HOOK_BROKE, true);
                Err(broken)
            }
        }
    }

    /// The history keeps the call as the model made it, so the result has to say what really ran.
    fn record_result(&mut self, mut content: Content, is_error: bool) {
        let arguments = &self.attempt.arguments;
        if *arguments != self.asked {
            let note = format!("(The arguments were changed. The call was made with {arguments})");
            content = content.patched(format!("{content}\n\n{note}").into());
        }
        self.record(content, is_error);
    }

    pub(super) fn record(&mut self, content: Content, is_error: bool) {
        self.result.content = content;
        self.result.is_error = is_error;
    }

    /// Tells the listeners of a result. A run that is about to fail pages first, and waits for
    /// them after.
    pub(super) async fn announce(&self, judged: Judged) {
        let Attempt { run, call, .. } = self.attempt;
        if self.recording.is_some() {
            boxed(|| self.log_result_for_listeners()).await;
        }
        let found = self.offered.find(call.tool());
        let mut listeners = if found.is_some_and(|(spec, _)| spec.is_knowledge) {
            emit!(
                run.delivery,
                KnowledgeUsed {
                    knowledge: call.tool.clone()
                }
            );
            run.delivery.notify("", || KnowledgeUse {
                run: run.lineage.info(),
                knowledge: call.tool.clone(),
                content: judged.content,
            })
        } else {
            run.delivery.notify(call.tool(), || ToolUse {
                run: run.lineage.info(),
                tool: call.tool.clone(),
                call_id: call.id.clone(),
                arguments: self.attempt.arguments.clone(),
                content: judged.content,
                structured: judged.structured,
            })
        };
        if !listeners.is_finished() && run.meter.check_budgets().is_ok() {
            self.siblings.unless_one_fails(&mut listeners).await;
        }
        if listeners.is_finished() {
            self.log_told();
        }
        run.delivery.wait_at_exit(listeners);
    }
}

fn unknown_tool(offered: &Tools) -> ToolError {
    let reason = match offered.specs() {
        [] => "there are no tools".to_owned(),
        specs => {
            let names = quoted_list(specs.iter().map(ToolSpec::name));
            format!("there is no such tool; the tools are {names}")
        }
    };
    ToolError::invalid_call(ToolFailureKind::UnknownTool, reason)
}
