//! Deciding what to do about a failed attempt at a tool call.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::attempt::Attempt;
use super::call::Call;
use super::state::{self, CallState, Event, Restart, next};
use super::unjudged::{FailedAttempt, Unjudged};
use crate::run::abort::Level;
use crate::run::checkpoint::{Nesting, Work};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::ledger::{Ledger, describe};
use crate::run::step::{Key, Recovering, Step};
use crate::slots::recovery::Action;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::Fault;
use crate::vocabulary::event::RecoveryAction;
use crate::vocabulary::json::without_added_strings;
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::{ToolError, ToolFailure, ToolFailureKind};

const NEVER_RETURNED: &str = "the call began and never returned, so its outcome is unknown; look \
    it up, and settle it";
const ASKED_AGAIN: &str = "the same call was made before and may have had its effect, so it was \
    not made again";
const ERROR_LOST: &str = "the process ended before the error was handled, and its words are lost";
const MAY_HAVE_ACTED: &str = "; it was not tried again, since it may have had its effect. Mark the \
    tool `#[idempotent]` if it passes its idempotency key on, or `#[repeatable]` if it changes \
    nothing";

enum Plan {
    /// Start another attempt, on this event and after this wait.
    Again(Event, Duration),
    WithArguments(Value),
    Value(Unjudged<Content>),
    TellModel(Unjudged<Content>),
    /// The note follows the error's text, and says why nothing more is tried.
    Fail {
        note: String,
    },
    /// The run fails, and a retry of it goes back to the handlers.
    AskAgain {
        note: String,
    },
}

impl Plan {
    const FAIL: Self = Self::Fail {
        note: String::new(),
    };

    fn action(&self) -> RecoveryAction {
        match self {
            Self::Again(..) => RecoveryAction::Retry,
            Self::WithArguments(_) => RecoveryAction::WithArguments,
            Self::Value(_) => RecoveryAction::Value,
            Self::TellModel(_) => RecoveryAction::TellModel,
            Self::Fail { .. } | Self::AskAgain { .. } => RecoveryAction::Fail,
        }
    }
}

/// What the handlers have said.
enum Handled {
    Action(Action),
    /// A handler was cut off, or failed after it had made calls.
    Unfinished,
    /// Every handler declined, or asked for something that cannot be done.
    Declined {
        wanted_retry: bool,
    },
}

impl<'a> Call<'a> {
    /// Keeps an attempt's error for the handlers.
    pub(super) fn fail_as(&mut self, event: Event, mut error: ToolError) -> Event {
        if let (true, Fault::Error(cause)) = (error.kind.is_model_mistake(), &error.fault) {
            let (words, arguments) = (cause.to_string(), &self.attempt.arguments);
            let shown = without_added_strings(&words, arguments, self.written_by_model());
            if shown != words {
                error.fault = Fault::error(shown);
            }
        }
        self.progress.failure = Some(error.kind);
        if let Some(earlier) = self.failure.replace(self.attempt.failure(error)) {
            earlier.dispose(&self.attempt);
        }
        event
    }

    /// Asks the `on_tool_error` handlers about the failed attempt, and does as they say.
    pub(super) async fn recover(&mut self) -> Result<Event, Failure> {
        let run = self.attempt.run;
        let mut failure = match self.failure.take() {
            Some(failure) => failure,
            None => boxed(|| self.earlier_failure()).await?,
        };
        if self.is_outcome_unknown() {
            failure.mark_unknown();
        }
        self.progress.failure = Some(failure.kind());
        let recovering = Recovering::from(failure.to_suppressed(&self.attempt));
        let mut step = Step::open(run, self.attempt.path, recovering);
        // A tool that fails because the run was stopped is not the run's reason for ending.
        if let Some(stop) = run.meter.stop_to_blame() {
            let Some(nested) = failure.as_nested_stop(&stop) else {
                return Err(stop.into());
            };
            step.effect.settle();
            return Err(nested);
        }
        let by_handlers = step.enter(self.recovery_key(), Nesting::Callback);
        let plan = boxed(|| self.decide(&step, &failure, &by_handlers)).await;
        // This is boxed so that a run which is nested in a handler does not have it on its stack.
        boxed(|| self.follow(plan, failure, step)).await
    }

