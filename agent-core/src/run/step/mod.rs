//! The one seam through which every effect of a run passes.
//!
//! A step looks for a stop, charges the meter, emits its start, opens its span and guards the
//! user's code. However it is left, by a drop too, it emits its end. What differs from one kind to
//! the next is in its [`Effect`].

mod hooks;
mod path;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

pub(crate) use hooks::{Refusal, run_hooks};
pub(crate) use path::Path;

use super::exit::Failure;
use super::guard::{Caller, Guarded};
use super::lineage::Role;
use super::log::{Scope, Site};
use super::meter::{Meter, Stop};
use super::spans::Trace;
use super::state::RunState;
use crate::slots::handler::{Handler, Slot};
use crate::vocabulary::error::{ErrorKind, Fault, Suppressed};
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::sync::{BoxFuture, boxed};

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
    /// Parsing the answer.
    Check,
    /// One validator.
    Validation,
    /// Waiting for parallel tool calls or agents.
    Join,
    /// The closure that chooses what a composed agent runs next.
    Choice,
    /// A member of a composed agent.
    Member,
}

impl StepKind {
    /// In a durable run, such a step begins only once all before it is on disk.
    fn acts_on_the_world(self) -> bool {
        matches!(
            self,
            Self::ModelCall | Self::Compaction | Self::ToolExecution | Self::Skill
        )
    }

    /// Such a step is refused when the run is stopped, and waits until the `on_event` listeners
    /// have heard all that came before it.
    ///
    /// The others deal with what has happened already. They wait for no listener, which would hold
    /// up a page. A member looks for a stop itself, so that its own `on_error` sees it.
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
            | Self::Join
            | Self::Choice
            | Self::Member => false,
        }
    }
}

/// What one kind of step costs and reports. The methods are called in this order.
pub(crate) trait Effect {
    fn kind(&self) -> StepKind;

    /// For a step that starts new work. If this fails, it does not start.
    fn charge(&self, _: &Meter) -> Result<(), Stop> {
        Ok(())
    }

    fn start(&mut self, _: &RunState, _: Path) {}

    /// For a step that must not be made twice unawares (P13).
    fn record_start(&mut self, _: &Scope, _: Path) {}

    /// For a step that starts new work.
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

/// A large effect stays where it is. Moving them would be 5% of a short run.
impl<E: Effect> Effect for &mut E {
    fn kind(&self) -> StepKind {
        E::kind(self)
    }

    fn charge(&self, meter: &Meter) -> Result<(), Stop> {
        E::charge(self, meter)
    }

    fn start(&mut self, run: &RunState, path: Path) {
        E::start(self, run, path);
    }

    fn record_start(&mut self, scope: &Scope, path: Path) {
        E::record_start(self, scope, path);
    }

    fn span(&self, run: &RunState) -> Trace {
        E::span(self, run)
    }

    fn end(&mut self, run: &RunState) {
        E::end(self, run);
    }
}

pub(crate) struct Step<'r, E: Effect> {
    run: &'r RunState,
    pub(super) trace: Trace,
    pub(super) effect: E,
    /// In place of the run's, if runs that the step's code starts are durable.
    durable_caller: Option<Box<Caller>>,
}

impl<'r, E: Effect> Step<'r, E> {
    pub(crate) async fn begin(run: &'r RunState, path: Path, effect: E) -> Result<Self, Stop> {
        if !effect.kind().starts_new_work() {
            return Ok(Self::open(run, path, effect));
        }
        if let Some(scope) = &run.scope
            && !matches!(effect.kind(), StepKind::Turn | StepKind::Prompt)
        {
            boxed(|| scope.log.go_on()).await;
        }
        run.meter.check()?;
        effect.charge(&run.meter)?;
        let mut step = Self::start(run, path, effect);
        if let Some(delivered) = run.delivery.catch_up() {
            delivered.await;
        }
        if let Some(scope) = &run.scope
            && step.effect.kind().acts_on_the_world()
        {
            run.meter.check()?;
            step.effect.record_start(scope, path);
            boxed(|| scope.log.flush()).await;
        }
        // A listener may have stopped the run on hearing of this very step.
        run.meter.check()?;
        step.trace = step.effect.span(run);
        Ok(step)
    }

    /// `begin`, for a kind that starts no new work and so is never refused.
    pub(crate) fn open(run: &'r RunState, path: Path, effect: E) -> Self {
        debug_assert!(!effect.kind().starts_new_work());
        Self::start(run, path, effect)
    }

    fn start(run: &'r RunState, path: Path, mut effect: E) -> Self {
        log(effect.kind(), path);
        effect.start(run, path);
        Self {
            run,
            trace: Trace::default(),
            effect,
            durable_caller: None,
        }
    }

    /// Makes the runs that this step's code starts durable.
    pub(crate) fn record_nested_at(&mut self, site: Arc<Site>) {
        let site = Some(site);
        self.durable_caller = Some(Box::new(Caller {
            site,
            ..self.run.caller.clone()
        }));
    }

    pub(crate) async fn check_nested(&self) {
        if let Some(site) = self
            .durable_caller
            .as_ref()
            .and_then(|caller| caller.site.as_ref())
        {
            site.check_all_visited().await;
        }
    }

    pub(crate) fn call_sync<T>(&self, call: impl FnOnce() -> T) -> Result<T, Fault> {
        self.run.caller.call_sync(call)
    }

    pub(crate) fn call<'a, T>(
        &'a self,
        timeout: Option<Duration>,
        start: impl FnOnce() -> BoxFuture<'a, T>,
    ) -> Guarded<'a, T> {
        let caller = self.durable_caller.as_deref().unwrap_or(&self.run.caller);
        caller.call(Some(&self.trace), timeout, start)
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
                meter: None,
                site: None,
            };
            &in_hook
        } else {
            &self.run.caller
        };
        caller.call_handler(handler, input).await
    }

    /// Gives up the wait for leave to start new work, once a parallel run has passed a budget. It
    /// needs no waker, since `join` polls all its jobs again when one fails.
    pub(super) fn unless_stopped<T>(
        &self,
        mut wait: impl Future<Output = T> + Unpin,
    ) -> impl Future<Output = Result<T, Stop>> {
        let (meter, kind) = (&self.run.meter, self.effect.kind());
        let is_optional = kind.starts_new_work() || matches!(kind, StepKind::Queue);
        poll_fn(move |cx| {
            if let Poll::Ready(output) = Pin::new(&mut wait).poll(cx) {
                return Poll::Ready(Ok(output));
            }
            match meter.check_budgets() {
                Err(stop) if is_optional => Poll::Ready(Err(stop)),
                _ => Poll::Pending,
            }
        })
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

fn log(kind: StepKind, path: Path) {
    tracing::trace!(target: "agent_core::step", ?kind, %path);
}

impl<E: Effect> Drop for Step<'_, E> {
    fn drop(&mut self) {
        self.trace.end_if_suspended(self.run);
        self.trace = Trace::default();
        self.effect.end(self.run);
    }
}

/// A failure that the run is trying to recover from. If the step ends first, it is suppressed.
pub(super) struct Recovering(Option<Suppressed>);

impl Recovering {
    pub(super) fn from(failure: Suppressed) -> Self {
        Self(Some(failure))
    }

    /// The failure has been recovered from, or has become the run's own.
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
