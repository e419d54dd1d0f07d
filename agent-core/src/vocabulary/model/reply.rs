use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::vocabulary::content::Content;
use crate::vocabulary::message::{AssistantMessage, ProviderData, ToolCall};
use crate::vocabulary::text::Name;
use crate::vocabulary::usage::Usage;

/// A model's whole reply. One with no tool calls is the answer.
#[derive(Clone, Default, PartialEq)]
#[must_use]
pub struct Reply(pub(crate) Box<ReplyParts>);

/// Boxed, because moving it up through the futures of a model call would be 7% of a short run.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ReplyParts {
    pub(crate) message: AssistantMessage,
    pub(crate) usage: Usage,
    pub(crate) model: Option<Name>,
    /// Why the model stopped, if the server gave a reason that we do not know.
    pub(crate) stop_reason: Option<Name>,
}

impl Reply {
    /// A reply that says `text`.
    pub fn text(text: impl Into<Content>) -> Self {
        AssistantMessage {
            content: text.into().text_only(),
            ..AssistantMessage::default()
        }
        .into()
    }

    /// A reply that calls one tool.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// Adds a call, to run in parallel with the others.
    pub fn and_call(self, tool: &str, arguments: Value) -> Self {
        self.with_calls([ToolCall::new(tool, arguments.to_string())])
    }

    /// Adds calls as a provider sent them.
    pub fn with_calls(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        let all = &mut self.0.message.calls;
        *all = if all.is_empty() {
            calls.into_iter().collect()
        } else {
            all.iter().cloned().chain(calls).collect()
        };
        self
    }

    /// Sets the tokens that the reply cost.
    pub fn usage(mut self, usage: Usage) -> Self {
        self.0.usage = usage;
        self
    }

    /// Sets the name of the model that answered, as the server gave it.
    pub fn model(mut self, model: impl Into<Name>) -> Self {
        self.0.model = Some(model.into());
        self
    }

    /// Keeps data that the provider wants back, such as signed reasoning. It stays with the
    /// message, in saved sessions too, and [`AssistantMessage::provider_data`] gives it only to the
    /// same `origin`.
    pub fn provider_data(mut self, origin: &str, data: Value) -> Self {
        self.0.message.provider_data = Some(Arc::new(ProviderData {
            origin: origin.into(),
            data,
        }));
        self
    }

    /// What the model said.
    pub fn message(&self) -> &AssistantMessage {
        &self.0.message
    }

    /// The tokens that the reply cost, as [`usage`](Self::usage) set them.
    pub fn spent(&self) -> Usage {
        self.0.usage
    }
}

impl From<AssistantMessage> for Reply {
    fn from(message: AssistantMessage) -> Self {
        Self(Box::new(ReplyParts {
            message,
            ..ReplyParts::default()
        }))
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("message", &self.0.message)
            .field("usage", &self.0.usage)
            .field("model", &self.0.model)
            .finish()
    }
}
