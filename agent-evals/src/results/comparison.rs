//! Two results side by side, case by case.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use super::{CaseResult, Results, Trial};
use crate::statistics::{Loss, chance_of_loss, mean};
use crate::text::{contrast, counted, excerpt, percent};

/// A change is real if chance alone would give it at most this often.
const SIGNIFICANCE: f64 = 0.05;
/// Four cases all change the same way one time in 16, so fewer than five can show nothing.
const FEWEST_CASES: usize = 5;

/// What a comparison shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conclusion {
    /// The pass rate dropped by more than chance explains.
    Regression,
    /// The pass rate rose by more than chance explains.
    Improvement,
    /// Nothing changed, or chance explains what did.
    NoClearChange,
    /// Fewer than five cases are paired, or some changed but fewer than five. It is also the
    /// conclusion if most cases are not paired, and the others show no regression.
    TooFewToTell,
}

/// One case in both results. If one has more trials of it, the extra ones are left out, since the
/// test needs both sides to be equally noisy.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    case: &'a CaseResult,
    before: &'a [Trial],
    after: &'a [Trial],
}

impl<'a> Change<'a> {
    /// The case's name.
    pub fn name(&self) -> &'a str {
        &self.case.name
    }

    /// Its earlier trials.
    pub fn before(&self) -> &'a [Trial] {
        self.before
    }

    /// Its later trials.
    pub fn after(&self) -> &'a [Trial] {
        self.after
    }

    /// Whether fewer of its trials pass now.
    pub fn is_worse(&self) -> bool {
        self.loss().passes > 0
    }

    fn loss(&self) -> Loss {
        Loss {
            passes: passes(self.before) as i64 - passes(self.after) as i64,
            trials: self.after.len() as u64,
        }
    }
}

fn passes(trials: &[Trial]) -> usize {
    trials.iter().filter(|trial| trial.passed()).count()
}

