//! Budgets, deadlines and cancellation, which reach from a run into every run nested in it.
//!
//! A run that has been stopped stays stopped, and every run that the stop ends gives its id.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::config::AgentConfig;
use super::lineage::TooDeep;
use super::log::Tally;
use crate::vocabulary::budget::{Budget, Limit};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};
use crate::vocabulary::text::Name;
use crate::vocabulary::usage::Usage;

pub(crate) struct Meter {
    outer: Option<Arc<Meter>>,
    agent: Arc<AgentConfig>,
    tokens: Vec<CancellationToken>,
    deadline: Option<Instant>,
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
    /// Of the error of every run that it ends.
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
    ) -> Self {
        let time = agent.budget.time;
        Self {
            outer,
            agent,
            tokens,
            deadline: time.and_then(|time| Instant::now().checked_add(time)),
            spent: Mutex::default(),
            stop: OnceLock::new(),
        }
    }

    /// Goes on from what a durable run has spent. The runs around it have that in theirs.
    pub(super) fn resumed(mut self, before: Tally) -> Self {
        let Tally {
            usage,
            turns,
            own_turns,
            tool_calls,
            millis,
        } = before;
        let budget = self.agent.budget;
        let time_left = budget
            .time
            .map(|time| time.saturating_sub(Duration::from_millis(millis)));
        self.deadline = time_left.and_then(|time| Instant::now().checked_add(time));
        let spent = Spent {
            usage,
            turns,
            own_turns,
            tool_calls,
        };
        if let Some(limit) = spent
            .passed_usage(&budget)
            .or(spent.passed_tool_calls(&budget))
        {
            self.stop(StopReason::Passed(limit));
        }
        self.spent = Mutex::new(spent);
        self
    }

    pub(super) fn tally(&self) -> Tally {
        let Spent {
            usage,
            turns,
            own_turns,
            tool_calls,
        } = self.spent();
        Tally {
            usage,
            turns,
            own_turns,
            tool_calls,
            millis: 0,
        }
    }

    /// This run's meter and those around it, from the inside out.
    fn outward(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.outer.as_deref())
    }

    fn stop(&self, reason: StopReason) -> Stop {
        self.stop
            .get_or_init(|| Stop(Arc::new((new_id(), reason))))
            .clone()
    }

    /// Fails if the run must not start anything more. An outer run's stop comes first, so that
    /// all the runs inside it end with the same one.
    pub(super) fn check(&self) -> Result<(), Stop> {
        if let Some(outer) = &self.outer {
            outer.check()?;
        }
        self.check_own_stop()?;
        match self.own_interruption() {
            Some(interruption) => Err(interruption.into()),
            None => Ok(()),
        }
    }

    /// The stop that takes the blame for a tool or skill that has failed, if there is one.
    ///
    /// An error for the depth rather passes up as each level's own, since then it says how deep the
    /// nesting went. The stop still refuses whatever would follow.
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
            StopReason::Cancelled | StopReason::Passed(Limit::Time(_)) => false,
            StopReason::Passed(_) => true,
        });
        passed.last().cloned().map_or(Ok(()), Err)
    }

    /// Stops the run whose limit was passed, or the outermost one that this is nested in.
    pub(super) fn stop_for_depth(&self, TooDeep { limit, levels_out }: TooDeep) -> Stop {
        let owner = self.outward().take(levels_out + 1).last().unwrap_or(self);
        owner.stop(StopReason::Passed(Limit::Depth(limit)))
    }
}

/// Charging.
impl Meter {
    pub(super) fn spent(&self) -> Spent {
        *unpoisoned(self.spent.lock())
    }

    /// Adds to what this run and all around it have spent, and stops each whose limit that passes.
    fn charge(&self, add: impl Fn(&mut Spent, &Budget) -> Option<Limit>) -> Result<(), Stop> {
        let mut charged = Ok(());
        for meter in self.outward() {
            let mut spent = unpoisoned(meter.spent.lock());
            if let Some(limit) = add(&mut spent, &meter.agent.budget) {
                charged = Err(meter.stop(StopReason::Passed(limit)));
            }
        }
        charged
    }

