//! A tool call of a durable run. One that was cut off is never guessed at (P13).

use std::sync::Arc;

use super::call::{Attempted, Call};
use super::recovery::Plan;
use super::unjudged::Judged;
use crate::run::exit::Failure;
use crate::run::log::{Activity, Record, Scope, Site};
use crate::run::step::Path;
use crate::slots::notices::{KnowledgeUse, ToolUse};
use crate::vocabulary::error::{ErrorKind, Fault};
use crate::vocabulary::message::{ABANDONED, ToolCall};
use crate::vocabulary::tool::{ToolError, ToolFailure, ToolFailureKind, ToolSpec, Tools};

pub(super) struct Recording<'a> {
    pub(super) scope: &'a Scope,
    /// Of the current attempt.
    pub(super) activity: Arc<Activity>,
}

impl Recording<'_> {
    pub(super) fn site(&self, attempt: Path) -> Arc<Site> {
        self.scope.site(attempt, &self.activity)
    }
}

/// Where the handlers' decision about a failed attempt is recorded.
fn decision(attempt: Path) -> String {
    format!("{attempt}/failed")
}

/// A call that has begun, or that a person was asked about, needs its tool.
pub(super) async fn check_tools_remain(
    scope: &Scope,
    offered: &Tools,
    calls: &[ToolCall],
    turn: Path,
) {
    for (place, call) in calls
        .iter()
        .enumerate()
        .filter(|(_, call)| offered.find(call.tool()).is_none())
    {
        let (first, outcome) = (turn.call(place), turn.call(place).outcome());
        let was_asked = scope
            .log
            .state()
            .approvals
            .iter()
            .any(|approval| approval.call == scope.path(&outcome));
        if scope.get(outcome).is_none() && (was_asked || scope.get(first).is_some()) {
            scope
                .log
                .misfit(format!("its tool `{}` is gone", call.tool()))
                .await
        }
    }
}

impl<'a> Call<'a> {
    pub(super) async fn run_recorded(&mut self, scope: &'a Scope) -> Result<(), Failure> {
        let activity = scope.activity.begin_inner();
        self.recording = Some(Box::new(Recording { scope, activity }));
        let (mut unpatched, mut retries) = (self.asked.clone(), 0);
        while let Some(Record::Again(repaired)) = scope.get(decision(self.attempt.path)) {
            match repaired {
                Some(repaired) => unpatched = Arc::new(repaired.clone()),
                None => retries += 1,
            }
            self.attempt.path = self.attempt.path.next_attempt();
        }
        self.attempt.arguments = unpatched.clone();
        if self.replay_outcome(scope).await? {
            return Ok(());
        }
        match self.try_once().await? {
            Attempted::Failed(failure) => self.recover(failure, unpatched, retries).await,
            Attempted::Done | Attempted::Skipped => Ok(()),
        }
    }

    fn restore_arguments(&mut self, scope: &Scope) {
        if let Some(Record::Started(Some(arguments))) = scope.get(self.attempt.path) {
            self.attempt.arguments = arguments.clone();
        }
    }

