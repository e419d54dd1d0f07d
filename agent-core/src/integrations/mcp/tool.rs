//! One of a server's tools, and whose fault each of its failures is.

use std::sync::{Arc, OnceLock};

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult, ErrorCode};
use serde_json::Value;

use super::call::{Answer, progress_text, send};
use super::content::{text_of, with_media};
use super::error::describe;
use super::unreadable::is_from_server;
use super::{Connection, McpError};
use crate::integrations::progress::relay;
use crate::vocabulary::validator::{Misfit, Validator};
use crate::{Content, Tool, ToolAnnotations, ToolContext, ToolError, ToolFailureKind, ToolSpec};

const INPUT_REQUIRED: &str = "the call did not finish, because the server asks for more input \
    (`input_required`), which this client cannot give";

pub(super) struct McpTool {
    pub(super) connection: Arc<Connection>,
    /// Its place in the server's list.
    pub(super) place: usize,
    /// Its name for the model.
    pub(super) name: String,
    pub(super) tells_model: bool,
    pub(super) passes_media: bool,
    /// Made at the first `isError`. `None` if the schema cannot be used.
    pub(super) validator: OnceLock<Option<Validator>>,
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        let listed = self.listed();
        let mut parameters = (*listed.input_schema).clone();
        parameters.insert("type".to_owned(), "object".into());
        let description = listed.description.as_deref().unwrap_or_default();
        let claims = listed.annotations.as_ref().map(annotations_of);
        ToolSpec::new(&self.name, description, parameters.into())
            .with_annotations(claims.unwrap_or_default())
    }

    async fn call(&self, arguments: &Value, cx: &ToolContext) -> Result<Content, ToolError> {
        let Connection { label, peer, .. } = &*self.connection;
        let mut call = CallToolRequestParams::new(self.listed().name.clone());
        call.arguments = arguments.as_object().cloned();
        let text_of_update = |update| label.secrets.scrub(&progress_text(update));
        match relay(cx, text_of_update, |updates| send(peer, call, updates)).await {
            Ok(Answer::Result(result)) if result.is_error == Some(true) => {
                Err(self.failure(&result, arguments))
            }
            Ok(Answer::Result(result)) => {
                let content = if self.passes_media {
                    with_media(&result)
                } else {
                    text_of(&result).into()
                };
                if let Some(json) = result.structured_content {
                    let _ = cx.structured.set(Arc::new(json));
                }
                Ok(content)
            }
            Ok(Answer::InputRequired) => Err(self.reported(label.error(INPUT_REQUIRED))),
            Err(error) => Err(match &error {
                ServiceError::McpError(sent) if sent.code == ErrorCode::INVALID_PARAMS => {
                    ToolError::bad_arguments(label.secrets.scrub(&sent.message))
                }
                ServiceError::McpError(sent) if is_from_server(sent) => {
                    self.reported(label.error(describe(&error)))
                }
                _ => label.error(describe(&error)).into(),
            }),
        }
    }
}

impl McpTool {
    fn listed(&self) -> &rmcp::model::Tool {
        &self.connection.listed[self.place]
    }

    /// `isError` has no code that tells wrong arguments from a crash, so the schema decides. It is
    /// asked only now, since servers take more than they list, such as `"5"` for 5.
    fn failure(&self, result: &CallToolResult, arguments: &Value) -> ToolError {
        let (label, text) = (&self.connection.label, text_of(result));
        match self.misfit(arguments) {
            Some(misfit) => {
                let reason = format!("{text}\n(The arguments do not fit the schema: {misfit})");
                ToolError::bad_arguments(label.secrets.scrub(&reason))
            }
            None => self.reported(label.error_with(text, result.structured_content.as_ref())),
        }
    }

    fn misfit(&self, arguments: &Value) -> Option<Misfit> {
        let validator = self.validator.get_or_init(|| {
            let tool = self.name.as_str();
            Validator::new(self.spec().parameters())
                .inspect_err(|why| {
                    let why = self.connection.label.error(why);
                    tracing::warn!(tool, "no `isError` is put down to the arguments: {why}");
                })
                .ok()
        });
        validator.as_ref()?.check(arguments).err()
    }

    /// For a failure that the server itself tells of, unlike a broken connection.
    fn reported(&self, error: McpError) -> ToolError {
        let mut error = ToolError::from(error);
        if self.tells_model {
            error.kind = ToolFailureKind::Reported;
        }
        error
    }
}

fn annotations_of(listed: &rmcp::model::ToolAnnotations) -> ToolAnnotations {
    let absent = ToolAnnotations::default();
    absent
        .read_only(listed.read_only_hint.unwrap_or(absent.is_read_only()))
        .destructive(listed.destructive_hint.unwrap_or(absent.is_destructive()))
        .idempotent(listed.idempotent_hint.unwrap_or(absent.is_idempotent()))
        .open_world(listed.open_world_hint.unwrap_or(absent.is_open_world()))
}