/// Two results, paired by case. It prints each case that changed, with both answers.
///
/// A case is paired if both results have it with the same name, input, history and expectation.
#[derive(Debug)]
#[must_use]
pub struct Comparison<'a> {
    before: &'a Results,
    after: &'a Results,
    pairs: Vec<Change<'a>>,
    edited: usize,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(before: &'a Results, after: &'a Results) -> Self {
        let earlier: HashMap<&str, &CaseResult> =
            before.tried().map(|case| (case.name(), case)).collect();
        let (mut pairs, mut edited) = (Vec::new(), 0);
        for case in after.tried() {
            match earlier.get(case.name()) {
                Some(earlier) if earlier.digest == case.digest => {
                    let trials = earlier.trials.len().min(case.trials.len());
                    let (before, after) = (&earlier.trials[..trials], &case.trials[..trials]);
                    pairs.push(Change {
                        case,
                        before,
                        after,
                    });
                }
                Some(_) => edited += 1,
                None => {}
            }
        }
        Self {
            before,
            after,
            pairs,
            edited,
        }
    }

    /// Whether the pass rate dropped by more than chance explains. It is false if there are too few
    /// cases to tell.
    pub fn is_regression(&self) -> bool {
        self.conclusion() == Conclusion::Regression
    }

    /// What the paired cases show.
    pub fn conclusion(&self) -> Conclusion {
        if self.pairs.len() < FEWEST_CASES || (1..FEWEST_CASES).contains(&self.changed().count()) {
            Conclusion::TooFewToTell
        } else if self.p_value() <= SIGNIFICANCE {
            Conclusion::Regression
        } else if self.is_mostly_unpaired() {
            Conclusion::TooFewToTell
        } else if self.chance_of_gain() <= SIGNIFICANCE {
            Conclusion::Improvement
        } else {
            Conclusion::NoClearChange
        }
    }

    /// How often two equally good agents would show a drop at least this large.
    pub fn p_value(&self) -> f64 {
        chance_of_loss(&Vec::from_iter(self.changed().map(|change| change.loss())))
    }

    /// The paired cases of which more or fewer trials pass now.
    pub fn changed(&self) -> impl Iterator<Item = Change<'a>> {
        self.pairs
            .iter()
            .copied()
            .filter(|pair| pair.loss().passes != 0)
    }

    /// # Panics
    ///
    /// With the comparison, on a regression. It also panics if none could have been seen: when a
    /// result is incomplete, fewer than five cases are paired, or most of either result's are not.
    #[track_caller]
    pub fn assert_no_regression(&self) {
        let is_complete = self.before.is_complete() && self.after.is_complete();
        assert!(is_complete, "a result is incomplete\n\n{self}");
        assert!(
            self.pairs.len() >= FEWEST_CASES,
            "too few cases are paired\n\n{self}"
        );
        assert!(!self.is_regression(), "the agent has got worse\n\n{self}");
        assert!(
            !self.is_mostly_unpaired(),
            "most cases are not paired; run the earlier agent on the new cases\n\n{self}"
        );
    }

    fn is_mostly_unpaired(&self) -> bool {
        let cases = self.before.tried().count().max(self.after.tried().count());
        self.pairs.len() * 2 < cases
    }

    fn chance_of_gain(&self) -> f64 {
        let reversed = |change: Change<'a>| Change {
            before: change.after,
            after: change.before,
            ..change
        };
        chance_of_loss(&Vec::from_iter(
            self.changed().map(|change| reversed(change).loss()),
        ))
    }

    fn write_changes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut changed = Vec::from_iter(self.changed());
        changed.sort_by_key(|change| -change.loss().passes);
        for change in changed {
            let Change {
                case,
                before,
                after,
            } = change;
            let (is_worse, trials) = (change.is_worse(), after.len());
            // Each side is shown by a trial that stands for the change.
            let outcome = |trials: &[Trial], passed: bool| {
                let trial = trials.iter().find(|trial| trial.passed() == passed);
                trial.map(Trial::outcome).unwrap_or_default()
            };
            let (old, new) = contrast(&outcome(before, is_worse), &outcome(after, !is_worse));
            let way = if is_worse { "worse" } else { "better" };
            let (from, to, name) = (passes(before), passes(after), excerpt(&case.name));
            writeln!(f, "{way:<6}  {from}/{trials} -> {to}/{trials}  {name}")?;
            writeln!(f, "          input     {}", excerpt(&case.input))?;
            if let Some(expected) = &case.expected {
                writeln!(f, "          expected  {}", excerpt(expected))?;
            }
            writeln!(f, "          before    {old}")?;
            writeln!(f, "          after     {new}")?;
            let failing = if is_worse { after } else { before }
                .iter()
                .find(|trial| !trial.passed());
            for score in failing.map(Trial::failed_scores).unwrap_or_default() {
                writeln!(f, "          score     {}", excerpt(&score))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_caveats(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (before, after, edited) = (self.before, self.after, self.edited);
        let alone = |results: &Results| {
            results
                .tried()
                .count()
                .saturating_sub(self.pairs.len() + edited)
        };
        let (gone, new) = (alone(before), alone(after));
        if edited + gone + new > 0 {
            writeln!(
                f,
                "left out    {edited} edited, {gone} only before, {new} only after"
            )?;
        }
        if !before.is_complete() || !after.is_complete() {
            writeln!(f, "INCOMPLETE  some trials were not scored")?;
        }
        if before.repeat != after.repeat {
            let trials = counted(before.repeat.min(after.repeat), "trial");
            writeln!(
                f,
                "note        the repeats differ, so each case counts with {trials}"
            )?;
        }
        if before.scores != after.scores {
            writeln!(f, "note        the two results do not have the same scores")?;
        }
        Ok(())
    }
}

impl Display for Comparison<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_changes(f)?;
        let rate = |trials: &[Trial]| passes(trials) as f64 / trials.len() as f64;
        let before = percent(mean(self.pairs.iter().map(|pair| rate(pair.before))));
        let after = percent(mean(self.pairs.iter().map(|pair| rate(pair.after))));
        let worse = self.changed().filter(Change::is_worse).count();
        let better = self.changed().count() - worse;
        let paired = counted(self.pairs.len(), "paired case");
        writeln!(f, "pass rate   {before} -> {after} on {paired}")?;
        writeln!(f, "changed     {worse} worse, {better} better")?;
        self.write_caveats(f)?;

        let (drop, gain) = (self.p_value(), self.chance_of_gain());
        let p = match drop.min(gain) {
            ..0.001 => "p < 0.001".to_owned(),
            p => format!("p = {p:.3}"),
        };
        write!(f, "conclusion  ")?;
        match self.conclusion() {
            Conclusion::Regression => write!(f, "a regression ({p})"),
            Conclusion::Improvement => write!(f, "an improvement ({p})"),
            Conclusion::NoClearChange if worse + better == 0 => write!(f, "no case changed"),
            Conclusion::NoClearChange => write!(f, "chance could explain the change ({p})"),
            Conclusion::TooFewToTell if self.is_mostly_unpaired() => {
                write!(f, "too few to tell, since most cases are not paired")
            }
            Conclusion::TooFewToTell => {
                write!(
                    f,
                    "too few to tell, since it takes {FEWEST_CASES} changed cases to rule out chance"
                )
            }
        }
    }
}
