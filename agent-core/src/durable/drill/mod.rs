//! A test of a durable agent against every fault at every place.
//!
//! A [`trial`] runs the agent under one [`fault`], while an [`operator`] stands in for people and a
//! [`recorder`] notes the steps. The steps of the clean run, which has no fault, give the [`plan`].
//! The user's [`checks`] judge each trial, the [`diagnosis`] says what ran twice in a failed one,
//! and the [`report`] prints the results. The [`watchdog`] gives up on a trial that is stuck.

mod checks;
mod diagnosis;
mod fault;
mod operator;
mod plan;
mod recorder;
mod report;
mod trial;
mod watchdog;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use checks::{Checks, IntoVerdict};
use fault::Fault;
pub use operator::DrillAnswer;
use plan::Plan;
pub use report::{DrillReport, DrillTrial};
use trial::{Clock, Endless, Played, Problem, Script};

use super::agent::{Durable, Storable};
use super::store::Store;
use crate::vocabulary::approval::Approval;
use crate::vocabulary::json::stored;
use crate::vocabulary::text::Name;

const DEFAULT_MAX_TRIALS: usize = 500;

const NO_CHECK: &str = "it has no check, so it could not see an effect happen twice; add one, as \
    in `.check(|bank| assert!(bank.payments() <= 1))`";

/// Runs a durable agent once cleanly, and then once for every fault at every place.
///
/// It finds the mistakes that no type can, such as `#[repeatable]` on a payment. The
/// [manual](crate::guide::drill) lists the faults.
///
/// ```
/// use agent_core::{Drill, prelude::*};
/// use std::sync::{Arc, atomic::AtomicU32, atomic::Ordering::SeqCst};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let report = Drill::new(Arc::<AtomicU32>::default, |payments, store| {
///     let payments = payments.clone();
///     agent! {
///         "desk": String -> String;
///         model ScriptedModel::new().call("refund", json!({})).say("Refunded.").by_turn();
///         /// Pay money back.
///         tool refund() { payments.fetch_add(1, SeqCst); }
///     }
///     .durable(store, "desk")
/// })
/// .check(|payments| assert!(payments.load(SeqCst) <= 1))
/// .run("It broke.".to_owned())
/// .await;
///
/// report.assert_passed();
/// # }
/// ```
#[must_use = "a drill does nothing until it is `run`"]
pub struct Drill<World, In, Out> {
    world: Box<dyn Fn() -> World>,
    script: Script<World, In, Out>,
    checks: Checks<World, Out>,
    only: Option<String>,
    max_trials: usize,
}

