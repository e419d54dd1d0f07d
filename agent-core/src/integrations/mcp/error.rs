//! How a server's failures are worded.

use std::fmt;

use rmcp::ServiceError;

use super::unreadable::is_from_server;
use crate::integrations::http::secrets::Secrets;

/// An MCP server could not be reached, or failed a call.
#[derive(Clone, Debug, thiserror::Error)]
#[error("MCP server `{server}`: {message}")]
pub struct McpError {
    server: String,
    message: String,
}

/// How errors name the server, and what they must not repeat.
pub(super) struct Label {
    pub(super) server: String,
    pub(super) secrets: Secrets,
}

impl Label {
    pub(super) fn new(server: impl Into<String>) -> Self {
        Self {
            server: server.into(),
            secrets: Secrets::default(),
        }
    }

    pub(super) fn error(&self, message: impl fmt::Display) -> McpError {
        McpError {
            server: self.server.clone(),
            message: self.secrets.scrub(&message.to_string()),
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
