//! One call of a tool, and what the two kinds of tool have in common.

use std::time::Duration;

use agent_core::CancellationToken;
use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolResponse, DetailedTask, JsonObject, ProgressNotificationParam, ProgressToken, Tool,
};
use rmcp::{Peer, RoleServer};

use super::reply::Refusal;
use super::task::TaskId;
use crate::Visitor;

/// An agent that is offered as a tool, without the types of its input and output.
pub(super) trait AgentTool: Send + Sync {
    /// The tool's entry in `tools/list`.
    fn listing(&self) -> &Tool;

    fn call(
        &self,
        arguments: JsonObject,
        call: Call,
    ) -> BoxFuture<'_, Result<CallToolResponse, Refusal>>;

    /// Waits for the agent's listeners, as before the process ends.
    fn drain(&self) -> BoxFuture<'_, ()>;

    /// Only a durable agent has tasks.
    fn tasks(&self) -> Option<&dyn Tasks> {
        None
    }
}

/// The runs of a durable agent, as the tasks of their callers.
pub(super) trait Tasks: Send + Sync {
    fn get<'a>(
        &'a self,
        caller: &'a Visitor,
        id: &'a TaskId,
    ) -> BoxFuture<'a, Result<DetailedTask, Refusal>>;

    fn cancel<'a>(
        &'a self,
        caller: &'a Visitor,
        id: &'a TaskId,
    ) -> BoxFuture<'a, Result<(), Refusal>>;
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) wait: Duration,
    pub(super) calls: usize,
    pub(super) body_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            wait: Duration::from_secs(45),
            calls: 100,
            body_bytes: 4 << 20,
        }
    }
}

/// What a tool knows of a call beside its arguments.
pub(super) struct Call {
    pub(super) caller: Visitor,
    pub(super) client_has_tasks: bool,
    pub(super) limits: Limits,
    /// This is `None` if the client has not asked for progress.
    pub(super) progress: Option<Progress>,
    /// This fires when the client cancels the call or its connection closes.
    pub(super) abandoned: CancellationToken,
    pub(super) shutdown: CancellationToken,
}

/// Tells a client which tool the agent is at. What that tool says of itself is written for the operator,
/// and is not passed on.
pub(super) struct Progress {
    client: Peer<RoleServer>,
    token: ProgressToken,
    steps: u32,
}

impl Progress {
    pub(super) fn new(client: Peer<RoleServer>, token: ProgressToken) -> Self {
        Self {
            client,
            token,
            steps: 0,
        }
    }

    pub(super) async fn started(&mut self) {
        self.send("The agent has the call.".to_owned()).await;
    }

    pub(super) async fn at_tool(&mut self, tool: &str) {
        self.send(format!("The agent is calling `{tool}`.")).await;
    }

    async fn send(&mut self, message: String) {
        let step = ProgressNotificationParam::new(self.token.clone(), self.steps.into());
        self.steps = self.steps.saturating_add(1);
        // This fails only if the client has gone, which the call learns from its `abandoned` token.
        let _ = self
            .client
            .notify_progress(step.with_message(message))
            .await;
    }
}
