//! Budgets, deadlines and cancellation, which reach from a run into every run nested in it.
//!
//! A run that has been stopped stays stopped, and the errors of all the runs that one stop ends
//! have the same id.

mod charging;
mod interruption;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::abort::{Abort, Level};
use super::checkpoint::{Checkpoint, Savable, Tally};
use super::config::AgentConfig;
use super::lineage::TooDeep;
use super::step::Key;
use crate::vocabulary::approval::millis;
use crate::vocabulary::budget::{Budget, Limit};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::text::Name;
use crate::vocabulary::usage::Usage;

pub(crate) struct Meter {
    outer: Option<Arc<Meter>>,
    agent: Arc<AgentConfig>,
    tokens: Vec<CancellationToken>,
    abort: Arc<Abort>,
    checkpoint: Arc<dyn Checkpoint>,
    started: Instant,
    /// The time that the run had spent before it was resumed.
    time_before: Duration,
    /// A resumed run is held to its limits only from its first new step, so that it can first
    /// rebuild its history.
    has_limits: AtomicBool,
    spent: Mutex<Spent>,
    stop: OnceLock<Stop>,
}

/// What a run has spent, with the runs nested in it.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub(super) usage: Usage,
    pub(super) turns: u32,
    own_turns: u32,
    tool_calls: usize,
    /// The turns that have been charged and have no reply yet.
    open_turns: u32,
    has_own_open_turn: bool,
}

impl Spent {
    fn passed_usage(&self, budget: &Budget) -> Option<Limit> {
        let tokens = budget
            .tokens
            .filter(|limit| self.usage.total_tokens() > *limit);
        let cost = budget.cost.filter(|limit| self.usage.cost > Some(*limit));
        tokens.map(Limit::Tokens).or(cost.map(Limit::Cost))
    }

    fn passed_tool_calls(&self, budget: &Budget) -> Option<Limit> {
        budget
            .tool_calls
            .filter(|limit| self.tool_calls > *limit as usize)
            .map(Limit::ToolCalls)
    }
}

/// Why a run must start nothing more.
#[derive(Clone)]
pub(crate) struct Stop(Arc<(Name, StopReason)>);

impl Stop {
    fn new(reason: StopReason) -> Self {
        Self(Arc::new((new_id(), reason)))
    }

    /// The id that the error of every run that this stop ends will have.
    pub(super) fn id(&self) -> &Name {
        &self.0.0
    }

    pub(super) fn reason(&self) -> StopReason {
        self.0.1
    }
}

#[derive(Clone, Copy)]
pub(super) enum StopReason {
    Cancelled,
    /// A call or an agent beside the run has failed.
    GaveWay,
    Passed(Limit),
}

/// A token has fired or the time is up, so a run must also abandon what it has started.
pub(super) struct Interruption<'a> {
    meter: &'a Meter,
    reason: StopReason,
}

impl From<Interruption<'_>> for Stop {
    fn from(interruption: Interruption<'_>) -> Self {
        interruption.meter.stop(interruption.reason)
    }
}

impl Meter {
    pub(super) fn start(
        agent: Arc<AgentConfig>,
        tokens: Vec<CancellationToken>,
        outer: Option<Arc<Self>>,
        abort: Arc<Abort>,
        checkpoint: Arc<dyn Checkpoint>,
    ) -> Self {
        let before = checkpoint.load(Key::Spent).and_then(Tally::from_saved);
        let has_limits = AtomicBool::new(before.is_none());
        let before = before.unwrap_or_default();
        Self {
            outer,
            agent,
            tokens,
            abort,
            checkpoint,
            started: Instant::now(),
            time_before: Duration::from_millis(before.millis),
            has_limits,
            spent: Mutex::new(Spent {
                usage: before.usage,
                turns: before.turns,
                own_turns: before.own_turns,
                tool_calls: before.tool_calls,
                ..Spent::default()
            }),
            stop: OnceLock::new(),
        }
    }

    /// Saves what this run and those around it have spent. A turn with no reply is left out, since
    /// a resumed run takes it again.
    pub(super) fn save(&self) {
        for meter in self.outward() {
            meter.checkpoint.save(Key::Spent, &|| {
                let (spent, waited) = (meter.spent(), meter.checkpoint.time_waited());
                let time = meter.time_before + meter.started.elapsed().saturating_sub(waited);
                let tally = Tally {
                    usage: spent.usage,
                    turns: spent.turns.saturating_sub(spent.open_turns),
                    own_turns: (spent.own_turns).saturating_sub(spent.has_own_open_turn.into()),
                    tool_calls: spent.tool_calls,
                    millis: millis(time),
                };
                tally.into_saved()
            });
        }
    }

    /// Holds this run and those around it to their limits from now on.
    pub(super) fn apply_limits(&self) {
        self.outward().for_each(Self::apply_own_limits);
    }

    pub(super) fn apply_own_limits(&self) {
        if self.has_limits.swap(true, Ordering::Relaxed) {
            return;
        }
        let (spent, budget) = (self.spent(), &self.agent.budget);
        let passed = spent.passed_usage(budget);
        if let Some(limit) = passed.or(spent.passed_tool_calls(budget)) {
            self.stop(StopReason::Passed(limit));
        }
    }

