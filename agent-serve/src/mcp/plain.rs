//! A plain agent as a tool: each call is one run.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use agent_core::{Agent, CancellationToken, EventKind, Events, Payload};
use futures_util::future::BoxFuture;
use rmcp::model::{CallToolResponse, JsonObject, Tool};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::{AgentTool, Call, Progress};
use super::reply::{self, Refusal};
use super::schema::Signature;

/// How long a run may go on after a shutdown has begun.
const GRACE: Duration = Duration::from_secs(30);

pub(super) struct PlainTool<In, Out> {
    agent: Agent<In, Out>,
    signature: Signature<In, Out>,
}

impl<In, Out> PlainTool<In, Out>
where
    In: DeserializeOwned + JsonSchema + Send + 'static,
    Out: Serialize + JsonSchema + Send + 'static,
{
    pub(super) fn new(agent: &Agent<In, Out>, description: &str) -> Self {
        Self {
            agent: agent.clone(),
            signature: Signature::plain(agent.name(), description),
        }
    }

    /// The run is cancelled and never dropped. A dropped run has no error, so nobody would hear of a
    /// payment that it had cut off (P17).
    async fn run(&self, arguments: JsonObject, call: Call) -> Result<CallToolResponse, Refusal> {
        let input = self.signature.read(arguments)?;
        let cancel = call.abandoned.child_token();
        let run = (self.agent.run(input))
            .context(call.caller)
            .cancel_on(cancel.clone());
        let progress = call.progress.map(|progress| (progress, run.events()));
        let result = tokio::select! {
            biased;
            never = report(progress) => match never {},
            never = cancel_after_grace(&call.shutdown, &cancel) => match never {},
            result = run => result,
        };
        Ok(CallToolResponse::Complete(match result {
            Ok(output) => self.signature.write(&output),
            Err(error) => reply::failed(error.id()),
        }))
    }
}

impl<In, Out> AgentTool for PlainTool<In, Out>
where
    In: DeserializeOwned + JsonSchema + Send + 'static,
    Out: Serialize + JsonSchema + Send + 'static,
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
        Box::pin(self.agent.drain())
    }
}

/// A run never waits for its subscribers, so a client that reads slowly misses steps and slows nothing.
async fn report(progress: Option<(Progress, Events)>) -> Infallible {
    if let Some((mut progress, events)) = progress {
        let mut events = events.only([
            EventKind::ToolExecutionStart,
            EventKind::ToolExecutionUpdate,
        ]);
        progress.started().await;
        while let Some(event) = events.recv().await {
            if let Payload::ToolExecutionStart { tool, .. }
            | Payload::ToolExecutionUpdate { tool, .. } = event.payload()
            {
                progress.at_tool(tool).await;
            }
        }
    }
    pending().await
}

async fn cancel_after_grace(shutdown: &CancellationToken, run: &CancellationToken) -> Infallible {
    shutdown.cancelled().await;
    tokio::time::sleep(GRACE).await;
    run.cancel();
    pending().await
}
