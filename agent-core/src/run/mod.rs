//! One run of an agent.
//!
//! To follow a run, read in this order:
//!
//! 1. [`future`]: `agent.run(input)` gives a `Run`, whose first poll starts it.
//! 2. [`exit`]: the run from `agent_start` to `agent_end`, around the agent's [`Work`].
//! 3. [`skills`]: that work, for an agent that is not composed. It picks a skill.
//! 4. [`turn`]: the loop. It asks the [`model`], runs its [`tools`] and checks the [`answer`].
//!
//! Whatever these do to the outside world is a [`step`]. They share a [`state::RunState`]. Its
//! [`checkpoint`] does nothing in a plain run, so pass over it at first.

pub(crate) mod abort;
#[cfg(feature = "extensions")]
pub(crate) mod announcement;
pub(crate) mod answer;
pub(crate) mod callback;
#[cfg_attr(
    not(feature = "durable"),
    allow(dead_code, reason = "only a store implements a checkpoint")
)]
pub(crate) mod checkpoint;
pub(crate) mod config;
pub(crate) mod delivery;
pub(crate) mod exit;
pub(crate) mod future;
mod guard;
pub(crate) mod history;
mod input;
pub(crate) mod join;
mod ledger;
mod lineage;
mod meter;
pub(crate) mod model;
#[cfg(feature = "drill")]
pub(crate) mod probe;
pub(crate) mod prompt;
pub(crate) mod rust_skill;
pub(crate) mod sandbox;
pub(crate) mod skills;
pub(crate) mod spans;
pub(crate) mod standalone;
pub(crate) mod state;
pub(crate) mod step;
pub(crate) mod tools;
mod turn;

use std::sync::Arc;

use exit::{Ended, Failure};
use history::{Conversation, Origin};
use state::RunState;

use crate::vocabulary::comparable::Comparable;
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

    /// Gives the input in a form by which a durable run can find this run again, or `None` if the
    /// library cannot read an input of this type.
    fn comparable(&self, _: &In) -> Option<Comparable> {
        None
    }
}

/// [`Work`] as a trait object, which can only be run through the exit.
pub(crate) trait AnyWork<In, Out>: Send + Sync {
    fn compare(&self, input: &In) -> Option<Comparable>;

    fn start(
        self: Arc<Self>,
        run: RunState,
        origin: Origin,
        input: Contained<In>,
    ) -> BoxFuture<'static, Ended<Out>>;
}

impl<In: Send + 'static, Out: Send + 'static, W: Work<In, Out>> AnyWork<In, Out> for W {
    fn compare(&self, input: &In) -> Option<Comparable> {
        self.comparable(input)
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

/// The run whose code is being polled on this thread, and whether a run that is started here would
/// have to pass a `tool_call` hook of it.
#[cfg(feature = "durable")]
pub(crate) fn current_run() -> Option<(crate::vocabulary::run_info::RunInfo, bool)> {
    let caller = guard::Caller::current()?;
    let lineage = caller.delivery.lineage();
    let is_gated = lineage.may_have::<crate::slots::hook_inputs::PendingCall>();
    Some((lineage.info(), is_gated && caller.nest.is_some()))
}