    /// This run's meter and those around it, from the inside out.
    fn outward(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.outer.as_deref())
    }

    fn stop(&self, reason: StopReason) -> Stop {
        let stop = self.stop.get_or_init(|| Stop::new(reason)).clone();
        self.abort.raise(Level::Stopped);
        stop
    }

    /// Gives the run's stop. If the run is not stopped yet, this cancels it.
    pub(super) fn cancel(&self) -> Stop {
        let stop = self.check().err();
        stop.unwrap_or_else(|| self.stop(StopReason::Cancelled))
    }

    /// Stops the outermost run beside which something has failed. If only this run were stopped,
    /// the code around it could take that for a refusal and try another way.
    pub(super) fn give_way(&self) -> Stop {
        let is_beside_failure = |meter: &&Self| meter.abort.is_raised_outside(Level::Failing);
        let outermost = self.outward().take_while(is_beside_failure).last();
        outermost.unwrap_or(self).stop(StopReason::GaveWay)
    }

    pub(super) fn has_given_way(&self) -> bool {
        let mut stops = self.outward().filter_map(|meter| meter.stop.get());
        stops.any(|stop| matches!(stop.reason(), StopReason::GaveWay))
    }

    /// Fails if the run must not start anything more.
    pub(crate) fn check(&self) -> Result<(), Stop> {
        self.check_stops()?;
        if self.checkpoint.is_suspended() {
            // This stop is not kept, since a plain run that was spawned in this one goes on.
            return Err(Stop::new(StopReason::Cancelled));
        }
        Ok(())
    }

    /// Fails if this run or an outer one is stopped. An outer run's stop comes first, so that all
    /// the runs inside it end with the same one.
    fn check_stops(&self) -> Result<(), Stop> {
        if let Some(outer) = &self.outer {
            outer.check_stops()?;
        }
        self.check_own_stop()?;
        match self.own_interruption() {
            Some(interruption) => Err(interruption.into()),
            None => Ok(()),
        }
    }

    /// The stop that takes the blame for a tool or skill that has failed, if there is one.
    ///
    /// A stop for too deep a nesting takes no blame. Each level then reports the failure as its
    /// own, so the error says how deep the nesting went. The stop still refuses all later work.
    pub(super) fn stop_to_blame(&self) -> Option<Stop> {
        let stop = self.check().err()?;
        match stop.reason() {
            StopReason::Passed(Limit::Depth(_)) => None,
            _ => Some(stop),
        }
    }

    /// Fails if this run's stop has refused anything, in a nested run too, even if the error that
    /// came of it was swallowed.
    pub(super) fn check_own_stop(&self) -> Result<(), Stop> {
        self.stop.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails if a budget is passed. Unlike `check`, it lets a cancelled run keep what it has.
    pub(super) fn check_budgets(&self) -> Result<(), Stop> {
        let stops = self.outward().filter_map(|meter| meter.stop.get());
        let passed = stops.filter(|stop| match stop.reason() {
            StopReason::Cancelled | StopReason::GaveWay => false,
            StopReason::Passed(Limit::Time(_)) => false,
            StopReason::Passed(_) => true,
        });
        passed.last().cloned().map_or(Ok(()), Err)
    }

    /// Stops the run that set the limit on depth. If a listener or a hook stands between that run
    /// and this one, it stops the outermost run that this one is nested in.
    pub(super) fn stop_for_depth(&self, TooDeep { limit, levels_out }: TooDeep) -> Stop {
        let owner = self.outward().take(levels_out + 1).last().unwrap_or(self);
        owner.stop(StopReason::Passed(Limit::Depth(limit)))
    }
}

/// The settings of a budget that are not totals, so that nothing is charged against them.
impl Meter {
    /// The tightest value of a setting, of those set by this agent and by each `within` or
    /// `Run::budget` around it.
    fn setting<T: Ord>(&self, of: impl Fn(&Budget) -> Option<T>) -> Option<T> {
        let around = self
            .outward()
            .skip(1)
            .filter_map(|outer| of(outer.agent.inward.as_ref()?));
        around.chain(of(&self.agent.budget)).min()
    }

    pub(super) fn tool_attempts(&self) -> u32 {
        self.setting(|budget| budget.tool_attempts)
            .unwrap_or(Budget::DEFAULT_TOOL_ATTEMPTS)
    }

    pub(super) fn parallel_tools(&self) -> usize {
        self.setting(|budget| budget.parallel_tools)
            .unwrap_or(Budget::DEFAULT_PARALLEL_TOOLS)
    }

    pub(super) fn repairs(&self) -> u32 {
        self.setting(|budget| budget.repairs)
            .unwrap_or(Budget::DEFAULT_REPAIRS)
    }

    pub(super) fn model_timeout(&self) -> Option<Duration> {
        match self.setting(|budget| budget.model_timeout) {
            None => Some(Budget::DEFAULT_MODEL_TIMEOUT),
            Some(Duration::MAX) => None,
            set => set,
        }
    }
}
