//! What an eval found, and the ways to read it.

mod comparison;
mod junit;
mod saved;
mod table;
mod trial;

use std::time::Duration;

use agent_core::{Name, Usage};
pub use comparison::{Change, Comparison, Conclusion};
pub(crate) use saved::Mark;
use serde::{Deserialize, Serialize};
pub(crate) use trial::Ending;
pub use trial::{CaseResult, Trial};

use crate::score::Score;
use crate::statistics::{all_among, mean, wilson};

/// The trials of one agent on an eval's cases. It prints as a table, and `{:#}` lists every failed
/// case and not only the worst 20.
///
/// Each case weighs the same in every average, and a run that failed counts as a failed trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use = "an eval fails no test by itself; use `assert_passed` or `compare`"]
pub struct Results {
    #[serde(flatten)]
    pub(crate) mark: Mark,
    pub(crate) repeat: usize,
    pub(crate) scores: Vec<Name>,
    pub(crate) cases: Vec<CaseResult>,
}

impl Results {
    /// The cases, in the order that they were given.
    pub fn cases(&self) -> &[CaseResult] {
        &self.cases
    }

    /// Whether every trial was scored. Only the results of an [`EvalError`](crate::EvalError) can
    /// lack some.
    pub fn is_complete(&self) -> bool {
        self.cases
            .iter()
            .all(|case| case.trials.len() == self.repeat)
    }

    /// The share of trials that passed, from 0 to 1.
    pub fn pass_rate(&self) -> f64 {
        self.mean(|trial| trial.passed().into())
    }

    /// The 95% interval of the pass rate on other cases like these. More cases narrow it, and more
    /// repeats do not.
    pub fn interval(&self) -> (f64, f64) {
        wilson(self.pass_rate(), self.tried().count())
    }

    /// pass^k: the chance that `k` trials of a case all pass.
    ///
    /// # Panics
    ///
    /// If `k` is 0, or more than the eval's `repeat`.
    #[track_caller]
    pub fn pass_all(&self, k: usize) -> f64 {
        mean(
            self.tried_times(k)
                .map(|case| all_among(case.passes(), case.trials.len(), k)),
        )
    }

    /// pass@k: the chance that at least one of `k` trials of a case passes.
    ///
    /// # Panics
    ///
    /// If `k` is 0, or more than the eval's `repeat`.
    #[track_caller]
    pub fn pass_any(&self, k: usize) -> f64 {
        mean(self.tried_times(k).map(|case| {
            let trials = case.trials.len();
            1.0 - all_among(trials - case.passes(), trials, k)
        }))
    }

    /// The mean of the score of this name, if there is one. A run that failed counts as 0.
    pub fn mean_score(&self, name: &str) -> Option<f64> {
        let is_known = self.scores.iter().any(|score| score == name);
        is_known.then(|| self.mean(|trial| trial.score(name).map_or(0.0, Score::value)))
    }

    /// The tokens that the agent spent in these trials, and their cost if its models have prices.
    pub fn usage(&self) -> Usage {
        self.sum(|trial| trial.usage)
    }

    /// What the judges spent on these trials.
    pub fn judge_usage(&self) -> Usage {
        self.sum(|trial| trial.judge_usage)
    }

    /// The median time of a run.
    pub fn median_time(&self) -> Duration {
        let mut times = Vec::from_iter(self.trials().map(Trial::time));
        times.sort_unstable();
        times.get(times.len() / 2).copied().unwrap_or_default()
    }

    /// Pairs these cases with those of an earlier result.
    pub fn compare<'a>(&'a self, before: &'a Self) -> Comparison<'a> {
        Comparison::new(before, self)
    }

    /// # Panics
    ///
    /// With the table, unless every trial passed.
    #[track_caller]
    pub fn assert_passed(&self) {
        let is_passed = self.is_complete() && self.trials().all(Trial::passed);
        assert!(is_passed, "not every trial passed\n\n{self}");
    }

    fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.cases.iter().flat_map(|case| &case.trials)
    }

    fn tried(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(|case| !case.trials.is_empty())
    }

    #[track_caller]
    fn tried_times(&self, k: usize) -> impl Iterator<Item = &CaseResult> {
        let repeat = self.repeat;
        assert!(
            (1..=repeat).contains(&k),
            "k is {k}, and must be from 1 to the eval's `repeat` of {repeat}"
        );
        self.cases.iter().filter(move |case| case.trials.len() >= k)
    }

    fn mean(&self, of: impl Fn(&Trial) -> f64) -> f64 {
        mean(self.tried().map(|case| case.mean(&of)))
    }

    fn sum(&self, of: impl Fn(&Trial) -> Usage) -> Usage {
        let mut sum = Usage::default();
        self.trials().for_each(|trial| sum += of(trial));
        sum
    }
}
