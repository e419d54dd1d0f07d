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
use crate::vocabulary::error::{ErrorKind, Explained, Fault, TimedOut};
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::text::Name;

const CANNOT_ASK: &str = "only a durable run can wait for a person; use `Agent::durable`, and mark \
    each tool or skill that this agent runs inside as `#[repeatable]` or `#[idempotent]`";

const WORDS_WITHHELD: &str = "its words are not printed, since they may quote what it was given";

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
        how: Breakage,
    },
    /// The run is stopped, so the hooks have no say.
    Stopped(Stop),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Blocked { at, hook, reason } => ErrorKind::Denied { at, hook, reason }.into(),
            Refusal::Broken { at, hook, how } => {
                let kind = |fault| ErrorKind::Hook {
                    at,
                    hook: hook.clone(),
                    fault,
                };
                match how.printed {
                    Some(printed) => Self::redacted(kind(how.fault), &kind(printed).to_string()),
                    None => kind(how.fault).into(),
                }
            }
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
                    // This fails even for a fail-open hook, since the call would otherwise run
                    // unapproved.
                    let (hook, how) = (
                        hook.name.clone(),
                        Breakage::new(at, Fault::error(CANNOT_ASK)),
                    );
                    return Err(Refusal::Broken { at, hook, how });
                };
                asks.0.push(ask);
                Ok(())
            }
            Ok(_) if hook.last => Err(bad_patch("a `last` hook cannot patch or replace".into())),
            Ok(Decision(Choice::Patch(patch))) => pending.apply(patch).map_err(bad_patch),
            Ok(Decision(Choice::Replace(whole))) => pending.replace(whole).map_err(bad_patch),
            Ok(Decision(Choice::PatchResult { patch, is_error })) => {
                pending.set_is_error(is_error);
                pending.replace(patch).map_err(bad_patch)
            }
            Err(fault) => Err(fault),
        };
        match applied.map_err(|fault| Breakage::new(at, fault)) {
            Ok(()) => {}
            Err(Breakage { fault, printed }) if hook.fail_open => {
                run.delivery.report_handler(&hook, printed.unwrap_or(fault));
            }
            Err(how) => {
                let hook = hook.name.clone();
                return Err(Refusal::Broken { at, hook, how });
            }
        }
    }
    Ok(())
}

fn bad_patch(why: String) -> Fault {
    let why = format!("its patch is refused: {why}");
    Fault::error(Explained::boxed(&why, why.clone()))
}

/// How a hook failed.
pub(crate) struct Breakage {
    pub(crate) fault: Fault,
    /// This is printed in place of a fault that may quote the text which the hook was to redact.
    printed: Option<Fault>,
}

impl Breakage {
    /// Chooses what may be printed of a hook's fault. A `tool_call` hook's fault is printed as it
    /// is, since that hook is given only arguments, which the events carry anyway.
    fn new(at: HookKind, fault: Fault) -> Self {
        let (fault, printed) = match &fault {
            Fault::Timeout(_) => (fault, None),
            Fault::Panic(_) => (fault, Some(Fault::Panic(WORDS_WITHHELD.to_owned()))),
            Fault::Error(cause) => match (cause.downcast_ref(), cause.downcast_ref()) {
                (Some(&TimedOut(limit)), _) => (Fault::Timeout(limit), None),
                (_, Some(Explained { printable, whole })) => (
                    Fault::Error(whole.clone()),
                    Some(Fault::error(&**printable)),
                ),
                _ => (fault, Some(Fault::error(WORDS_WITHHELD))),
            },
        };
        let printed = printed.filter(|_| at != HookKind::ToolCall);
        Self { fault, printed }
    }
}
