//! What a drill has found.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use super::diagnosis::Diagnosis;
use super::fault::Fault;
use super::plan::Plan;
use super::trial::{Ending, Played};
use crate::vocabulary::text::{Name, quoted_list};

/// A failed trial of a long run prints this many steps on each side of its fault.
const STEPS_AROUND_FAULT: usize = 15;
const NAMES_IN_A_LIST: usize = 8;

const NO_PAGER: &str = "No `on_error` listener heard of any failure, so only the caller would.";

/// One run of the agent under one fault. It prints as it does in a report, with all its steps.
#[derive(Clone)]
pub struct DrillTrial {
    name: String,
    fault: String,
    ending: Ending,
    /// The lines that say what went wrong. There are none if the trial passed.
    explanation: Vec<String>,
    steps: Vec<String>,
    struck_at: Option<usize>,
}

impl DrillTrial {
    fn new<'a>(played: &'a Played, diagnosis: &Diagnosis<'a>) -> Self {
        let fault = played.fault.as_ref();
        Self {
            name: fault.map_or_else(|| "clean".to_owned(), Fault::name),
            fault: fault.map_or_else(|| "no fault".to_owned(), Fault::to_string),
            ending: played.ending.clone(),
            explanation: match played.problems.is_empty() {
                true => Vec::new(),
                false => diagnosis.explain(played),
            },
            steps: played.record.steps.clone(),
            struck_at: played.record.struck_at,
        }
    }

    /// The name that [`Drill::only`](crate::Drill::only) takes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the checks held, and the run ended and paged its failures.
    pub fn passed(&self) -> bool {
        self.explanation.is_empty()
    }

    /// Whether the run stopped for a person to say what became of a call.
    pub fn needs_person(&self) -> bool {
        matches!(self.ending, Ending::Unsettled(_))
    }

    fn print(&self, f: &mut fmt::Formatter<'_>, around_fault: usize) -> fmt::Result {
        let verdict = if self.passed() { "passed" } else { "FAILED" };
        writeln!(f, "{verdict} {}: {}", self.name, self.fault)?;
        for line in &self.explanation {
            writeln!(f, "  {line}")?;
        }
        write!(f, "  Steps:")?;
        let middle = self.struck_at.unwrap_or(self.steps.len());
        let first = middle.saturating_sub(around_fault);
        let end = (middle + 1).saturating_add(around_fault);
        if first > 0 {
            write!(f, "\n    ({first} earlier steps)")?;
        }
        for step in self.steps.iter().take(end).skip(first) {
            write!(f, "\n    {step}")?;
        }
        if end < self.steps.len() {
            write!(f, "\n    ({} later steps)", self.steps.len() - end)?;
        }
        Ok(())
    }
}

impl fmt::Display for DrillTrial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, usize::MAX)
    }
}

impl fmt::Debug for DrillTrial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What a [`Drill`](crate::Drill) has found. It prints each failed trial, and then a summary.
#[derive(Clone)]
#[must_use = "a drill that fails does not panic; call `assert_passed()`"]
pub struct DrillReport {
    /// Why no fault was tried.
    refusal: Option<String>,
    trials: Vec<DrillTrial>,
    /// The trials that were not run.
    skipped: Vec<String>,
    /// The trials whose run never came to the place of their fault.
    unreached: Vec<String>,
    /// The trials that were to follow one that never ends.
    cut_short: Vec<String>,
    is_narrowed: bool,
    lacks_pager: bool,
}

impl DrillReport {
    pub(super) fn refused(why: impl Into<String>) -> Self {
        Self {
            refusal: Some(why.into()),
            trials: Vec::new(),
            skipped: Vec::new(),
            unreached: Vec::new(),
            cut_short: Vec::new(),
            is_narrowed: false,
            lacks_pager: false,
        }
    }

    pub(super) fn of_failed_clean_run(clean: &Played) -> Self {
        Self {
            trials: vec![DrillTrial::new(clean, &Diagnosis::new(None, &[]))],
            ..Self::refused("its clean run failed")
        }
    }

    pub(super) fn new(clean: &Played, played: &[Played], plan: &Plan) -> Self {
        let diagnosis = Diagnosis::new(Some(clean), played);
        let (unreached, trials): (Vec<_>, Vec<_>) = played
            .iter()
            .map(|trial| DrillTrial::new(trial, &diagnosis))
            .partition(|trial| trial.passed() && trial.struck_at.is_none());
        let why = "no trial came to its fault, so the agent does not take the same steps each time";
        Self {
            refusal: trials.is_empty().then(|| why.to_owned()),
            trials,
            skipped: plan.left_out.iter().map(Fault::name).collect(),
            unreached: unreached.into_iter().map(|trial| trial.name).collect(),
            cut_short: plan.chosen[played.len()..]
                .iter()
                .map(Fault::name)
                .collect(),
            is_narrowed: plan.is_narrowed,
            lacks_pager: !plan.is_narrowed && played.iter().all(|it| it.record.pages.is_empty()),
        }
    }

