//! Agents: building one, and what can be done with it afterwards.

mod as_tool;
mod bounds;
pub(crate) mod builder;
pub(crate) mod compose;
pub(crate) mod fan_out;
mod prompt;
pub(crate) mod session;
pub(crate) mod skill;
pub(crate) mod test_host;
mod validate;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use builder::AgentBuilder;

use crate::run::AnyWork;
use crate::run::config::AgentConfig;
use crate::run::future::Run;
use crate::run::history::Origin;
use crate::slots::bus::Events;
use crate::slots::listeners::Listeners;
use crate::slots::registry::Attached;
use crate::slots::table::{shortcuts, with_slots};
use crate::vocabulary::text::Name;

/// An agent that turns an `In` into an `Out`. Make one with [`agent!`](crate::agent) or
/// [`Agent::builder`].
///
/// Its name, model, prompt, tools, skills and budget are frozen. Its slots are not: listeners,
/// recovery handlers and hooks can be attached from any thread, even in the middle of a run. Clones
/// are cheap and share the slots.
pub struct Agent<In, Out> {
    pub(crate) config: Arc<AgentConfig>,
    pub(crate) work: Arc<dyn AnyWork<In, Out>>,
}

impl<In: Send + 'static, Out: Send + 'static> Agent<In, Out> {
    /// Starts to build an agent without the macro.
    pub fn builder(name: impl Into<Name>) -> AgentBuilder<In, Out> {
        AgentBuilder::new(name.into())
    }

    /// Prepares a run in a session of its own. Await it for the result.
    pub fn run(&self, input: In) -> Run<Out> {
        self.run_in(Origin::default(), input)
    }

    pub(crate) fn run_in(&self, origin: Origin, input: In) -> Run<Out> {
        Run::new(self.config.clone(), self.work.clone(), origin, input)
    }
}

impl<In, Out> Agent<In, Out> {
    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// Adds listeners, handlers and hooks after those already there. Runs in progress see them from
    /// their next step.
    pub fn attach(&self, listeners: impl Into<Listeners>) -> Attached {
        self.config
            .slots
            .attach(listeners.into(), self.config.known_tools.clone())
    }

    /// Subscribes to the events of all this agent's runs from now on, and of agents nested in them.
    pub fn events(&self) -> Events {
        Events::subscribe(&self.config.slots)
    }

    /// Waits for every listener that has begun, whether its run is live, dropped or cancelled, and
    /// then for up to 30 s for the pages that are being tried again, and for the tools of durable
    /// runs whose caller or worker was dropped. Call it before shutdown.
    ///
    /// It does not wait for other runs, nor for the listeners of runs that start later. Dropping the
    /// future leaves the listeners running. In one of this agent's own listeners it returns at
    /// once.
    pub async fn drain(&self) {
        self.warn_of_undelivered(self.config.drain.wait().await);
    }

    /// [`drain`](Self::drain) for at most `time` in all. Gives the number of pages and calls of
    /// listeners that are still unfinished. They go on for as long as the runtime does.
    pub async fn drain_within(&self, time: Duration) -> usize {
        let left = self.config.drain.wait_within(time).await;
        self.warn_of_undelivered(left);
        left
    }

    fn warn_of_undelivered(&self, left: usize) {
        if left > 0 {
            tracing::warn!(
                agent = self.name(),
                left,
                "the drain ended with pages undelivered"
            );
        }
    }

    with_slots!(shortcuts, [&] => Attached);
}

impl<In, Out> Clone for Agent<In, Out> {
    fn clone(&self) -> Self {
        Self {
            config: self.config.clone(),
            work: self.work.clone(),
        }
    }
}

impl<In, Out> fmt::Debug for Agent<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.name())
            .field("tools", &self.config.tool_names().unwrap_or_default())
            .finish_non_exhaustive()
    }
}