    /// Whether a handler of the saved failure has made calls, and has not yet said what to do.
    pub(super) fn has_unfinished_handler(&self) -> bool {
        let handlers = || {
            self.attempt
                .run
                .enter(self.recovery_key(), Nesting::Callback)
        };
        self.progress.failure.is_some() && !handlers().calls_made().is_empty()
    }

    fn recovery_key(&self) -> Key {
        Key::Recovery(self.calls.turn, self.place, self.progress.attempt)
    }

    /// Rebuilds the failure of an attempt that was made before the run was resumed, or by an
    /// earlier call that this one repeats.
    async fn earlier_failure(&mut self) -> Result<FailedAttempt, Failure> {
        self.checkpoint.begin(self.recovery_key()).await;
        self.attempt.run.meter.check()?;
        let (kind, reason) = match (self.progress.state, self.progress.failure, &self.earlier) {
            (CallState::Failed, Some(kind), _) => (kind, ERROR_LOST),
            (_, _, Some(earlier)) => (earlier.kind, ASKED_AGAIN),
            _ => (ToolFailureKind::Interrupted, NEVER_RETURNED),
        };
        let error = ToolError::invalid_call(kind, reason.to_owned());
        Ok(self.attempt.failure(error))
    }

    /// Asks the handlers, and holds their answer to the limits.
    async fn decide(
        &self,
        step: &Step<'_, Recovering>,
        failure: &FailedAttempt,
        by_handlers: &Ledger,
    ) -> Plan {
        let Attempt { run, call, .. } = self.attempt;
        let (number, retries) = (self.progress.attempt, self.progress.retries);
        let limit = run.meter.tool_attempts();
        let asking = self.ask_handlers(step, failure, by_handlers);
        let answer = run.abort.unless(Level::NoCalls, asking).await;
        let is_for_model =
            failure.kind().is_model_mistake() || failure.kind() == ToolFailureKind::Reported;
        let plan = match answer.unwrap_or(Handled::Unfinished) {
            Handled::Unfinished => match &*by_handlers.calls() {
                [] => Plan::FAIL,
                made => Plan::AskAgain {
                    note: format!(
                        "; a handler made calls and did not finish: {}",
                        describe(made)
                    ),
                },
            },
            Handled::Declined { .. } if is_for_model => {
                Plan::TellModel(failure.text(&self.attempt))
            }
            Handled::Declined { wanted_retry: true } => Plan::Fail {
                note: self.why_not_again(),
            },
            Handled::Declined { .. } => Plan::FAIL,
            Handled::Action(action) => match action {
                Action::Fail => Plan::FAIL,
                Action::Value(value) => Plan::Value(Unjudged::new(value)),
                Action::TellModel(text) => Plan::TellModel(Unjudged::new(text)),
                Action::Retry { times, .. } if retries >= times => Plan::Fail {
                    note: format!(" (attempt {number})"),
                },
                _ if run.abort.is_raised(Level::NoCalls) => Plan::FAIL,
                _ if number.saturating_sub(self.progress.forgiven) >= limit => Plan::Fail {
                    note: format!("; `Budget::tool_attempts` allows no more than {limit} attempts"),
                },
                Action::Repeat => Plan::Again(Event::Repeat, Duration::ZERO),
                Action::WithArguments(repaired) => Plan::WithArguments(repaired),
                Action::Retry { backoff, .. } => {
                    let wait = backoff.saturating_mul(2u32.saturating_pow(retries));
                    Plan::Again(Event::Retry, wait)
                }
            },
        };
        emit!(
            run.delivery,
            ToolRecovery {
                tool: call.tool.clone(),
                call_id: call.id.clone(),
                attempt: number,
                failure: failure.kind(),
                message: failure.text_unless_covered(&self.attempt),
                action: plan.action(),
            }
        );
        plan
    }

