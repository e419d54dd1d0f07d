//! The history of a conversation.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::content::{Content, beside};
use super::media::Media;
use super::text::{Name, one_line};

// What the library puts in place of a result or an answer.
pub(crate) const NOT_RUN: Content =
    Content::fixed("The tool did not run, because the run ended first.");
pub(crate) const ABANDONED: Content =
    Content::fixed("The run ended during this call, so its outcome is unknown.");
pub(crate) const HOOK_BROKE: Content =
    Content::fixed("The call was made, but a broken hook withheld its result.");
pub(crate) const FAILED: Content = Content::fixed("The call failed, and that ended the run.");
pub(crate) const FAILED_UNKNOWN: Content =
    Content::fixed("The call failed, and that ended the run. Its outcome is unknown.");
pub(crate) const RESULT_WITHHELD: Content =
    Content::fixed("The call was made, but its result was withheld.");
pub(crate) const WITHHELD: Content = Content::fixed("(This answer was withheld.)");

/// One entry of a history. The system prompt is not among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// The input of a run, a message from its inbox, a request to repair an answer, or a summary.
    User(UserMessage),
    /// What the model said.
    Assistant(AssistantMessage),
    /// The result of one tool call.
    Tool(ToolResult),
}

impl Message {
    /// A message from the user.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::User(UserMessage {
            content: content.into(),
            synthetic: false,
        })
    }

    /// A message that the library writes in the user's role.
    pub(crate) fn synthetic(content: impl Into<Content>) -> Self {
        Self::User(UserMessage {
            content: content.into(),
            synthetic: true,
        })
    }

    /// Whether the library wrote this, so that a chat window may hide it: a request to repair an
    /// answer, a summary, or what stands in for a withheld answer or for a result that never came.
    pub fn is_synthetic(&self) -> bool {
        match self {
            Self::User(message) => message.synthetic,
            _ => [NOT_RUN, ABANDONED, HOOK_BROKE, WITHHELD]
                .iter()
                .any(|placeholder| self.content().text().starts_with(placeholder.text())),
        }
    }

    pub(crate) fn is_from_user(&self) -> bool {
        matches!(self, Self::User(message) if !message.synthetic)
    }

    /// A message from the model, with no tool calls. It keeps only the text.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::Assistant(AssistantMessage {
            content: content.into().text_only(),
            ..AssistantMessage::default()
        })
    }

    /// What the message says.
    pub fn content(&self) -> &Content {
        match self {
            Self::User(UserMessage { content, .. })
            | Self::Assistant(AssistantMessage { content, .. })
            | Self::Tool(ToolResult { content, .. }) => content,
        }
    }

    /// Replaces the text, and keeps the media unless `new` has its own. An assistant message that
    /// changes loses its provider's data, which may repeat or sign the old text.
    pub fn set_content(&mut self, new: impl Into<Content>) {
        self.replace_content(self.content().patched(new.into()));
    }

    /// Like [`set_content`](Self::set_content), but keeps no media of the old content.
    pub fn replace_content(&mut self, new: impl Into<Content>) {
        match self {
            Self::Assistant(message) => message.set_content(new.into()),
            Self::User(UserMessage { content, .. }) | Self::Tool(ToolResult { content, .. }) => {
                *content = new.into();
            }
        }
    }

    /// The tool calls that the message asks for.
    pub fn tool_calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant(message) => &message.calls,
            _ => &[],
        }
    }
}

pub(crate) fn media_in(messages: &[Message]) -> impl Iterator<Item = &Media> + Clone {
    let searched = if Media::may_exist() { messages } else { &[] };
    searched
        .iter()
        .flat_map(|message| message.content().media())
}

/// Why a run cannot start from some messages.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum HistoryError {
    /// The call with this id is not followed by its result.
    #[error("the tool call `{}` has no result", one_line(.0))]
    CallWithoutResult(Name),
    /// The result with this id follows no call.
    #[error("the tool result `{}` follows no call", one_line(.0))]
    ResultWithoutCall(Name),
    /// The agent runs several others, and has no one history to start or add to.
    #[error(
        "an agent that is made of several takes no history and no inbox; give them to a run of \
         one of its members"
    )]
    Composed,
}

