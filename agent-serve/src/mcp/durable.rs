//! A durable agent as a tool. A call submits a run and follows it, and workers do the work, so nothing
//! that happens to the call or its process happens to the run.

use std::time::Duration;

use agent_core::{Durable, RunState, Stage, Status, UpdateKind};
use futures_util::future::BoxFuture;
use rmcp::model::{CallToolResponse, CreateTaskResult, DetailedTask, JsonObject, Tool};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{AgentTool, Call, Progress, Tasks};
use super::reply::{self, Pending, Refusal};
use super::schema::{Signature, take_key};
use super::stored;
use super::task::{Standing, TaskId};
use crate::Visitor;
use crate::store_results::{found, unless_conflict};

/// How long a request waits for one answer of the store.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);

/// These are in the order that a run passes them, so one that moves on while they are counted is not missed.
const OPEN_STATES: [RunState; 4] = [
    RunState::Queued,
    RunState::Ready,
    RunState::Running,
    RunState::Waiting,
];

pub(super) struct DurableTool<In, Out> {
    agent: Durable<In, Out>,
    signature: Signature<In, Out>,
}

impl<In, Out> DurableTool<In, Out>
where
    In: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
    Out: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
{
    pub(super) fn new(agent: &Durable<In, Out>, description: &str) -> Self {
        Self {
            agent: agent.clone(),
            signature: Signature::keyed(agent.name(), description),
        }
    }

    async fn run(
        &self,
        mut arguments: JsonObject,
        call: Call,
    ) -> Result<CallToolResponse, Refusal> {
        let key = take_key(&mut arguments)?;
        let input = self.signature.read(arguments)?;
        let run_key = stored::run_key(&call.caller, &key);
        self.submit(&call, &key, input).await?;

        let mut status = self.submitted_status(&run_key).await?;
        if call.client_has_tasks {
            let id = TaskId::new(&self.signature.listing.name, key, &status.run_id);
            let task = id.task(self.standing(&run_key, &status).await?, status.since);
            return Ok(CallToolResponse::Task(CreateTaskResult::new(task.task)));
        }
        if pending(&status).is_some_and(|why| why != Pending::Person) {
            let is_late = tokio::select! {
                () = self.follow(&run_key, call.progress) => false,
                () = call.abandoned.cancelled() => false,
                () = call.shutdown.cancelled() => false,
                () = tokio::time::sleep(call.limits.wait) => true,
            };
            status = self.submitted_status(&run_key).await?;
            if is_late && pending(&status) == Some(Pending::Worker) {
                let agent = self.agent.name();
                tracing::warn!(agent, key = run_key, "no worker has taken a run in time");
            }
        }
        let standing = self.standing(&run_key, &status).await?;
        Ok(CallToolResponse::Complete(standing.into_result()))
    }

    async fn submit(&self, call: &Call, key: &str, input: In) -> Result<(), Refusal> {
        let session = self.agent.session_for(&input);
        if session.as_deref() == Some("") {
            return Err(Refusal::arguments("the id of the session is empty"));
        }
        let run_key = stored::run_key(&call.caller, key);
        // A caller who is at the limit can still fetch the results of earlier calls.
        if self.status(&run_key).await?.is_none() {
            self.check_room(&call.caller, call.limits.calls).await?;
        }
        let submission = stored::submission(&call.caller, key, session.as_deref());
        let submitted = in_time(self.agent.submit_with(&run_key, input, submission)).await?;
        submitted.map_err(|error| Refusal::of_submission(&error))
    }

    /// Calls that arrive together do not see each other's runs, so they can pass the limit by their own
    /// number. That number has a limit too.
    async fn check_room(&self, caller: &Visitor, limit: usize) -> Result<(), Refusal> {
        let mut open = 0;
        for state in OPEN_STATES {
            let runs = stored::runs_of(caller, self.agent.name()).state(state);
            let mut next = Some(runs.clone());
            while let Some(page) = next {
                let listing = in_time(self.agent.store().runs(page.limit(limit - open))).await?;
                let listing = listing.map_err(|error| Refusal::of_store(&error))?;
                open += listing.items.len();
                if open >= limit {
                    return Err(Refusal::TooManyRuns(limit));
                }
                next = listing.next.map(|cursor| runs.clone().after(cursor));
            }
        }
        Ok(())
    }

    /// Returns when the run has ended or waits for a person, or cannot be followed any further.
    async fn follow(&self, run_key: &str, mut progress: Option<Progress>) {
        if let Some(progress) = &mut progress {
            progress.started().await;
        }
        let mut updates = self.agent.follow(run_key);
        // The stream goes on after an outage, and ends after any other error.
        while let Some(update) = updates.next().await {
            match update.as_ref().map(|update| update.kind()) {
                Ok(UpdateKind::Call { tool, .. } | UpdateKind::Progress { tool, .. }) => {
                    if let Some(progress) = &mut progress {
                        progress.at_tool(tool).await;
                    }
                }
                // The stream starts at the run's beginning, so the approval may have its answer by now.
                Ok(UpdateKind::Approval { .. }) => {
                    let status = self.agent.status(run_key).await;
                    if status.is_ok_and(|status| !status.approvals.is_empty()) {
                        return;
                    }
                }
                _ => {}
            }
        }
    }

    async fn standing(&self, run_key: &str, status: &Status) -> Result<Standing, Refusal> {
        if let Some(why) = pending(status) {
            return Ok(Standing::Pending(why));
        }
        let result = match &status.error {
            Some(error) if error.stage == Stage::Cancelled => {
                let error_id = error.id.to_string();
                return Ok(Standing::Cancelled { error_id });
            }
            Some(error) => reply::failed(&error.id),
            None => match in_time(self.agent.result(run_key)).await? {
                Ok(output) => self.signature.write(&output),
                // The run has succeeded, and an outage must not make it look failed.
                Err(error) if error.stage() == Stage::StoreFailed => {
                    return Err(Refusal::Unavailable);
                }
                Err(error) => reply::failed(error.id()),
            },
        };
        Ok(Standing::Ended(result))
    }

    /// Gives `None` if the store has no such run.
    async fn status(&self, run_key: &str) -> Result<Option<Status>, Refusal> {
        let status = in_time(self.agent.status(run_key)).await?;
        found(status).map_err(|error| Refusal::of_store(&error))
    }

    async fn submitted_status(&self, run_key: &str) -> Result<Status, Refusal> {
        self.status(run_key).await?.ok_or(Refusal::Unavailable)
    }

    /// Gives the stored key and the status of the task's run.
    async fn find(&self, caller: &Visitor, id: &TaskId) -> Result<(String, Status), Refusal> {
        let run_key = stored::run_key(caller, &id.key);
        match self.status(&run_key).await? {
            Some(status) if *status.run_id == id.run => Ok((run_key, status)),
            _ => Err(Refusal::UnknownTask),
        }
    }
}

