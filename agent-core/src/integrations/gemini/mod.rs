//! Google's `generateContent` API.

mod reply;
mod request;

use std::fmt;

use reqwest::Url;
use serde_json::Value;

use super::provider::request::{Family, MediaRules, Outgoing};
use super::provider::wire::settings::{EnvError, Service, Settings, setters};
use super::provider::wire::{Wire, append_path, complete};
use crate::{Model, ModelError, Reply, Request};

static SERVICE: Service = Service {
    official_url: "https://generativelanguage.googleapis.com",
    is_official_host: |host| host == "generativelanguage.googleapis.com",
    // The order is that of Google's SDKs, so that the same project is billed.
    key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    url_variables: &["GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"],
};

/// A model on the Gemini API, or on a server that speaks it.
///
/// Requests go to version `v1`, unless the base URL names a version or the model's name ends in
/// `-latest`, which only `v1beta` knows.
///
/// ```
/// # use agent_core::{Gemini, json};
/// let gemini = Gemini::new("gemini-3.8-flash")
///     .api_key("…")
///     .extra_body("generationConfig", json!({"thinkingConfig": {"thinkingLevel": "low"}}));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Gemini {
    settings: Settings,
}

impl Gemini {
    /// The model of this name at Google, with no key yet. It does not read the environment.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            settings: Settings::new(&SERVICE, model.into()),
        }
    }

    /// Reads `GOOGLE_API_KEY` or else `GEMINI_API_KEY`, and `GEMINI_BASE_URL` or else
    /// `GOOGLE_GEMINI_BASE_URL`. At least one must be set.
    pub fn from_env(model: impl Into<String>) -> Result<Self, EnvError> {
        Ok(Self {
            settings: Settings::from_env(&SERVICE, model.into())?,
        })
    }

    setters!();
}

impl Wire for Gemini {
    type Reader = reply::Candidate;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn route(&self, url: &mut Url) {
        let model = &self.settings.model;
        if !url
            .path()
            .split('/')
            .any(|segment| segment.starts_with("v1"))
        {
            append_path(
                url,
                if model.ends_with("-latest") {
                    "/v1beta"
                } else {
                    "/v1"
                },
            );
        }
        let has_collection = model.starts_with("models/") || model.starts_with("tunedModels/");
        let collection = if has_collection { "" } else { "models/" };
        if self.streams() {
            append_path(url, &format!("/{collection}{model}:streamGenerateContent"));
            url.query_pairs_mut().append_pair("alt", "sse");
        } else {
            append_path(url, &format!("/{collection}{model}:generateContent"));
        }
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("x-goog-api-key", key.to_owned())))
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules::GEMINI
    }

    fn prepare(&self, outgoing: &Outgoing<'_>) -> (Value, Self::Reader) {
        (
            request::body(&self.settings, outgoing),
            reply::Candidate::default(),
        )
    }

    fn family(&self) -> Family {
        Family::Gemini
    }
}

#[diagnostic::do_not_recommend]
impl Model for Gemini {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        complete(self, request).await
    }

    fn name(&self) -> &str {
        &self.settings.model
    }

    fn provider(&self) -> &str {
        "gcp.gemini"
    }

    fn accepts(&self, media_type: &str) -> bool {
        self.media_rules().accepts(media_type)
    }
}

impl fmt::Debug for Gemini {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.debug("Gemini", f)
    }
}
