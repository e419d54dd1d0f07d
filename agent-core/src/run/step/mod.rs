//! The one seam through which every effect of a run passes.
//!
//! A step looks for a stop, charges the meter, emits its start, opens its span and guards the
//! user's code. However it is left, by a drop too, it emits its end. What differs from one kind to
//! the next is in its [`Effect`].

mod hooks;
mod key;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use hooks::{Refusal, run_hooks};
pub(crate) use key::{Key, Path};

use super::abort::Level;
use super::checkpoint::{Entered, Nesting, Progress};
use super::exit::Failure;
use super::guard::{Caller, Guarded, Nest};
use super::ledger::Ledger;
use super::lineage::Role;
use super::meter::{Meter, Stop};
use super::spans::Trace;
use super::state::RunState;
use crate::slots::handler::{Handler, Slot};
use crate::vocabulary::error::{ErrorKind, Fault, Suppressed};
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::sync::BoxFuture;

#[derive(Clone, Copy, Debug)]
pub(crate) enum StepKind {
    /// Writing the input as text.
    Input,
    /// A `route` closure.
    Routing,
    /// A closure that makes a prompt.
    Prompt,
    /// A skill written in Rust.
    Skill,
    Turn,
    Hooks(HookKind),
    ModelCall,
    /// A model call's wait at a limiter.
    Queue,
    /// A compaction of the user's own.
    Compaction,
    ToolExecution,
    /// Deciding what to do about a failure, and the wait before the next attempt.
    Recovery,
    /// Parsing an answer, or a call's arguments.
    Check,
    /// One validator.
    Validation,
    /// The closure that chooses what a composed agent runs next.
    Choice,
    /// A member of a composed agent.
    Member,
}

impl StepKind {
    /// How the runs that a step of this kind starts are found again, if that is the same for every
    /// step of the kind.
    fn nesting(self) -> Option<Nesting> {
        match self {
            Self::Routing | Self::Prompt | Self::Validation => Some(Nesting::Callback),
            Self::Member => Some(Nesting::ByPlace),
            _ => None,
        }
    }

    /// A tool call and a skill have checkpoints of their own, and wait at those before they begin.
    fn has_own_checkpoint(self) -> bool {
        matches!(
            self,
            Self::Hooks(HookKind::ToolCall) | Self::ToolExecution | Self::Skill
        )
    }

    /// Whether a step of this kind starts new work. Such a step is refused when the run is stopped,
    /// and waits until the `on_event` listeners have heard all that came before it.
    ///
    /// The other kinds deal with what has happened already. They wait for no listener, since that
    /// would hold up the `on_error` listeners. A member looks for a stop itself, so that its own
    /// `on_error` sees it.
    fn starts_new_work(self) -> bool {
        match self {
            Self::Hooks(HookKind::Input | HookKind::ModelRequest | HookKind::ToolCall)
            | Self::Routing
            | Self::Prompt
            | Self::Validation
            | Self::Skill
            | Self::Turn
            | Self::ModelCall
            | Self::Compaction
            | Self::ToolExecution => true,
            Self::Hooks(HookKind::ToolResult | HookKind::Output)
            | Self::Input
            | Self::Queue
            | Self::Recovery
            | Self::Check
            | Self::Choice
            | Self::Member => false,
        }
    }
}

/// What one kind of step costs and reports. The methods are called in this order.
pub(crate) trait Effect {
    fn kind(&self) -> StepKind;

    /// Charges the meter, and is called only for a step that starts new work. If it fails, the step
    /// does not start.
    fn charge(&self, _: &Meter) -> Result<(), Stop> {
        Ok(())
    }

    fn start(&mut self, _: &RunState) {}

    /// Makes the step's span, and is called only for a step that starts new work.
    fn span(&self, _: &RunState) -> Trace {
        Trace::default()
    }

    /// Called once for each `start` (P9).
    fn end(&mut self, _: &RunState) {}
}

/// A step with no cost, event or span of its own.
impl Effect for StepKind {
    fn kind(&self) -> StepKind {
        *self
    }
}

pub(crate) struct Step<'r, E: Effect> {
    run: &'r RunState,
    pub(super) trace: Trace,
    pub(super) effect: E,
    /// The caller for the step's code, if the step has a `Nest` of its own. Otherwise the run's
    /// caller is used.
    caller: Option<Caller>,
    entered: Option<Entered>,
    is_silent: bool,
}

impl<'r, E: Effect> Step<'r, E> {
    pub(crate) async fn begin(run: &'r RunState, path: Path, effect: E) -> Result<Self, Stop> {
        let kind = effect.kind();
        let progress = match kind {
            StepKind::Turn => run.checkpoint.progress(path.key),
            _ => Progress::New,
        };
        // A resumed run has already emitted the events of a finished turn, and has already been
        // charged for a turn that was begun.
        run.delivery.set_silent(progress == Progress::Finished);
        if !kind.starts_new_work() || progress != Progress::New {
            let mut step = Self::open(run, path, effect);
            step.is_silent = progress == Progress::Finished;
            return Ok(step);
        }
        if !kind.has_own_checkpoint() {
            run.checkpoint.begin(path.key).await;
        }
        // A resumed run makes its prompt before it replays its saved turns, so a prompt must not
        // bring the limits into force.
        if !matches!(kind, StepKind::Prompt) {
            run.meter.apply_limits();
        }
        run.meter.check()?;
        effect.charge(&run.meter)?;
        run.delivery.forget_nested_pages();
        let mut step = Self::open(run, path, effect);
        if let Some(delivered) = run.catch_up() {
            delivered.await;
        }
        if matches!(kind, StepKind::ModelCall | StepKind::Compaction) {
            run.checkpoint.commit(path.key).await;
        }
        // A listener may have stopped the run on hearing of this very step.
        run.meter.check()?;
        step.trace = step.effect.span(run);
        Ok(step)
    }

