//! What the user's service and its people do during a trial.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::fault::Fault;
use super::recorder::{Recorder, Target};
use super::trial::{Clock, Ending, Endless, Problem, Script};
use crate::durable::agent::{Durable, Progress, Storable};
use crate::durable::store::processes::Process;
use crate::durable::store::{Store, StoreError};
use crate::run::probe::{Code, Probe};
use crate::slots::listeners::Stored;
use crate::vocabulary::approval::Approval;
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{AgentError, Stage};
use crate::vocabulary::json::stored;
use crate::vocabulary::text::Name;

/// Who answers the approvals.
const PERSON: &str = "the drill";

/// The person gives up on a call that has asked for approval this often.
const MAX_ASKS: usize = 20;

const OTHER_STORE: &str = "The agent keeps its runs in another store, where the drill cannot reach \
    them. Use the one that the closure is given, as in `|world, store| agent.durable(store, name)`.";

/// How the person in a drill answers an approval. See [`Drill::approvals`](crate::Drill::approvals).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum DrillAnswer {
    /// As [`Store::approve`].
    Approve,
    /// As [`Store::approve_with`], with these arguments.
    ApproveWith(Value),
    /// As [`Store::deny`], with this reason.
    Deny(String),
    /// As [`Store::answer`], with this result.
    Answer(Content),
}

/// The service that submits the runs, and the people who approve calls and retry failures.
pub(super) struct Operator<'a, World, In, Out> {
    pub(super) script: &'a Script<World, In, Out>,
    /// The store as people reach it, which no fault disturbs.
    pub(super) store: &'a Store,
    pub(super) recorder: &'a Recorder,
}

