//! Keeping a run from having side effects.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::future::ready;
use std::sync::Arc;

use super::exit::Failure;
use super::lineage::Lineage;
use super::rust_skill::RustSkill;
use super::tools::ReplacedTools;
use crate::vocabulary::error::ErrorKind;
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::panics::catch;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{DynTool, Repetition, ToolSpec, Tools};

type RefusalListener = Arc<dyn Fn(&str) + Send + Sync>;

/// What may run under [`Run::sandbox`](crate::Run::sandbox).
///
/// A tool or a `#[recorded]` skill that is not `#[repeatable]` runs there only if it is faked or
/// allowed. Otherwise the run that comes to it fails with `permission_denied`. The sandbox also
/// holds for nested agents, and for those that hooks and listeners run.
///
/// A durable run would leave the sandbox, so a durable agent must be allowed by its name.
///
/// Nobody can be asked here, so an approval counts as given for a tool that is faked or
/// `#[repeatable]`. Any other tool that needs one is refused, even if it is allowed.
///
/// It does not confine your code: a hook, a listener or an unmarked skill runs as it is written.
#[derive(Clone, Default)]
#[must_use]
pub struct Sandbox {
    tools: Tools,
    /// Each is a `RustSkill` of the fake's own input and output types.
    skills: HashMap<Name, Arc<dyn Any + Send + Sync>>,
    allowed: HashSet<Name>,
    listeners: Vec<RefusalListener>,
}

impl Sandbox {
    /// A sandbox that fakes nothing and allows nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs these in place of the tools of the same names, earlier fakes included.
    pub fn replace_tools(mut self, fakes: impl Into<Tools>) -> Self {
        self.tools = fakes.into().and(self.tools);
        self
    }

    /// Runs `fake` in place of the skill of this name that is written in Rust. If its types are not
    /// the skill's, the skill is refused.
    pub fn replace_skill<In: 'static, Out: Send + 'static>(
        mut self,
        name: impl Into<Name>,
        fake: impl Fn(In) -> Out + Send + Sync + 'static,
    ) -> Self {
        let skill = RustSkill::new(fake, |fake, input: In| Box::pin(ready(Ok(fake(input)))));
        self.skills.insert(name.into(), Arc::new(skill));
        self
    }

    /// Lets the real tool, skill or durable agent of this name run, unless it has a fake.
    pub fn allow(mut self, name: impl Into<Name>) -> Self {
        self.allowed.insert(name.into());
        self
    }

    /// Calls `listener` with the reason for each refusal, even if the agent recovers from it.
    pub fn on_refusal(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    fn refuse(&self, reason: String) -> Refused {
        for listener in &self.listeners {
            // The run fails with this refusal whether or not a listener panics.
            let _ = catch(|| listener(&reason));
        }
        Refused(reason)
    }
}

/// The reason for a refusal, which the sandbox's listeners have heard.
#[derive(Clone)]
pub(crate) struct Refused(pub(crate) String);

impl From<Refused> for Failure {
    fn from(Refused(reason): Refused) -> Self {
        Self::from(ErrorKind::Denied {
            at: HookKind::ToolCall,
            hook: "the sandbox".into(),
            reason,
        })
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox")
            .field("allowed", &self.allowed)
            .finish_non_exhaustive()
    }
}

/// What runs in place of this tool, if anything does.
pub(super) fn stand_in<'a>(
    run: &'a Lineage,
    name: &str,
) -> Option<(&'a ToolSpec, &'a dyn DynTool)> {
    let replaced = run.context().get::<ReplacedTools>();
    let replaced = replaced.and_then(|all| all.0.find(name));
    replaced.or_else(|| run.sandboxes().find_map(|sandbox| sandbox.tools.find(name)))
}

pub(super) fn check_tool(run: &Lineage, spec: &ToolSpec) -> Result<(), Failure> {
    if spec.repetition == Repetition::Harmless || stand_in(run, spec.name()).is_some() {
        return Ok(());
    }
    Ok(check_allowed(run, "tool", "replace_tools", spec.name())?)
}

