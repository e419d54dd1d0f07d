//! The seam at which a drill watches the user's code and puts faults around it.
//!
//! A drill has a thread to itself, so a probe on that thread reaches every run of a trial, those that
//! stand alone too. With no probe, each function here does nothing.

use std::any::Any;
use std::fmt::Display;
use std::future::pending;
use std::sync::Arc;

use serde_json::Value;

use super::lineage::Lineage;
use super::step::StepKind;
use crate::slots::handler::{Handler, Slot};
use crate::vocabulary::error::{AgentError, BoxError};
use crate::vocabulary::event::Event;
use crate::vocabulary::model::{ModelError, ModelErrorKind, Reply};
use crate::vocabulary::run_info::RunInfo;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{Repetition, ToolError, ToolFailure, ToolSpec};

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
    Hook(Name),
    RecoveryHandler(Name),
    Listener(Name),
}

/// One time that a piece of code is entered.
pub(crate) struct Visit {
    pub(crate) code: Code,
    pub(crate) agent: Name,
    pub(crate) turn: u32,
    /// A tool's arguments, as JSON.
    pub(crate) arguments: Option<String>,
    /// A tool's idempotency key.
    pub(crate) key: Option<String>,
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
        }
    }
}

/// Tells the visits of one probe apart.
#[derive(Clone, Copy)]
pub(crate) struct VisitId(pub(crate) usize);

/// What a probe does in place of letting a step go on.
pub(crate) enum Interference {
    Fail(BoxError),
    /// The process has died.
    Halt,
}

pub(crate) trait Probe: Send + Sync {
    /// Hears of code that no fault is put around.
    fn note(&self, visit: Visit);

    /// Hears that an `on_error` listener is shown the error with this id.
    fn note_page(&self, listener: &Name, error: &str);

    fn before(&self, visit: Visit) -> BoxFuture<'_, Result<VisitId, Interference>>;

    /// `error` is the code's own, if it has returned one.
    fn after(&self, visit: VisitId, error: Option<String>) -> Result<(), Interference>;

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
    let closure = match kind {
        StepKind::Routing => "the `route` closure",
        StepKind::Prompt => "the prompt's closure",
        StepKind::Validation => "a validator",
        StepKind::Choice => "the closure that chooses",
        _ => return,
    };
    if let Some(probe) = current() {
        probe.note(Visit::new(run, Code::Closure(closure)));
    }
}

pub(super) fn note_handler<S: Slot>(run: &Lineage, handler: &Handler<S>, input: &S) {
    let input: &dyn Any = input;
    // Events would drown the other steps, and the library listens to them itself.
    let Some(probe) = current().filter(|_| !input.is::<Event>()) else {
        return;
    };
    if let Some(error) = input.downcast_ref::<AgentError>() {
        probe.note_page(&handler.name, error.id());
    }
    let name = handler.name.clone();
    let code = match S::METHOD.starts_with("hook_") {
        true => Code::Hook(name),
        false if input.is::<ToolFailure>() => Code::RecoveryHandler(name),
        false => Code::Listener(name),
    };
    probe.note(Visit::new(run, code));
}

pub(super) fn around_model<'a>(
    run: &Lineage,
    call: impl FnOnce() -> BoxFuture<'a, Result<Reply, ModelError>> + Send + 'a,
) -> BoxFuture<'a, Result<Reply, ModelError>> {
    let for_good = |why: BoxError| {
        ModelError::new(ModelErrorKind::Quota, why.to_string()).with_retryable(false)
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
            ..Visit::new(run, code)
        }
    };
    // The words of a tool's error have yet to pass the hooks that may redact them.
    let kind_of = |error: &ToolError| error.kind.as_str().to_owned();
    around(visit, call, kind_of, ToolError::from)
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
    around(visit, || body, ToString::to_string, |error| error)
}

fn around<'a, T: 'a, E: 'a>(
    visit: impl FnOnce() -> Visit,
    call: impl FnOnce() -> BoxFuture<'a, Result<T, E>> + Send + 'a,
    describe: fn(&E) -> String,
    fail: fn(BoxError) -> E,
) -> BoxFuture<'a, Result<T, E>> {
    let Some(probe) = current() else {
        return call();
    };
    let visit = visit();
    Box::pin(async move {
        let interference = match probe.before(visit).await {
            Ok(visit) => {
                let result = call().await;
                match probe.after(visit, result.as_ref().err().map(describe)) {
                    Ok(()) => return result,
                    Err(interference) => interference,
                }
            }
            Err(interference) => interference,
        };
        match interference {
            Interference::Fail(why) => Err(fail(why)),
            Interference::Halt => pending().await,
        }
    })
}