impl<In, Out> AgentTool for DurableTool<In, Out>
where
    In: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
    Out: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
{
    fn listing(&self) -> &Tool {
        &self.signature.listing
    }

    fn call(
        &self,
        arguments: JsonObject,
        call: Call,
    ) -> BoxFuture<'_, Result<CallToolResponse, Refusal>> {
        Box::pin(self.run(arguments, call))
    }

    fn drain(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.agent.agent().drain())
    }

    fn tasks(&self) -> Option<&dyn Tasks> {
        Some(self)
    }
}

impl<In, Out> Tasks for DurableTool<In, Out>
where
    In: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
    Out: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
{
    fn get<'a>(
        &'a self,
        caller: &'a Visitor,
        id: &'a TaskId,
    ) -> BoxFuture<'a, Result<DetailedTask, Refusal>> {
        Box::pin(async move {
            let (run_key, status) = self.find(caller, id).await?;
            Ok(id.task(self.standing(&run_key, &status).await?, status.since))
        })
    }

    fn cancel<'a>(
        &'a self,
        caller: &'a Visitor,
        id: &'a TaskId,
    ) -> BoxFuture<'a, Result<(), Refusal>> {
        Box::pin(async move {
            let (run_key, _) = self.find(caller, id).await?;
            let cancelled = in_time(self.agent.cancel(&run_key)).await?;
            unless_conflict(cancelled).map_err(|error| Refusal::of_store(&error))
        })
    }
}

/// Gives `None` for a run that has ended.
fn pending(status: &Status) -> Option<Pending> {
    match status.state {
        RunState::Done | RunState::Failed => None,
        _ if !status.approvals.is_empty() => Some(Pending::Person),
        RunState::Ready => Some(Pending::Worker),
        RunState::Queued => Some(Pending::EarlierRun),
        _ => Some(Pending::Working),
    }
}

async fn in_time<T>(request: impl Future<Output = T>) -> Result<T, Refusal> {
    let answer = tokio::time::timeout(STORE_TIMEOUT, request).await;
    answer.map_err(|_| {
        tracing::error!("the store did not answer a request over MCP in time");
        Refusal::Unavailable
    })
}
