//! One run of an agent.
//!
//! To follow a run, read in this order:
//!
//! 1. [`future`]: `agent.run(input)` gives a `Run`, whose first poll starts it.
//! 2. [`exit`]: the run from `agent_start` to `agent_end`, around the agent's [`Work`].
//! 3. [`skills`]: that work, for an agent that is not composed. It picks a skill.
//! 4. [`turn`]: the loop. It asks the [`model`], runs its [`tools`] and checks the [`answer`].
//!
//! Whatever these do to the outside world is a [`step`]. They share a [`state::RunState`].
//! In a durable run, each step is written to a [`log`], or taken from it.

#[cfg(feature = "extensions")]
pub(crate) mod announcement;
pub(crate) mod answer;
pub(crate) mod callback;
pub(crate) mod config;
pub(crate) mod delivery;
pub(crate) mod exit;
pub(crate) mod format;
pub(crate) mod future;
mod guard;
pub(crate) mod history;
mod input;
pub(crate) mod join;
mod lineage;
#[cfg_attr(
    not(feature = "durable"),
    allow(dead_code, reason = "only a store drives a log")
)]
pub(crate) mod log;
mod meter;
pub(crate) mod model;
pub(crate) mod prompt;
pub(crate) mod rust_skill;
pub(crate) mod skills;
mod spans;
pub(crate) mod standalone;
pub(crate) mod state;
pub(crate) mod step;
mod tools;
mod turn;

use std::sync::Arc;

use exit::{Ended, Failure};
use history::{Conversation, Origin};
use state::RunState;

use crate::vocabulary::content::Content;
use crate::vocabulary::panics::Contained;
use crate::vocabulary::sync::{BoxFuture, boxed};

/// What an agent does between the start of a run and its exit.
pub(crate) trait Work<In, Out>: Send + Sync + 'static {
    fn perform(
        &self,
        input: Contained<In>,
        run: &RunState,
        conversation: &mut Conversation,
    ) -> impl Future<Output = Result<Out, Failure>> + Send;

    /// The input as a model would get it, by which a durable run knows a nested one.
    fn input_content(&self, _: &In) -> Option<Content> {
        None
    }
}

/// [`Work`] as a trait object, which can only be run through the exit.
pub(crate) trait AnyWork<In, Out>: Send + Sync {
    fn content_of(&self, input: &In) -> Option<Content>;

    fn start(
        self: Arc<Self>,
        run: RunState,
        origin: Origin,
        input: Contained<In>,
    ) -> BoxFuture<'static, Ended<Out>>;
}

impl<In: Send + 'static, Out: Send + 'static, W: Work<In, Out>> AnyWork<In, Out> for W {
    fn content_of(&self, input: &In) -> Option<Content> {
        self.input_content(input)
    }

    fn start(
        self: Arc<Self>,
        run: RunState,
        origin: Origin,
        input: Contained<In>,
    ) -> BoxFuture<'static, Ended<Out>> {
        boxed(|| exit::run(run, Contained::new(self), origin, input))
    }
}
