//! Finding a run's workflow, and taking the run from one of its executions to the next.

use agent_core::__private::store::{RunKey, Stored, WholeRun};
use agent_core::RunState;
use agent_core::StoreErrorKind::{Conflict, Damaged, TooLarge, Unavailable};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowExecutionStatus as Status;

use super::history::{Execution, Logged};
use super::now;
use crate::format::memo::RunMemo;
use crate::format::{OUTPUT_IN_LOG, Start, names};
use crate::server::{Server, Starting, memo_of};

/// Of the reason for which a workflow was terminated.
const MAX_REASON_CHARS: usize = 200;

/// A run's latest execution.
pub(super) struct Latest {
    pub(super) workflow: String,
    pub(super) execution: String,
    pub(super) memo: RunMemo,
    pub(super) is_closed: bool,
    /// How many events its history has.
    pub(super) events: i64,
}

/// The log of a chain of executions, in which the latest is first.
fn log_of(chain: Vec<Execution>) -> Vec<Logged> {
    chain.into_iter().rev().flat_map(|it| it.log).collect()
}

#[derive(Clone)]
pub(super) struct Executions(pub(super) Server);

impl Executions {
    pub(super) async fn workflow_of(&self, run: &RunKey) -> Stored<String> {
        if let Some(id) = names::unbounded_run_workflow(self.0.queue(), run) {
            match self.0.describe(&id).await {
                Ok(Some(_)) => return Ok(id),
                Err(error) if error.kind() != TooLarge => return Err(error),
                _ => {}
            }
        }
        Ok(names::run_workflow(self.0.queue(), run))
    }

    pub(super) async fn find(&self, run: &RunKey) -> Stored<Latest> {
        let found = self.find_workflow(&self.workflow_of(run).await?).await?;
        found.ok_or_else(|| run.not_found())
    }

    /// A run whose workflow was closed from outside gets another execution first.
    pub(super) async fn find_workflow(&self, id: &str) -> Stored<Option<Latest>> {
        let is_cut_off = |latest: &Latest| latest.is_closed && !latest.memo.head.has_ended();
        match self.describe(id).await? {
            Some(latest) if is_cut_off(&latest) => self.revive(&latest).await?,
            found => return Ok(found),
        }
        match self.describe(id).await? {
            Some(latest) if is_cut_off(&latest) => Err(Damaged.because(format_args!(
                "its workflow {id:?} was closed from outside, and cannot be started again"
            ))),
            found => Ok(found),
        }
    }

    async fn describe(&self, id: &str) -> Stored<Option<Latest>> {
        let described = self.0.describe(id).await?;
        let Some(info) = described.and_then(|described| described.workflow_execution_info) else {
            return Ok(None);
        };
        Ok(Some(Latest {
            workflow: id.to_owned(),
            memo: memo_of(&info)?,
            is_closed: info.close_time.is_some() && info.status() != Status::ContinuedAsNew,
            events: info.history_length,
            execution: info.execution.unwrap_or_default().run_id,
        }))
    }

    pub(super) async fn read(&self, latest: &Latest) -> Stored<Execution> {
        Execution::read(&self.0, &latest.workflow, &latest.execution).await
    }

    /// The run with all its parts, from its history if its memo lacks any.
    pub(super) async fn whole(&self, latest: Latest) -> Stored<WholeRun> {
        if latest.memo.is_abridged || latest.memo.head.output.as_deref() == Some(OUTPUT_IN_LOG) {
            return Ok(self.read(&latest).await?.run);
        }
        let RunMemo { head, calls, .. } = latest.memo;
        Ok(WholeRun { head, calls })
    }

    /// Gives whether it was started by this call.
    pub(super) async fn start(&self, id: &str, start: Start) -> Stored<bool> {
        let memo = RunMemo::of(&start.run(), now()).fitted();
        let starting = Starting {
            kind: names::RUN_WORKFLOW,
            id,
            after: start.earlier.as_deref(),
        };
        self.0.start(starting, &start, memo).await
    }

    /// A failed workflow cannot be reopened, so a new execution goes on from its log.
    pub(super) async fn retry_closed(&self, latest: &Latest) -> Stored<()> {
        let mut closed = self.read(latest).await?;
        let notes = closed.run.retry(now())?;
        let start = Start {
            notes,
            ..Start::new(closed.run, closed.input, Some(closed.id))
        };
        if self.start(&latest.workflow, start).await? {
            return Ok(());
        }
        let key = &latest.memo.head.key;
        Err(Conflict.because(format_args!("run {key:?} has been retried already")))
    }

    /// No code runs when a workflow is terminated. So a new execution has a worker end the run, which
    /// runs no tool, pages, and leaves the calls that were cut off to be settled.
    async fn revive(&self, latest: &Latest) -> Stored<()> {
        let mut closed = self.read(latest).await?;
        let why = match closed.termination {
            Some(reason) => {
                let reason = String::from_iter(reason.chars().take(MAX_REASON_CHARS));
                format!("its workflow was terminated, with the reason {reason:?}")
            }
            None => "its workflow was closed from outside".to_owned(),
        };
        closed.run.head.fault = Some(why);
        closed.run.head.enter(RunState::Ready, now());
        let start = Start::new(closed.run, closed.input, Some(closed.id));
        self.start(&latest.workflow, start).await.map(drop)
    }

    /// The part of the log that is still in the executions before this one.
    pub(super) async fn log_before(&self, execution: &Execution) -> Stored<Vec<Logged>> {
        self.chain_before(execution).await.map(log_of)
    }

    /// As `log_before`, for a worker that is to go on from it. The inner error is for good.
    pub(super) async fn take_over(&self, execution: &Execution) -> Stored<Stored<Vec<Logged>>> {
        let earlier = match self.chain_before(execution).await {
            Err(error) if error.kind() == Damaged => return Ok(Err(error)),
            earlier => earlier?,
        };
        let later = std::iter::once(execution).chain(&earlier);
        for (later, closed) in later.zip(&earlier) {
            if later.first != closed.first && !self.is_successor(later, closed).await? {
                let why = "a `retry` came after two others, so its tools would run again";
                return Ok(Err(Damaged.because(why)));
            }
        }
        Ok(Ok(log_of(earlier)))
    }

    /// The latest is first.
    async fn chain_before(&self, execution: &Execution) -> Stored<Vec<Execution>> {
        let mut chain = Vec::new();
        while let Some(id) = &chain.last().unwrap_or(execution).earlier {
            chain.push(Execution::read(&self.0, &execution.workflow, id).await?);
        }
        Ok(chain)
    }

    /// Temporal cannot start an execution on condition that it follows a given one, so a `retry` that
    /// was held up may start a second successor. The first that a worker takes is the only one.
    async fn is_successor(&self, later: &Execution, closed: &Execution) -> Stored<bool> {
        let starting = Starting {
            kind: names::SUCCESSOR_WORKFLOW,
            id: &names::successor_workflow(self.0.queue(), &closed.id),
            after: None,
        };
        let id = starting.id;
        if self.0.start(starting, &later.first, ()).await? {
            return Ok(true);
        }
        let first: Option<String> = self.0.input(id).await?;
        let deleted = || Unavailable.because(format_args!("{id:?} has just been deleted"));
        Ok(first.ok_or_else(deleted)? == later.first)
    }
}
