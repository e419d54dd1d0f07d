//! The choices that every provider offers.

use crate::Request;

/// Whether the model must call a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It may not call one.
    None,
    /// It must call one on every turn, so only a failure or a budget ends the run.
    Required,
    /// It must call one on the first turn of each run, and then decides.
    RequiredFirstTurn,
    /// It must call this one on the first turn of each run, and then decides.
    NamedFirstTurn(String),
}

/// How much of a provider's API a server can be trusted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// The provider itself, or a proxy for it. It enforces the output's schema even beside tools.
    /// This is the default for the provider's own host.
    Official,
    /// Another server with the same API. The schema is described in the prompt, and also enforced
    /// where that cannot switch the tools off. This is the default for any other host.
    Compatible,
    /// A server that refuses schemas. The schema is only described in the prompt.
    Basic,
}

impl ToolChoice {
    /// Not after the first turn if it is for that one, nor for a skill without the named tool.
    pub(super) fn applies_to(&self, request: Request<'_>) -> bool {
        match self {
            _ if request.tools().is_empty() => false,
            Self::RequiredFirstTurn => request.is_first_turn(),
            Self::NamedFirstTurn(name) => {
                request.is_first_turn() && request.tools().iter().any(|tool| tool.name() == name)
            }
            Self::Auto | Self::None | Self::Required => true,
        }
    }
}

impl Dialect {
    /// Whether to send the output's schema for the server to enforce. On llama.cpp, vLLM and Ollama
    /// that silently switches the tools off.
    pub(crate) fn enforces_schema(self, request: Request<'_>) -> bool {
        match self {
            Self::Official => true,
            Self::Compatible => request.tools().is_empty(),
            Self::Basic => false,
        }
    }
}
