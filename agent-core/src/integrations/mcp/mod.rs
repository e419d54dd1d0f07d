//! Tools from Model Context Protocol servers.

mod tool;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, Peer, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use tool::McpTool;

use super::child::ProcessGroup;
use super::http::{self, secrets::Secrets};
use super::tool_names::provider_names;
use crate::Tools;
use crate::vocabulary::sync::unpoisoned;

const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Long, since `npx` and `uvx` may download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// An MCP server could not be reached, or failed a call.
#[derive(Clone, Debug, thiserror::Error)]
#[error("MCP server `{server}`: {message}")]
pub struct McpError {
    server: String,
    message: String,
}

/// A connection to an MCP server, of the current protocol revision or an older one.
///
/// Its tools pass the same hooks, recovery and listeners as local ones. The connection, and a child
/// process with all that it started, end when the last clone of this and the last agent with its
/// tools are dropped.
///
/// ```no_run
/// # use agent_core::prelude::*;
/// # async fn example() -> Result<(), BoxError> {
/// let server = McpServer::spawn(std::process::Command::new("mcp-server-time")).await?;
/// let clock = agent! {
///     "clock": String -> String;
///     model OpenAi::from_env("gpt-5.4-mini")?;
///     tools server.tools();
/// };
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct McpServer(Arc<Connection>);

type Open = (RunningService<RoleClient, ()>, Option<ProcessGroup>);

struct Connection {
    label: Label,
    peer: Peer<RoleClient>,
    listed: Vec<rmcp::model::Tool>,
    open: Mutex<Option<Open>>,
}

/// How errors name the server, and what they must not repeat.
struct Label {
    server: String,
    secrets: Secrets,
}

impl Label {
    fn error(&self, message: impl fmt::Display) -> McpError {
        McpError {
            server: self.server.clone(),
            message: self.secrets.scrub(&message.to_string()),
        }
    }
}

impl McpServer {
    /// Starts a server that speaks over standard input and output, and reads its list of tools. Its
    /// standard error goes to `tracing`.
    pub async fn spawn(command: std::process::Command) -> Result<Self, McpError> {
        let label = Label {
            server: command.get_program().to_string_lossy().into_owned(),
            secrets: Secrets::default(),
        };
        let started = ProcessGroup::spawn(&mut command.into());
        let mut process =
            started.map_err(|error| label.error(format_args!("cannot start: {error}")))?;
        process.log_stderr(label.server.clone());
        let pipes = process.child.stdout.take().zip(process.child.stdin.take());
        let (output, input) = pipes.ok_or_else(|| label.error("it has no pipes"))?;
        let transport =
            AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
        Self::open(label, transport, Some(process)).await
    }

    /// Connects to a server over streamable HTTP, and reads its list of tools.
    pub async fn connect(url: &str) -> Result<Self, McpError> {
        Self::connect_with_headers(url, &[]).await
    }

    /// [`connect`](Self::connect) with headers on every request, such as
    /// `("authorization", "Bearer …")`.
    pub async fn connect_with_headers(
        url: &str,
        headers: &[(&str, &str)],
    ) -> Result<Self, McpError> {
        let mut label = Label {
            server: "(invalid URL)".to_owned(),
            secrets: Secrets::default(),
        };
        let url = http::parse_url(url).map_err(|why| label.error(why))?;
        label.server = url.origin().ascii_serialization();
        label.secrets.add_from_url(&url);
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .max_sse_event_size(MAX_MESSAGE_BYTES)
            .max_json_response_size(MAX_MESSAGE_BYTES);
        // By default a broken stream is resumed for ever, so a call to a dead server would hang.
        let mut resumption = ExponentialBackoff::default();
        (resumption.max_times, resumption.base_duration) = (Some(3), Duration::from_millis(250));
        config.retry_config = Arc::new(resumption);
        for (name, value) in headers {
            label.secrets.add_header(name, value);
            let header = HeaderName::try_from(*name)
                .ok()
                .zip(HeaderValue::try_from(*value).ok());
            let (name, mut value) = header
                .ok_or_else(|| label.error(format_args!("the header {name:?} is not valid")))?;
            value.set_sensitive(true);
            config.custom_headers.insert(name, value);
        }
        let client = http::client(&url, http::CONNECT_TIMEOUT).map_err(|why| label.error(why))?;
        Self::open(
            label,
            StreamableHttpClientTransport::with_client(client, config),
            None,
        )
        .await
    }

    async fn open<E: std::error::Error + Send + Sync + 'static, A>(
        label: Label,
        transport: impl IntoTransport<RoleClient, E, A>,
        process: Option<ProcessGroup>,
    ) -> Result<Self, McpError> {
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        let greeting = async {
            let service = ().serve_with_lifecycle(transport, lifecycle).await;
            let service =
                service.map_err(|error| label.error(format_args!("no handshake: {error}")))?;
            let listed = service.peer().list_all_tools().await;
            Ok((
                service,
                listed.map_err(|error| label.error(format_args!("no list of tools: {error}")))?,
            ))
        };
        let greeted = tokio::time::timeout(START_TIMEOUT, greeting).await;
        let (service, listed) =
            greeted.map_err(|_| label.error(format_args!("no answer in {START_TIMEOUT:?}")))??;
        let peer = service.peer().clone();
        Ok(Self(Arc::new(Connection {
            label,
            peer,
            listed,
            open: Mutex::new(Some((service, process))),
        })))
    }

    /// The server's tools, as it listed them at the start. Characters that providers refuse become
    /// `_`, long names are cut, and a name that would then collide gets a number. Filters use these
    /// mapped names.
    pub fn tools(&self) -> Tools {
        self.tools_with_prefix("")
    }

    /// [`tools`](Self::tools) with `prefix` before each name, for two servers whose tools share
    /// names.
    pub fn tools_with_prefix(&self, prefix: &str) -> Tools {
        let names: Vec<_> = self
            .0
            .listed
            .iter()
            .map(|tool| format!("{prefix}{}", tool.name))
            .collect();
        let tool = |(place, name)| McpTool {
            connection: self.0.clone(),
            place,
            name,
        };
        provider_names(&names)
            .into_iter()
            .enumerate()
            .map(tool)
            .collect()
    }

    /// Closes the connection now, and waits until a child process is gone. Later calls of its tools
    /// fail.
    pub async fn shutdown(&self) {
        let open = unpoisoned(self.0.open.lock()).take();
        let Some((mut service, process)) = open else {
            return;
        };
        let grace = Duration::from_secs(2);
        let _ = service.close_with_timeout(grace).await;
        if let Some(mut process) = process {
            let _ = tokio::time::timeout(grace, process.child.wait()).await;
            process.end().await;
        }
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("server", &self.0.label.server)
            .finish_non_exhaustive()
    }
}
