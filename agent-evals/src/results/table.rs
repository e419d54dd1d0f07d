//! Results as a table for a terminal. Text of any width comes last on its line, so columns hold.

use std::fmt::{self, Display, Formatter};

use agent_core::Usage;

use super::{CaseResult, Results, Trial};
use crate::score::Score;
use crate::text::{contrast, counted, excerpt, one_line, percent};

const LISTED_CASES: usize = 20;

impl Display for Results {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_failed_cases(f)?;
        self.write_scores(f)?;
        self.write_summary(f)
    }
}

impl Results {
    fn write_failed_cases(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let has_failed = |case: &&CaseResult| case.error.is_some() || case.first_failed().is_some();
        let mut failed = Vec::from_iter(self.cases.iter().filter(has_failed));
        if failed.is_empty() {
            return Ok(());
        }
        failed.sort_by_key(|case| (case.error.is_none(), case.passes()));
        let listed = if f.alternate() {
            failed.len()
        } else {
            LISTED_CASES
        };
        writeln!(f, "passed  case")?;
        for case in failed.iter().take(listed) {
            let passed = format!("{}/{}", case.passes(), case.trials.len());
            writeln!(f, "{passed:>6}  {}", excerpt(&case.name))?;
            for detail in details(case) {
                writeln!(f, "          {detail}")?;
            }
        }
        if failed.len() > listed {
            writeln!(
                f,
                "        and {} more, which {{:#}} prints",
                failed.len() - listed
            )?;
        }
        writeln!(f)
    }

    fn write_scores(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "passed    mean  score")?;
        for name in &self.scores {
            let passed = self.mean(|trial| trial.score(name).is_some_and(Score::passed).into());
            let mean = self.mean_score(name).unwrap_or_default();
            writeln!(f, "{:>6}  {mean:>6.2}  {}", percent(passed), excerpt(name))?;
        }
        writeln!(f)
    }

    fn write_summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (cases, trials, k) = (self.cases.len(), self.trials().count(), self.repeat);
        let (low, high) = self.interval();
        let [rate, low, high] = [self.pass_rate(), low, high].map(percent);
        let failed_runs = self.trials().filter_map(Trial::failure).count();

        if !self.is_complete() {
            writeln!(
                f,
                "INCOMPLETE  only {trials} of {} trials were scored",
                cases.saturating_mul(k)
            )?;
        }
        writeln!(f, "pass rate   {rate} (95% interval: {low} to {high})")?;
        if k > 1 {
            let (all, any) = (percent(self.pass_all(k)), percent(self.pass_any(k)));
            writeln!(
                f,
                "{:<12}{all} (every trial of a case passes)",
                format!("pass^{k}")
            )?;
            writeln!(f, "{:<12}{any} (at least one does)", format!("pass@{k}"))?;
        }
        write!(f, "trials      {trials} of {}", counted(cases, "case"))?;
        if failed_runs > 0 {
            write!(f, ", with {}", counted(failed_runs, "failed run"))?;
        }
        write!(f, "\nspent       {}", spent(self.usage()))?;
        if self.judge_usage().total_tokens() > 0 {
            write!(f, "\njudges      {}", spent(self.judge_usage()))?;
        }
        let median = self.median_time().as_secs_f64();
        let slowest = self.trials().map(Trial::time).max().unwrap_or_default();
        write!(
            f,
            "\ntime        median {median:.2}s, slowest {:.2}s",
            slowest.as_secs_f64()
        )
    }
}

fn spent(usage: Usage) -> String {
    let tokens = usage.total_tokens();
    match usage.cost {
        Some(cost) => format!("{cost:.4} for {tokens} tokens"),
        None => format!("{tokens} tokens"),
    }
}

/// The lines that explain a case by its first failed trial.
pub(super) fn details(case: &CaseResult) -> Vec<String> {
    let trial = case.first_failed();
    let outcome = trial.map(Trial::outcome).unwrap_or_default();
    let (expected, outcome) = contrast(case.expected.as_deref().unwrap_or_default(), &outcome);

    let mut lines = vec![format!("input     {}", excerpt(&case.input))];
    if case.expected.is_some() {
        lines.push(format!("expected  {expected}"));
    }
    if let Some(trial) = trial {
        lines.push(format!("got       {outcome}"));
        lines.extend(
            trial
                .failed_scores()
                .iter()
                .map(|score| format!("failed    {}", excerpt(score))),
        );
    }
    if let Some(error) = &case.error {
        lines.push(format!("error     {}", one_line(error)));
    }
    lines
}
