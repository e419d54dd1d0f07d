//! OpenAI's two APIs: Chat Completions and Responses.

mod chat;
#[cfg(test)]
mod hosts;
mod responses;
mod shared;

use std::fmt;

use self::chat::Chat;
use self::responses::Responses;
use self::shared::SERVICE;
use super::provider::wire::settings::{EnvError, Settings, setters};
use super::provider::wire::{Wire, complete};
use crate::{Model, ModelError, Reply, Request};

/// A model on any Chat Completions server: OpenAI, Azure, llama.cpp, Ollama, vLLM, OpenRouter and
/// others. With [`responses`](Self::responses), on any Responses server.
///
/// ```
/// # use agent_core::prelude::*;
/// let local = OpenAi::new("smollm2").base_url("http://127.0.0.1:8080/v1").temperature(0.0);
/// let hosted = OpenAi::new("gpt-6-luna").responses().api_key("…");
/// ```
#[derive(Clone)]
#[must_use]
pub struct OpenAi {
    settings: Settings,
    api: Api,
}

#[derive(Clone, Copy)]
enum Api {
    Chat,
    Responses,
}

impl OpenAi {
    /// The model of this name at OpenAI, with no key yet. It does not read the environment.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            settings: Settings::new(&SERVICE, model.into()),
            api: Api::Chat,
        }
    }

    /// Reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`. At least one must be set: a local server needs
    /// no key.
    pub fn from_env(model: impl Into<String>) -> Result<Self, EnvError> {
        Ok(Self {
            settings: Settings::from_env(&SERVICE, model.into())?,
            api: Api::Chat,
        })
    }

    /// Uses the Responses API, which OpenAI's newer models need for tools while they reason.
    ///
    /// The server is asked to store nothing. Reasoning comes back encrypted, and stays in the
    /// history.
    pub fn responses(mut self) -> Self {
        self.api = Api::Responses;
        self.with(|_| {})
    }

    setters!();
}

#[diagnostic::do_not_recommend]
impl Model for OpenAi {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        match self.api {
            Api::Chat => complete(&Chat(&self.settings), request).await,
            Api::Responses => complete(&Responses(&self.settings), request).await,
        }
    }

    fn name(&self) -> &str {
        &self.settings.model
    }

    fn provider(&self) -> &str {
        "openai"
    }

    fn accepts(&self, media_type: &str) -> bool {
        let rules = match self.api {
            Api::Chat => Chat(&self.settings).media_rules(),
            Api::Responses => Responses(&self.settings).media_rules(),
        };
        rules.accepts(media_type)
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.debug("OpenAi", f)
    }
}
