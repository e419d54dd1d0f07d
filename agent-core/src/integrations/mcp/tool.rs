//! One of a server's tools, and whose fault each of its failures is.

use std::sync::{Arc, OnceLock};

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, ErrorCode};
use serde_json::Value;

use super::call::{Answer, Unanswered, progress_text, send};
use super::content::{text_of, with_media};
use super::error::describe;
use super::receipt::Fate;
use super::session::Session;
use super::unreadable::is_from_server;
use super::{Connection, McpError};
use crate::integrations::progress::relay;
use crate::vocabulary::json::ArgumentCheck;
use crate::vocabulary::validator::Validator;
use crate::{
    Content, Name, Tool, ToolAnnotations, ToolContext, ToolError, ToolFailureKind, ToolSpec,
};

const INPUT_REQUIRED: &str = "the call did not finish, because the server asks for more input \
    (`input_required`), which this client cannot give";

pub(super) struct McpTool {
    pub(super) connection: Arc<Connection>,
    /// Its place in the server's list.
    pub(super) place: usize,
    /// Its name for the model.
    pub(super) name: String,
    /// The user's prefix and the server's name, before that was made fit for providers.
    pub(super) prefixed_name: Name,
    pub(super) tells_model: bool,
    pub(super) passes_media: bool,
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        let listed = self.listed();
        let mut parameters = (*listed.input_schema).clone();
        parameters.insert("type".to_owned(), "object".into());
        let description = listed.description.as_deref().unwrap_or_default();
        let claims = listed.annotations.as_ref().map(annotations_of);
        let mut spec = ToolSpec::new(&self.name, description, parameters.clone().into());
        spec.aliases = vec![listed.name.as_ref().into(), self.prefixed_name.clone()];
        spec.aliases.dedup();
        spec.with_annotations(claims.unwrap_or_default())
            .bounded(self.check_against(parameters.into()))
    }

    async fn call(&self, arguments: &Value, cx: &ToolContext) -> Result<Content, ToolError> {
        let label = &self.connection.label;
        let mut outcome = self.send_in(&*self.session(cx).await?, arguments, cx).await;
        if outcome.as_ref().is_err_and(Unanswered::needs_new_session) {
            outcome = self.send_in(&*self.session(cx).await?, arguments, cx).await;
        }
        match outcome {
            Ok(Answer::Result(result)) if result.is_error == Some(true) => {
                let structured = result.structured_content.as_ref();
                Err(self.reported(label.error_with(text_of(&result), structured)))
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
            Err(Unanswered { error, fate }) => Err(match &error {
                _ if fate != Fate::Sent => label.error(describe(&error)).into(),
                ServiceError::McpError(sent) if sent.code == ErrorCode::INVALID_PARAMS => {
                    ToolError::bad_arguments(label.secrets.scrub(&sent.message))
                }
                ServiceError::McpError(sent) if is_from_server(sent) => {
                    self.reported(label.error(describe(&error)))
                }
                _ => ToolError::unanswered(label.error(describe(&error))),
            }),
        }
    }
}

impl McpTool {
    async fn session(&self, cx: &ToolContext) -> Result<Arc<Session>, McpError> {
        let Connection {
            label, sessions, ..
        } = &*self.connection;
        cx.unsent.set(true);
        let session = sessions.current(label).await;
        cx.unsent.set(false);
        session.map_err(McpError::before_sending)
    }

    async fn send_in(
        &self,
        session: &Session,
        arguments: &Value,
        cx: &ToolContext,
    ) -> Result<Answer, Unanswered> {
        let label = &self.connection.label;
        let mut call = CallToolRequestParams::new(self.listed().name.clone());
        call.arguments = arguments.as_object().cloned();
        let text_of_update = |update| label.secrets.scrub(&progress_text(update));
        let send = |updates| send(&session.peer, call, updates);
        let outcome = relay(cx, text_of_update, send).await;
        if outcome.as_ref().is_err_and(Unanswered::needs_new_session) {
            session.mark_gone();
        }
        outcome
    }

    fn listed(&self) -> &rmcp::model::Tool {
        &self.connection.listed[self.place]
    }

    /// `isError` does not tell wrong arguments from a failure after the work was done. So arguments
    /// are checked before they are sent, and no `isError` is taken for the model's mistake.
    fn check_against(&self, schema: Value) -> ArgumentCheck {
        let (tool, validator) = (self.name.clone(), OnceLock::new());
        // A spec that the user keeps must not keep the server alive.
        let connection = Arc::downgrade(&self.connection);
        ArgumentCheck::new(move |arguments| {
            let Some(connection) = connection.upgrade() else {
                return Ok(());
            };
            let label = &connection.label;
            let validator = validator.get_or_init(|| {
                let validator = Validator::new(&schema).map_err(|why| label.error(why));
                validator
                    .inspect_err(|why| tracing::warn!(tool, "arguments are not checked: {why}"))
                    .ok()
            });
            let checked = validator
                .as_ref()
                .map_or(Ok(()), |one| one.check(arguments));
            checked.map_err(|why| {
                let reason = format!("the arguments do not fit the schema: {why}");
                label.secrets.scrub(&reason)
            })
        })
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
