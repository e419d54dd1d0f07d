//! The seam at which a drill watches the user's code and puts faults around it.
//!
//! A drill has a thread to itself, so a probe on that thread reaches every run of a trial, even
//! those that stand alone. With no probe, each function here does nothing.

use std::any::Any;
use std::fmt::Display;
use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use serde_json::Value;

use super::lineage::Lineage;
use super::step::StepKind;
use crate::slots::handler::{Handler, Slot};
use crate::vocabulary::error::{AgentError, BoxError, Fault};
use crate::vocabulary::event::Event;
use crate::vocabulary::model::{ModelError, ModelErrorKind, Reply};
use crate::vocabulary::run_info::RunInfo;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{Repetition, ToolError, ToolFailure, ToolSpec};

/// The library's own listener, which has no effect that a drill could blame.
const JOURNAL: &str = "the journal";

scoped_tls::scoped_thread_local! {
    static PROBE: Arc<dyn Probe>
}

/// A piece of the user's code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    Model,
    Tool {
        name: Name,
        repetition: Repetition,
    },
    /// A tool that does nothing but run one agent.
    AgentTool(Name),
    Skill {
        name: Name,
        is_repeatable: bool,
    },
    /// A closure of the agent's own, by what it is called in a sentence.
    Closure(&'static str),
    /// The closure of a `branch` or a `repeat_until`.
    Choice,
    Hook(Name),
    RecoveryHandler(Name),
    Listener(Name),
    /// An `on_event` listener, as it hears one kind of event.
    EventListener {
        name: Name,
        kind: &'static str,
    },
}

/// One time that a piece of code is entered.
#[derive(Clone)]
pub(crate) struct Visit {
    pub(crate) code: Code,
    pub(crate) agent: Name,
    pub(crate) turn: u32,
    /// A tool's arguments, as JSON.
    pub(crate) arguments: Option<String>,
    /// A tool's idempotency key.
    pub(crate) key: Option<String>,
    /// A tool's time-out.
    pub(crate) timeout: Option<Duration>,
}

impl Visit {
    fn new(run: &Lineage, code: Code) -> Self {
        let RunInfo { ids, turn, .. } = run.info();
        Self {
            code,
            agent: ids.agent.clone(),
            turn,
            arguments: None,
            key: None,
            timeout: None,
        }
    }
}

/// Tells the visits of one probe apart.
#[derive(Clone, Copy)]
pub(crate) struct VisitId(pub(crate) usize);

/// What a probe does in place of letting a step go on.
pub(crate) enum Interference {
    Fail(Fault),
    /// The process has died.
    Halt,
}

pub(crate) trait Probe: Send + Sync {
    /// Hears of code that no fault is put around.
    fn note(&self, visit: Visit);

    /// Hears that the run which failed with this error id has `on_error` listeners, even if none of
    /// them is for the error's stage.
    fn note_pagers(&self, error: &str);

    /// Hears that an `on_error` listener is shown the error with this id.
    fn note_page(&self, listener: &Name, error: &str);

    fn before(&self, visit: Visit) -> BoxFuture<'_, Result<VisitId, Interference>>;

    /// Hears that the code has come to a wait.
    fn at_wait(&self, visit: VisitId) -> Result<(), Interference>;

    /// Hears that the code has returned. `error` describes the code's own error, if it returned
    /// one.
    fn after(&self, visit: VisitId, error: Option<String>) -> Result<(), Interference>;

    /// Hears that a hook has returned.
    fn after_hook(&self) -> Result<(), Interference>;

    /// Whether the trial's fault has happened.
    fn has_struck(&self) -> bool;
}

/// Has `probe` watch all that `work` runs on this thread.
pub(crate) fn watch<T>(probe: Arc<dyn Probe>, work: impl FnOnce() -> T) -> T {
    PROBE.set(&probe, work)
}

pub(crate) fn current() -> Option<Arc<dyn Probe>> {
    PROBE.is_set().then(|| PROBE.with(Arc::clone))
}

pub(super) fn note_step(run: &Lineage, kind: StepKind) {
    let code = match kind {
        StepKind::Routing => Code::Closure("the `route` closure"),
        StepKind::Prompt => Code::Closure("the prompt's closure"),
        StepKind::Validation => Code::Closure("a validator"),
        StepKind::Choice => Code::Choice,
        _ => return,
    };
    if let Some(probe) = current() {
        probe.note(Visit::new(run, code));
    }
}

pub(super) fn note_pagers(error: &AgentError) {
    if let Some(probe) = current() {
        probe.note_pagers(error.id());
    }
}

