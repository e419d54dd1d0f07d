use std::any::Any;
use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::fault::{chain, describe};
use super::{ErrorKind, ErrorRecord, Stage, StoredError, Suppressed, SuppressedRecord};
use crate::vocabulary::event::ModelErrorRecord;
use crate::vocabulary::run_info::{Context, RunInfo};
use crate::vocabulary::text::{Name, one_line};
use crate::vocabulary::tool::UnknownCall;

/// The bytes that the causes may take in a page, before JSON's escapes.
const CAUSE_BYTES: usize = 8 * 1024;

/// Why a run failed. By the time you hold one, the agent's `on_error` listeners have seen it.
///
/// `{e}` is one line, and `{e:#}` adds the causes and suppressed failures. It serializes as
/// `{"session_id", "turn", "stage", "message", "id", "agent", …}`, and is cheap to clone.
#[derive(Clone)]
pub struct AgentError(pub(crate) Arc<Incident>);

#[derive(Clone)]
pub(crate) struct Incident {
    pub(crate) id: Name,
    pub(crate) run: RunInfo,
    pub(crate) path: Vec<Name>,
    pub(crate) kind: ErrorKind,
    /// The message without its words about the unknown calls, which grow as the error passes up.
    pub(crate) message: String,
    pub(crate) unknown_calls: Vec<UnknownCall>,
    /// A `tool_result` hook changed the tool's error text, so printing the causes would undo its
    /// work.
    pub(crate) redacted: bool,
    pub(crate) suppressed: Vec<Suppressed>,
    pub(crate) key: Option<Name>,
    pub(crate) labels: BTreeMap<Name, Name>,
}

impl AgentError {
    /// A unique id. It stays the same as the error passes up through nested agents.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The name of the agent whose run failed with this stage. [`path`](Self::path) has those
    /// around it.
    pub fn agent(&self) -> &str {
        &self.0.run.ids.agent
    }

    /// The agents that the error has left, from the outermost to the one where it arose.
    pub fn path(&self) -> &[Name] {
        &self.0.path
    }

    /// The session that the run belongs to.
    pub fn session_id(&self) -> &str {
        &self.0.run.ids.session_id
    }

    /// The id of the run of [`agent`](Self::agent).
    pub fn run_id(&self) -> &str {
        &self.0.run.ids.run_id
    }

    /// The key of the durable run that the error arose in, in a nested agent too. It is `None` for a
    /// plain run.
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// The value of that run's label of this name.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.0.labels.get(name).map(|value| &**value)
    }

    /// The turn, counted from 1 across the session; 0 before the first.
    pub fn turn(&self) -> u32 {
        self.0.run.turn
    }

    /// Where the run failed.
    pub fn stage(&self) -> Stage {
        self.0.kind.stage()
    }

    /// Why it failed, with the details.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Other failures of the run, in order: listeners, handlers, parallel tools, fallback models.
    ///
    /// An `on_error` listener sees those from before the run ended. The caller also sees those of
    /// the listeners.
    pub fn suppressed(&self) -> &[Suppressed] {
        &self.0.suppressed
    }

    /// The calls that may or may not have had their effect, in this run and those nested in it,
    /// whatever ended it. Calls of `#[repeatable]` tools are left out, and so are those that a
    /// handler settled with a value.
    pub fn unknown_calls(&self) -> &[UnknownCall] {
        &self.0.unknown_calls
    }

    /// The nearest cause. A tool's own error can be downcast from it.
    pub fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.kind.source()
    }

    /// The first error of type `E` along the source chain.
    pub fn find_source<E: Error + 'static>(&self) -> Option<&E> {
        chain(self.source()).find_map(|source| source.downcast_ref())
    }

    /// In a listener, the value of this type that the caller gave to
    /// [`Run::context`](crate::Run::context).
    ///
    /// The error that the caller gets holds no context, so that it cannot keep a transaction open.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.0.run.context.get()
    }

    /// `first` and its sources, as far as no redaction hides them.
    pub(crate) fn printed_causes<'a>(
        first: Option<&'a (dyn Error + 'static)>,
    ) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
        let mut hidden = false;
        chain(first).take_while(move |source| {
            let shown = !hidden;
            hidden = source
                .downcast_ref::<Self>()
                .is_some_and(|inner| inner.0.redacted);
            shown
        })
    }

    fn causes(&self) -> Vec<String> {
        let mut causes = Vec::new();
        let mut bytes = 0;
        for source in Self::printed_causes(self.source().filter(|_| !self.0.redacted)) {
            let cause = one_line(&describe(source));
            bytes += cause.len();
            if bytes > CAUSE_BYTES {
                break;
            }
            causes.push(cause);
        }
        causes
    }

    pub(crate) fn record(&self) -> ErrorRecord {
        ErrorRecord {
            id: self.0.id.clone(),
            stage: self.stage(),
            message: self.to_string(),
            unknown_calls: self.0.unknown_calls.clone(),
            path: self.0.path.clone(),
            model_error: if let ErrorKind::Model { error, .. } = self.kind() {
                Some(ModelErrorRecord::of(error))
            } else {
                None
            },
            causes: self.causes(),
            suppressed: SuppressedRecord::list(self.suppressed()),
            key: self.0.key.clone(),
            labels: self.0.labels.clone(),
        }
    }

    /// The error as the caller gets it, once the listeners have had their turn.
    pub(crate) fn released(mut self, suppressed: Vec<Suppressed>) -> Self {
        let incident = Arc::make_mut(&mut self.0);
        incident.suppressed = suppressed;

        incident.run.context = Context::default();
        self
    }
}

impl fmt::Display for AgentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        // The message may quote a nested run's error, which ends with the same calls.
        let unknown = UnknownCall::describe_all(self.unknown_calls());
        if !self.0.message.ends_with(&unknown) {
            f.write_str(&unknown)?;
        }
        if f.alternate() {
            for cause in self
                .causes()
                .iter()
                .filter(|cause| !self.0.message.contains(*cause))
            {
                write!(f, "\n  caused by: {cause}")?;
            }
            for suppressed in SuppressedRecord::list(self.suppressed()) {
                write!(f, "\n  suppressed: {suppressed}")?;
            }
        }
        Ok(())
    }
}

// This is what `unwrap` and a `main` that returns the error print, so it is written to be read.
impl fmt::Debug for AgentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stage, path) = (self.stage(), self.path().join(" > "));
        write!(
            f,
            "{stage} in `{path}`, turn {}, id {}: {self:#}",
            self.turn(),
            self.id()
        )
    }
}

impl Error for AgentError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source()
    }
}

impl Serialize for AgentError {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredError::of(self).serialize(serializer)
    }
}
