//! Failures that arise outside the loop. Each is raised in a run that only fails, so it passes
//! through `run::exit` and reaches the listeners as any other error does.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::agent::Durable;
use super::setup::Setup;
use super::store::head::Head;
use super::store::{StoreError, StoreErrorKind};
use crate::agent::Agent;
use crate::agent::compose::Wrapper;
use crate::run::Work;
use crate::run::checkpoint::plain;
use crate::run::config::{AgentConfig, AgentKind};
use crate::run::exit::Failure;
use crate::run::future::Run;
use crate::run::history::Conversation;
use crate::run::sandbox::{Refused, check_durable};
use crate::run::state::RunState;
use crate::vocabulary::budget::Budget;
use crate::vocabulary::error::{AgentError, BoxError, Cause, ErrorKind, StoredError};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::panics::Contained;
use crate::vocabulary::run_info::DurableRun;
use crate::vocabulary::text::Name;

pub(super) struct OutsideFailure {
    pub(super) why: Why,
    /// The ids and the labels are those of the failure's run, and are empty if that is not known.
    pub(super) run_id: Option<Name>,
    pub(super) session_id: Option<Name>,
    labels: BTreeMap<Name, Name>,
    pub(super) setup: Option<Setup>,
}

#[derive(Clone)]
pub(super) enum Why {
    /// The code and the store do not fit, and will not until one of them changes.
    Mismatch(Cause),
    /// `prepare` failed, and may succeed in a later stretch.
    Unprepared(Cause),
    Store(StoreError),
    /// The error was made earlier, and keeps its id.
    Stored(Box<StoredError>),
}

impl Why {
    pub(super) fn mismatch(why: impl Into<BoxError>) -> Self {
        Self::Mismatch(Cause::new(why))
    }
}

impl From<StoreError> for Why {
    fn from(error: StoreError) -> Self {
        match error.kind() {
            StoreErrorKind::Unavailable | StoreErrorKind::Unusable => Self::Store(error),
            _ => Self::mismatch(error),
        }
    }
}

impl<W: Into<Why>> From<W> for Box<OutsideFailure> {
    fn from(why: W) -> Self {
        Box::new(OutsideFailure {
            why: why.into(),
            run_id: None,
            session_id: None,
            labels: BTreeMap::new(),
            setup: None,
        })
    }
}

impl OutsideFailure {
    pub(super) fn of_run(head: &Head, why: Why, setup: Option<Setup>) -> Box<Self> {
        Box::new(Self {
            why,
            run_id: Some(head.run_id.clone()),
            session_id: Some(head.session_id().clone()),
            labels: head.labels.clone(),
            setup,
        })
    }

    /// Shows the failure to the agent's listeners, and gives the error. `key` is `None` if the
    /// failure is not about one run.
    pub(super) async fn show<In, Out>(
        self,
        durable: &Durable<In, Out>,
        key: Option<&str>,
    ) -> AgentError {
        let session_id = self.session_id.as_deref().or(key);
        let mut run = failing(&durable.agent.config, &self.why)
            .run(())
            .rooted(self.run_id.unwrap_or_else(new_id), plain())
            .session_id(session_id.unwrap_or(&durable.name));
        let setup = self.setup.as_ref();
        if let Some(setup) = setup {
            run = setup.equip(run);
        }
        let Err(error) = match key {
            Some(key) => durable.identify(run, key, &self.labels, setup).await,
            None => durable.outboxes.equip(run, setup).await,
        };
        error
    }
}

impl<In, Out> Durable<In, Out> {
    /// Fails if a sandbox around the calling code does not allow this agent. The agent's listeners
    /// are not shown the error, since an outbox would write a page of it to the real store.
    pub(super) async fn refuse_in_sandbox(&self) -> Result<(), AgentError> {
        let Err(refused) = check_durable(&self.name) else {
            return Ok(());
        };
        let config = AgentConfig::new(self.name.clone(), AgentKind::Single, Budget::new());
        let refusing: Agent<(), ()> = Agent {
            config: Arc::new(config),
            work: Arc::new(refused),
        };
        refusing.run(()).rooted(new_id(), plain()).await
    }

    /// As `refuse_in_sandbox`, for a method that only writes to the store.
    pub(super) fn check_sandbox(&self) -> Result<(), StoreError> {
        check_durable(&self.name).map_err(|Refused(why)| StoreErrorKind::Unsupported.because(why))
    }

    /// Has the errors of `run` carry the key and the labels, and its pages go through the store.
    pub(super) fn identify<T>(
        &self,
        run: Run<T>,
        key: &str,
        labels: &BTreeMap<Name, Name>,
        setup: Option<&Setup>,
    ) -> Run<T> {
        self.outboxes.equip(run, setup).context(DurableRun {
            agent: self.name.clone(),
            key: key.into(),
            labels: labels.clone(),
        })
    }
}

/// An agent with the same slots, and those of any that it wraps, whose every run fails.
fn failing(config: &AgentConfig, why: &Why) -> Agent<(), std::convert::Infallible> {
    // The copy has no budget, so that `budget_exceeded` cannot take the place of the failure.
    let unlimited = Arc::new(AgentConfig {
        budget: Budget::new(),
        ..config.clone()
    });
    match &config.wrapped {
        Some(inner) => Agent {
            config: unlimited,
            work: Arc::new(Wrapper(failing(inner, why))),
        },
        None => Agent {
            config: unlimited,
            work: Arc::new(why.clone()),
        },
    }
}

impl<Out> Work<(), Out> for Why {
    async fn perform(
        &self,
        _: Contained<()>,
        _: &RunState,
        _: &mut Conversation,
    ) -> Result<Out, Failure> {
        Err(match self.clone() {
            Self::Mismatch(cause) | Self::Unprepared(cause) => ErrorKind::Resume { cause }.into(),
            Self::Store(error) => ErrorKind::Store {
                cause: Cause::new(error),
            }
            .into(),
            Self::Stored(error) => Failure::stored(*error),
        })
    }
}

impl Work<(), ()> for Refused {
    async fn perform(
        &self,
        _: Contained<()>,
        _: &RunState,
        _: &mut Conversation,
    ) -> Result<(), Failure> {
        Err(self.clone().into())
    }
}
