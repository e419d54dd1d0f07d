//! Playing one trial, by starting processes until its runs have ended.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::fault::Fault;
use super::operator::{DrillAnswer, Operator};
use super::recorder::{Record, Recorder};
use super::watchdog;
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

/// After this long, the hour, the minute, the second and the half of the day have all changed,
/// which exposes code that chooses by the clock. It is less than a day, after which services
/// commonly forget an idempotency key.
const DEFAULT_DOWNTIME: Duration = Duration::from_secs(13 * 3600 + 61);

/// How much real time a trial may take, besides its waits for the real clock.
const DEFAULT_WATCHDOG: Duration = Duration::from_secs(10);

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
    Endless(Endless),
    /// The run failed although no fault had happened.
    Unprovoked(AgentError),
    /// The drill cannot be carried out as it is written.
    Unusable(String),
}

/// How a trial shows that it would never end.
pub(super) enum Endless {
    /// It has passed this limit on the clock of its process.
    Waiting(Duration),
    /// It has passed this limit in real time, and its thread was left behind.
    Stuck(Duration),
    /// Its checks have passed this limit in real time.
    Checking(Duration),
    Writing,
    /// One call of this tool asks for approval again and again.
    Asking(Name),
    Queued,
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

impl Played {
    pub(super) fn never_ends(&self) -> bool {
        (self.problems.iter()).any(|problem| matches!(problem, Problem::Endless(_)))
    }
}

type MakeAgent<World, In, Out> = dyn Fn(&World, &Store) -> Durable<In, Out> + Send + Sync;

/// What all the trials of a drill share.
pub(super) struct Script<World, In, Out> {
    pub(super) agent: Arc<MakeAgent<World, In, Out>>,
    pub(super) answer: Arc<dyn Fn(&Approval) -> DrillAnswer + Send + Sync>,
    pub(super) submission: Submission,
    /// The inputs of the runs. They are kept as JSON, so that an input need not be `Clone`.
    pub(super) inputs: Vec<String>,
    pub(super) clock: Clock,
    pub(super) time_limit: Option<Duration>,
    pub(super) watchdog: Option<Duration>,
    pub(super) downtime: Duration,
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

impl<World: Send + Sync + 'static, In: Storable, Out: Storable> Script<World, In, Out> {
    pub(super) fn new(agent: Arc<MakeAgent<World, In, Out>>) -> Self {
        Self {
            agent,
            answer: Arc::new(|_| DrillAnswer::Approve),
            submission: Submission::new(),
            inputs: Vec::new(),
            clock: Clock::Paused,
            time_limit: None,
            watchdog: None,
            downtime: DEFAULT_DOWNTIME,
        }
    }

    fn time_limit(&self) -> Duration {
        self.time_limit.unwrap_or(match self.clock {
            Clock::Paused => Duration::from_secs(3600),
            Clock::Real => Duration::from_secs(60),
        })
    }

    pub(super) fn watchdog(&self) -> Duration {
        // A trial has at most two processes, and each may use up its time limit.
        let waits = match self.clock {
            Clock::Paused => Duration::ZERO,
            Clock::Real => self.time_limit().saturating_mul(2),
        };
        (self.watchdog).unwrap_or(waits.saturating_add(DEFAULT_WATCHDOG))
    }

    /// Blocks until the trial is over. It also gives the last answer, if every run gave one.
    pub(super) fn play(self, world: Arc<World>, fault: Option<Fault>) -> (Played, Option<Out>) {
        let recorder = Arc::new(Recorder::new(fault.clone()));
        let (limit, probe) = (self.watchdog(), recorder.clone());
        let play = move || probe::watch(probe.clone(), || self.run_processes(&world, &probe));
        let ended = match watchdog::on_own_thread(limit, play) {
            Ok(Some(ended)) => ended,
            Ok(None) => Err(Problem::Endless(Endless::Stuck(limit))),
            Err(error) => Err(Problem::Unusable(format!("No thread could start: {error}"))),
        };
        // A thread that was left behind may still write to the record.
        let record = recorder.record().clone();
        recorder.abandon();
        let (ending, answer, problems) = match ended {
            Ok((ending, answer)) => (ending, answer, Vec::new()),
            Err(problem) => (Ending::Unfinished, None, vec![problem]),
        };
        let played = Played {
            fault,
            record,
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
        let store = match self.clock {
            Clock::Paused => store,
            Clock::Real => store.lease(REAL_LEASE),
        };
        let limit = self.time_limit();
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
                let ended = ended.map_err(|_| Problem::Endless(Endless::Waiting(limit)))??;
                operator.linger().await;
                Ok(ended)
            });
            if recorder.is_abandoned() {
                return Err(Problem::Endless(Endless::Stuck(self.watchdog())));
            }
            if recorder.record().is_endless() {
                return Err(Problem::Endless(Endless::Writing));
            }
            if let Some(ended) = exit {
                return ended;
            }
            runtime = self.runtime()?;
        }
    }
}
