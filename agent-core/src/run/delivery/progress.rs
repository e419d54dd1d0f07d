//! Tools' progress as events. A tool may report from any task, yet each update stands between the
//! start and the end of its execution.

use std::sync::{Arc, Mutex};

use super::{Delivery, emit};
use crate::slots::hook_inputs::PendingResult;
use crate::vocabulary::event::EventKind;
use crate::vocabulary::ids::Id;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{Progress, ProgressSink, ToolContext};

/// The executions whose progress is wanted.
#[derive(Default)]
pub(super) struct Executions(Mutex<Vec<Id>>);

/// An execution's progress makes events until this is dropped.
pub(crate) struct Reporting<'a> {
    delivery: &'a Arc<Delivery>,
    execution: Id,
}

impl Delivery {
    /// Starts to take the progress of one execution, or gives `None` if nobody wants the events.
    pub(crate) fn open_progress(self: &Arc<Self>) -> Option<Reporting<'_>> {
        if !self.wants(EventKind::ToolExecutionUpdate) {
            return None;
        }
        let execution = Id::next();
        unpoisoned(self.executions.0.lock()).push(execution);
        Some(Reporting {
            delivery: self,
            execution,
        })
    }
}

impl Reporting<'_> {
    pub(crate) fn for_tool(&self, tool: &Name) -> Progress {
        Progress {
            sink: Arc::<Delivery>::downgrade(self.delivery),
            execution: self.execution,
            tool: tool.clone(),
        }
    }
}

impl Drop for Reporting<'_> {
    fn drop(&mut self) {
        unpoisoned(self.delivery.executions.0.lock()).retain(|open| *open != self.execution);
    }
}

impl ProgressSink for Delivery {
    fn report(self: Arc<Self>, progress: &Progress, cx: &ToolContext, text: &str) {
        // The lock is held while emitting, so that the execution's end cannot overtake an update
        // from another thread.
        let open = unpoisoned(self.executions.0.lock());
        if !open.contains(&progress.execution) {
            return;
        }
        let hooks = self.lineage.handlers::<PendingResult>(&progress.tool);
        emit!(
            self,
            ToolExecutionUpdate {
                tool: progress.tool.clone(),
                call_id: cx.call_id.clone(),
                attempt: cx.attempt,
                text: hooks.is_empty().then(|| text.into())
            }
        );
    }

    #[cfg(any(feature = "mcp", feature = "extensions"))]
    fn heard(&self) -> crate::vocabulary::sync::BoxFuture<'_, ()> {
        Box::pin(self.deliver_events(None))
    }
}