impl<World, In: Storable, Out: Storable> Operator<'_, World, In, Out> {
    pub(super) async fn pass_downtime(&self) -> Result<(), Problem> {
        // An approval that can expire is answered first, since its expiry during the downtime would
        // be a second fault.
        for approval in self.store.approvals().await? {
            if approval.expires_at().is_some() {
                self.answer(&approval).await?;
            }
        }
        if self.script.clock == Clock::Paused {
            sleep(self.script.downtime).await;
        }
        self.recorder.step("a new process starts");
        Ok(())
    }

    /// Keeps the process alive for the tasks that the agent has spawned, as a service would.
    pub(super) async fn linger(&self) {
        let end = Instant::now()
            + match self.script.clock {
                Clock::Paused => Duration::from_secs(60),
                Clock::Real => Duration::from_millis(100),
            };
        let (tasks, mut pause) = (Handle::current().metrics(), Duration::from_millis(1));
        while tasks.num_alive_tasks() > 0 && Instant::now() < end {
            sleep(pause.min(end - Instant::now())).await;
            pause *= 2;
        }
    }

    pub(super) async fn operate(
        &self,
        world: &World,
        process: &Process,
    ) -> Result<(Ending, Option<Out>), Problem> {
        let durable = (self.script.agent)(world, &process.store);
        if !Arc::ptr_eq(&durable.store.backend, &process.store.backend) {
            return Err(Problem::Unusable(OTHER_STORE.to_owned()));
        }
        let (mut ending, mut last_answer) = (Ending::Answered, None);
        for (number, json) in (1..).zip(&self.script.inputs) {
            let key = format!("drill-{number}");
            self.recorder.aim_at(Target {
                store: self.store.clone(),
                run: durable.run_key(&key),
                crash: process.crash.clone(),
            });
            let input = stored::read(json)
                .map_err(|why| Problem::Unusable(format!("The input does not read back: {why}")))?;
            let submission = self.script.submission.clone();
            durable.submit_with(&key, input, submission).await?;
            match self.finish(&durable, &key).await? {
                Ok(answer) => last_answer = Some(answer),
                // The customer who cancels one message still sends the next.
                Err(Ending::Cancelled) => ending = Ending::Cancelled,
                Err(stopped) => {
                    ending = stopped;
                    break;
                }
            }
        }
        durable.agent.drain().await;
        let answer = last_answer.filter(|_| ending == Ending::Answered);
        Ok((ending, answer))
    }

    /// Takes one run as far as it can go with no settlement.
    async fn finish(&self, durable: &Durable<In, Out>, key: &str) -> Result<RunEnd<Out>, Problem> {
        let mut may_retry = self.recorder.fault.as_ref().is_some_and(Fault::is_error);
        let mut asks = HashMap::<String, usize>::new();
        loop {
            let error = match durable.resume(key).await {
                Ok(Progress::Done(answer)) => {
                    self.recorder.step(format_args!("run {key} is done"));
                    return Ok(Ok(answer));
                }
                Ok(Progress::Waiting(approvals)) => {
                    for approval in approvals {
                        let asked = asks.entry(approval.call.clone()).or_default();
                        *asked += 1;
                        if *asked > MAX_ASKS {
                            let tool = approval.tool();
                            return Err(Problem::Endless(Endless::Asking(tool.into())));
                        }
                        if self.recorder.cancels_at_approval().await {
                            break;
                        }
                        self.answer(&approval).await?;
                    }
                    continue;
                }
                Ok(Progress::Queued | Progress::Scheduled(_)) => {
                    return Err(Problem::Endless(Endless::Queued));
                }
                Err(error) => error,
            };
            self.judge(durable, &error)?;
            if error.stage() == Stage::Cancelled {
                return Ok(Err(Ending::Cancelled));
            }
            if !std::mem::take(&mut may_retry) {
                return Ok(Err(self.ending_of(&error).await?));
            }
            self.recorder.step("a person retries the run");
            self.store.retry(durable.run_key(key)).await?;
        }
    }

    async fn answer(&self, approval: &Approval) -> Result<(), StoreError> {
        let (store, id, tool) = (self.store, approval.id(), approval.tool());
        let (verb, answered) = match (self.script.answer)(approval) {
            DrillAnswer::Approve => ("approves", store.approve(id, PERSON).await),
            DrillAnswer::ApproveWith(arguments) => {
                ("amends", store.approve_with(id, PERSON, arguments).await)
            }
            DrillAnswer::Deny(reason) => ("denies", store.deny(id, PERSON, reason).await),
            DrillAnswer::Answer(result) => ("answers for", store.answer(id, PERSON, result).await),
        };
        self.recorder.step(format_args!("a person {verb} `{tool}`"));
        answered
    }

    /// Checks how a run has failed. It may fail after a fault, but only in a way that people hear
    /// of and can mend.
    fn judge(&self, durable: &Durable<In, Out>, error: &AgentError) -> Result<(), Problem> {
        let stage = error.stage();
        // The step names only the stage, since the error's message has ids that differ each time.
        self.recorder.step(format_args!("the run fails: {stage}"));
        if !self.recorder.has_struck() {
            return Err(Problem::Unprovoked(error.clone()));
        }
        if stage == Stage::ResumeFailed {
            return Err(Problem::Mismatch(error.to_string()));
        }
        let config = &*durable.agent.config;
        let has_pager = [config, config.innermost()]
            .iter()
            .any(|agent| agent.slots.wants(AgentError::BIT));
        let failure_of = |name: &Name| error.suppressed().iter().find(|it| it.who == *name);
        let shown = self.recorder.record().pages.get(error.id()).cloned();
        // Only the run itself knows of the listeners that `prepare` has attached.
        let has_pager = has_pager || shown.is_some();
        let why = match shown.filter(|shown| !shown.is_empty()) {
            // A cancellation needs no page, since whoever cancelled the run knows of it.
            None if !has_pager || stage == Stage::Cancelled => return Ok(()),
            None => "no `on_error` listener takes that stage".to_owned(),
            Some(shown) => match shown.iter().map(failure_of).collect::<Option<Vec<_>>>() {
                None => return Ok(()),
                Some(failures) => format!(
                    "every listener that was shown it failed: {}",
                    Vec::from_iter(failures.iter().map(ToString::to_string)).join("; ")
                ),
            },
        };
        let why = format!("The run failed with `{stage}`, and {why}");
        Err(Problem::Unpaged(why))
    }

    async fn ending_of(&self, error: &AgentError) -> Result<Ending, StoreError> {
        let calls = self.store.unsettled().await?;
        let mut unknown = Vec::from_iter(calls.iter().map(|call| Name::from(call.tool())));
        // A recorded skill that was cut off has no key to settle, and waits for a person's retry.
        if error.stage() == Stage::SkillFailed {
            let record = self.recorder.record();
            let mut latest_first = record.visits.iter().rev();
            unknown.extend(latest_first.find_map(|noted| match &noted.visit.code {
                Code::Skill {
                    name,
                    is_repeatable: false,
                } if !noted.has_failed => Some(name.clone()),
                _ => None,
            }));
        }
        unknown.sort_by(|a, b| str::cmp(a, b));
        Ok(match unknown.is_empty() {
            true => Ending::Failed(error.stage()),
            false => Ending::Unsettled(unknown),
        })
    }
}

/// A run's answer, or how it ended without one.
type RunEnd<Out> = Result<Out, Ending>;
