//! The protocol's requests, whichever transport has brought them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::http::request::Parts;
use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, GetTaskParams, GetTaskResult,
    Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    Tool, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::call::{Call, Progress, Tasks};
use super::reply::Refusal;
use super::task::TaskId;
use super::{Mcp, stored};
use crate::Visitor;

type Context = RequestContext<RoleServer>;

#[derive(Clone)]
pub(super) struct Handler {
    pub(super) server: Arc<Mcp>,
    /// This is the one caller over stdio. Over HTTP each request brings its own.
    pub(super) sole_caller: Option<Visitor>,
}

impl Handler {
    fn caller<'a>(&'a self, context: &'a Context) -> Result<&'a Visitor, ErrorData> {
        let of_request = || context.extensions.get::<Parts>()?.extensions.get();
        (self.sole_caller.as_ref().or_else(of_request))
            .ok_or_else(|| ErrorData::internal_error("The request has no caller.", None))
    }

    fn task(&self, id: &str) -> Result<(&dyn Tasks, TaskId), Refusal> {
        let id = TaskId::parse(id)?;
        let tool = self.server.tools.get(&id.tool);
        let tasks = tool.and_then(|tool| tool.tasks());
        Ok((tasks.ok_or(Refusal::UnknownTask)?, id))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let server = &self.server;
        let capabilities = ServerCapabilities::builder().enable_tools();
        let capabilities = match server.tools.values().any(|tool| tool.tasks().is_some()) {
            true => capabilities.enable_tasks().build(),
            false => capabilities.build(),
        };
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new(&server.name, &server.version))
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        Some(self.server.tools.get(name)?.listing().clone())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.server.tools.values();
        let listings = tools.map(|tool| tool.listing().clone());
        Ok(ListToolsResult::with_all_items(listings.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let (server, caller) = (&self.server, self.caller(&context)?);
        let Some(tool) = server.tools.get(&*request.name) else {
            let message = format!("There is no tool {:?}.", request.name);
            return Err(ErrorData::invalid_params(message, None));
        };
        let answering = async {
            if server.shutdown.is_cancelled() {
                return Err(Refusal::ShuttingDown);
            }
            let limit = server.limits.calls;
            let _permit = (server.in_flight.admit(stored::caller_name(caller), limit))
                .ok_or(Refusal::TooManyCalls(limit))?;
            let token = context.meta.get_progress_token();
            let call = Call {
                caller: caller.clone(),
                client_has_tasks: (context.client_capabilities())
                    .is_some_and(|client| client.supports_tasks()),
                limits: server.limits,
                progress: token.map(|token| Progress::new(context.peer.clone(), token)),
                abandoned: context.ct.clone(),
                shutdown: server.shutdown.clone(),
            };
            tool.call(request.arguments.unwrap_or_default(), call).await
        };
        let answer = contained(answering).await?;
        Ok(answer.unwrap_or_else(|refusal| CallToolResponse::Complete(refusal.into_result())))
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: Context,
    ) -> Result<GetTaskResult, ErrorData> {
        let (tasks, id) = self.task(&request.task_id)?;
        let task = contained(tasks.get(self.caller(&context)?, &id)).await??;
        Ok(GetTaskResult::new(task))
    }

    /// No task asks its caller for anything, and the protocol has a server ignore an answer that it did
    /// not ask for. So this only checks that the task is the caller's.
    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        let request = GetTaskParams::new(request.task_id);
        self.get_task(request, context).await.map(drop)
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        let (tasks, id) = self.task(&request.task_id)?;
        Ok(tasks.cancel(self.caller(&context)?, &id).await?)
    }
}

/// rmcp never answers a request whose handler panics, and the user's `Deserialize`, `Serialize` and
/// `session_of` run in ours.
async fn contained<T>(answering: impl Future<Output = T>) -> Result<T, ErrorData> {
    let answer = AssertUnwindSafe(answering).catch_unwind().await;
    answer.map_err(|_| ErrorData::internal_error("The server failed at this request.", None))
}
