//! The kinds of thing that a scenario may contain.
//!
//! A seed switches each one on or off, so that a common fault does not hide a rare one.

use std::collections::BTreeSet;

use super::dice::Dice;

macro_rules! ingredients {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Ingredient { $($(#[$doc])* $name),* }

        const ALL: &[Ingredient] = &[$(Ingredient::$name),*];
    };
}

ingredients! {
    Crashes,
    /// Writes that are refused, or made and said to have failed.
    FailedWrites,
    DroppedCallers,
    Retries,
    Cancels,
    Messages,
    Sessions,

    Gates,
    SlowGates,
    Denials,
    /// A person gives a call's result in place of the tool.
    Answers,
    SlowListeners,

    /// A tool returns an error before its effect.
    ToolErrors,
    TimeOuts,
    Panics,
    /// A tool works for longer than the default time-out of an agent beside it.
    SlowTools,
    FinishingTools,
    ModelFailures,
    IllTypedArguments,
    DeepArguments,
    /// The model repeats a call after it is told that the outcome is unknown.
    RepeatedCalls,
    Overflows,

    RetryHandlers,
    ArgumentHandlers,
    ValueHandlers,
    TellingHandlers,
    /// A handler looks in the ledger, and then gives a value or says to repeat.
    ReconcilingHandlers,

    Pipelines,
    FanOuts,
    /// `within`, `branch` and `repeat_until`.
    Wrappers,
    AgentsAsTools,
    /// Tools that are not repeatable run agents.
    AgentsInPlainTools,
    DurableRunsInTools,
    /// A tool times out while an agent works inside it.
    TightTimeOuts,
    /// A repeatable tool or skill starts agents, in another order each time.
    UserCode,
    SpawnedRuns,
    RecordedSkills,
    Fallbacks,
    Maps,
    Sets,

    GateDeploys,
    PatchDeploys,
    FloatPatches,
    PriceDeploys,
    RemovedTools,
    RenamedMembers,
    AddedRoutes,
    TokenBudgets,
    TimeBudgets,

    /// People settle the calls that failed runs have left unknown.
    Settlements,
    /// A person approves other arguments than those asked about.
    Amendments,
    Followers,
    /// Models stream their replies.
    Streams,
    Erasures,
    Prunes,
}

/// Ingredients that seldom meet by chance, and whose meeting is worth trying often.
const THEMES: &[&[Ingredient]] = {
    use Ingredient::*;
    &[
        &[Fallbacks, Pipelines, ModelFailures, Retries],
        &[Fallbacks, FanOuts, ModelFailures, Retries],
        &[Gates, GateDeploys, PatchDeploys],
        &[DroppedCallers, SlowListeners],
        &[SlowGates, ToolErrors, AgentsAsTools],
        &[Gates, ToolErrors, UserCode, SpawnedRuns],
        &[Gates, FanOuts, RenamedMembers],
        &[Sessions, Gates, Cancels, Messages, TokenBudgets, Retries],
        &[
            TimeOuts,
            Panics,
            TellingHandlers,
            RepeatedCalls,
            AgentsAsTools,
        ],
        &[
            AgentsAsTools,
            AgentsInPlainTools,
            ModelFailures,
            RetryHandlers,
            TightTimeOuts,
        ],
        &[Gates, SlowTools, AgentsAsTools],
        &[
            Crashes,
            ReconcilingHandlers,
            AgentsAsTools,
            UserCode,
            Retries,
        ],
        &[Settlements, Sessions, Crashes, TimeOuts, Prunes],
        &[Settlements, Sessions, Panics, TimeOuts, Cancels, Erasures],
        &[Settlements, Crashes, TimeOuts, AgentsAsTools, UserCode],
        &[Cancels, Retries, AgentsAsTools],
        &[Amendments, Gates, PatchDeploys, TimeOuts],
        &[Followers, Streams, Crashes, ModelFailures, FanOuts],
    ]
};

#[derive(Clone, Debug)]
pub struct Ingredients {
    pub on: BTreeSet<Ingredient>,
    /// These are used at every other chance, at least.
    theme: &'static [Ingredient],
}

impl Ingredients {
    /// Those that the seed switches on, less any that `DURABLE_WITHOUT` names.
    pub fn of(seed: u64) -> Self {
        let mut dice = Dice::new(seed, 1);
        let theme = if dice.one_in(2) {
            dice.pick(THEMES)
        } else {
            &[]
        };
        let tenths = dice.pick(if theme.is_empty() {
            &[2, 4, 6]
        } else {
            &[0, 1, 3]
        });
        // Most ways into a replay begin with a wait, a retry or a settlement, so those are on more
        // often.
        let is_common = |one| {
            use Ingredient::{Gates, Retries, Settlements};
            matches!(one, Gates | Retries | Settlements)
        };
        let mut on: BTreeSet<_> = (ALL.iter().copied())
            .filter(|one| dice.below(10) < if is_common(*one) { 7 } else { tenths })
            .chain(theme.iter().copied())
            .collect();
        let without = std::env::var("DURABLE_WITHOUT").unwrap_or_default();
        for name in without.split(',').filter(|name| !name.is_empty()) {
            let named = ALL.iter().find(|one| format!("{one:?}") == name);
            on.remove(named.unwrap_or_else(|| panic!("{name} is not among {ALL:?}")));
        }
        Self { on, theme }
    }

    pub fn has(&self, ingredient: Ingredient) -> bool {
        self.on.contains(&ingredient)
    }

    pub fn is_themed(&self, ingredient: Ingredient) -> bool {
        self.theme.contains(&ingredient)
    }

    /// True one time in `times`, if the ingredient is on.
    ///
    /// The dice roll either way, so switching an ingredient off changes no other choice.
    pub fn roll(&self, dice: &mut Dice, ingredient: Ingredient, times: u64) -> bool {
        let times = if self.is_themed(ingredient) {
            times.min(2)
        } else {
            times
        };
        dice.one_in(times) && self.has(ingredient)
    }

    /// One of the choices whose ingredient is on, each with a chance of one in `times`.
    pub fn choose<T: Copy>(
        &self,
        dice: &mut Dice,
        times: u64,
        choices: &[(Ingredient, T)],
    ) -> Option<T> {
        let ranked = choices.iter().filter_map(|(ingredient, choice)| {
            let rank = dice.below(1 << 20);
            (self.roll(dice, *ingredient, times)).then_some((rank, *choice))
        });
        Some(ranked.min_by_key(|(rank, _)| *rank)?.1)
    }
}
