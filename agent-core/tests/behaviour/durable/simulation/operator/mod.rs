//! The people and programs around a run, who resume, answer, cancel, retry and deploy.

mod acts;
mod following;
mod removing;
mod settling;

use std::collections::BTreeMap;
use std::pin::pin;

use agent_core::prelude::*;
use agent_core::{Approval, Durable, Progress, RunState, Status, Store, StoreError};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::dice::Dice;
use super::ingredients::Ingredient::{self, *};
use super::ledger::{Deploy, RunNotes, World};
use super::order::Order;
use super::rules::Rule;
use super::scenario::AUDIT;
use super::verdicts::Judge;
use crate::support::secs;

/// A resume in which nothing has happened for this many seconds will never return.
const PATIENCE: u64 = 1_000;
/// After this many resumes of a run the operator stops meddling, and approves everything.
const MEDDLING_RESUMES: usize = 10;
const MOST_RESUMES: usize = 150;

/// The handles of one process.
pub struct Process {
    /// Its writes meet the scenario's faults.
    pub worker: Durable<Order, Order>,
    /// Its writes are sound, so the ledger knows which of the operator's acts took hold.
    pub console: Durable<Order, Order>,
    pub store: Store,
}

/// Why a process ends without a crash.
pub enum Exit {
    Restart(Deploy),
    Finished,
}

#[derive(Clone, Copy)]
enum Meddling {
    Answer,
    Cancel,
    Send,
    Drop,
    Settle,
    Erase,
}

/// How things stood when a resume began.
struct Before {
    cut_short: usize,
    is_cancelled: bool,
    is_new_shape: bool,
    is_rollback: bool,
}

pub struct Operator {
    world: World,
    dice: Dice,
    /// For settling, amending, following and removing, so that those change no other choice.
    mending: Dice,
    /// By job.
    followers: BTreeMap<u64, JoinHandle<()>>,
    /// How many of the scenario's jobs are submitted, and how many are closed.
    submitted: usize,
    closed: usize,
    /// The mismatches since the run last got further.
    mismatches: usize,
    /// The next resume is under the only version that has written in the run's log.
    is_rolling_back: bool,
    messages: usize,
}

impl Operator {
    pub fn new(world: &World) -> Self {
        let dice = Dice::new(world.scenario.seed, 3);
        Self {
            world: world.clone(),
            dice,
            mending: Dice::new(world.scenario.seed, 4),
            followers: BTreeMap::new(),
            submitted: 0,
            closed: 0,
            mismatches: 0,
            is_rolling_back: false,
            messages: 0,
        }
    }

    pub async fn operate(&mut self, process: &Process) -> Exit {
        loop {
            if let Err(exit) = self.take_turn(process).await {
                let began = Instant::now();
                process.worker.agent().drain().await;
                if began.elapsed() >= secs(30) {
                    self.world
                        .ledger()
                        .note_death("the process ends with work in flight");
                }
                return exit;
            }
        }
    }

    fn job(&self) -> u64 {
        self.world.scenario.jobs[self.closed]
    }

    fn key(&self) -> String {
        format!("job{}", self.job())
    }

    fn is_meddling(&self) -> bool {
        self.job() != AUDIT && self.world.ledger().run.resumes <= MEDDLING_RESUMES
    }

    fn roll(&mut self, ingredient: Ingredient, times: u64) -> bool {
        self.world
            .scenario
            .ingredients
            .roll(&mut self.dice, ingredient, times)
            && self.is_meddling()
    }

    /// Rolls the `mending` dice.
    fn may(&mut self, ingredient: Ingredient, times: u64) -> bool {
        (self.world.scenario.ingredients).roll(&mut self.mending, ingredient, times)
    }

