//! Running the tool calls of one reply.

mod approval;
mod attempt;
mod call;
mod cut;
mod recorded;
mod recovery;
mod unjudged;

use std::sync::Arc;

use call::Call;

use super::exit::Failure;
use super::join::{Siblings, join};
use super::state::RunState;
use super::step::Path;
use crate::vocabulary::message::{Message, ToolCall, ToolResult};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::Tools;

/// The context value by which `Run::replace_tools` reaches every nested run.
pub(super) struct StandIns(pub(super) Tools);

/// What the calls of one reply share.
pub(super) struct Calls<'a> {
    run: &'a RunState,
    /// Only these can run (P7).
    offered: &'a Tools,
    history: &'a Arc<Vec<Message>>,
    reply_at: usize,
    siblings: Siblings,
}

impl<'a> Calls<'a> {
    pub(super) fn new(
        run: &'a RunState,
        offered: &'a Tools,
        history: &'a Arc<Vec<Message>>,
        reply_at: usize,
    ) -> Self {
        Self {
            run,
            offered,
            history,
            reply_at,
            siblings: Siblings::default(),
        }
    }

    /// Runs the calls and fills in `results`, which has one for each.
    pub(super) async fn run(&self, results: &mut [ToolResult]) -> Result<(), Failure> {
        let calls = self.history[self.reply_at].tool_calls();
        let turn = Path::current_turn(self.run);
        if let Some(scope) = &self.run.scope {
            boxed(|| recorded::check_tools_remain(scope, self.offered, calls, turn)).await;
        }
        // Most replies have one call, and a join would be a seventh of a short run.
        if let ([call], [result]) = (calls, &mut *results) {
            return Call::new(self, call, turn.call(0), result).run().await;
        }
        let jobs = calls.iter().zip(results).enumerate();
        let mut jobs = jobs.map(|(place, (call, result))| {
            let mut call = Call::new(self, call, turn.call(place), result);
            Box::pin(async move { call.run().await })
        });
        let at_once = self.run.meter.parallel_tools();
        let may_overlap =
            |one: &ToolCall, next: &ToolCall| !self.is_sequential(one) && !self.is_sequential(next);
        let batches: Vec<usize> = calls.chunk_by(may_overlap).map(<[_]>::len).collect();
        for batch in batches {
            join(self.run, &self.siblings, at_once, jobs.by_ref().take(batch)).await?;
        }
        Ok(())
    }

    fn is_sequential(&self, call: &ToolCall) -> bool {
        self.offered
            .find(call.tool())
            .is_some_and(|(spec, _)| spec.is_sequential)
    }
}

/// Whether this result is meant as the run's answer.
pub(super) fn finishes(offered: &Tools, result: &ToolResult) -> bool {
    !result.is_error
        && offered
            .find(&result.tool)
            .is_some_and(|(spec, _)| spec.finishes)
}
