//! A chain of hooks, as one step.

use std::pin::pin;

use super::{Path, Step, StepKind};
use crate::run::delivery::emit;
use crate::run::exit::Failure;
use crate::run::meter::Stop;
use crate::run::state::RunState;
use crate::slots::decision::{Choice, Decision};
use crate::slots::hook_inputs::Pending;
use crate::slots::listeners::Stored;
use crate::vocabulary::error::{ErrorKind, Fault, TimedOut};
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::text::Name;

const CANNOT_ASK: &str = "only a durable run can wait for a person; use `Agent::durable`, and mark \
    each tool or skill that this agent runs inside as `#[repeatable]` or `#[idempotent]`";

/// Why the hooks let nothing through.
pub(crate) enum Refusal {
    Blocked {
        at: HookKind,
        hook: Name,
        reason: String,
    },
    Broken {
        at: HookKind,
        hook: Name,
        fault: Fault,
    },
    /// The run is stopped, so the hooks have no say.
    Stopped(Stop),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Blocked { at, hook, reason } => ErrorKind::Denied { at, hook, reason }.into(),
            Refusal::Broken { at, hook, fault } => ErrorKind::Hook { at, hook, fault }.into(),
            Refusal::Stopped(stop) => stop.into(),
        }
    }
}

/// Passes `pending` through its hooks, patching it in place.
pub(crate) async fn run_hooks<S: Pending + Stored>(
    run: &RunState,
    path: Path,
    pending: &mut S,
) -> Result<(), Refusal> {
    if !run.lineage.may_have::<S>() {
        return Ok(());
    }
    let at = S::KIND;
    let step = Step::begin(run, path, StepKind::Hooks(at)).await;
    let step = step.map_err(Refusal::Stopped)?;
    let tool = pending.tool_name().cloned();
    let mut hooks = run.lineage.handlers::<S>(tool.as_deref().unwrap_or(""));
    hooks.sort_by_key(|hook| hook.last);
    for hook in hooks {
        let decided = step
            .unless_stopped(pin!(step.call_handler(&hook, pending)))
            .await;
        let applied = match decided.map_err(Refusal::Stopped)? {
            Ok(Decision(Choice::Proceed)) => Ok(()),
            Ok(Decision(Choice::Block(reason))) => {
                let hook = hook.name.clone();
                emit!(
                    run.delivery,
                    PermissionDenied {
                        at,
                        hook: hook.clone(),
                        tool,
                        reason: reason.clone()
                    }
                );
                return Err(Refusal::Blocked { at, hook, reason });
            }
            Ok(Decision(Choice::Ask(ask))) => {
                let Some(asks) = pending.asks() else {
                    // Even if it fails open, since the call would then run unapproved.
                    let (hook, fault) = (hook.name.clone(), Fault::error(CANNOT_ASK));
                    return Err(Refusal::Broken { at, hook, fault });
                };
                asks.0.push(ask);
                Ok(())
            }
            Ok(_) if hook.last => Err(bad_patch("a `last` hook can only proceed or block".into())),
            Ok(Decision(Choice::Patch(patch))) => pending.apply(patch).map_err(bad_patch),
            Ok(Decision(Choice::Replace(whole))) => pending.replace(whole).map_err(bad_patch),
            Ok(Decision(Choice::PatchResult { patch, is_error })) => {
                pending.set_is_error(is_error);
                pending.replace(patch).map_err(bad_patch)
            }
            Err(fault) => match fault.cause().and_then(|cause| cause.downcast_ref()) {
                Some(&TimedOut(limit)) => Err(Fault::Timeout(limit)),
                None => Err(fault),
            },
        };
        match applied {
            Ok(()) => {}
            Err(fault) if hook.fail_open => run.delivery.report_handler(&hook, fault),
            Err(fault) => {
                let hook = hook.name.clone();
                return Err(Refusal::Broken { at, hook, fault });
            }
        }
    }
    Ok(())
}

fn bad_patch(why: String) -> Fault {
    Fault::error(format!("its patch is refused: {why}"))
}
