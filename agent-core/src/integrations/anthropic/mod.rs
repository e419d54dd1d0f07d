//! The Messages API.

mod reply;
mod request;

use std::fmt;

use reqwest::Url;
use serde_json::Value;

use super::provider::request::{MediaRules, Outgoing};
use super::provider::wire::settings::{EnvError, Service, Settings, setters};
use super::provider::wire::{Wire, append_path, complete};
use crate::{Dialect, Model, ModelError, Reply, Request};

static SERVICE: Service = Service {
    official_url: "https://api.anthropic.com",
    is_official_host: |host| host == "api.anthropic.com",
    key_variables: &["ANTHROPIC_API_KEY"],
    url_variables: &["ANTHROPIC_BASE_URL"],
};

const DEFAULT_MAX_TOKENS: u32 = 16_384;
/// What the answer gets when thinking has a budget of its own.
const BESIDE_THINKING: u32 = 8192;
/// Anthropic reckons that more takes over ten minutes, for which a silent connection may not last.
const MAX_UNSTREAMED_TOKENS: u32 = 21_333;

/// A model on Anthropic's Messages API, or on a server that speaks it.
///
/// The API needs an output cap, so without [`max_tokens`](Self::max_tokens) it is 16,384, or with
/// a [`thinking`](Self::thinking) budget, that plus 8,192.
///
/// ```
/// # use agent_core::prelude::*;
/// let claude = Anthropic::new("claude-sonnet-5-5")
///     .api_key("…")
///     .prompt_caching(true)
///     .streaming(true);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Anthropic {
    settings: Settings,
    thinking: Option<Thinking>,
    prompt_caching: bool,
}

#[derive(Clone, Copy)]
enum Thinking {
    Budget(u32),
    Adaptive,
}

impl Anthropic {
    /// The model of this name at Anthropic, with no key yet. It does not read the environment.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            settings: Settings::new(&SERVICE, model.into()),
            thinking: None,
            prompt_caching: false,
        }
    }

    /// Reads `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`. At least one must be set.
    pub fn from_env(model: impl Into<String>) -> Result<Self, EnvError> {
        Ok(Self {
            settings: Settings::from_env(&SERVICE, model.into())?,
            thinking: None,
            prompt_caching: false,
        })
    }

    /// Lets an older model think for up to this many tokens, 1,024 at least. Claude 5 models think
    /// unasked, and refuse this.
    pub fn thinking(self, budget_tokens: u32) -> Self {
        Self {
            thinking: Some(Thinking::Budget(budget_tokens)),
            ..self
        }
    }

    /// Lets the model decide how much to think, as newer models require.
    pub fn adaptive_thinking(self) -> Self {
        Self {
            thinking: Some(Thinking::Adaptive),
            ..self
        }
    }

    /// Marks the tools, the prompt and the history for caching. Off by default, since writing the
    /// cache costs extra.
    pub fn prompt_caching(self, prompt_caching: bool) -> Self {
        Self {
            prompt_caching,
            ..self
        }
    }

    setters!();

    fn output_cap(&self) -> u32 {
        self.settings.max_tokens.unwrap_or(match self.thinking {
            Some(Thinking::Budget(tokens)) => tokens.saturating_add(BESIDE_THINKING),
            _ => DEFAULT_MAX_TOKENS,
        })
    }

    /// The newer version has no sampling parameters, and other servers may not know it.
    fn version(&self) -> &'static str {
        let is_set = |field: &&str| {
            self.settings
                .extra_body
                .get(*field)
                .is_some_and(|set| !set.is_null())
        };
        let samples = self.settings.temperature.is_some()
            || ["temperature", "top_p", "top_k"].iter().any(is_set);
        if self.settings.has_official_host() && !samples {
            "2026-10-21"
        } else {
            "2023-06-01"
        }
    }
}

impl Wire for Anthropic {
    type Reader = reply::Blocks;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn route(&self, url: &mut Url) {
        append_path(url, "/v1/messages");
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let mut headers = vec![("anthropic-version", self.version().to_owned())];
        headers.extend(key.map(|key| ("x-api-key", key.to_owned())));
        headers
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules::ANTHROPIC
    }

    fn prepare(&self, outgoing: &Outgoing<'_>) -> (Value, Self::Reader) {
        let (body, context) = request::body(self, outgoing);
        (body, reply::Blocks::after(context))
    }

    fn streams(&self) -> bool {
        self.settings.streaming
            || (self.output_cap() > MAX_UNSTREAMED_TOKENS
                && self.settings.dialect() == Dialect::Official)
    }
}

#[diagnostic::do_not_recommend]
impl Model for Anthropic {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        complete(self, request).await
    }

    fn name(&self) -> &str {
        &self.settings.model
    }

    fn provider(&self) -> &str {
        "anthropic"
    }

    fn accepts(&self, media_type: &str) -> bool {
        self.media_rules().accepts(media_type)
    }
}

impl fmt::Debug for Anthropic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.debug("Anthropic", f)
    }
}

/// These depend on Anthropic's own host, whose name cannot be given to a loopback server.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newer_version_is_only_for_anthropics_host_with_no_sampling_parameter() {
        let claude = || Anthropic::new("m");
        assert_eq!(claude().version(), "2026-10-21");
        for older in [
            claude().temperature(0.0),
            claude().extra_body("top_k", 5),
            claude().base_url("http://127.0.0.1"),
        ] {
            assert_eq!(older.version(), "2023-06-01");
        }
    }

    #[test]
    fn a_reply_that_may_take_over_ten_minutes_is_streamed() {
        let claude = || Anthropic::new("m");
        assert_eq!((claude().output_cap(), claude().streams()), (16_384, false));
        assert!(claude().max_tokens(21_334).streams() && claude().thinking(20_000).streams());
    }
}
