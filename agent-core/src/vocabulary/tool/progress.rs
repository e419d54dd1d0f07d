//! The way from a tool's progress to the run that called it.

use std::sync::{Arc, Weak};

use super::ToolContext;
use crate::vocabulary::ids::Id;
use crate::vocabulary::text::Name;

pub(crate) trait ProgressSink: Send + Sync {
    /// Does nothing if the execution has ended.
    fn report(self: Arc<Self>, progress: &Progress, cx: &ToolContext, text: &str);

    /// Waits until the async listeners have had the events so far.
    #[cfg(any(feature = "mcp", feature = "extensions"))]
    fn heard(&self) -> crate::vocabulary::sync::BoxFuture<'_, ()>;
}

/// It allocates nothing, and a clone that outlives the run keeps none of it at work.
#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub(crate) sink: Weak<dyn ProgressSink>,
    pub(crate) execution: Id,
    pub(crate) tool: Name,
}
