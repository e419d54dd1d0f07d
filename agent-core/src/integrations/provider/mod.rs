//! Everything that model providers share. A provider adds only its wire types.

#![cfg_attr(
    not(all(
        feature = "openai",
        feature = "anthropic",
        feature = "gemini",
        feature = "genai"
    )),
    allow(
        dead_code,
        unused_imports,
        reason = "each provider uses a part of this"
    )
)]

pub(crate) mod classify;
pub(crate) mod options;
mod rate_limit;
pub(crate) mod reply;
pub(crate) mod request;
pub(crate) mod schema;
#[cfg(feature = "__wire")]
pub(crate) mod wire;

/// How long a stream may be silent, by default.
pub(crate) const IDLE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(300);