impl<World: Send + Sync + 'static, In: Storable, Out: Storable> Drill<World, In, Out> {
    /// `world` makes the fakes that the agent changes, anew for each trial. `agent` is called each
    /// time that a process starts, and must keep its runs in the store that it is given.
    pub fn new(
        world: impl Fn() -> World + 'static,
        agent: impl Fn(&World, &Store) -> Durable<In, Out> + Send + Sync + 'static,
    ) -> Self {
        Self {
            world: Box::new(world),
            script: Script::new(Arc::new(agent)),
            checks: Checks::new(),
            only: None,
            max_trials: DEFAULT_MAX_TRIALS,
        }
    }

    /// Adds a check of the world at the end of every trial. It fails if it panics, or returns
    /// `false` or an error. A trial may stop before its effect, so say "at most once" here.
    #[track_caller]
    pub fn check<V: IntoVerdict>(self, check: impl Fn(&World) -> V + 'static) -> Self {
        self.check_async(async move |world| check(world))
    }

    /// [`check`](Self::check) for an async closure. It runs on the test's own runtime.
    #[track_caller]
    pub fn check_async<V: IntoVerdict>(
        mut self,
        check: impl AsyncFn(&World) -> V + 'static,
    ) -> Self {
        self.checks.add_for_all(check);
        self
    }

    /// Adds a check for the trials that end with an answer, which can say "exactly once". In a
    /// session it gets the last answer, if every run gave one.
    #[track_caller]
    pub fn check_answer<V: IntoVerdict>(
        mut self,
        check: impl Fn(&World, &Out) -> V + 'static,
    ) -> Self {
        self.checks.add_for_answers(check);
        self
    }

    /// Says how the person answers each approval. By default every call is approved.
    pub fn approvals(
        mut self,
        answer: impl Fn(&Approval) -> DrillAnswer + Send + Sync + 'static,
    ) -> Self {
        self.script.answer = Arc::new(answer);
        self
    }

    /// Gives each run a [label](crate::Submission::label).
    pub fn label(mut self, name: impl Into<Name>, value: impl std::fmt::Display) -> Self {
        self.script.submission = self.script.submission.label(name, value);
        self
    }

    /// Runs only the clean run and the trial that has this name in a report.
    pub fn only(mut self, name: impl Into<String>) -> Self {
        self.only = Some(name.into());
        self
    }

    /// The most trials to run, 500 by default. If there are more, they are chosen evenly from each
    /// kind of fault and each tool, and the report says which were left out.
    pub fn max_trials(mut self, trials: usize) -> Self {
        self.max_trials = trials;
        self
    }

    /// Uses the real clock, for an agent that waits for a socket, a file or another thread. By
    /// default the clock jumps ahead whenever nothing can run, which would time such a wait out.
    pub fn real_time(mut self) -> Self {
        self.script.clock = Clock::Real;
        self
    }

    /// How long a process may work before its run counts as never ending. By default that is an
    /// hour of the drill's clock, or a minute of [real time](Self::real_time).
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.script.time_limit = Some(limit);
        self
    }

    /// How much real time a trial may take, whatever its code does. By default that is ten seconds,
    /// to which [real time](Self::real_time) adds twice the [time limit](Self::time_limit).
    pub fn watchdog(mut self, limit: Duration) -> Self {
        self.script.watchdog = Some(limit);
        self
    }

    /// How far the paused clock moves before a dead process is replaced, 13 hours by default. The
    /// drill finds code that chooses by the clock only if its choice differs after this long.
    pub fn downtime(mut self, time: Duration) -> Self {
        self.script.downtime = time;
        self
    }

    /// Drills one run with this input. If this is dropped, the trial in hand finishes by itself.
    ///
    /// # Panics
    ///
    /// If a closure given to [`new`](Self::new) or [`approvals`](Self::approvals) panics.
    pub async fn run(self, input: In) -> DrillReport {
        self.run_all([input]).await
    }

    /// Drills a session, in which each input is a run that starts when the one before has ended.
    pub async fn run_session(
        mut self,
        id: impl std::fmt::Display,
        inputs: impl IntoIterator<Item = In>,
    ) -> DrillReport {
        self.script.submission = self.script.submission.session(id);
        self.run_all(inputs).await
    }

    async fn run_all(mut self, inputs: impl IntoIterator<Item = In>) -> DrillReport {
        if self.checks.is_empty() {
            return DrillReport::refused(NO_CHECK);
        }
        if self.max_trials == 0 {
            return DrillReport::refused("`max_trials(0)` leaves it no trial");
        }
        let inputs = inputs.into_iter().map(|input| stored::write(&input));
        self.script.inputs = match inputs.collect::<Result<Vec<_>, _>>() {
            Ok(inputs) if inputs.is_empty() => return DrillReport::refused("it has no input"),
            Ok(inputs) => inputs,
            Err(why) => return DrillReport::refused(format!("its input cannot be stored: {why}")),
        };

        let clean = self.play(None).await;
        if !clean.problems.is_empty() {
            return DrillReport::of_failed_clean_run(&clean);
        }
        let every = Plan::of(&clean.record);
        let plan = match &self.only {
            None => every.at_most(self.max_trials),
            Some(name) => match every.only(name) {
                Ok(plan) => plan,
                Err(why) => return DrillReport::refused(why),
            },
        };
        let mut trials = Vec::new();
        for fault in &plan.chosen {
            trials.push(self.play(Some(fault.clone())).await);
            // The drill stops at a trial that never ends, since each further one might take as long
            // and this one may have left a thread running.
            if trials.last().is_some_and(Played::never_ends) {
                break;
            }
        }
        DrillReport::new(&clean, &trials, &plan)
    }

    /// Plays one trial in a new world, and judges it.
    async fn play(&self, fault: Option<Fault>) -> Played {
        let world = Arc::new((self.world)());
        let (script, shared) = (self.script.clone(), world.clone());
        let playing = tokio::task::spawn_blocking(move || script.play(shared, fault));
        let (mut played, answer) = match playing.await {
            Ok(played) => played,
            Err(lost) => std::panic::resume_unwind(lost.into_panic()),
        };
        // Code that is still at work may hold a lock that a check would wait for.
        if let [Problem::Endless(Endless::Stuck(_))] = played.problems[..] {
            return played;
        }
        let limit = self.script.watchdog();
        let checking = self.checks.failures(&world, answer.as_ref());
        match watchdog::within(limit, checking).await {
            Some(failures) => (played.problems).extend(failures.into_iter().map(Problem::Check)),
            None => (played.problems).push(Problem::Endless(Endless::Checking(limit))),
        }
        played
    }
}

impl<World, In, Out> fmt::Debug for Drill<World, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drill")
            .field("only", &self.only)
            .field("max_trials", &self.max_trials)
            .finish_non_exhaustive()
    }
}