    /// Opens a step without the checks and waits of `begin`, so it is never refused. Call it
    /// directly only for a step that starts no new work.
    pub(crate) fn open(run: &'r RunState, path: Path, mut effect: E) -> Self {
        let kind = effect.kind();
        tracing::trace!(target: "agent_core::step", "{kind:?} at {path}");
        #[cfg(feature = "drill")]
        super::probe::note_step(&run.lineage, kind);
        effect.start(run);
        let mut step = Self {
            run,
            trace: Trace::default(),
            effect,
            caller: None,
            entered: None,
            is_silent: false,
        };
        if let Some(nesting) = kind.nesting() {
            step.enter(path.key, nesting);
        }
        step
    }

    /// Gives the step a checkpoint of its own, for the runs that its code starts. Gives the ledger
    /// in which those runs note their calls.
    pub(super) fn enter(&mut self, key: Key, nesting: Nesting) -> Arc<Ledger> {
        let entered = self.run.enter(key, nesting);
        let ledger = Ledger::under(Some(&self.run.ledger), entered.calls_made());
        self.nest_in(Nest {
            ledger: ledger.clone(),
            ..self.run.nest_at(&entered)
        });
        self.entered = Some(entered);
        ledger
    }

    pub(super) fn nest_in(&mut self, nest: Nest) {
        self.caller = Some(Caller {
            role: Role::Work,
            delivery: self.run.delivery.clone(),
            nest: Some(nest),
        });
    }

    fn caller(&self) -> &Caller {
        self.caller.as_ref().unwrap_or(&self.run.caller)
    }

    pub(crate) fn call_sync<T>(&self, call: impl FnOnce() -> T) -> Result<T, Fault> {
        self.caller().call_sync(call)
    }

    pub(crate) fn call<'a, T>(
        &'a self,
        timeout: Option<Duration>,
        start: impl FnOnce() -> BoxFuture<'a, T>,
    ) -> Guarded<'a, T> {
        self.caller().call(Some(&self.trace), timeout, start)
    }

    pub(super) async fn call_handler<S: Slot>(
        &self,
        handler: &Handler<S>,
        input: &S,
    ) -> Result<S::Output, Fault> {
        let in_hook;
        let caller = if let StepKind::Hooks(_) = self.effect.kind() {
            in_hook = Caller {
                role: Role::Hook,
                delivery: self.run.delivery.clone(),
                nest: None,
            };
            &in_hook
        } else {
            self.caller()
        };
        caller.call_handler(handler, input).await
    }

    /// Awaits `wait`. If the step comes before new work, the wait is given up once the run is
    /// stopped.
    pub(super) async fn unless_stopped<T>(&self, wait: impl Future<Output = T>) -> Result<T, Stop> {
        let kind = self.effect.kind();
        if !kind.starts_new_work() && !matches!(kind, StepKind::Queue) {
            return Ok(wait.await);
        }
        let waited = self.run.abort.unless(Level::Stopped, wait).await;
        waited.ok_or_else(|| self.run.meter.cancel())
    }

    /// The run's failure, now that the step's code has failed with `fault`.
    ///
    /// If the run is being stopped anyway, the stop is the failure, and the fault is suppressed.
    pub(super) fn failure(
        &self,
        who: &str,
        fault: Fault,
        kind: impl FnOnce(Fault) -> ErrorKind,
    ) -> Failure {
        let Some(stop) = self.run.meter.stop_to_blame() else {
            return kind(fault).into();
        };
        Failure::of_nested_stop(&fault, &stop).unwrap_or_else(|| {
            self.run.delivery.suppress(Suppressed::new(who, fault));
            stop.into()
        })
    }
}

impl<E: Effect> Drop for Step<'_, E> {
    fn drop(&mut self) {
        self.trace.end_if_suspended(self.run);
        self.trace = Trace::default();
        if self.is_silent {
            self.run.delivery.set_silent(true);
            self.effect.end(self.run);
            self.run.delivery.set_silent(false);
        } else {
            self.effect.end(self.run);
        }
    }
}

/// A failure that the run is trying to recover from. If the step ends first, it is suppressed.
pub(super) struct Recovering(Option<Suppressed>);

impl Recovering {
    pub(super) fn from(failure: Suppressed) -> Self {
        Self(Some(failure))
    }

    /// Keeps the failure from being suppressed, because the run has recovered from it or is failing
    /// with it.
    pub(super) fn settle(&mut self) {
        self.0 = None;
    }
}

impl Effect for Recovering {
    fn kind(&self) -> StepKind {
        StepKind::Recovery
    }

    fn end(&mut self, run: &RunState) {
        if let Some(failure) = self.0.take() {
            run.delivery.suppress(failure);
        }
    }
}
