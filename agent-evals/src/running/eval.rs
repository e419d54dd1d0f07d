//! An eval's cases, scorers and settings.

use std::fmt;
use std::sync::Arc;

use agent_core::{Agent, BoxError, Cost, Name, Run, Sandbox, Tools};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Answered, Evaluation};
use crate::cases::Case;
use crate::score::{IntoScore, Score};

/// A scorer at work. None of the user's code runs until it is polled.
pub(super) type Scoring = BoxFuture<'static, Result<Score, BoxError>>;

type StartScoring<In, Out, Expected> =
    dyn Fn(Arc<Answered<In, Out, Expected>>) -> Scoring + Send + Sync;

pub(super) struct Scorer<In, Out, Expected> {
    pub(super) name: Name,
    pub(super) start: Box<StartScoring<In, Out, Expected>>,
}

/// Cases and the scores that an answer must pass. One eval can [`run`](Self::run) many agents.
///
/// Every run is in a [`Sandbox`], and so is every agent that a scorer runs. A tool or a
/// `#[recorded]` skill that is not `#[repeatable]` must be faked or allowed, or the eval fails when
/// an agent comes to it.
#[must_use]
pub struct Eval<In, Out, Expected> {
    pub(super) cases: Vec<Arc<Case<In, Expected>>>,
    pub(super) scorers: Vec<Scorer<In, Out, Expected>>,
    pub(super) sandbox: Sandbox,
    pub(super) repeat: usize,
    pub(super) concurrency: usize,
    pub(super) cap: Option<Cost>,
}

impl<In, Out, Expected> Eval<In, Out, Expected>
where
    In: Send + Sync + 'static,
    Out: Send + Sync + 'static,
    Expected: Send + Sync + 'static,
{
    /// An eval with one trial of each case, four at a time.
    pub fn new(cases: impl IntoIterator<Item = Case<In, Expected>>) -> Self {
        Self {
            cases: cases.into_iter().map(Arc::new).collect(),
            scorers: Vec::new(),
            sandbox: Sandbox::new(),
            repeat: 1,
            concurrency: 4,
            cap: None,
        }
    }

    /// Scores the answer against what the case expects.
    pub fn score<S: IntoScore>(
        self,
        name: impl Into<Name>,
        scorer: impl Fn(&Out, &Expected) -> S + Send + Sync + 'static,
    ) -> Self {
        self.score_run(name, move |run| scorer(&run.output, &run.case.expected))
    }

    /// Scores the whole run, such as by the tools that it called.
    pub fn score_run<S: IntoScore>(
        self,
        name: impl Into<Name>,
        scorer: impl Fn(&Answered<In, Out, Expected>) -> S + Send + Sync + 'static,
    ) -> Self {
        self.score_async(name, move |run| {
            std::future::ready(scorer(&run).into_score())
        })
    }

    /// Scores the whole run with a scorer that has to wait.
    pub fn score_async<F: Future<Output: IntoScore> + Send + 'static>(
        mut self,
        name: impl Into<Name>,
        scorer: impl Fn(Arc<Answered<In, Out, Expected>>) -> F + Send + Sync + 'static,
    ) -> Self {
        let scorer = Arc::new(scorer);
        self.scorers.push(Scorer {
            name: name.into(),
            start: Box::new(move |run| {
                let scorer = scorer.clone();
                async move { scorer(run).await.into_score() }.boxed()
            }),
        });
        self
    }

    /// Has an agent give the score. `question` makes its input. A judge that fails is a broken
    /// scorer.
    pub fn judge<Question: Send + 'static, S: IntoScore + Send + 'static>(
        self,
        name: impl Into<Name>,
        judge: &Agent<Question, S>,
        question: impl Fn(&Answered<In, Out, Expected>) -> Question + Send + Sync + 'static,
    ) -> Self {
        let judge = judge.clone();
        self.score_async(name, move |run| judge.run(question(&run)))
    }

    /// Runs each case this many times.
    ///
    /// # Panics
    ///
    /// If `trials` is 0.
    #[track_caller]
    pub fn repeat(mut self, trials: usize) -> Self {
        assert!(trials > 0, "an eval needs at least one trial of each case");
        self.repeat = trials;
        self
    }

    /// Runs this many trials at a time. A model's [`Limiter`](agent_core::Limiter) holds as well.
    ///
    /// # Panics
    ///
    /// If `trials` is 0.
    #[track_caller]
    pub fn concurrency(mut self, trials: usize) -> Self {
        assert!(trials > 0, "an eval must run at least one trial at a time");
        self.concurrency = trials;
        self
    }

    /// Stops the eval once the agent and the judges have spent this much. The model calls that are in
    /// flight may overshoot it. Every model then needs a price.
    pub fn cap(mut self, cost: Cost) -> Self {
        self.cap = Some(cost);
        self
    }

    /// Runs these in place of the tools of the same names. All trials share them.
    pub fn replace_tools(mut self, fakes: impl Into<Tools>) -> Self {
        self.sandbox = self.sandbox.replace_tools(fakes);
        self
    }

    /// Runs `fake` in place of the skill of this name that is written in Rust.
    pub fn replace_skill<SkillIn: 'static, SkillOut: Send + 'static>(
        mut self,
        name: impl Into<Name>,
        fake: impl Fn(SkillIn) -> SkillOut + Send + Sync + 'static,
    ) -> Self {
        self.sandbox = self.sandbox.replace_skill(name, fake);
        self
    }

    /// Lets the real tool, skill or durable agent of this name run, with its side effects, in every trial.
    pub fn allow(mut self, name: impl Into<Name>) -> Self {
        self.sandbox = self.sandbox.allow(name);
        self
    }

    /// Runs the agent on every case, when it is awaited. For a durable agent, give `desk.agent()`.
    pub fn run<'a>(&'a self, agent: &'a Agent<In, Out>) -> Evaluation<'a, In, Out, Expected>
    where
        In: Clone,
    {
        self.run_with(|case| agent.run(case.input.clone()))
    }

    /// As [`run`](Self::run), but `start` makes each trial's run. It can give the run a context, a
    /// budget, fakes of its own or another agent. The eval adds the case's history.
    pub fn run_with<'a>(
        &'a self,
        start: impl Fn(&Case<In, Expected>) -> Run<Out> + Send + Sync + 'a,
    ) -> Evaluation<'a, In, Out, Expected> {
        Evaluation::new(self, Box::new(start))
    }
}

impl<In, Out, Expected> fmt::Debug for Eval<In, Out, Expected> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Eval")
            .field("cases", &self.cases.len())
            .field("repeat", &self.repeat)
            .finish_non_exhaustive()
    }
}