    /// False if the call has no outcome yet.
    async fn replay_outcome(&mut self, scope: &Scope) -> Result<bool, Failure> {
        let path = self.attempt.path;
        match (scope.get(path.outcome()), scope.get(decision(path))) {
            (Some(Record::Result(content)), _) => self.record(content.clone(), false),
            (Some(Record::ErrorResult(content)), _) => self.record(content.clone(), true),
            (Some(Record::Untold(content)), _) => {
                self.record(content.clone(), false);
                if !scope.was_told(path.outcome()) {
                    self.restore_arguments(scope);
                    self.announce(Judged {
                        content: content.clone(),
                        structured: None,
                        is_error: false,
                    })
                    .await;
                }
            }
            (
                _,
                Some(Record::GaveUp {
                    retries,
                    kind,
                    text,
                    message,
                }),
            ) if *retries == scope.retries() => {
                self.restore_arguments(scope);
                self.record(text.clone(), true);
                self.siblings.fail();
                return Err(self.stored_failure(*kind, message));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn stored_failure(&self, kind: ToolFailureKind, message: &str) -> Failure {
        self.spread_interruption(kind);
        let attempt = &self.attempt;
        let failure = ToolFailure {
            run: attempt.run.lineage.info().without_context(),
            tool: attempt.call.tool.clone(),
            call_id: attempt.call.id.clone(),
            arguments: attempt.arguments.clone(),
            attempt: attempt.path.attempt,
            error: ToolError {
                kind,
                fault: Fault::error(message),
            },
        };
        Failure::redacted(ErrorKind::Tool(failure), message)
    }

    fn spread_interruption(&self, kind: ToolFailureKind) {
        if let Some(recording) = self
            .recording
            .as_ref()
            .filter(|_| kind == ToolFailureKind::Interrupted)
        {
            recording.activity.mark_interrupted();
        }
    }

    /// Gives how the attempt ends without running, if it does.
    pub(super) async fn pass_recorded_gate(
        &mut self,
        spec: &ToolSpec,
    ) -> Result<Option<Attempted>, Failure> {
        let Some(recording) = &mut self.recording else {
            return Ok(None);
        };
        let (scope, path) = (recording.scope, self.attempt.path);
        recording.activity = scope.activity.begin_inner();
        // After a retry of the run, a tool that returned an error is known to be over.
        let is_over = match scope.get(decision(path)) {
            Some(Record::GaveUp { kind, .. }) => {
                kind.is_model_slip()
                    || matches!(kind, ToolFailureKind::Error | ToolFailureKind::Reported)
            }
            _ => false,
        };
        if scope.get(path).is_some() && !spec.is_repeatable && !is_over {
            self.restore_arguments(scope);
            self.record(ABANDONED, true);
            let reason = "the call began and never returned, so its outcome is unknown; \
                          only an `on_tool_error` handler can settle it"
                .to_owned();
            let error = ToolError::invalid_call(ToolFailureKind::Interrupted, reason);
            return Ok(Some(Attempted::Failed(self.attempt.failure(error))));
        }
        if is_over {
            // The old decision must not vouch for the attempt that is about to start.
            scope.add(decision(path), Record::Reopened);
        }
        match self.pass_gate(spec).await? {
            Ok(asks) => self.ask_person(scope, asks).await,
            Err(settled) => Ok(Some(settled)),
        }
    }

    fn log(&self, step: impl std::fmt::Display, record: impl FnOnce(&Scope) -> Record) {
        if let Some(Recording { scope, activity }) = self.recording.as_deref() {
            scope.add(step, record(scope));
            activity.set_at_work(false);
        }
    }

    pub(super) fn log_plan(&self, plan: &Plan) {
        let repaired = match plan {
            _ if self.recording.is_none() => return,
            Plan::Retry { .. } => None,
            Plan::WithArguments(repaired) => Some(repaired.clone()),
            Plan::Value(_) | Plan::TellModel(_) | Plan::Fail { .. } => return,
        };
        self.log(decision(self.attempt.path), |_| Record::Again(repaired));
    }

    pub(super) fn log_failure(&self, kind: ToolFailureKind, failure: &Failure) {
        self.spread_interruption(kind);
        self.log(decision(self.attempt.path), |scope| Record::GaveUp {
            retries: scope.retries(),
            kind,
            text: self.result.content.clone(),
            message: failure.message().to_owned(),
        });
    }

    pub(super) fn log_result(&self, has_listeners: bool) {
        if self.recording.is_none() {
            return;
        }
        let content = self.result.content.clone();
        self.log(self.attempt.path.outcome(), |_| {
            match self.result.is_error {
                true => Record::ErrorResult(content),
                false if has_listeners => Record::Untold(content),
                false => Record::Result(content),
            }
        });
    }

    fn has_listeners(&self) -> bool {
        let lineage = &self.attempt.run.lineage;
        lineage.may_have::<ToolUse>() || lineage.may_have::<KnowledgeUse>()
    }

    /// The result is on disk before any listener hears of it (P15).
    pub(super) async fn log_result_for_listeners(&self) {
        let Some(Recording { scope, .. }) = self.recording.as_deref() else {
            return;
        };
        if scope.get(self.attempt.path.outcome()).is_none() {
            self.log_result(self.has_listeners());
        }
        if self.has_listeners() {
            scope.log.flush().await;
        }
    }

    pub(super) fn log_told(&self) {
        if let Some(recording) = self.recording.as_ref().filter(|_| self.has_listeners()) {
            recording.scope.add_told(self.attempt.path.outcome());
        }
    }
}