/// Providers refuse a history in which a tool call is not followed by its result, or a result has
/// no call.
pub(crate) fn check_pairing(messages: &[Message]) -> Result<(), HistoryError> {
    let mut open = HashSet::new();
    for message in messages {
        match message {
            Message::Tool(result) if open.remove(result.call_id()) => {}
            Message::Tool(result) => {
                return Err(HistoryError::ResultWithoutCall(result.call_id.clone()));
            }
            _ if open.is_empty() => open.extend(message.tool_calls().iter().map(ToolCall::id)),
            _ => break,
        }
    }
    let unanswered = open.into_iter().min();
    unanswered.map_or(Ok(()), |id| Err(HistoryError::CallWithoutResult(id.into())))
}

/// What the user said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserMessage {
    #[serde(flatten, with = "beside")]
    content: Content,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    synthetic: bool,
}

/// Two that say the same are equal, whoever wrote them.
impl PartialEq for UserMessage {
    fn eq(&self, other: &Self) -> bool {
        self.content == other.content
    }
}

impl UserMessage {
    /// The user's words.
    pub fn content(&self) -> &Content {
        &self.content
    }
}

/// What the model said, with the tools that it asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    pub(crate) content: Content,
    #[serde(
        default,
        rename = "tool_calls",
        skip_serializing_if = "<[_]>::is_empty"
    )]
    pub(crate) calls: Arc<[ToolCall]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) provider_data: Option<Arc<ProviderData>>,
    /// The model paused. This is no answer, and goes back to it to be continued.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unfinished: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProviderData {
    pub(crate) origin: Name,
    pub(crate) data: Value,
}

impl AssistantMessage {
    pub(crate) fn set_content(&mut self, content: Content) {
        if content.text() != self.content.text() {
            self.content = content.text_only();
            self.provider_data = None;
        }
    }

    /// The model's words.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// The tool calls, in the order asked.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.calls
    }

    /// What [`Reply::provider_data`](crate::Reply::provider_data) kept, if it came from `origin`.
    pub fn provider_data(&self, origin: &str) -> Option<&Value> {
        self.provider_data
            .as_deref()
            .filter(|kept| kept.origin == origin)
            .map(|kept| &kept.data)
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub(crate) id: Name,
    pub(crate) tool: Name,
    pub(crate) arguments: Content,
}

impl ToolCall {
    /// A call whose `arguments` are JSON text as the model wrote it; blank or `null` means none.
    pub fn new(tool: impl Into<Name>, arguments: impl Into<Content>) -> Self {
        let arguments: Content = arguments.into();
        let none = matches!(arguments.text().trim(), "" | "null");
        Self {
            id: Name::default(),
            tool: tool.into(),
            arguments: if none {
                Content::fixed("{}")
            } else {
                arguments
            },
        }
    }

    /// Sets the provider's id for the call. The run replaces one that is empty or already in the
    /// history.
    #[must_use]
    pub fn with_id(self, id: impl Into<Name>) -> Self {
        Self {
            id: id.into(),
            ..self
        }
    }

    /// The id that ties the call to its result.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments as the model wrote them, which may not be valid JSON.
    pub fn arguments(&self) -> &str {
        self.arguments.text()
    }
}

/// What the model is told about one of its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub(crate) call_id: Name,
    pub(crate) tool: Name,
    #[serde(flatten, with = "beside")]
    pub(crate) content: Content,
    #[serde(default)]
    pub(crate) is_error: bool,
}

impl ToolResult {
    /// The id of the call that this answers.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The result, or what went wrong.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Whether the content tells of a failure or a refusal.
    pub fn is_error(&self) -> bool {
        self.is_error
    }
}