/// Takes the approval of this tool as given, if that can have no side effect.
pub(super) fn assume_approval(run: &Lineage, spec: &ToolSpec) -> Result<(), Refused> {
    let name = spec.name();
    if stand_in(run, name).is_some() {
        return Ok(());
    }
    if spec.repetition == Repetition::Harmless {
        run.note_unapproved(&spec.name);
        return Ok(());
    }
    refuse_in_all(
        run,
        format!(
            "tool `{name}` needs an approval that nobody can give here, so it was not run; \
             replace it with `replace_tools`"
        ),
    )
}

/// Refuses a durable agent that a sandbox around the calling code does not allow. Any worker may
/// take a durable run, and the sandbox would not reach it there.
#[cfg(feature = "durable")]
pub(crate) fn check_durable(name: &str) -> Result<(), Refused> {
    let Some(caller) = super::guard::Caller::current() else {
        return Ok(());
    };
    let run: &Lineage = caller.delivery.lineage();
    if let Some(sandbox) = forbidding(run, name) {
        return Err(sandbox.refuse(format!(
            "durable agent `{name}` would run outside the sandbox, so it was not run; run the \
             agent itself there, or let it run with all its real tools with `allow(\"{name}\")`"
        )));
    }
    check_approved(run, std::iter::once(run).chain(run.calling_runs()), name)
}

/// The fake of this skill, or else the skill itself if it may run.
pub(super) fn skill_to_run<'a, In: 'static, Out: 'static>(
    run: &'a Lineage,
    name: &str,
    real: &'a RustSkill<In, Out>,
) -> Result<&'a RustSkill<In, Out>, Failure> {
    for sandbox in run.sandboxes() {
        if let Some(fake) = sandbox.skills.get(name) {
            let fake = fake.downcast_ref().ok_or_else(|| {
                sandbox.refuse(format!(
                    "the fake of skill `{name}` must take `{}` and give `{}`",
                    std::any::type_name::<In>(),
                    std::any::type_name::<Out>()
                ))
            });
            return Ok(fake?);
        }
    }
    if real.recorded.is_some() && !real.is_repeatable {
        check_allowed(run, "skill", "replace_skill", name)?;
    }
    Ok(real)
}

fn check_allowed(run: &Lineage, kind: &str, faker: &str, name: &str) -> Result<(), Refused> {
    match forbidding(run, name) {
        None => check_approved(run, run.calling_runs(), name),
        Some(sandbox) => Err(sandbox.refuse(format!(
            "{kind} `{name}` is not `#[repeatable]`, so it was not run; replace it with \
             `{faker}`, or let it run with `allow(\"{name}\")`"
        ))),
    }
}

/// Finds a sandbox that does not allow `name`. Every sandbox around the run must allow it, so that
/// an inner one cannot override an outer one.
fn forbidding<'a>(run: &'a Lineage, name: &str) -> Option<&'a Sandbox> {
    run.sandboxes()
        .find(|sandbox| !sandbox.allowed.contains(name))
}

/// Refuses `name` if a sandbox took an approval as given for a tool of one of `callers`. That tool
/// is repeatable, but it may run an agent whose side effects the approval was meant to hold back.
fn check_approved<'a>(
    run: &Lineage,
    mut callers: impl Iterator<Item = &'a Lineage>,
    name: &str,
) -> Result<(), Refused> {
    let Some(tool) = callers.find_map(Lineage::unapproved) else {
        return Ok(());
    };
    refuse_in_all(
        run,
        format!(
            "`{name}` may depend on the approval of tool `{tool}`, which nobody can give here, so \
             it was not run; replace one of them with a fake"
        ),
    )
}

fn refuse_in_all(run: &Lineage, reason: String) -> Result<(), Refused> {
    let refusals = run
        .sandboxes()
        .map(|sandbox| sandbox.refuse(reason.clone()));
    refusals.reduce(|first, _| first).map_or(Ok(()), Err)
}