    pub(super) fn charge_turn(&self) -> Result<(), Stop> {
        if self.setting(|budget| budget.turns).is_none() {
            let mut spent = unpoisoned(self.spent.lock());
            if spent.own_turns >= Budget::DEFAULT_TURNS {
                return Err(self.stop(StopReason::Passed(Limit::Turns(Budget::DEFAULT_TURNS))));
            }
            spent.own_turns += 1;
        }
        let charged = self.charge(|spent, budget| {
            spent.turns = spent.turns.saturating_add(1);
            let passed = budget.turns.filter(|limit| spent.turns > *limit);
            passed.map(Limit::Turns)
        });
        if charged.is_err() {
            // The turn is refused, so it is not reported as taken.
            for meter in self.outward() {
                unpoisoned(meter.spent.lock()).turns -= 1;
            }
        }
        charged
    }

    pub(super) fn charge_tool_calls(&self, calls: usize) -> Result<(), Stop> {
        self.charge(|spent, budget| {
            spent.tool_calls = spent.tool_calls.saturating_add(calls);
            spent.passed_tool_calls(budget)
        })
    }

    /// The tokens are spent already, so this refuses nothing. The next check finds the stop.
    pub(super) fn charge_usage(&self, usage: Usage) {
        let _ = self.charge(|spent, budget| {
            spent.usage += usage;
            spent.passed_usage(budget)
        });
    }

    pub(super) fn limits_cost(&self) -> bool {
        self.outward()
            .any(|meter| meter.agent.budget.cost.is_some())
    }
}

/// The limits that do not add up.
impl Meter {
    /// The tightest that was set, by this agent or by a `within` or `Run::budget` around it.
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

/// Deadlines and cancellation.
impl Meter {
    fn deadline(&self) -> Option<Instant> {
        self.outward().filter_map(|meter| meter.deadline).min()
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        Some(self.deadline()?.saturating_duration_since(Instant::now()))
    }

    fn own_interruption(&self) -> Option<Interruption<'_>> {
        let reason = if self.tokens.iter().any(CancellationToken::is_cancelled) {
            StopReason::Cancelled
        } else if self.deadline? <= Instant::now() {
            StopReason::Passed(Limit::Time(self.agent.budget.time?))
        } else {
            return None;
        };
        Some(Interruption {
            meter: self,
            reason,
        })
    }

    fn interruption(&self) -> Option<Interruption<'_>> {
        self.outward().filter_map(Self::own_interruption).last()
    }

    pub(super) fn can_be_interrupted(&self) -> bool {
        self.outward()
            .any(|meter| !meter.tokens.is_empty() || meter.deadline.is_some())
    }

    fn is_interrupted(&self) -> bool {
        self.interruption().is_some()
    }

    /// Whether a run around this one is interrupted, and so will drop it if it waits any more.
    /// A composed agent drops nothing.
    pub(super) fn is_being_abandoned(&self) -> bool {
        let single = self
            .outward()
            .skip(1)
            .find(|outer| !outer.agent.kind.is_composed());
        single.is_some_and(Self::is_interrupted)
    }

    /// Runs `work` until it ends, a token fires or the time is up.
    pub(super) async fn interruptible<T>(
        &self,
        mut work: impl Future<Output = T> + Unpin,
    ) -> Result<T, Interruption<'_>> {
        let mut alarms: Vec<BoxFuture<'_, ()>> = Vec::new();
        for token in self.outward().flat_map(|meter| &meter.tokens) {
            alarms.push(Box::pin(token.cancelled()));
        }
        if let Some(deadline) = self.deadline() {
            alarms.push(Box::pin(sleep_until(deadline)));
        }
        poll_fn(|cx| {
            alarms.retain_mut(|alarm| alarm.as_mut().poll(cx).is_pending());
            // The work gets one more poll after the alarm, in which nested runs see it too. So they
            // end with an observed error, and are not dropped.
            let interruption = self.interruption();
            if let Poll::Ready(output) = Pin::new(&mut work).poll(cx) {
                return Poll::Ready(Ok(output));
            }
            match interruption {
                Some(interruption) => Poll::Ready(Err(interruption)),
                None => Poll::Pending,
            }
        })
        .await
    }
}