    /// Asks the handlers in turn until one gives an action that is allowed. Those that name this
    /// tool come first, and within each group the newest comes first.
    async fn ask_handlers(
        &self,
        step: &Step<'_, Recovering>,
        failure: &FailedAttempt,
        by_handlers: &Ledger,
    ) -> Handled {
        let Attempt { run, call, .. } = self.attempt;
        let mut handlers = run.lineage.handlers::<ToolFailure>(call.tool());
        handlers.reverse();
        handlers.sort_by_key(|handler| handler.filter.is_none());
        let mut wanted_retry = false;
        for handler in handlers {
            match failure.show_to(&handler, step).await {
                Ok(None) => {}
                Ok(Some(action)) if self.allows(&action, failure.kind()) => {
                    return Handled::Action(action);
                }
                Ok(Some(action)) => {
                    wanted_retry |=
                        self.is_outcome_unknown() || matches!(action, Action::WithArguments(_));
                }
                Err(fault) => {
                    let fault = boxed(|| fault.judge(&self.attempt)).await;
                    run.delivery.report_handler(&handler, fault);
                    // The broken handler has made calls, which may have done the tool's work in
                    // another way. So no later handler may run the tool again.
                    if !by_handlers.calls().is_empty() {
                        return Handled::Unfinished;
                    }
                }
            }
        }
        Handled::Declined { wanted_retry }
    }

    fn allows(&self, action: &Action, kind: ToolFailureKind) -> bool {
        let restart = self.restart(Event::Retry);
        let (event, restart) = match action {
            Action::Value(_) | Action::TellModel(_) | Action::Fail => return true,
            Action::Retry { .. } if kind.is_model_mistake() => return false,
            Action::WithArguments(_) if kind == ToolFailureKind::UnknownTool => return false,
            // With other arguments the agents inside would get other inputs, and so start anew.
            Action::WithArguments(_) if !self.inside.calls().is_empty() => {
                (Event::Retry, Restart::Barred)
            }
            Action::Retry { .. } | Action::WithArguments(_) => (Event::Retry, restart),
            Action::Repeat => (Event::Repeat, restart),
        };
        next(self.progress.state, event, restart).1 != state::Action::Stop
    }

    fn why_not_again(&self) -> String {
        match &*self.inside.calls() {
            [] if self.earlier.is_some() => String::new(),
            [] => MAY_HAVE_ACTED.to_owned(),
            made => format!(
                "; it was not tried again, since an agent inside it has made calls that are not \
                 `#[repeatable]`: {}",
                describe(made)
            ),
        }
    }

    async fn follow(
        &mut self,
        plan: Plan,
        failure: FailedAttempt,
        mut step: Step<'a, Recovering>,
    ) -> Result<Event, Failure> {
        let run = self.attempt.run;
        let (event, wait) = match plan {
            Plan::Value(value) => {
                step.effect.settle();
                self.failure = Some(failure);
                self.deliver_result(value.into()).await?;
                return Ok(Event::Settled);
            }
            Plan::TellModel(text) => {
                step.effect.settle();
                self.failure = Some(failure);
                self.deliver(text.into(), true).await?;
                return Ok(Event::GivenUp);
            }
            Plan::Fail { ref note } | Plan::AskAgain { ref note } => {
                if let Some(stop) = run.meter.stop_to_blame() {
                    return Err(stop.into());
                }
                step.effect.settle();
                let is_final = matches!(plan, Plan::Fail { .. });
                return Err(self.give_up(failure, note, is_final).await);
            }
            Plan::WithArguments(repaired) => {
                self.progress.repaired = Some(Arc::new(repaired));
                (Event::Retry, Duration::ZERO)
            }
            Plan::Again(event, wait) => {
                self.progress.retries += 1;
                (event, wait)
            }
        };
        if !wait.is_zero() {
            self.checkpoint.set_work(Work::Idle);
            run.abort.unless(Level::NoCalls, sleep(wait)).await;
        }
        run.meter.check()?;
        step.effect.settle();
        if run.abort.is_raised(Level::NoCalls) {
            return Err(self.give_up(failure, "", true).await);
        }
        self.checkpoint.reopen(failure.nested_error_id());
        self.failure = Some(failure);
        self.attempt.path = self.attempt.path.next_attempt();
        self.progress.attempt = self.attempt.path.attempt;
        Ok(event)
    }
}
