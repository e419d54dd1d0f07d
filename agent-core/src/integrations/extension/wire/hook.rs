//! The `hook` method.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::Object;
use super::methods::Context;
use crate::vocabulary::media::outline;
use crate::{HookKind, Media, Name};

/// The protocol's hooks that have a counterpart here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hook {
    Input,
    BeforeAgentStart,
    Context,
    ToolCall,
    ToolResult,
    MessageEnd,
}

impl Hook {
    pub(crate) const ALL: [Self; 6] = [
        Self::Input,
        Self::BeforeAgentStart,
        Self::Context,
        Self::ToolCall,
        Self::ToolResult,
        Self::MessageEnd,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::BeforeAgentStart => "before_agent_start",
            Self::Context => "context",
            Self::ToolCall => "tool_call",
            Self::ToolResult => "tool_result",
            Self::MessageEnd => "message_end",
        }
    }

    pub(crate) fn kind(self) -> HookKind {
        match self {
            Self::Input => HookKind::Input,
            Self::BeforeAgentStart | Self::Context => HookKind::ModelRequest,
            Self::ToolCall => HookKind::ToolCall,
            Self::ToolResult => HookKind::ToolResult,
            Self::MessageEnd => HookKind::Output,
        }
    }

    /// An extension that lists no hooks is sent all of them.
    pub(crate) fn wanted(listed: &[String]) -> Vec<Self> {
        Self::ALL
            .into_iter()
            .filter(|hook| listed.is_empty() || listed.iter().any(|name| name == hook.name()))
            .collect()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound(serialize = "I: Serialize"))]
pub(crate) struct HookParams<I> {
    pub(crate) hook: String,
    pub(crate) context: Context,
    #[serde(serialize_with = "outline")]
    pub(crate) input: I,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Verdict {
    Continue,
    Block {
        reason: Option<String>,
    },
    /// The patch is the whole new input.
    Modify {
        patch: Object,
    },
}

/// The input of `input` and `message_end`, which the protocol leaves open.
#[derive(Serialize, Deserialize)]
pub(crate) struct TextInput {
    pub(crate) text: String,
    /// Types and sizes. A patch that has the key keeps only those that it lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) media: Option<Vec<Media>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PromptInput {
    pub(crate) system_prompt: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MessagesInput<L> {
    pub(crate) messages: L,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CallInput {
    pub(crate) tool: String,
    /// What an MCP server or another extension calls the tool, if the host has renamed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tool_aliases: Vec<Name>,
    pub(crate) arguments: Object,
}

#[derive(Deserialize)]
pub(crate) struct CallPatch {
    pub(crate) tool: Option<String>,
    pub(crate) arguments: Object,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ResultInput {
    pub(crate) tool: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tool_aliases: Vec<Name>,
    pub(crate) arguments: Object,
    pub(crate) content: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) media: Option<Vec<Media>>,
    pub(crate) is_error: bool,
}

#[derive(Deserialize)]
pub(crate) struct ResultPatch {
    pub(crate) content: Option<String>,
    pub(crate) media: Option<Vec<Media>>,
    pub(crate) is_error: Option<bool>,
    /// For a user interface, which this host lacks.
    pub(crate) details: Option<IgnoredAny>,
}
