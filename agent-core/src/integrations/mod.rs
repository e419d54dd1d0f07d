//! What talks to the outside, each behind a cargo feature. None of it sees the private parts of a
//! run.

#[cfg(feature = "anthropic")]
pub(crate) mod anthropic;
#[cfg(feature = "__child")]
mod child;
#[cfg(feature = "cli")]
pub(crate) mod cli;
#[cfg(feature = "extensions")]
pub(crate) mod extension;
#[cfg(any(feature = "mcp", feature = "extensions"))]
mod foreign;
#[cfg(feature = "gemini")]
pub(crate) mod gemini;
#[cfg(feature = "genai")]
pub(crate) mod genai;
#[cfg(feature = "hook-file")]
pub(crate) mod hook_file;
#[cfg(feature = "html")]
pub mod html;
#[cfg(feature = "__http")]
pub(crate) mod http;
#[cfg(feature = "journal")]
pub(crate) mod journal;
#[cfg(feature = "mcp")]
pub(crate) mod mcp;
#[cfg(feature = "openai")]
pub(crate) mod openai;
#[cfg(any(feature = "mcp", feature = "extensions"))]
mod progress;
#[cfg(feature = "__provider")]
pub(crate) mod provider;
#[cfg(any(feature = "__http", feature = "__child"))]
pub(crate) mod secrets;
#[cfg(any(feature = "mcp", feature = "extensions"))]
mod tool_names;
pub(crate) mod visible;
