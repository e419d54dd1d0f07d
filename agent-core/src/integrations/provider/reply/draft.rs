//! From what was read to a reply or an error.

use serde_json::Value;

use super::Stop;
use super::arguments::without_repeats;
use crate::integrations::http::secrets::Secrets;
use crate::integrations::provider::classify::quote;
use crate::integrations::provider::request::Outgoing;
use crate::{ModelError, ModelErrorKind, Reply, ToolCall, Usage};

/// A reply as far as it has been read.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) text: String,
    /// What has come and has not been shown yet.
    pub(crate) reasoning: String,
    pub(crate) calls: Vec<ToolCall>,
    pub(crate) usage: Usage,
    pub(crate) model: Option<String>,
    pub(crate) provider_data: Option<Value>,
    /// Why the model stopped, once the server has said.
    pub(crate) stop: Option<Stop>,
    /// The stream's closing event has come.
    pub(crate) closed: bool,
}

impl Draft {
    pub(crate) fn set_model(&mut self, model: Option<String>) {
        if self.model.is_none() {
            self.model = model.filter(|model| !model.is_empty());
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.stop.as_ref().is_some_and(Stop::is_failure)
    }

    /// Adds what came before the failure, and what it cost.
    pub(crate) fn kept_in(&self, failure: ModelError, secrets: &Secrets) -> ModelError {
        failure
            .with_partial_text(secrets.scrub(&self.text))
            .with_usage(self.usage)
    }

    pub(crate) fn into_reply(
        mut self,
        outgoing: &Outgoing<'_>,
        secrets: &Secrets,
    ) -> Result<Reply, ModelError> {
        let is_empty = self.text.trim().is_empty() && self.calls.is_empty();
        let stop = match self.stop.take().unwrap_or(Stop::Finished) {
            Stop::Unlisted(reason) if is_empty => Stop::gave_up(&reason),
            Stop::Calling if self.calls.is_empty() => {
                Stop::Botched("the model stopped to call tools, and none came".to_owned())
            }
            stop => stop,
        };
        let error = |kind, message: &str| {
            self.kept_in(ModelError::new(kind, quote(message, secrets)), secrets)
        };
        let mut reply = Reply::default().usage(self.usage);
        match stop {
            Stop::Failed(kind, message) => return Err(error(kind, &message)),
            Stop::Botched(message) => {
                return Err(error(ModelErrorKind::MalformedReply, &message).with_retryable(true));
            }
            Stop::Unfinished => {
                reply.0.message.unfinished = true;
                self.calls.clear();
            }
            Stop::Unlisted(reason) => reply.0.stop_reason = Some(secrets.scrub(&reason).into()),
            Stop::Finished | Stop::Calling => {}
        }
        for call in &mut self.calls {
            if let Some(arguments) = without_repeats(call.arguments()) {
                call.arguments = arguments.into();
            }
            outgoing.names.restore(&mut call.tool);
        }
        reply.0.message.content = self.text.into();
        reply.0.model = self.model.map(Into::into);
        if let Some(data) = self.provider_data {
            reply = reply.provider_data(outgoing.origin, data);
        }
        Ok(reply.with_calls(self.calls))
    }
}
