//! Adding to what a run has spent, and stopping it at a budget.

use super::{Meter, Spent, Stop, StopReason};
use crate::vocabulary::budget::{Budget, Limit};
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::usage::Usage;

impl Meter {
    pub(in crate::run) fn spent(&self) -> Spent {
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

    pub(in crate::run) fn charge_turn(&self) -> Result<(), Stop> {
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
        for meter in self.outward() {
            let mut spent = unpoisoned(meter.spent.lock());
            match charged {
                Ok(()) => spent.open_turns += 1,
                // The turn is refused, so it is not reported as taken.
                Err(_) => spent.turns -= 1,
            }
        }
        unpoisoned(self.spent.lock()).has_own_open_turn = charged.is_ok();
        charged
    }

    /// Says that the turn that was charged last has its reply or has failed, so that `save` counts
    /// it from now on.
    pub(in crate::run) fn close_turn(&self) {
        if std::mem::take(&mut unpoisoned(self.spent.lock()).has_own_open_turn) {
            for meter in self.outward() {
                unpoisoned(meter.spent.lock()).open_turns -= 1;
            }
        }
    }

    pub(in crate::run) fn charge_tool_calls(&self, calls: usize) -> Result<(), Stop> {
        self.charge(|spent, budget| {
            spent.tool_calls = spent.tool_calls.saturating_add(calls);
            spent.passed_tool_calls(budget)
        })
    }

    /// Adds tokens and their cost. They are spent already, so this cannot refuse them. If they pass
    /// a limit, the next check finds the stop.
    pub(in crate::run) fn charge_usage(&self, usage: Usage) {
        let _ = self.charge(|spent, budget| {
            spent.usage += usage;
            spent.passed_usage(budget)
        });
    }

    /// This run's meter and those around it, if they have a budget for cost.
    fn limiting_cost(&self) -> impl Iterator<Item = &Self> {
        self.outward()
            .filter(|meter| meter.agent.budget.cost.is_some())
    }

    pub(in crate::run) fn limits_cost(&self) -> bool {
        self.limiting_cost().next().is_some()
    }

    /// Whether a budget for cost covers tokens that were spent with no price.
    pub(in crate::run) fn has_unknown_cost(&self) -> bool {
        let mut usages = self.limiting_cost().map(|meter| meter.spent().usage);
        usages.any(|usage| usage.cost.is_none() && usage.total_tokens() > 0)
    }
}
