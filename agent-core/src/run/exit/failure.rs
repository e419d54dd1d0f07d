use std::collections::BTreeMap;
use std::sync::Arc;

use crate::run::meter::{Interruption, Stop, StopReason};
use crate::vocabulary::error::{
    AgentError, ErrorKind, Fault, Incident, Stage, StoredError, Suppressed,
};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::run_info::{DurableRun, RunInfo};
use crate::vocabulary::text::{Name, one_line};

/// Why a run is ending, before its listeners have seen it. Only the exit can make an `AgentError`
/// of it.
pub(crate) enum Failure {
    Own(Box<OwnFailure>),
    /// A nested run failed, and its error passes up as it is.
    Nested(AgentError),
}

pub(crate) struct OwnFailure {
    kind: ErrorKind,
    message: String,
    /// A hook changed the text, so only `message` may be printed.
    redacted: bool,
    /// The id is set if the failure comes from a stop, whose id all the runs that it ends share.
    id: Option<Name>,
}

impl From<ErrorKind> for Failure {
    fn from(kind: ErrorKind) -> Self {
        let message = kind.to_string();
        Self::worded(kind, message)
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        let kind = match stop.reason() {
            StopReason::Cancelled | StopReason::GaveWay => ErrorKind::Cancelled,
            StopReason::Passed(limit) => ErrorKind::Budget(limit),
        };
        let message = match stop.reason() {
            StopReason::GaveWay => format!("{kind}, because a call or an agent beside it failed"),
            _ => kind.to_string(),
        };
        Self::Own(Box::new(OwnFailure {
            message,
            kind,
            redacted: false,
            id: Some(stop.id().clone()),
        }))
    }
}

impl From<Interruption<'_>> for Failure {
    fn from(interruption: Interruption<'_>) -> Self {
        Stop::from(interruption).into()
    }
}

impl Failure {
    pub(crate) fn worded(kind: ErrorKind, message: String) -> Self {
        Self::Own(Box::new(OwnFailure {
            kind,
            message,
            redacted: false,
            id: None,
        }))
    }

    /// Makes a failure of an error that was saved before. The error keeps its id.
    pub(crate) fn stored(error: StoredError) -> Self {
        let mut incident = error.into_incident();
        // `into_incident` puts this run's agent at the front of the path again.
        incident.path.drain(..incident.path.len().min(1));
        Self::Nested(AgentError(Arc::new(incident)))
    }

    /// The error's one line, as the hooks left it.
    pub(crate) fn message(&self) -> &str {
        match self {
            Self::Own(failure) => &failure.message,
            Self::Nested(error) => &error.0.message,
        }
    }

    /// A failure that prints as `message`, and without its causes.
    pub(crate) fn redacted(kind: ErrorKind, message: &str) -> Self {
        Self::Own(Box::new(OwnFailure {
            kind,
            message: one_line(message),
            redacted: true,
            id: None,
        }))
    }

    /// The error in `fault`, if it is that of a nested run which `stop` ended.
    pub(crate) fn of_nested_stop(fault: &Fault, stop: &Stop) -> Option<Self> {
        let error = fault.cause()?.downcast_ref::<AgentError>()?;
        let failure = Self::Nested(error.clone());
        if *stop.id() == error.id() && failure.is_stop() {
            Some(failure)
        } else {
            None
        }
    }

    /// The run was stopped by a token or a budget, rather than by something that broke.
    pub(crate) fn is_stop(&self) -> bool {
        let kind = match self {
            Self::Own(failure) => &failure.kind,
            Self::Nested(error) => error.kind(),
        };
        matches!(
            kind,
            ErrorKind::Cancelled
                | ErrorKind::Budget(_)
                | ErrorKind::Stored {
                    stage: Stage::Cancelled | Stage::BudgetExceeded,
                    ..
                }
        )
    }

    pub(crate) fn is_same_stop(&self, other: &Self) -> bool {
        self.is_stop() && other.is_stop() && self.id().is_some() && self.id() == other.id()
    }

    fn id(&self) -> Option<&str> {
        match self {
            Self::Own(failure) => failure.id.as_deref(),
            Self::Nested(error) => Some(error.id()),
        }
    }

    /// Turns this failure into a suppressed one, for when another failure ends the run.
    pub(crate) fn into_suppressed(self) -> Suppressed {
        let failure = match self {
            Self::Own(failure) => *failure,
            Self::Nested(error) => {
                let who = format!("agent `{}`", error.agent());
                return Suppressed::new(who, Fault::error(error));
            }
        };
        let (who, fault): (Name, Fault) = match failure.kind {
            ErrorKind::Tool(tool) => (format!("tool `{}`", tool.tool).into(), tool.error.fault),
            ErrorKind::Skill { skill, fault } => (format!("skill `{skill}`").into(), fault),
            ErrorKind::Hook { hook, fault, .. } => (hook, fault),
            ErrorKind::Model { error, .. } => ("the model".into(), Fault::error(error)),
            kind => ("the run".into(), Fault::error(kind.to_string())),
        };
        if failure.redacted {
            return Suppressed::new(who, Fault::error(failure.message));
        }
        Suppressed::new(who, fault)
    }

    /// Makes the contents of the error that `run` returns, with its agent at the front of the path.
    pub(super) fn into_incident(self, run: RunInfo) -> Incident {
        let mut incident = match self {
            Self::Own(failure) => failure.into_incident(run.clone()),
            Self::Nested(error) => Arc::unwrap_or_clone(error.0),
        };
        incident.path.insert(0, run.ids.agent.clone());
        if let Some(durable) = run.context.get::<DurableRun>() {
            incident.key = Some(durable.key.clone());
            incident.labels = durable.labels.clone();
        }
        incident.run.context = run.context;
        incident
    }
}

impl OwnFailure {
    fn into_incident(self, run: RunInfo) -> Incident {
        let mut incident = Incident {
            id: self.id.unwrap_or_else(new_id),
            run,
            path: Vec::new(),
            kind: self.kind,
            message: self.message,
            unknown_calls: Vec::new(),
            redacted: self.redacted,
            suppressed: Vec::new(),
            key: None,
            labels: BTreeMap::new(),
        };
        let source = incident.kind.source();
        // An agent that fails inside a tool or skill is the same incident, so that a pager can
        // group by id.
        if let Some(nested) = source.and_then(|cause| cause.downcast_ref::<AgentError>()) {
            incident.id = nested.0.id.clone();
            incident.path = nested.path().to_vec();
            incident.suppressed = nested.suppressed().to_vec();
            if incident.redacted {
                for failure in &mut incident.suppressed {
                    failure.fault = Fault::error("a hook withheld why");
                }
            }
            // If each level quoted the one inside it, the real reason would be cut off the end of
            // the one-line message.
            let (depth, innermost) = innermost(nested);
            if depth > 1 && !incident.redacted {
                let innermost = &innermost.0.message;
                incident.message = format!("an agent nested {depth} deep failed: {innermost}");
            }
        }
        incident
    }
}

/// Gives the depth and the error of the deepest nested agent that no redaction hides. The depth of
/// `error` itself is 1.
fn innermost(mut error: &AgentError) -> (usize, &AgentError) {
    let mut depth = 1;
    while !error.0.redacted
        && let Some(nested) = error.source().and_then(|source| source.downcast_ref())
    {
        error = nested;
        depth += 1;
    }
    (depth, error)
}
