//! What a durable run needs that cannot be stored.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tracing::Span;

use super::store::head::Head;
use crate::run::future::Run;
use crate::run::sandbox::Sandbox;
use crate::run::spans::WithContent;
use crate::run::tools::ReplacedTools;
use crate::slots::listeners::Listeners;
use crate::slots::table::{shortcuts, with_slots};
use crate::vocabulary::budget::Budget;
use crate::vocabulary::error::BoxError;
use crate::vocabulary::message::Message;
use crate::vocabulary::run_info::ContextValue;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::Tools;

/// What [`Durable::prepare`](crate::Durable::prepare) gives a run, each time that a worker takes it.
/// A method with the name of one on [`Run`] does the same.
#[derive(Clone)]
#[must_use]
pub struct Setup {
    key: Name,
    session: Option<Name>,
    labels: BTreeMap<Name, Name>,
    context: Vec<ContextValue>,
    pub(super) listeners: Listeners,
    pub(super) history: Option<Arc<Vec<Message>>>,
    budget: Budget,
    span: Span,
}

impl Setup {
    pub(super) fn new(head: &Head) -> Self {
        Self {
            key: head.key.clone(),
            session: head.session.clone(),
            labels: head.labels.clone(),
            context: Vec::new(),
            listeners: Listeners::new(),
            history: None,
            budget: Budget::new(),
            span: Span::none(),
        }
    }

    /// The key of the run.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The session whose history the run shares, if any.
    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// A label of the run's [`Submission`](crate::Submission).
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(|value| &**value)
    }

    /// Adds a value that tools, hooks and listeners can read by its type.
    pub fn context<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.context.push(Arc::new(value));
        self
    }

    /// Adds listeners, handlers and hooks for this run alone.
    pub fn attach(self, listeners: impl Into<Listeners>) -> Self {
        Self {
            listeners: self.listeners.attach(listeners),
            ..self
        }
    }

    /// Tightens the agent's limits. What the run has spent before counts.
    pub fn budget(self, budget: Budget) -> Self {
        Self {
            budget: self.budget.and(budget),
            ..self
        }
    }

    /// Makes `span` the parent of this stretch's spans. Give it the trace context that the input
    /// carries, and all the stretches of a run are one trace, whichever workers take them.
    pub fn span(self, span: Span) -> Self {
        Self { span, ..self }
    }

    /// Puts messages, arguments, results and the error's text into the run's `tracing` spans. By
    /// default spans hold none of these.
    pub fn trace_content(self) -> Self {
        self.context(WithContent)
    }

    /// Runs these in place of the tools of the same names, in nested agents too. The store does not
    /// record that, so a worker whose `prepare` lacks this call runs the real tools.
    pub fn replace_tools(self, tools: impl Into<Tools>) -> Self {
        self.context(ReplacedTools(tools.into()))
    }

    /// Refuses each tool and `#[recorded]` skill that is not `#[repeatable]`, unless it is replaced
    /// or `sandbox` allows it. The store does not record this either.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        self.context(sandbox)
    }

    /// Starts the run from these messages. In a session they take the place of its history, which
    /// is how a conversation from your own database moves into one.
    ///
    /// The store keeps them with the run. Once the model has replied, the run goes on from those
    /// whatever a later `prepare` gives.
    ///
    /// It is `resume_failed` if they part a tool call from its result, or if the agent is made of
    /// several.
    pub fn history(self, messages: impl Into<Vec<Message>>) -> Self {
        let history = Some(Arc::new(messages.into()));
        Self { history, ..self }
    }

    with_slots!(shortcuts, [] => Self);

    pub(super) fn parent_span(&self) -> Span {
        self.span.clone()
    }

    pub(super) fn limit<Out>(&self, run: Run<Out>) -> Run<Out> {
        run.budget(self.budget)
    }

    pub(super) fn equip<Out>(&self, run: Run<Out>) -> Run<Out> {
        run.with_context(&self.context)
            .attach(self.listeners.clone())
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup")
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}

/// A [`Setup`], bare or in a `Result`.
#[diagnostic::on_unimplemented(
    message = "`prepare` must return its `Setup`, not `{Self}`",
    label = "expected a `Setup`, or a `Result<Setup, BoxError>`",
    note = "its methods give it back, so leave out the `;` after `setup.context(…)`"
)]
pub trait IntoSetup {
    #[doc(hidden)]
    fn into_setup(self) -> Result<Setup, BoxError>;
}

#[diagnostic::do_not_recommend]
impl IntoSetup for Setup {
    fn into_setup(self) -> Result<Setup, BoxError> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl IntoSetup for Result<Setup, BoxError> {
    fn into_setup(self) -> Self {
        self
    }
}
