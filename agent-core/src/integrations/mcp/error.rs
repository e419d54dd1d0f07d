//! How a server's failures are worded.

use std::fmt;
use std::sync::Arc;

use rmcp::ServiceError;
use serde_json::Value;

use super::unreadable::is_from_server;
use crate::integrations::secrets::Secrets;

/// An MCP server could not be reached, or failed a call.
#[derive(Clone, thiserror::Error)]
#[error("MCP server `{server}`: {message}")]
pub struct McpError {
    server: String,
    message: String,
    structured: Option<Arc<Value>>,
}

impl McpError {
    /// Says of a failed restart what it means for the call that waited for it.
    pub(super) fn before_sending(mut self) -> Self {
        self.message = format!("the call was not sent: {}", self.message);
        self
    }

    /// The `structuredContent` of a result with `isError`. No `tool_result` hook has seen it, so it
    /// is never printed.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_deref()
    }
}

impl fmt::Debug for McpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpError")
            .field("server", &self.server)
            .field("message", &self.message)
            .finish_non_exhaustive()
    }
}

/// How errors name the server, and what they must not repeat.
#[derive(Clone)]
pub(super) struct Label {
    pub(super) server: String,
    pub(super) secrets: Arc<Secrets>,
}

impl Label {
    pub(super) fn new(server: impl Into<String>, secrets: Secrets) -> Self {
        Self {
            server: server.into(),
            secrets: Arc::new(secrets),
        }
    }

    pub(super) fn error(&self, message: impl fmt::Display) -> McpError {
        McpError {
            server: self.server.clone(),
            message: self.secrets.scrub(&message.to_string()),
            structured: None,
        }
    }

    /// The JSON is left out if hiding a secret in it breaks it.
    pub(super) fn error_with(&self, message: String, structured: Option<&Value>) -> McpError {
        let scrubbed = structured.map(|json| self.secrets.scrub(&json.to_string()));
        McpError {
            structured: scrubbed.and_then(|text| serde_json::from_str(&text).ok()),
            ..self.error(message)
        }
    }
}

/// Without the names of rmcp's types, and without the codes that no server sent.
pub(super) fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) if !is_from_server(error) => error.message.to_string(),
        ServiceError::TransportSend(failed) => failed.error.to_string(),
        ServiceError::TransportClosed => super::CLOSED.to_owned(),
        ServiceError::UnexpectedResponse => "its answer is of the wrong shape".to_owned(),
        other => other.to_string(),
    }
}