pub(super) fn note_handler<S: Slot>(run: &Lineage, handler: &Handler<S>, input: &S) {
    let input: &dyn Any = input;
    let Some(probe) = current() else {
        return;
    };
    if let Some(event) = input.downcast_ref::<Event>() {
        let (name, kind) = (handler.name.clone(), event.kind().as_str());
        // The journal is the library's own listener, and the number of `_update` events depends on
        // timing, so neither is noted.
        if &*name != JOURNAL && !kind.ends_with("_update") {
            probe.note(Visit {
                turn: event.run.turn,
                agent: event.run.ids.agent.clone(),
                ..Visit::new(run, Code::EventListener { name, kind })
            });
        }
        return;
    }
    if let Some(error) = input.downcast_ref::<AgentError>() {
        probe.note_page(&handler.name, error.id());
    }
    let name = handler.name.clone();
    let code = match is_hook::<S>() {
        true => Code::Hook(name),
        false if input.is::<ToolFailure>() => Code::RecoveryHandler(name),
        false => Code::Listener(name),
    };
    probe.note(Visit::new(run, code));
}

/// Whether the process dies, now that a handler of this slot has returned.
pub(super) fn halts_after<S: Slot>() -> bool {
    is_hook::<S>() && current().is_some_and(|probe| probe.after_hook().is_err())
}

fn is_hook<S: Slot>() -> bool {
    S::METHOD.starts_with("hook_")
}

pub(super) fn around_model<'a>(
    run: &Lineage,
    call: impl FnOnce() -> BoxFuture<'a, Result<Reply, ModelError>> + Send + 'a,
) -> BoxFuture<'a, Result<Reply, ModelError>> {
    let for_good = |why: Fault| {
        ModelError::new(ModelErrorKind::Quota, error_of(why).to_string()).with_retryable(false)
    };
    let visit = || Visit::new(run, Code::Model);
    around(visit, call, ToString::to_string, for_good)
}

pub(super) fn around_tool<'a, T: 'a>(
    run: &Lineage,
    spec: &ToolSpec,
    arguments: &Value,
    key: &impl Display,
    call: impl FnOnce() -> BoxFuture<'a, Result<T, ToolError>> + Send + 'a,
) -> BoxFuture<'a, Result<T, ToolError>> {
    let visit = || {
        let (name, repetition) = (spec.name.clone(), spec.repetition);
        let code = match spec.is_agent {
            true => Code::AgentTool(name),
            false => Code::Tool { name, repetition },
        };
        Visit {
            arguments: Some(arguments.to_string()),
            key: Some(key.to_string()),
            timeout: spec.timeout,
            ..Visit::new(run, code)
        }
    };
    // The words of a tool's error have yet to pass the hooks that may redact them.
    let kind_of = |error: &ToolError| error.kind.as_str().to_owned();
    around(visit, call, kind_of, ToolError::from_fault)
}

pub(super) fn around_skill<'a, T: 'a>(
    run: &Lineage,
    name: &Name,
    is_repeatable: bool,
    body: BoxFuture<'a, Result<T, BoxError>>,
) -> BoxFuture<'a, Result<T, BoxError>> {
    let visit = || {
        let name = name.clone();
        let code = Code::Skill {
            name,
            is_repeatable,
        };
        Visit::new(run, code)
    };
    around(visit, || body, ToString::to_string, error_of)
}

fn error_of(fault: Fault) -> BoxError {
    let words = fault.cause().map(ToString::to_string);
    words.unwrap_or_else(|| fault.to_string()).into()
}

fn around<'a, T: 'a, E: 'a>(
    visit: impl FnOnce() -> Visit,
    call: impl FnOnce() -> BoxFuture<'a, Result<T, E>> + Send + 'a,
    describe: fn(&E) -> String,
    fail: fn(Fault) -> E,
) -> BoxFuture<'a, Result<T, E>> {
    let Some(probe) = current() else {
        return call();
    };
    let visit = visit();
    Box::pin(async move {
        let watched = async {
            let visit = probe.before(visit).await?;
            let result = watch_waits(call(), || probe.at_wait(visit)).await?;
            probe.after(visit, result.as_ref().err().map(describe))?;
            Ok(result)
        };
        let interference = match watched.await {
            Ok(result) => return result,
            Err(interference) => interference,
        };
        match interference {
            Interference::Fail(why) => Err(fail(why)),
            Interference::Halt => pending().await,
        }
    })
}

/// Calls `at_wait` each time that `body` comes to a new wait.
async fn watch_waits<T>(
    mut body: BoxFuture<'_, T>,
    at_wait: impl Fn() -> Result<(), Interference>,
) -> Result<T, Interference> {
    let is_woken = Arc::new(AtomicBool::new(true));
    poll_fn(|cx| {
        // A poll that was meant for another future of the same task finds the body at the same
        // wait, which must not count twice.
        let has_moved = is_woken.swap(false, Ordering::Relaxed);
        let waker = Waker::from(Arc::new(Relay(is_woken.clone(), cx.waker().clone())));
        let polled = body.as_mut().poll(&mut Context::from_waker(&waker));
        if polled.is_pending() && has_moved {
            at_wait()?;
        }
        polled.map(Ok)
    })
    .await
}

/// A waker that sets its flag and then passes the wake-up on.
struct Relay(Arc<AtomicBool>, Waker);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
        self.1.wake_by_ref();
    }
}
