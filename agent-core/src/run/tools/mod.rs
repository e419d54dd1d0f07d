//! Running the tool calls of one reply.
//!
//! [`state`] has the rules, and [`call`] follows them: through the [`gate`], the [`execution`] of
//! the tool and the [`recovery`] from its failure, to its [`result`].

mod amendment;
mod attempt;
mod call;
mod cut;
mod execution;
mod gate;
mod recovery;
mod result;
pub(crate) mod state;
mod told;
mod unjudged;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use call::Call;
#[cfg(feature = "durable")]
pub(crate) use result::without_note_of_change;
pub(crate) use state::CallState;
use tokio::sync::Mutex;
use tokio::task::unconstrained;
pub(super) use told::ToldCalls;

use super::abort::Level;
use super::checkpoint::{CallProgress, Ending};
use super::exit::Failure;
use super::join::{Job, join};
use super::state::RunState;
use super::step::Key;
use crate::vocabulary::message::{ABANDONED, FAILED, Message, ToolCall, ToolResult};
use crate::vocabulary::sync::boxed;
use crate::vocabulary::tool::{CallOutcome, ToolSpec, Tools};

/// The context value by which `Run::replace_tools` reaches every nested run.
pub(crate) struct ReplacedTools(pub(crate) Tools);

/// What the calls of one reply share.
pub(super) struct Calls<'a> {
    run: &'a RunState,
    turn: u32,
    /// The tools that the model was offered. No other tool can run (P7).
    offered: &'a Tools,
    history: &'a Arc<Vec<Message>>,
    reply_at: usize,
    told: &'a ToldCalls,
    /// Finishing calls take turns at this lock. It holds `None` until the first has had its turn,
    /// and then whether one of them has given the answer.
    is_answered: Mutex<Option<bool>>,
    /// The `output` hooks have just passed the result of a finishing call.
    has_passed_answer: AtomicBool,
}

impl<'a> Calls<'a> {
    pub(super) fn new(
        run: &'a RunState,
        offered: &'a Tools,
        history: &'a Arc<Vec<Message>>,
        reply_at: usize,
        told: &'a ToldCalls,
    ) -> Self {
        Self {
            run,
            turn: run.lineage.turn(),
            offered,
            history,
            reply_at,
            told,
            is_answered: Mutex::new(None),
            has_passed_answer: AtomicBool::new(false),
        }
    }

    /// Runs the calls and fills in `results`, which has one for each.
    pub(super) async fn run(&self, results: &mut [ToolResult]) -> Result<(), Failure> {
        if let Some(gone) = self.restore(results) {
            let why = format!("its tool `{}` is gone", gone.tool());
            return Err(self.run.mismatch(why).await.into());
        }
        let at_once = self.run.meter.parallel_tools();
        for batch in self.batches(results) {
            join(self.run, Level::NoCalls, at_once, batch).await?;
        }
        Ok(())
    }

    pub(super) fn has_passed_answer(&self) -> bool {
        self.has_passed_answer.load(Ordering::Relaxed)
    }

    /// The calls in the groups that may run together.
    fn batches<'j>(&'j self, results: &'j mut [ToolResult]) -> Vec<Vec<Job<'j>>> {
        let jobs = results.iter_mut().enumerate();
        let mut jobs = jobs.map(|(place, result)| -> Job { Box::pin(self.run_one(place, result)) });
        let may_overlap = |one: &_, next: &_| !self.runs_alone(one) && !self.runs_alone(next);
        let batches = self.calls().chunk_by(may_overlap);
        Vec::from_iter(batches.map(|batch| jobs.by_ref().take(batch.len()).collect()))
    }

    async fn run_one(&self, place: usize, result: &mut ToolResult) -> Result<(), Failure> {
        if !self
            .spec(&self.calls()[place])
            .is_some_and(|spec| spec.finishes)
        {
            return boxed(|| Call::new(self, place, result).run(false)).await;
        }
        // The lock is exempt from tokio's cooperative budget. Otherwise a call that finds the
        // budget used up would not join the lock's queue, and a later call could overtake it.
        let mut is_answered = unconstrained(self.is_answered.lock()).await;
        if is_answered.is_some() && self.run.abort.is_raised_here(Level::NoCalls) {
            return Ok(self.run.meter.check()?);
        }
        let is_answered = is_answered.get_or_insert(false);
        boxed(|| Call::new(self, place, result).run(*is_answered)).await?;
        *is_answered |= !result.is_error;
        Ok(())
    }

    /// Fills in `results` with how far each call had come before the run was resumed, since the run
    /// may end before it reaches them. Gives the first unfinished call whose tool no longer exists,
    /// if there is one.
    fn restore(&self, results: &mut [ToolResult]) -> Option<&ToolCall> {
        let mut gone = None;
        for (place, (call, result)) in self.calls().iter().zip(results).enumerate() {
            let Some(progress) = self.run.load::<CallProgress>(Key::Call(self.turn, place)) else {
                continue;
            };
            let is_mistake = progress.failure.is_some_and(|kind| kind.is_model_mistake());
            let is_open = progress.ending.is_none() && progress.finding.is_none();
            if is_open && !is_mistake && self.spec(call).is_none() {
                gone = gone.or(Some(call));
            }
            let has_failed = progress
                .made
                .is_some_and(|made| made.outcome == CallOutcome::Failed);
            (result.content, result.is_error) = match (progress.ending, progress.state) {
                (Some(Ending::Result { content, .. }), _) => (content, false),
                (Some(Ending::Error { content } | Ending::Fatal { content, .. }), _) => {
                    (content, true)
                }
                (None, CallState::New | CallState::Asked) if has_failed => (FAILED, true),
                (None, CallState::New | CallState::Asked) => continue,
                (None, _) => (ABANDONED, true),
            };
        }
        gone
    }

    fn calls(&self) -> &'a [ToolCall] {
        self.history[self.reply_at].tool_calls()
    }

    fn spec(&self, call: &ToolCall) -> Option<&'a ToolSpec> {
        self.offered.find(call.tool()).map(|(spec, _)| spec)
    }

    /// Whether the call must not overlap with others. That holds for a sequential tool, and for a
    /// tool with an earlier call that may have had its effect, since two new calls could both
    /// repeat that one.
    fn runs_alone(&self, call: &ToolCall) -> bool {
        self.spec(call).is_some_and(|spec| spec.is_sequential) || self.told.has(call.tool())
    }
}

/// Whether this result is meant as the run's answer.
pub(super) fn finishes(offered: &Tools, result: &ToolResult) -> bool {
    !result.is_error
        && offered
            .find(&result.tool)
            .is_some_and(|(spec, _)| spec.finishes)
}
