//! What comes before a tool runs: the `tool_call` hooks (P7), and a person if they ask for one
//! (P16).

use super::call::Call;
use super::state::Event;
use super::unjudged::Unjudged;
use crate::run::abort::Level;
use crate::run::checkpoint::{Question, Verdict, Work};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::sandbox;
use crate::run::step::{Refusal, Step, StepKind, run_hooks};
use crate::slots::hook_inputs::{Asks, PendingCall};
use crate::vocabulary::approval::Ask;
use crate::vocabulary::error::ErrorKind;
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::text::quoted_list;
use crate::vocabulary::tool::{ToolError, ToolFailureKind, ToolSpec};

impl<'a> Call<'a> {
    pub(super) async fn pass_gates(&mut self) -> Result<Event, Failure> {
        let run = self.attempt.run;
        // Calls that start together all run, even if the first fails at once. But a call that has
        // to wait for its gates does not run once a sibling has failed.
        let failed_before = run.abort.is_raised_here(Level::NoCalls);
        // Each attempt starts from the unpatched arguments, so that no patch is applied twice.
        let unpatched = self.progress.repaired.as_ref().unwrap_or(&self.asked);
        self.attempt.arguments = unpatched.clone();
        self.checkpoint.set_work(Work::Idle);
        if !self.may_begin().await? {
            return Ok(Event::Withheld);
        }
        let spec = match self.check_form() {
            Ok(spec) => spec,
            Err(invalid) => return Ok(self.fail_as(Event::Invalid, invalid)),
        };
        let amended = self.take_amendment(spec);
        match run.abort.unless(Level::NoCalls, self.run_gates(spec)).await {
            None => return Ok(Event::Withheld),
            Some(Err(Refusal::Blocked { reason, .. })) => return Ok(self.refuse(&reason)),
            Some(Err(refusal)) => return Err(refusal.into()),
            Some(Ok(())) => {}
        }
        let failed_since = !failed_before && run.abort.is_raised_here(Level::NoCalls);
        if failed_since || !self.may_begin().await? {
            return Ok(Event::Withheld);
        }
        let changed = amended.and_then(|amended| amended.reason_to_ask(&self.attempt.arguments));
        let doubts = self.checkpoint.doubts_about(spec.name());
        self.asks.extend(changed.map(Ask::because));
        self.asks.extend(doubts.into_iter().map(|reason| Ask {
            is_doubt: true,
            ..Ask::because(reason)
        }));
        self.hear_person(spec).await
    }

    /// Waits until the call may begin. Gives false if it must not, because something beside it has
    /// failed.
    pub(super) async fn may_begin(&self) -> Result<bool, Failure> {
        let run = self.attempt.run;
        let begin = self.checkpoint.begin(self.attempt.path.key);
        let has_waited = run.abort.unless(Level::NoCalls, begin).await.is_some();
        run.meter.apply_limits();
        run.meter.check()?;
        Ok(has_waited && !run.abort.is_raised_outside(Level::NoCalls))
    }

    /// Gives the tool, if it was offered and the arguments are an object.
    fn check_form(&mut self) -> Result<&'a ToolSpec, ToolError> {
        let Some(spec) = self.spec else {
            return Err(unknown_tool(self.calls.offered.specs()));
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
        Ok(spec)
    }

    /// Asks the `tool_call` hooks, and takes on their patches and their reasons to ask a person.
    async fn run_gates(&mut self, spec: &ToolSpec) -> Result<(), Refusal> {
        let attempt = &mut self.attempt;
        // A sandbox answers in place of a person.
        let can_wait =
            attempt.run.checkpoint.approvals().is_some() || attempt.run.lineage.is_sandboxed();
        let mut pending = PendingCall {
            run: attempt.run.lineage.info(),
            tool: attempt.call.tool.clone(),
            call_id: attempt.call.id.clone(),
            arguments: attempt.arguments.clone(),
            attempt: attempt.path.attempt,
            annotations: spec.annotations(),
            asks: can_wait.then(Asks::default),
            can_wait,
        };
        run_hooks(attempt.run, attempt.path, &mut pending).await?;
        attempt.arguments = pending.arguments;
        self.asks = pending.asks.unwrap_or_default().0;
        Ok(())
    }

