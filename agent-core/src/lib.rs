//! Typed LLM agents whose failures cannot go unseen.

mod agent;
mod integrations;
#[allow(missing_docs, reason = "only the macros themselves are for users")]
mod macros;
mod models;
pub mod prelude;
mod run;
mod slots;
mod vocabulary;

pub use agent::Agent;
pub use agent::builder::{AgentBuilder, BuildError};
pub use agent::compose::branch;
pub use agent::fan_out::fan_out;
pub use agent::session::{ResumeError, Session};
pub use agent::skill::ModelSkill;
pub use agent::test_host::{HookOutcome, TestHost};
#[cfg(feature = "anthropic")]
pub use integrations::anthropic::Anthropic;
#[cfg(feature = "extensions")]
pub use integrations::extension::{Extension, ExtensionBuilder, ExtensionError, ExtensionServer};
#[cfg(feature = "hook-file")]
pub use integrations::hook_file::{HookFile, HookFileError};
#[cfg(feature = "journal")]
pub use integrations::journal::{Journal, replay::Replay, replay::ReplayError};
#[cfg(feature = "mcp")]
pub use integrations::mcp::{McpError, McpServer};
#[cfg(feature = "openai")]
pub use integrations::openai::OpenAi;
#[cfg(feature = "__provider")]
pub use integrations::provider::settings::{Dialect, EnvError, ToolChoice};
pub use models::scripted::{KeptRequest, ScriptedModel};
pub use run::exit::Report;
pub use run::format::{ModelInput, ModelOutput};
pub use run::future::Run;
pub use serde_json::{Value, json};
pub use slots::bus::Events;
pub use slots::decision::{Decision, RequestPatch};
pub use slots::handler::Handler;
pub use slots::hook_inputs::{PendingCall, PendingInput, PendingOutput, PendingRequest, PendingResult};
pub use slots::listeners::Listeners;
pub use slots::notices::{KnowledgeUse, SkillChoice, ToolUse};
pub use slots::recovery::Recovery;
pub use slots::registry::{AttachGuard, Attached};
pub use tokio_util::sync::CancellationToken;
pub use vocabulary::budget::{Budget, Limit};
pub use vocabulary::compaction::{Compaction, Overflow};
pub use vocabulary::error::{
    AgentError, BoxError, Cause, ErrorKind, ErrorRecord, Fault, Stage, Suppressed, SuppressedRecord,
};
pub use vocabulary::event::{Event, EventKind, ModelErrorRecord, Outcome, Payload, RecoveryAction};
pub use vocabulary::hook_kind::HookKind;
pub use vocabulary::message::{AssistantMessage, Message, ToolCall, ToolResult, Usage, UserMessage};
pub use vocabulary::model::{AnyModel, Failover, Model, ModelError, ModelErrorKind, Reply, Request};
pub use vocabulary::name_table::UnknownName;
pub use vocabulary::retry::RetryPolicy;
pub use vocabulary::text::{Content, Name};
pub use vocabulary::tool::{
    FnTool, Knowledge, Tool, ToolContext, ToolError, ToolFailure, ToolFailureKind, ToolSpec, Tools,
};

/// For the macros' expansions only. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use std::boxed::Box;

    pub use agent_macros::{agent, listeners, tools};

    pub use crate::__verbatim as verbatim;
    #[cfg(feature = "cli")]
    pub use crate::integrations::cli::agentctl;
    pub use crate::macros::clauses;
    pub use crate::macros::closures::*;
    pub use crate::macros::probe::*;
    pub use crate::macros::skill::*;
    pub use crate::macros::tool::*;
}
