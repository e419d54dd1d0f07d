//! One agent's way through all of an eval's trials.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;

use super::Eval;
use super::error::{Cause, EvalError};
use super::progress::{EvalProgress, printer};
use super::refusals::Refusals;
use super::spending::Spending;
use super::tally::Tally;
use super::trial::{Runner, Start};
use crate::cases::Case;
use crate::results::{CaseResult, Mark, Results};
use crate::text::{digest, text_of};

/// An eval of one agent, which gives its [`Results`] or an [`EvalError`] when it is awaited.
///
/// Dropping it abandons the trials that are running. It spawns no task.
#[must_use = "an eval does nothing until it is awaited"]
pub struct Evaluation<'a, In, Out, Expected> {
    eval: &'a Eval<In, Out, Expected>,
    start: Box<Start<'a, In, Out, Expected>>,
    on_progress: Box<dyn FnMut(EvalProgress) + Send + 'a>,
    resume_file: Option<PathBuf>,
    version: String,
}

impl<'a, In, Out, Expected> Evaluation<'a, In, Out, Expected> {
    pub(super) fn new(
        eval: &'a Eval<In, Out, Expected>,
        start: Box<Start<'a, In, Out, Expected>>,
    ) -> Self {
        Self {
            eval,
            start,
            on_progress: Box::new(printer()),
            resume_file: None,
            version: String::new(),
        }
    }

    /// Calls `listener` after each trial. Without one, a line goes to standard error every 5 s.
    pub fn on_progress(mut self, listener: impl FnMut(EvalProgress) + Send + 'a) -> Self {
        self.on_progress = Box::new(listener);
        self
    }

    /// Keeps each trial in this file, and goes on from those that are there. The file is removed
    /// once the eval is complete.
    ///
    /// The eval cannot see a change to your code, so `version` must name the agent and the scorers
    /// as they are now, as a commit's hash does. A kept trial counts only if that, the names of the
    /// scores and its case are all unchanged.
    pub fn resume(mut self, file: impl Into<PathBuf>, version: impl Into<String>) -> Self {
        (self.resume_file, self.version) = (Some(file.into()), version.into());
        self
    }
}

impl<In: Serialize, Out: Serialize + Send + 'static, Expected: Serialize>
    Evaluation<'_, In, Out, Expected>
{
    async fn fill(mut self, results: &mut Results) -> Result<(), Cause> {
        let eval = self.eval;
        check_setup(eval)?;
        results.cases = eval
            .cases
            .iter()
            .map(|case| untried(case))
            .collect::<Result<_, _>>()?;
        let spending = Spending::new(eval.cap);
        let mut tally = Tally::new(results, &spending, &self.version);
        if let Some(path) = &self.resume_file {
            tally.resume_from(path)?;
        }

        let runner = &Runner::new(eval, &*self.start, &spending);
        let refusals = Refusals::new();
        let (mut waiting, mut running) =
            (tally.missing_trials().into_iter(), FuturesUnordered::new());
        loop {
            while running.len() < eval.concurrency
                && tally.may_go_on()
                && let Some(place) = waiting.next()
            {
                let (case, sandbox) = (&eval.cases[place], refusals.watch(&eval.sandbox, place));
                running.push(async move { (place, runner.trial(case, &sandbox).await) });
            }
            let Some((place, trial)) = running.next().await else {
                break;
            };
            tally.record(place, trial);
            (self.on_progress)(tally.progress());
            // Trials that never wait must not keep the thread from the program's other tasks.
            tokio::task::coop::consume_budget().await;
        }
        for (place, reason) in refusals.settle().await {
            tally.record_refusal(place, reason);
        }
        tally.finish()
    }
}

impl<'a, In, Out, Expected> IntoFuture for Evaluation<'a, In, Out, Expected>
where
    In: Serialize + Send + Sync,
    Out: Serialize + Send + Sync + 'static,
    Expected: Serialize + Send + Sync,
{
    type Output = Result<Results, EvalError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let mut results = Results {
            mark: Mark::default(),
            repeat: self.eval.repeat,
            scores: self
                .eval
                .scorers
                .iter()
                .map(|scorer| scorer.name.clone())
                .collect(),
            cases: Vec::new(),
        };
        async move {
            match self.fill(&mut results).await {
                Ok(()) => Ok(results),
                Err(cause) => Err(EvalError {
                    cause,
                    results: Box::new(results),
                }),
            }
        }
        .boxed()
    }
}

impl<In, Out, Expected> fmt::Debug for Evaluation<'_, In, Out, Expected> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluation")
            .field("eval", self.eval)
            .finish_non_exhaustive()
    }
}

fn check_setup<In, Out, Expected>(eval: &Eval<In, Out, Expected>) -> Result<(), Cause> {
    if eval.cases.is_empty() {
        return Err(Cause::NoCases);
    }
    if eval.scorers.is_empty() {
        return Err(Cause::NoScores);
    }
    check_distinct("case", eval.cases.iter().map(|case| &*case.name))?;
    check_distinct("score", eval.scorers.iter().map(|scorer| &*scorer.name))
}

fn check_distinct<'a>(
    kind: &'static str,
    mut names: impl Iterator<Item = &'a str>,
) -> Result<(), Cause> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Cause::SameName {
            kind,
            name: name.to_owned(),
        }),
        None => Ok(()),
    }
}

fn untried<In: Serialize, Expected: Serialize>(
    case: &Case<In, Expected>,
) -> Result<CaseResult, Cause> {
    let unwritable = |error| Cause::Unwritable {
        case: case.name.clone(),
        error,
    };
    Ok(CaseResult {
        name: case.name.clone(),
        digest: digest([&*text_of(case).map_err(unwritable)?]),
        input: text_of(&case.input).map_err(unwritable)?,
        expected: match size_of::<Expected>() {
            0 => None,
            _ => Some(text_of(&case.expected).map_err(unwritable)?),
        },
        trials: Vec::new(),
        error: None,
    })
}
