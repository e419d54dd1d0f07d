//! Agents as the tools of an MCP server.
//!
//! `http` and `stdio` carry requests to the `handler`, which gives each call to a `plain` or a
//! `durable` tool.

mod call;
mod durable;
mod handler;
mod http;
mod in_flight;
mod plain;
mod reply;
mod schema;
mod stdio;
mod stored;
mod task;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::{Agent, CancellationToken, Durable};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use call::{AgentTool, Limits};
use durable::DurableTool;
use in_flight::InFlight;
use plain::PlainTool;

/// **Feature `mcp`.** Offers agents as the tools of a Model Context Protocol server, over
/// [HTTP](Self::router) or [standard input and output](Self::stdio).
///
/// ```no_run
/// use agent_core::prelude::*;
/// use agent_serve::{Mcp, Visitor};
///
/// # async fn example(triage: Agent<String, String>) -> Result<(), BoxError> {
/// let mcp = Mcp::new("support", "1.0.0").agent(&triage, "Says which team a ticket is for.");
/// mcp.stdio(Visitor::new("local")).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Mcp {
    name: String,
    version: String,
    tools: BTreeMap<String, Arc<dyn AgentTool>>,
    limits: Limits,
    origins: Vec<String>,
    shutdown: CancellationToken,
    in_flight: InFlight,
}

impl Mcp {
    /// A server with no tools yet. Clients are told its name and version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            tools: BTreeMap::new(),
            limits: Limits::default(),
            origins: Vec::new(),
            shutdown: CancellationToken::new(),
            in_flight: InFlight::default(),
        }
    }

    /// Offers an agent as a tool of the same name. Each call is one run, which has the caller's
    /// [`Visitor`](crate::Visitor) as context, and is cancelled if the caller gives up.
    ///
    /// Clients send a broken call again, and that is a new run. So offer an agent that has side effects
    /// as a [`durable`](Self::durable) one.
    ///
    /// # Panics
    ///
    /// If the server has a tool of that name already.
    #[track_caller]
    pub fn agent<In, Out>(self, agent: &Agent<In, Out>, description: &str) -> Self
    where
        In: DeserializeOwned + JsonSchema + Send + 'static,
        Out: Serialize + JsonSchema + Send + 'static,
    {
        self.offer(PlainTool::new(agent, description))
    }

    /// Offers a durable agent as a tool, under the name that it was made durable with. The tool takes
    /// one more argument, `key`, and all of a caller's calls with one key are one run.
    ///
    /// The server only submits and follows runs, so some process must [`work`](Durable::work) on them.
    ///
    /// # Panics
    ///
    /// If the server has a tool of that name already.
    #[track_caller]
    pub fn durable<In, Out>(self, agent: &Durable<In, Out>, description: &str) -> Self
    where
        In: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
        Out: Serialize + DeserializeOwned + JsonSchema + Send + 'static,
    {
        self.offer(DurableTool::new(agent, description))
    }

    /// How long a call follows a durable run before it says that the run has not ended. The default is
    /// 45 s, since many clients give up after 60.
    pub fn max_wait(mut self, time: Duration) -> Self {
        self.limits.wait = time;
        self
    }

    /// How many calls one caller may have open in this process, and how many runs of each durable agent
    /// that have not ended. The default is 100.
    pub fn max_calls(mut self, calls: usize) -> Self {
        self.limits.calls = calls;
        self
    }

    /// The size of the largest request. The default is 4 MiB.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.limits.body_bytes = bytes.max(1);
        self
    }

    /// Takes HTTP requests from the web pages of this origin, such as `https://app.example.com:443`. By
    /// default every request from a web page is refused.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Once `shutdown` fires, new calls are refused, calls that follow a durable run say at once that it
    /// has not ended, and plain runs get 30 s before they are cancelled.
    pub fn until(mut self, shutdown: CancellationToken) -> Self {
        self.shutdown = shutdown;
        self
    }

    #[track_caller]
    fn offer(mut self, tool: impl AgentTool + 'static) -> Self {
        let name = tool.listing().name.to_string();
        let earlier = self.tools.insert(name.clone(), Arc::new(tool));
        assert!(
            earlier.is_none(),
            "two tools are named `{name}`; give one of the agents another name"
        );
        self
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mcp")
            .field("name", &self.name)
            .field("tools", &self.tools.keys())
            .finish_non_exhaustive()
    }
}
