use std::any::Any;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::Value;

use super::{Tool, ToolContext, ToolError, ToolSpec};
use crate::vocabulary::content::Content;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

pub(crate) trait DynTool: Send + Sync {
    fn call_boxed<'a>(
        &'a self,
        arguments: &'a Value,
        cx: &'a ToolContext,
    ) -> BoxFuture<'a, Result<Content, ToolError>>;
}

impl<T: Tool> DynTool for T {
    fn call_boxed<'a>(
        &'a self,
        arguments: &'a Value,
        cx: &'a ToolContext,
    ) -> BoxFuture<'a, Result<Content, ToolError>> {
        Box::pin(self.call(arguments, cx))
    }
}

/// Tools to give to agents. Clones share the tools themselves.
///
/// It is made by [`tools!`](crate::tools), or converted from one tool or from an array or `Vec` of
/// them.
#[derive(Clone, Default)]
#[must_use]
pub struct Tools {
    pub(crate) specs: Vec<ToolSpec>,
    pub(crate) bodies: Vec<Arc<dyn DynTool>>,
    /// The tools of agents that are used as tools here, which a filter may name too.
    pub(crate) nested: Vec<Name>,
    /// The agents among them, with those inside.
    pub(crate) agents: Vec<InnerAgent>,
}

/// An agent that another is known to run.
#[derive(Clone)]
#[cfg_attr(
    not(feature = "durable"),
    allow(dead_code, reason = "only a durable agent looks inside")
)]
pub(crate) struct InnerAgent {
    pub(crate) name: Name,
    /// They are its `Slots`, which this layer cannot name.
    pub(crate) slots: Weak<dyn Any + Send + Sync>,
}

impl Tools {
    pub(crate) const NONE: Self = Self {
        specs: Vec::new(),
        bodies: Vec::new(),
        nested: Vec::new(),
        agents: Vec::new(),
    };

    /// No tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds more tools.
    pub fn and(mut self, more: impl Into<Tools>) -> Self {
        let more: Self = more.into();
        self.specs.extend(more.specs);
        self.bodies.extend(more.bodies);
        self.nested.extend(more.nested);
        self.agents.extend(more.agents);
        self
    }

    /// Keeps the tools for which `keep` is true.
    pub fn filter(self, mut keep: impl FnMut(&ToolSpec) -> bool) -> Self {
        let (specs, bodies) = self
            .specs
            .into_iter()
            .zip(self.bodies)
            .filter(|(spec, _)| keep(spec))
            .unzip();
        Self {
            specs,
            bodies,
            ..self
        }
    }

    /// Sets the time for one execution of each of these tools, or `None` for no limit.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        let timeout = timeout.into();
        self.map_specs(|spec| spec.timeout(timeout))
    }

    /// Runs each of these tools alone, as [`ToolSpec::sequential`] says.
    pub fn sequential(self) -> Self {
        self.map_specs(ToolSpec::sequential)
    }

    /// Makes the result of each of these tools the run's answer, as [`ToolSpec::finishes`] says. On
    /// [`Agent::as_tool`](crate::Agent::as_tool) that is a hand-off.
    pub fn finishes(self) -> Self {
        self.map_specs(ToolSpec::finishes)
    }

    /// Cuts each of these tools' longer results, as [`ToolSpec::max_output`] says.
    pub fn max_output(self, bytes: usize) -> Self {
        self.map_specs(|spec| spec.max_output(bytes))
    }

    /// Says that running these tools twice does no harm, as [`ToolSpec::repeatable`] says.
    pub fn repeatable(self) -> Self {
        self.map_specs(ToolSpec::repeatable)
    }

    /// Says that these tools pass their idempotency keys on, as [`ToolSpec::idempotent`] says.
    pub fn idempotent(self) -> Self {
        self.map_specs(ToolSpec::idempotent)
    }

    pub(crate) fn map_specs(self, change: impl FnMut(ToolSpec) -> ToolSpec) -> Self {
        Self {
            specs: self.specs.into_iter().map(change).collect(),
            ..self
        }
    }

    /// How the tools are described to the model.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub(crate) fn single(spec: ToolSpec, body: Arc<dyn DynTool>) -> Self {
        Self {
            specs: vec![spec],
            bodies: vec![body],
            ..Self::NONE
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<(&ToolSpec, &dyn DynTool)> {
        self.specs
            .iter()
            .zip(&self.bodies)
            .find(|(spec, _)| spec.name == name)
            .map(|(spec, body)| (spec, &**body))
    }
}

impl<T: Tool> From<T> for Tools {
    fn from(tool: T) -> Self {
        Self::single(tool.spec(), Arc::new(tool))
    }
}

impl From<&Tools> for Tools {
    fn from(tools: &Tools) -> Self {
        tools.clone()
    }
}

impl<T: Into<Tools>> FromIterator<T> for Tools {
    fn from_iter<I: IntoIterator<Item = T>>(tools: I) -> Self {
        tools.into_iter().fold(Self::new(), Self::and)
    }
}

impl<T: Into<Tools>> From<Vec<T>> for Tools {
    fn from(tools: Vec<T>) -> Self {
        Self::from_iter(tools)
    }
}

impl<T: Into<Tools>, const N: usize> From<[T; N]> for Tools {
    fn from(tools: [T; N]) -> Self {
        Self::from_iter(tools)
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.specs.iter().map(ToolSpec::name))
            .finish()
    }
}