    /// Whether the clean run and every trial that was run have passed.
    pub fn passed(&self) -> bool {
        self.refusal.is_none() && self.trials.iter().all(DrillTrial::passed)
    }

    /// Asserts that the drill has passed. If trials were left out, it says so on standard error,
    /// even if the test's output is captured.
    ///
    /// # Panics
    ///
    /// If the drill has not [`passed`](Self::passed). The panic's message is the report.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "\n{self}\n");
        let place = std::panic::Location::caller();
        for gap in self.gaps() {
            // The test harness would hide what `eprintln!` prints in a test that passes.
            let _ = writeln!(std::io::stderr(), "The drill at {place} is partial. {gap}");
        }
    }

    /// The trials that were run, in the order of their places. If the clean run failed, it is the
    /// only one.
    pub fn trials(&self) -> &[DrillTrial] {
        &self.trials
    }

    /// The names of the trials that were not run, or that never came to their fault.
    pub fn left_out(&self) -> impl Iterator<Item = &str> {
        (self
            .skipped
            .iter()
            .chain(&self.unreached)
            .chain(&self.cut_short))
        .map(String::as_str)
    }

    /// Gives a sentence for each reason that trials were left out.
    fn gaps(&self) -> Vec<String> {
        let (skipped, unreached) = (self.skipped.len(), self.unreached.len());
        let mut gaps = Vec::new();
        if self.is_narrowed {
            gaps.push(format!("`only` left out the other {skipped} trials."));
        } else if skipped > 0 {
            let all = skipped + unreached + self.cut_short.len() + self.trials.len();
            gaps.push(format!(
                "{skipped} of {all} trials were left out, and `max_trials({all})` runs them: {}",
                listed(&self.skipped)
            ));
        }
        if unreached > 0 {
            gaps.push(format!(
                "{unreached} trials were left out because their run took other steps than the \
                 clean one, and never came to its fault: {}",
                listed(&self.unreached)
            ));
        }
        if !self.cut_short.is_empty() {
            gaps.push(format!(
                "The drill stopped at the trial that never ends, and left out {} more: {}",
                self.cut_short.len(),
                listed(&self.cut_short)
            ));
        }
        gaps
    }

    /// The names of the trials that passed with no answer, by how they ended.
    fn unanswered(&self) -> BTreeMap<String, Vec<String>> {
        let mut endings = BTreeMap::<_, Vec<_>>::new();
        for trial in self.trials.iter().filter(|trial| trial.passed()) {
            let ending = match &trial.ending {
                Ending::Unsettled(tools) => {
                    let tools = quoted_list(tools.iter().map(|tool: &Name| &**tool));
                    format!("Stopped for a person to settle {tools}")
                }
                Ending::Failed(stage) => format!("Ended with `{stage}`"),
                Ending::Answered | Ending::Cancelled | Ending::Unfinished => continue,
            };
            endings.entry(ending).or_default().push(trial.name.clone());
        }
        endings
    }
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(NAMES_IN_A_LIST) {
        Some((first, rest @ [_, ..])) => format!("{}, and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

impl fmt::Display for DrillReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failed = Vec::from_iter(self.trials.iter().filter(|trial| !trial.passed()));
        let around_fault = match self.is_narrowed {
            true => usize::MAX,
            false => STEPS_AROUND_FAULT,
        };
        for trial in &self.trials {
            if self.is_narrowed || !trial.passed() {
                trial.print(f, around_fault)?;
                f.write_str("\n\n")?;
            }
        }
        if let Some(why) = &self.refusal {
            return write!(f, "The drill has proved nothing: {why}.");
        }
        let (failures, trials) = (failed.len(), self.trials.len());
        match failed.first() {
            None => write!(f, "The drill passed {trials} of {trials} trials.")?,
            Some(first) => write!(
                f,
                "The drill failed {failures} of {trials} trials. To run one alone, add \
                 `.only({:?})`.",
                first.name
            )?,
        }
        for (ending, names) in self.unanswered() {
            write!(f, "\n{ending}: {}", listed(&names))?;
        }
        for gap in self.gaps() {
            write!(f, "\n{gap}")?;
        }
        if self.lacks_pager {
            write!(f, "\n{NO_PAGER}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for DrillReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
