//! The part of an agent that does not depend on its input and output types.

use std::sync::Arc;

use super::delivery::Drain;
use crate::slots::listeners::KnownTools;
use crate::slots::registry::Slots;
use crate::vocabulary::budget::Budget;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{InnerAgent, ToolAliases};

#[derive(Clone)]
pub(crate) struct AgentConfig {
    pub(crate) name: Name,
    pub(crate) kind: AgentKind,
    /// The agent that a wrapper stands for.
    #[cfg_attr(
        not(feature = "durable"),
        allow(dead_code, reason = "only a durable run reads it")
    )]
    pub(crate) wrapped: Option<Arc<AgentConfig>>,
    /// Its members and the agents among its tools, at any depth.
    pub(crate) inner: Arc<[InnerAgent]>,
    pub(crate) budget: Budget,
    /// The part of `budget` that came from `within` or `Run::budget`, and so reaches the agents
    /// inside.
    pub(crate) inward: Option<Budget>,
    /// The names of the agent's tools, or `None` if they cannot be known, as for a branch.
    pub(crate) known_tools: Option<Arc<KnownTools>>,
    pub(crate) tool_aliases: ToolAliases,
    pub(crate) slots: Arc<Slots>,
    pub(crate) drain: Arc<Drain>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AgentKind {
    /// It has a model or skills of its own.
    Single,
    /// It stands for the one agent inside it, as `within` and `named` make. That agent gets its
    /// session and its limits.
    Wrapper,
    /// It runs other agents, each with a history of its own.
    Pipeline,
}

impl AgentKind {
    pub(crate) fn is_composed(self) -> bool {
        self != Self::Single
    }
}

impl AgentConfig {
    pub(crate) fn new(name: Name, kind: AgentKind, budget: Budget) -> Self {
        Self {
            name,
            kind,
            budget,
            inward: (kind == AgentKind::Wrapper).then_some(budget),
            known_tools: None,
            tool_aliases: ToolAliases::default(),
            wrapped: None,
            inner: Arc::default(),
            slots: Arc::default(),
            drain: Arc::default(),
        }
    }

    /// The same agent, for one run that has a budget of its own.
    pub(crate) fn within(&self, budget: Budget) -> Self {
        Self {
            budget: self.budget.and(budget),
            inward: Some(self.inward.unwrap_or_default().and(budget)),
            ..self.clone()
        }
    }

    /// The agent inside all the wrappers, or this agent itself if it is not a wrapper.
    #[cfg(feature = "durable")]
    pub(crate) fn innermost(&self) -> &Self {
        self.wrapped.as_deref().map_or(self, Self::innermost)
    }

    /// This agent, and then those that it is known to run.
    pub(crate) fn with_inner(&self) -> impl Iterator<Item = InnerAgent> {
        let own = InnerAgent {
            name: self.name.clone(),
            slots: Arc::<Slots>::downgrade(&self.slots),
        };
        std::iter::once(own).chain(self.inner.iter().cloned())
    }

    pub(crate) fn with_tools(self, tools: Option<Vec<Name>>) -> Self {
        let agent = self.name.clone();
        Self {
            known_tools: tools.map(|tools| Arc::new(KnownTools { agent, tools })),
            ..self
        }
    }

    pub(crate) fn tool_names(&self) -> Option<Vec<Name>> {
        self.known_tools.as_ref().map(|known| known.tools.clone())
    }
}
