//! One of a server's tools.

use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, ErrorCode, ResourceContents, ServerResult,
};
use serde_json::Value;

use super::Connection;
use super::call::{progress_text, send};
use super::error::describe;
use crate::integrations::progress::relay;
use crate::{Content, Tool, ToolContext, ToolError, ToolSpec};

pub(super) struct McpTool {
    pub(super) connection: Arc<Connection>,
    /// Its place in the server's list.
    pub(super) place: usize,
    /// Its name for the model.
    pub(super) name: String,
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        let listed = &self.connection.listed[self.place];
        let mut parameters = (*listed.input_schema).clone();
        parameters.insert("type".to_owned(), "object".into());
        ToolSpec::new(
            &self.name,
            listed.description.as_deref().unwrap_or_default(),
            parameters.into(),
        )
    }

    async fn call(&self, arguments: &Value, cx: &ToolContext) -> Result<Content, ToolError> {
        let Connection {
            label,
            peer,
            listed,
            ..
        } = &*self.connection;
        let mut call = CallToolRequestParams::new(listed[self.place].name.clone());
        call.arguments = arguments.as_object().cloned();
        let text_of_update = |update| label.secrets.scrub(&progress_text(update));
        let answer = relay(cx, text_of_update, |updates| send(peer, call, updates)).await;
        match answer.and_then(result_in) {
            Ok(result) if result.is_error == Some(true) => Err(label.error(text_of(result)).into()),
            Ok(result) => Ok(text_of(result).into()),
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::INVALID_PARAMS => Err(
                ToolError::bad_arguments(label.secrets.scrub(&error.message)),
            ),
            Err(error) => Err(label.error(describe(&error)).into()),
        }
    }
}

fn result_in(answer: ServerResult) -> Result<CallToolResult, ServiceError> {
    match answer {
        ServerResult::CallToolResult(result) => Ok(result),
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => Ok(Default::default()),
        _ => Err(ServiceError::UnexpectedResponse),
    }
}

/// Content is text, so anything else is named and not passed on.
fn text_of(result: CallToolResult) -> String {
    if result.content.is_empty() {
        return result
            .structured_content
            .map(|json| json.to_string())
            .unwrap_or_default();
    }
    let text = |block| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => format!("(an image of type {} is left out)", image.mime_type),
        ContentBlock::ResourceLink(link) => link.uri,
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "(a binary resource is left out)".to_owned(),
        },
        _ => "(content that is not text is left out)".to_owned(),
    };
    result
        .content
        .into_iter()
        .map(text)
        .collect::<Vec<_>>()
        .join("\n")
}
