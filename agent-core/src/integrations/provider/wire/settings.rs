//! The settings that every provider has.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Map, Value};

use super::connection::Connection;
use crate::integrations::http;
use crate::integrations::provider::IDLE_TIMEOUT;
use crate::{Dialect, ToolChoice};

/// Where a provider is found.
pub(crate) struct Service {
    pub(crate) official_url: &'static str,
    pub(crate) is_official_host: fn(&str) -> bool,
    /// Of each list, the first that is set counts.
    pub(crate) key_variables: &'static [&'static str],
    pub(crate) url_variables: &'static [&'static str],
}

/// The environment does not say how to reach a model.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EnvError {
    /// Neither a key nor a base URL is set.
    #[error("set {key}, or set {url} for a server that needs no key")]
    #[non_exhaustive]
    Missing {
        /// The variable for the key.
        key: &'static str,
        /// The variable for the base URL.
        url: &'static str,
    },
    /// This variable is no URL.
    #[error("{0} is not a URL that begins with http:// or https://")]
    InvalidUrl(&'static str),
}

#[derive(Clone)]
pub(crate) struct Settings {
    service: &'static Service,
    pub(crate) model: String,
    pub(crate) base_url: String,
    pub(crate) api_key: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) extra_body: Map<String, Value>,
    pub(crate) temperature: Option<f64>,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) tool_choice: Option<ToolChoice>,
    pub(crate) dialect: Option<Dialect>,
    pub(crate) streaming: bool,
    pub(crate) connect_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) max_reply_bytes: usize,
    /// Made on the first call. Clones share it, and with it their connections.
    pub(crate) connection: Arc<OnceLock<Result<Connection, String>>>,
}

impl Settings {
    pub(crate) fn new(service: &'static Service, model: String) -> Self {
        Self {
            service,
            model,
            base_url: service.official_url.to_owned(),
            api_key: None,
            headers: Vec::new(),
            extra_body: Map::new(),
            temperature: None,
            max_tokens: None,
            tool_choice: None,
            dialect: None,
            streaming: false,
            connect_timeout: http::CONNECT_TIMEOUT,
            idle_timeout: IDLE_TIMEOUT,
            max_reply_bytes: 32 << 20,
            connection: Arc::default(),
        }
    }

    pub(crate) fn from_env(service: &'static Service, model: String) -> Result<Self, EnvError> {
        let first_set = |names: &[&'static str]| {
            let mut set = names
                .iter()
                .filter_map(|name| Some((*name, std::env::var(name).ok()?)));
            set.find(|(_, value)| !value.trim().is_empty())
        };
        let mut settings = Self::new(service, model);
        settings.api_key = first_set(service.key_variables).map(|(_, key)| key);
        match first_set(service.url_variables) {
            Some((name, url)) => {
                http::parse_url(&url).map_err(|_| EnvError::InvalidUrl(name))?;
                settings.base_url = url;
            }
            None if settings.api_key.is_none() => {
                return Err(EnvError::Missing {
                    key: service.key_variables[0],
                    url: service.url_variables[0],
                });
            }
            None => {}
        }
        Ok(settings)
    }

    /// In lower case, and empty if the base URL is unusable.
    pub(crate) fn host(&self) -> String {
        let url = http::parse_url(&self.base_url).ok();
        let host = url.as_ref().and_then(|url| url.host_str());
        host.unwrap_or_default().to_owned()
    }

    pub(crate) fn has_official_host(&self) -> bool {
        (self.service.is_official_host)(&self.host())
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.dialect {
            Some(dialect) => dialect,
            None if self.has_official_host() => Dialect::Official,
            None => Dialect::Compatible,
        }
    }

    /// Leaves out the key, the headers, the extra body and all of the URL but its origin.
    pub(crate) fn debug(&self, provider: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = http::parse_url(&self.base_url).map(|url| url.origin().ascii_serialization());
        f.debug_struct(provider)
            .field("model", &self.model)
            .field("server", &server.as_deref().unwrap_or("(invalid)"))
            .field("streaming", &self.streaming)
            .finish_non_exhaustive()
    }
}

/// The setters of a provider with a `settings` field.
macro_rules! setters {
    () => {
        fn with(
            mut self,
            change: impl FnOnce(&mut $crate::integrations::provider::wire::settings::Settings),
        ) -> Self {
            change(&mut self.settings);
            self.settings.connection = std::sync::Arc::default();
            self
        }

        /// Sets the server's URL. A bad one fails the first call.
        pub fn base_url(self, url: impl Into<String>) -> Self {
            self.with(|settings| settings.base_url = url.into())
        }

        /// Sets the key. It appears in no error, event or `Debug` output.
        pub fn api_key(self, key: impl Into<String>) -> Self {
            self.with(|settings| settings.api_key = Some(key.into()))
        }

        /// Sets a header on every request, in place of ours of that name. A credential here is kept
        /// as secret as the key.
        pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.with(|settings| settings.headers.push((name.into(), value.into())))
        }

        /// Sets a field in every request's body. An object is merged into ours of that name, as is
        /// a list for `include`, and null removes ours. A field that is about tools, such as
        /// `parallel_tool_calls`, goes only beside tools.
        pub fn extra_body(
            self,
            field: impl Into<String>,
            value: impl Into<serde_json::Value>,
        ) -> Self {
            self.with(|settings| drop(settings.extra_body.insert(field.into(), value.into())))
        }

        /// Sets the sampling temperature. None is sent by default.
        pub fn temperature(self, temperature: f64) -> Self {
            self.with(|settings| settings.temperature = Some(temperature))
        }

        /// Caps the tokens of each reply. A reply that reaches the cap is an error, never a short
        /// answer.
        pub fn max_tokens(self, tokens: u32) -> Self {
            self.with(|settings| settings.max_tokens = Some(tokens))
        }

        /// Sets whether the model must call a tool. None is sent by default.
        pub fn tool_choice(self, choice: $crate::ToolChoice) -> Self {
            self.with(|settings| settings.tool_choice = Some(choice))
        }

        /// Overrides what is assumed of the server from its host.
        pub fn dialect(self, dialect: $crate::Dialect) -> Self {
            self.with(|settings| settings.dialect = Some(dialect))
        }

        /// Asks for replies as streams, whose text goes out as `message_update` events. Off by
        /// default.
        pub fn streaming(self, streaming: bool) -> Self {
            self.with(|settings| settings.streaming = streaming)
        }

        /// Time to connect. 5 s by default.
        pub fn connect_timeout(self, timeout: std::time::Duration) -> Self {
            self.with(|settings| settings.connect_timeout = timeout)
        }

        /// How long a stream, or a body that has begun, may be silent. 5 minutes by default.
        pub fn idle_timeout(self, timeout: std::time::Duration) -> Self {
            self.with(|settings| settings.idle_timeout = timeout)
        }

        /// The size of one reply on the wire. 32 MiB by default.
        pub fn max_reply_bytes(self, bytes: usize) -> Self {
            self.with(|settings| settings.max_reply_bytes = bytes)
        }
    };
}

pub(crate) use setters;