    fn judge(&self, verdict: impl FnOnce(&mut Judge<'_>)) {
        let (scenario, job) = (&*self.world.scenario, self.job());
        verdict(&mut Judge {
            scenario,
            ledger: &mut self.world.ledger(),
            job,
        });
    }

    fn give_up(&self, rule: Rule, breach: impl std::fmt::Display) -> Exit {
        self.world.ledger().breach(rule, breach);
        Exit::Finished
    }

    fn stored<T>(&self, result: Result<T, StoreError>) -> Result<T, Exit> {
        result.map_err(|error| self.give_up(Rule::StoreWorks, error))
    }

    async fn status(&self, process: &Process) -> Result<Status, Exit> {
        self.stored(process.console.status(&self.key()).await)
    }

    /// Resumes the earliest open run once, and acts on what comes of that.
    async fn take_turn(&mut self, process: &Process) -> Result<(), Exit> {
        if self.closed == self.world.scenario.jobs.len() {
            return Err(Exit::Finished);
        }
        self.submit(process).await?;
        self.start_followers(process);
        let before = {
            let ledger = &mut *self.world.ledger();
            ledger.run.resumes += 1;
            ledger.run.is_active = false;
            ledger.note(format_args!("resume {}", self.key()));
            Before {
                cut_short: ledger.cut_short,
                is_cancelled: ledger.run.is_cancelled,
                is_new_shape: ledger.run.shapes.insert(ledger.deploy.reshaped),
                is_rollback: std::mem::take(&mut self.is_rolling_back),
            }
        };
        if self.world.ledger().run.resumes > MOST_RESUMES {
            return Err(self.give_up(
                Rule::GoesOn,
                "the run is resumed again and again, and never ends",
            ));
        }
        let Some(progress) = self.resume(process).await? else {
            return self.after_drop();
        };
        let status = self.status(process).await?;
        match progress {
            Ok(Progress::Done(answer)) => {
                self.check_follower(process).await?;
                self.judge(|judge| judge.done(&answer));
                self.check_unsettled(process, None).await?;
                self.close(process, &status).await
            }
            Ok(Progress::Waiting(_)) if before.is_cancelled => {
                Err(self.give_up(Rule::GoesOn, "a cancelled run waits"))
            }
            Ok(Progress::Waiting(approvals)) => self.after_wait(process, &approvals).await,
            Ok(other) => Err(self.give_up(
                Rule::GoesOn,
                format_args!("the earliest open run is {other:?}"),
            )),
            Err(error)
                if status
                    .error
                    .as_ref()
                    .is_some_and(|stored| stored.id == error.id()) =>
            {
                self.judge(|judge| judge.failed(&error));
                self.check_unsettled(process, Some(&error)).await?;
                self.after_failure(process, &status).await
            }
            Err(error) => {
                self.world
                    .ledger()
                    .note(format_args!("the run stays as it was: {error}"));
                self.judge(|judge| judge.announced(error.id(), "a failure to resume"));
                match error.stage() {
                    Stage::StoreFailed if !self.world.scenario.faults.is_empty() => Ok(()),
                    Stage::ResumeFailed if before.is_cancelled => {
                        Err(self
                            .give_up(Rule::GoesOn, "a cancelled run that does not fit never ends"))
                    }
                    Stage::ResumeFailed => self.after_mismatch(process, &error, before).await,
                    _ => Err(self.give_up(
                        Rule::StoreWorks,
                        format_args!("the run has not stored {error}"),
                    )),
                }
            }
        }
    }

    /// Submits the earliest open run, and sometimes the next, which then queues behind it.
    async fn submit(&mut self, process: &Process) -> Result<(), Exit> {
        let scenario = self.world.scenario.clone();
        let due = (self.closed + 1 + usize::from(self.dice.one_in(4))).min(scenario.jobs.len());
        while self.submitted < due {
            let mut order = Order::default().for_job(scenario.jobs[self.submitted]);
            if scenario.ingredients.has(Maps) {
                order
                    .prices
                    .extend((1..5).map(|price| (format!("item {price}"), price)));
            }
            if scenario.ingredients.has(Sets) {
                order.tags.extend(1..5);
            }
            self.stored(
                process
                    .console
                    .submit(&format!("job{}", order.job), order)
                    .await,
            )?;
            self.submitted += 1;
            if self.submitted == self.closed + 1 && self.roll(Messages, 2) {
                self.send(process).await;
            }
        }
        Ok(())
    }

    /// Gives `None` if the caller was dropped.
    async fn resume(
        &mut self,
        process: &Process,
    ) -> Result<Option<Result<Progress<Order>, AgentError>>, Exit> {
        let choices = [
            (Gates, Meddling::Answer),
            (Cancels, Meddling::Cancel),
            (Messages, Meddling::Send),
            (DroppedCallers, Meddling::Drop),
            (DroppedCallers, Meddling::Drop),
            (Settlements, Meddling::Settle),
            (Erasures, Meddling::Erase),
        ];
        let meddling = self
            .world
            .scenario
            .ingredients
            .choose(&mut self.dice, 4, &choices);
        let longest = self.dice.pick(&[3, 3_000, 8_000, 20_000]);
        let delay = Duration::from_millis(self.dice.below(longest));
        let key = self.key();
        let mut resuming = pin!(process.worker.resume(&key));
        let mut ended = None;
        if let Some(meddling) = meddling.filter(|_| self.is_meddling()) {
            ended = timeout(delay, &mut resuming).await.ok();
            match meddling {
                _ if ended.is_some() => {}
                Meddling::Answer => {
                    self.answer_some(process, &self.status(process).await?.approvals)
                        .await?
                }
                Meddling::Cancel => self.cancel(process).await,
                Meddling::Send => self.send(process).await,
                Meddling::Drop => return Ok(None),
                Meddling::Settle => self.settle_late(process).await?,
                Meddling::Erase => self.erase(process).await?,
            }
        }
        while ended.is_none() {
            let lines = self.world.ledger().trace.len();
            ended = timeout(secs(PATIENCE), &mut resuming).await.ok();
            if ended.is_none() && self.world.ledger().trace.len() == lines {
                return Err(self.give_up(Rule::GoesOn, "`resume` never returns"));
            }
        }
        Ok(ended)
    }

    fn after_drop(&mut self) -> Result<(), Exit> {
        let ledger = &mut *self.world.ledger();
        ledger.note("the caller is dropped");
        ledger.upsets += 1;
        if self.dice.one_in(2) {
            Err(Exit::Restart(ledger.deploy))
        } else {
            Ok(())
        }
    }

    async fn after_wait(&mut self, process: &Process, approvals: &[Approval]) -> Result<(), Exit> {
        self.judge(|judge| judge.waiting(approvals));
        self.mismatches = 0;
        if self.roll(Messages, 4) {
            self.send(process).await;
        }
        if self.may(Erasures, 6) {
            self.erase(process).await?;
        }
        self.settle_late(process).await?;
        if self.roll(Cancels, 8) {
            self.cancel(process).await;
        } else if !(self.dice.one_in(8) && self.is_meddling()) {
            self.answer_some(process, approvals).await?;
        }
        self.perhaps_deploy(false)
    }

    async fn after_mismatch(
        &mut self,
        process: &Process,
        error: &AgentError,
        before: Before,
    ) -> Result<(), Exit> {
        let deploy = {
            let ledger = &mut *self.world.ledger();
            let may_cut = self.world.scenario.seconds.is_some() || ledger.upsets > 0;
            let holds = may_cut || ledger.cut_short == before.cut_short;
            ledger.require(
                holds,
                Rule::MismatchCutsNothing,
                "a tool was dropped half done",
            );
            ledger.deploy
        };
        self.judge(|judge| judge.mismatched(error, before.is_rollback));
        if self.world.ledger().run.shapes.len() == 1 {
            return Err(Exit::Finished);
        }
        self.mismatches += 1;
        // A run that got further under each version may fit neither, and must be cancelled.
        if self.roll(Cancels, 2) || self.mismatches > 1 {
            self.cancel(process).await;
            return Ok(());
        }
        // Runs that user code starts go ahead, so they may have written under the other version.
        let has_user_code = self
            .world
            .scenario
            .steps
            .iter()
            .any(|step| step.place.in_user_code || step.place.in_tool);
        self.is_rolling_back =
            before.is_new_shape && !has_user_code && !self.world.ledger().run.is_active;
        Err(Exit::Restart(Deploy {
            reshaped: !deploy.reshaped,
            ..deploy
        }))
    }

    async fn close(&mut self, process: &Process, status: &Status) -> Result<(), Exit> {
        self.judge(|judge| judge.closed(status, status.state == RunState::Done));
        self.world.ledger().run = RunNotes::default();
        (self.closed, self.mismatches) = (self.closed + 1, 0);
        if self.may(Erasures, 3) {
            self.erase(process).await?;
        }
        if self.may(Prunes, 3) {
            self.prune(process).await?;
        }
        Ok(())
    }
}