    /// Looks up what a person has decided about the call, with the arguments that the gates left.
    async fn hear_person(&mut self, spec: &ToolSpec) -> Result<Event, Failure> {
        let Some(approvals) = self.checkpoint.approvals() else {
            let Some(Ask { reason, .. }) = self.asks.first() else {
                return Ok(Event::Allowed);
            };
            let lineage = &self.attempt.run.lineage;
            if lineage.is_sandboxed() {
                sandbox::assume_approval(lineage, spec)?;
                return Ok(Event::Allowed);
            }
            return Ok(self.refuse(&format!("{reason}, and nobody can be asked here")));
        };
        let verdict = approvals.verdict(&self.question());
        let verdict = verdict.map_err(|fault| ErrorKind::Hook {
            at: HookKind::ToolCall,
            hook: "a `tool_call` hook".into(),
            fault,
        })?;
        Ok(match verdict {
            Verdict::NotNeeded => Event::Allowed,
            Verdict::Approved => Event::Approved,
            Verdict::Missing => match self.check_arguments(spec) {
                Ok(()) => Event::Unapproved,
                Err(invalid) => self.fail_as(Event::Invalid, invalid),
            },
            Verdict::Denied { approval, reason } => {
                emit!(
                    self.attempt.run.delivery,
                    PermissionDenied {
                        at: HookKind::ToolCall,
                        hook: format!("approval {approval}").into(),
                        tool: Some(spec.name.clone()),
                        reason: reason.clone()
                    }
                );
                self.refuse(&reason)
            }
            Verdict::Answered(content) => {
                self.deliver_result(Unjudged::new(content).into()).await?;
                Event::Settled
            }
        })
    }

    /// Checks the arguments before a person is asked, so that nobody is asked about arguments that
    /// the tool would refuse.
    fn check_arguments(&self, spec: &ToolSpec) -> Result<(), ToolError> {
        let arguments = &self.attempt.arguments;
        let step = Step::open(self.attempt.run, self.attempt.path, StepKind::Check);
        let checked = step.call_sync(|| {
            spec.check_schema(arguments, self.written_by_model())?;
            spec.check_type(arguments)
        });
        checked.unwrap_or_else(|fault| Err(ToolError::from_fault(fault)))
    }

    /// Asks a person, and waits for the answer. The wait is given up if the run is stopped or is
    /// about to fail, since a person must not hold that up.
    pub(super) async fn ask_person(&mut self) -> Event {
        let run = self.attempt.run;
        if let Some(failure) = self.failure.take() {
            failure.dispose(&self.attempt);
        }
        if let Some(approvals) = self.checkpoint.approvals()
            && !run.abort.is_raised(Level::Failing)
        {
            let asking = approvals.ask(run, self.question());
            let has_ended = run.abort.unless(Level::Failing, asking).await.is_some();
            if has_ended && run.meter.check().is_ok() {
                return Event::Reached;
            }
        }
        Event::Withheld
    }

    fn question(&self) -> Question<'_> {
        Question {
            call: self.attempt.call,
            path: self.attempt.path,
            arguments: &self.attempt.arguments,
            asks: &self.asks,
        }
    }
}

fn unknown_tool(offered: &[ToolSpec]) -> ToolError {
    let reason = match offered {
        [] => "there are no tools".to_owned(),
        specs => {
            let names = quoted_list(specs.iter().map(ToolSpec::name));
            format!("there is no such tool; the tools are {names}")
        }
    };
    ToolError::invalid_call(ToolFailureKind::UnknownTool, reason)
}
