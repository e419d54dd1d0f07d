//! The library's behaviour, through its public API. Tests named `p1_…` to `p17_…` hold the
//! promises.

mod arguments;
mod budgets;
mod bus;
mod compaction;
mod composition;
mod delivery;
#[cfg(feature = "drill")]
mod drill;
#[cfg(feature = "sqlite")]
mod durable;
#[cfg(all(any(feature = "mcp", feature = "extensions"), unix))]
mod environment;
mod errors;
#[cfg(all(feature = "extensions", unix))]
mod extensions;
mod failover;
mod growth;
#[cfg(all(feature = "hook-file", unix))]
mod hook_files;
mod hooks;
#[cfg(feature = "journal")]
mod journal;
mod leaks;
mod listeners;
#[cfg(all(feature = "mcp", unix))]
mod mcp;
mod media;
mod memory;
mod one_effect;
mod output;
mod panics;
mod partial;
mod prelude;
mod progress;
#[cfg(all(feature = "openai", feature = "anthropic", feature = "gemini"))]
mod providers;
mod ranges;
mod recovery;
mod redaction;
mod requests;
#[cfg(all(feature = "hook-file", feature = "openai", feature = "mcp"))]
mod secrets;
mod sessions;
mod shaping;
mod simulation;
mod skills;
mod spans;
mod steps;
mod stopping;
mod support;
#[cfg(feature = "cli")]
mod terminal;
mod tools;
mod within;
