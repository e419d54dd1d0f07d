//! Playing one trial, by starting processes until its runs have ended.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::fault::Fault;
use super::operator::{DrillAnswer, Operator};
use super::recorder::{MAX_WRITES, Record, Recorder};
use crate::durable::agent::{Durable, Storable};
use crate::durable::store::processes::{NextWrite, Processes};
use crate::durable::store::{Store, StoreError};
use crate::durable::submission::Submission;
use crate::run::probe;
use crate::vocabulary::approval::Approval;
use crate::vocabulary::error::{AgentError, Stage};
use crate::vocabulary::text::Name;

/// In real time, each restart has to wait for the dead process's lease.
const REAL_LEASE: Duration = Duration::from_millis(60);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    Paused,
    Real,
}

/// How the runs of a trial ended.
#[derive(Clone, PartialEq)]
pub(super) enum Ending {
    Answered,
    Cancelled,
    /// A person has to say what became of these tools or skills.
    Unsettled(Vec<Name>),
    Failed(Stage),
    /// The trial has a problem that kept its run from ending.
    Unfinished,
}

/// Why a trial fails.
pub(super) enum Problem {
    Check(String),
    Unpaged(String),
    Mismatch(String),
    Endless(String),
    /// The run failed although no fault had happened.
    Unprovoked(AgentError),
    /// The drill cannot be carried out as it is written.
    Unusable(String),
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::Unusable(format!("The store refused the drill's request: {error}"))
    }
}

pub(super) struct Played {
    pub(super) fault: Option<Fault>,
    pub(super) record: Record,
    pub(super) ending: Ending,
    pub(super) problems: Vec<Problem>,
}

type MakeAgent<World, In, Out> = dyn Fn(&World, &Store) -> Durable<In, Out> + Send + Sync;

/// What all the trials of a drill share.
pub(super) struct Script<World, In, Out> {
    pub(super) agent: Arc<MakeAgent<World, In, Out>>,
    pub(super) answer: Arc<dyn Fn(&Approval) -> DrillAnswer + Send + Sync>,
    pub(super) submission: Submission,
    /// They are kept as JSON, so that an input need not be `Clone`.
    pub(super) inputs: Vec<String>,
    pub(super) clock: Clock,
    pub(super) time_limit: Option<Duration>,
}

impl<World, In, Out> Clone for Script<World, In, Out> {
    fn clone(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            answer: self.answer.clone(),
            submission: self.submission.clone(),
            inputs: self.inputs.clone(),
            ..*self
        }
    }
}

impl<World, In: Storable, Out: Storable> Script<World, In, Out> {
    pub(super) fn new(agent: Arc<MakeAgent<World, In, Out>>) -> Self {
        Self {
            agent,
            answer: Arc::new(|_| DrillAnswer::Approve),
            submission: Submission::new(),
            inputs: Vec::new(),
            clock: Clock::Paused,
            time_limit: None,
        }
    }

    /// Blocks until the trial is over. It also gives the last answer, if every run gave one.
    pub(super) fn play(&self, world: &World, fault: Option<Fault>) -> (Played, Option<Out>) {
        let recorder = Arc::new(Recorder::new(fault.clone()));
        let ended = probe::watch(recorder.clone(), || self.run_processes(world, &recorder));
        let (ending, answer, problems) = match ended {
            Ok((ending, answer)) => (ending, answer, Vec::new()),
            Err(problem) => (Ending::Unfinished, None, vec![problem]),
        };
        let played = Played {
            fault,
            record: std::mem::take(&mut *recorder.record()),
            ending,
            problems,
        };
        (played, answer)
    }

    fn runtime(&self) -> Result<Runtime, Problem> {
        let mut builder = Builder::new_current_thread();
        let builder = builder.start_paused(self.clock == Clock::Paused);
        let runtime = builder.enable_all().build();
        runtime.map_err(|error| Problem::Unusable(format!("No runtime could start: {error}")))
    }

    fn run_processes(
        &self,
        world: &World,
        recorder: &Arc<Recorder>,
    ) -> Result<(Ending, Option<Out>), Problem> {
        let mut runtime = self.runtime()?;
        // The store reads the clock as it is made, and that must not be the clock of the test.
        let store = runtime.block_on(async { Store::memory() });
        let (store, default_limit) = match self.clock {
            Clock::Paused => (store, Duration::from_secs(3600)),
            Clock::Real => (store.lease(REAL_LEASE), Duration::from_secs(60)),
        };
        let limit = self.time_limit.unwrap_or(default_limit);
        let mut processes = Processes::at(&store);
        let operator = Operator {
            script: self,
            store: &store,
            recorder,
        };
        loop {
            let (fates, is_restart) = (recorder.clone(), processes.writes() > 0);
            let fate = move |write: NextWrite| fates.fate_of(write.kind);
            let exit = processes.run_next(runtime, fate, async |process| {
                if is_restart {
                    operator.pass_downtime().await?;
                }
                let ended = timeout(limit, operator.operate(world, &process)).await;
                ended
                    .map_err(|_| Problem::Endless(format!("It is still going after {limit:?}.")))?
            });
            if recorder.record().is_endless() {
                let why = format!("It is still going after {MAX_WRITES} writes.");
                return Err(Problem::Endless(why));
            }
            if let Some(ended) = exit {
                return ended;
            }
            runtime = self.runtime()?;
        }
    }
}
