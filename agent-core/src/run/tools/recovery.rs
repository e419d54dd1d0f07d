//! Deciding what to do about a failed attempt at a tool call.

use std::pin::pin;
use std::time::Duration;

use serde_json::Value;

use super::attempt::Attempt;
use super::unjudged::{FailedAttempt, Unjudged};
use crate::run::delivery::emit;
use crate::run::join::Siblings;
use crate::run::step::{Recovering, Step};
use crate::slots::recovery::Action;
use crate::vocabulary::content::Content;
use crate::vocabulary::event::RecoveryAction;
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::{ToolFailure, ToolFailureKind};

pub(super) enum Plan {
    Retry {
        wait: Duration,
    },
    WithArguments(Value),
    Value(Unjudged<Content>),
    TellModel(Unjudged<Content>),
    /// The note follows the error's text, and says why nothing more is tried.
    Fail {
        note: String,
    },
}

/// Asks the handlers, and holds their answer to the limits. `retries` is how many the call has had.
pub(super) async fn decide(
    step: &Step<'_, Recovering>,
    attempt: &Attempt<'_>,
    failure: &FailedAttempt,
    retries: u32,
    siblings: &Siblings,
) -> Plan {
    let run = attempt.run;
    let (number, limit) = (attempt.path.attempt, run.meter.tool_attempts());
    let asked = siblings
        .unless_one_fails(pin!(ask_handlers(step, attempt, failure)))
        .await;
    let plan = match asked.unwrap_or(Some(Action::Fail)) {
        None if failure.kind().is_model_slip() => Plan::TellModel(failure.text(attempt)),
        None if failure.kind() == ToolFailureKind::Reported => {
            Plan::TellModel(failure.text(attempt))
        }
        None | Some(Action::Fail) => Plan::Fail {
            note: String::new(),
        },
        Some(Action::Value(value)) => Plan::Value(Unjudged::new(value)),
        Some(Action::TellModel(text)) => Plan::TellModel(Unjudged::new(text)),
        Some(Action::Retry { times, .. }) if retries >= times => Plan::Fail {
            note: format!(" (attempt {number})"),
        },
        Some(_) if siblings.has_failed() => Plan::Fail {
            note: String::new(),
        },
        Some(_) if number >= limit => Plan::Fail {
            note: format!("; `Budget::tool_attempts` allows no more than {limit} attempts"),
        },
        Some(Action::Repeat) => Plan::Retry {
            wait: Duration::ZERO,
        },
        Some(Action::WithArguments(repaired)) => Plan::WithArguments(repaired),
        Some(Action::Retry { backoff, .. }) => Plan::Retry {
            wait: backoff.saturating_mul(2u32.saturating_pow(retries)),
        },
    };
    emit!(
        run.delivery,
        ToolRecovery {
            tool: attempt.call.tool.clone(),
            call_id: attempt.call.id.clone(),
            attempt: number,
            failure: failure.kind(),
            message: failure.text_unless_covered(attempt),
            action: plan.action(),
        }
    );
    plan
}

impl Plan {
    fn action(&self) -> RecoveryAction {
        match self {
            Self::Retry { .. } => RecoveryAction::Retry,
            Self::WithArguments(_) => RecoveryAction::WithArguments,
            Self::Value(_) => RecoveryAction::Value,
            Self::TellModel(_) => RecoveryAction::TellModel,
            Self::Fail { .. } => RecoveryAction::Fail,
        }
    }
}

/// Those for this tool first, and within each group the newest first. `None` if all decline.
async fn ask_handlers(
    step: &Step<'_, Recovering>,
    attempt: &Attempt<'_>,
    failure: &FailedAttempt,
) -> Option<Action> {
    let run = attempt.run;
    let mut handlers = run.lineage.handlers::<ToolFailure>(attempt.call.tool());
    handlers.reverse();
    handlers.sort_by_key(|handler| handler.filter.is_none());
    let is_interrupted = failure.kind() == ToolFailureKind::Interrupted;
    for handler in handlers {
        match failure.show_to(&handler, step).await {
            Ok(None) => {}
            Ok(Some(Action::Retry { .. })) if failure.kind().is_model_slip() => {}
            Ok(Some(Action::WithArguments(_)))
                if failure.kind() == ToolFailureKind::UnknownTool => {}
            Ok(Some(Action::Retry { .. } | Action::WithArguments(_))) if is_interrupted => {}
            Ok(Some(Action::Repeat)) if !is_interrupted => {}
            Ok(Some(action)) => return Some(action),
            Err(fault) => {
                let fault = boxed(|| fault.judge(attempt)).await;
                run.delivery.report_handler(&handler, fault);
            }
        }
    }
    None
}
