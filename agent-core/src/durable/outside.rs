//! Failures that arise outside the loop. They leave through the one exit all the same.

use std::sync::Arc;

use super::setup::Setup;
use super::store::head::Head;
use super::store::{StoreError, StoreErrorKind};
use crate::agent::Agent;
use crate::agent::compose::Wrapper;
use crate::run::Work;
use crate::run::checkpoint::plain;
use crate::run::config::AgentConfig;
use crate::run::exit::Failure;
use crate::run::history::Conversation;
use crate::run::state::RunState;
use crate::vocabulary::budget::Budget;
use crate::vocabulary::error::{AgentError, BoxError, Cause, ErrorKind, StoredError};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::panics::Contained;
use crate::vocabulary::text::Name;

pub(super) struct OutsideFailure {
    pub(super) why: Why,
    /// As far as they are known.
    pub(super) run_id: Option<Name>,
    pub(super) session_id: Option<Name>,
    pub(super) setup: Option<Setup>,
}

#[derive(Clone)]
pub(super) enum Why {
    /// The code and the store do not fit, and will not until one of them changes.
    Mismatch(Cause),
    /// `prepare` failed, which may pass.
    Unprepared(Cause),
    Store(StoreError),
    /// It has its id already.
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
            setup,
        })
    }

    /// Shows it to the agent's listeners, and gives the error.
    pub(super) async fn show(self, agent: &AgentConfig, key: Option<&Name>) -> AgentError {
        let mut run = failing(agent, &self.why)
            .run(())
            .rooted(self.run_id.unwrap_or_else(new_id), plain());
        if let Some(session_id) = self.session_id.as_ref().or(key) {
            run = run.session_id(session_id);
        }
        if let Some(setup) = &self.setup {
            run = setup.equip(run);
        }
        let Err(error) = run.await;
        error
    }
}

/// An agent with the same slots, and those of any that it wraps, whose every run fails.
fn failing(config: &AgentConfig, why: &Why) -> Agent<(), std::convert::Infallible> {
    // No budget may end it first.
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
