//! Tools from Model Context Protocol servers.

mod call;
mod content;
mod envelope;
mod error;
mod handshake;
mod in_flight;
mod output;
mod receipt;
mod refusal;
mod scrub;
mod session;
mod stdio;
mod streamable_http;
mod tool;
mod unreadable;

use std::fmt;
use std::sync::Arc;

use error::Label;
pub use error::McpError;
use reqwest::header::{HeaderName, HeaderValue};
use session::{Sessions, Source};
use streamable_http::{Endpoint, Headers};
use tool::McpTool;

use super::foreign::withhold_provider_keys;
use super::http;
use super::secrets::Secrets;
use super::tool_names::provider_names;
use crate::Tools;

const MAX_MESSAGE_BYTES: usize = 32 << 20;
const CLOSED: &str = "the connection is closed";

/// A connection to an MCP server, of the current protocol revision or an older one.
///
/// Its tools pass the same hooks, recovery and listeners as local ones. The connection, and a child
/// process with all that it started, end when the last clone of this and the last agent with its
/// tools are dropped. A process that has died, or an HTTP session that has expired, is replaced at
/// the next call.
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
pub struct McpServer {
    connection: Arc<Connection>,
    tells_model: bool,
    passes_media: bool,
}

struct Connection {
    label: Label,
    listed: Vec<rmcp::model::Tool>,
    sessions: Sessions,
}

impl McpServer {
    /// Starts a server that speaks over standard input and output, and reads its list of tools. Its
    /// standard error goes to `tracing`. If the handshake fails, the command is run again for
    /// another revision's, three times at most.
    ///
    /// It inherits the environment, but gets a model provider's key only if the command sets the
    /// variable.
    pub async fn spawn(mut command: std::process::Command) -> Result<Self, McpError> {
        let secrets = withhold_provider_keys(&mut command);
        let label = Label::new(command.get_program().to_string_lossy(), secrets);
        Self::start(Source::Command(command.into()), label).await
    }

    /// Connects to a server over streamable HTTP, and reads its list of tools. A redirect is
    /// followed if it is a 307 or 308 within the same origin.
    pub async fn connect(url: &str) -> Result<Self, McpError> {
        Self::connect_with_headers(url, &[]).await
    }

    /// [`connect`](Self::connect) with headers on every request, such as
    /// `("authorization", "Bearer …")`.
    pub async fn connect_with_headers(
        url: &str,
        headers: &[(&str, &str)],
    ) -> Result<Self, McpError> {
        let mut secrets = Secrets::default();
        let url = http::parse_url(url)
            .map_err(|why| Label::new("(invalid URL)", Secrets::default()).error(why))?;
        secrets.add_from_url(&url);
        for (name, value) in headers {
            secrets.add_header(name, value);
        }
        let label = Label::new(url.origin().ascii_serialization(), secrets);
        let mut checked = Headers::new();
        for (name, value) in headers {
            let header = HeaderName::try_from(*name)
                .ok()
                .zip(HeaderValue::try_from(*value).ok());
            let (name, mut value) = header
                .ok_or_else(|| label.error(format_args!("the header {name:?} is not valid")))?;
            value.set_sensitive(true);
            checked.insert(name, value);
        }
        let endpoint = Endpoint::new(&url, checked).map_err(|why| label.error(why))?;
        Self::start(Source::Endpoint(endpoint), label).await
    }

    async fn start(source: Source, label: Label) -> Result<Self, McpError> {
        let (sessions, listed) = Sessions::start(source, label.clone()).await?;
        Ok(Self {
            connection: Arc::new(Connection {
                label,
                listed,
                sessions,
            }),
            tells_model: false,
            passes_media: false,
        })
    }

    /// Tells the model of every failure that the server answers a call with, where by default only
    /// wrong arguments go back to it and the rest end the run. It holds for the tools that are
    /// taken from the handle that it returns.
    ///
    /// Such a failure is of the kind [`Reported`](crate::ToolFailureKind::Reported), and
    /// `on_tool_error` is still asked first. A time-out, a lost connection and an answer that
    /// cannot be read still end the run, since the model can do nothing about them.
    #[must_use]
    pub fn tell_model_of_errors(self) -> Self {
        Self {
            tells_model: true,
            ..self
        }
    }

    /// Passes a result's images, audio and binary resources on as [`Media`](crate::Media), where by
    /// default they are named and left out. A kind that the model does not accept then fails the
    /// run. It holds for the tools that are taken from the handle that it returns.
    #[must_use]
    pub fn with_media(self) -> Self {
        Self {
            passes_media: true,
            ..self
        }
    }

    /// The server's tools, as it listed them at the start. Characters that providers refuse become
    /// `_`, long names are cut, and a name that would then collide gets a number. Filters take these
    /// names and the server's own.
    pub fn tools(&self) -> Tools {
        self.tools_with_prefix("")
    }

    /// [`tools`](Self::tools) with `prefix` before each name, for two servers whose tools share
    /// names.
    pub fn tools_with_prefix(&self, prefix: &str) -> Tools {
        let names: Vec<_> = self
            .connection
            .listed
            .iter()
            .map(|tool| format!("{prefix}{}", tool.name))
            .collect();
        let tool = |(place, name): (usize, _)| McpTool {
            connection: self.connection.clone(),
            place,
            name,
            prefixed_name: names[place].as_str().into(),
            tells_model: self.tells_model,
            passes_media: self.passes_media,
        };
        provider_names(&names)
            .into_iter()
            .enumerate()
            .map(tool)
            .collect()
    }

    /// Closes the connection now, and waits until a child process is gone. Later calls of its tools
    /// fail.
    ///
    /// The child's input is closed. Its process group gets SIGTERM when it has exited or after 2 s,
    /// and SIGKILL 2 s after that. This goes on if the future is dropped.
    pub async fn shutdown(&self) {
        self.connection.sessions.stop().await;
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("server", &self.connection.label.server)
            .finish_non_exhaustive()
    }
}
