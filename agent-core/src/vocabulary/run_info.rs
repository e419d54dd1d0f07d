//! Which run something belongs to, and the caller's values that travel with it.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::panics::Contained;
use super::text::Name;
use super::tool::ToolAliases;

/// Values found by type. A later value hides an earlier one of the same type.
#[derive(Clone, Default)]
pub(crate) struct Context(Option<Arc<(Contained<ContextValue>, Context)>>);

pub(crate) type ContextValue = Arc<dyn Any + Send + Sync>;

impl Context {
    pub(crate) fn with(self, value: ContextValue) -> Self {
        Self(Some(Arc::new((Contained::new(value), self))))
    }

    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        let (value, rest) = self.0.as_deref()?;
        value.downcast_ref().or_else(|| rest.get())
    }

    /// Every value of this type, the latest first.
    pub(crate) fn all<T: Any>(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.as_deref(), |(_, rest)| rest.0.as_deref())
            .filter_map(|(value, _)| value.downcast_ref())
    }
}

// The values may be anything, credentials included.
impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The value in the context of a durable run, and of those nested in it, that says which it is.
#[cfg_attr(
    not(feature = "durable"),
    allow(dead_code, reason = "only a durable run makes one")
)]
pub(crate) struct DurableRun {
    /// The name that its agent has in the store.
    pub(crate) agent: Name,
    pub(crate) key: Name,
    pub(crate) labels: BTreeMap<Name, Name>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunIds {
    pub(crate) agent: Name,
    pub(crate) session_id: Name,
    pub(crate) run_id: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parent_run_id: Option<Name>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunInfo {
    #[serde(flatten)]
    pub(crate) ids: Arc<RunIds>,
    #[serde(default)]
    pub(crate) turn: u32,
    #[serde(skip)]
    pub(crate) context: Context,
    #[serde(skip)]
    pub(crate) tool_aliases: ToolAliases,
}

impl RunInfo {
    /// For whatever outlives the run, which must not keep the caller's transaction open.
    pub(crate) fn without_context(&self) -> Self {
        Self {
            ids: self.ids.clone(),
            turn: self.turn,
            context: Context::default(),
            tool_aliases: self.tool_aliases.clone(),
        }
    }
}

/// Tells when what is kept for a run can go, however the run ended.
#[cfg(feature = "extensions")]
pub(crate) struct RunHandle(std::sync::Weak<RunIds>);

#[cfg(feature = "extensions")]
impl RunHandle {
    pub(crate) fn of(run: &RunInfo) -> Self {
        Self(Arc::downgrade(&run.ids))
    }

    /// False once the run and its events are gone.
    pub(crate) fn is_in_use(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// The methods of everything that has a `run: RunInfo` field.
macro_rules! run_accessors {
    () => {
        /// The name of the agent whose run this is.
        pub fn agent(&self) -> &str {
            &self.run.ids.agent
        }

        /// The session that the run belongs to.
        pub fn session_id(&self) -> &str {
            &self.run.ids.session_id
        }

        /// The id of the run.
        pub fn run_id(&self) -> &str {
            &self.run.ids.run_id
        }

        /// The turn, counted from 1 across the session; 0 before the first.
        pub fn turn(&self) -> u32 {
            self.run.turn
        }

        /// The value of this type that the caller gave to [`Run::context`](crate::Run::context).
        pub fn context<T: std::any::Any>(&self) -> Option<&T> {
            self.run.context.get()
        }
    };
}

pub(crate) use run_accessors;
