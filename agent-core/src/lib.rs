//! Typed LLM agents whose failures cannot go unseen.
//!
//! Every error is shown once to each `on_error` listener and then returned as it was. If a listener
//! itself fails, that is kept beside the error.
//!
//! ```
//! use agent_core::prelude::*;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let greeter = agent! {
//!     "greeter": &str -> String;
//!     model ScriptedModel::new().fail(ModelError::new(ModelErrorKind::Quota, "no credit"));
//!     on_error |e| eprintln!("{}: {e}", e.stage());
//! };
//! greeter.on_error(|_| Err("the pager is down".into()));
//!
//! let error = greeter.run("Hello!").await.unwrap_err();
//! assert_eq!(error.stage(), Stage::LlmCallFailed);
//! assert_eq!(error.suppressed()[0].fault().to_string(), "failed: the pager is down");
//! # }
//! ```
//!
//! **New here? Start with the [tutorial](guide::tutorial).** The [guide] is the whole manual.
//!
//! | To | Start at |
//! |---|---|
//! | declare an agent | [`agent!`], or [`Agent::builder`] without macros |
//! | run it | [`Run`], [`Session`], [`Budget`] |
//! | steer it, check it, pay for it | [`Inbox`], [`Check`], [`Price`], [`Limiter`] |
//! | see what went wrong | [`AgentError`], [`Stage`], [`Suppressed`] |
//! | watch, block, patch or recover | [`listeners!`], [`Events`], [`Decision`], [`Recovery`] |
//! | put agents together | [`Agent::then`], [`branch`], [`fan_out`], [`Agent::as_tool`] |
//! | wait for a person, outlive a crash | [`Decision::ask`], `Durable` (feature `sqlite`) |
//! | bring a model or a tool | [`Model`], [`Tool`], [`tools!`] |
//! | test | [`ScriptedModel`], [`TestHost`], `Drill` (feature `drill`) |
//!
//! An item that needs a cargo feature says so first. Only `openai` is on by default.

mod agent;
#[cfg(feature = "durable")]
mod durable;
// Its code is compiled by the crate `examples` and by `scripts/manual-check`.
#[cfg(all(doc, not(doctest)))]
pub mod guide;
mod integrations;
#[allow(missing_docs, reason = "only the macros themselves are for users")]
mod macros;
mod models;
#[cfg(any(feature = "durable", feature = "hook-file"))]
#[cfg_attr(
    not(all(feature = "durable", feature = "hook-file")),
    allow(dead_code, unused_imports, reason = "each feature uses a part of it")
)]
mod paging;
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
#[cfg(feature = "postgres")]
pub use durable::postgres;
#[cfg(feature = "html")]
pub use integrations::html;
pub use integrations::visible::visible;
pub use models::scripted::{KeptRequest, ScriptedModel};
pub use run::callback::RunContext;
pub use run::exit::Report;
pub use run::future::Run;
pub use run::history::Inbox;
pub use run::model::RequestBuilder;
pub use run::sandbox::Sandbox;
pub use serde_json::{Value, json};
pub use slots::bus::Events;
pub use slots::decision::{Decision, RequestPatch};
pub use slots::handler::Handler;
pub use slots::hook_inputs::{
    PendingCall, PendingInput, PendingOutput, PendingRequest, PendingResult,
};
pub use slots::listeners::Listeners;
pub use slots::notices::{KnowledgeUse, SkillChoice, ToolUse};
pub use slots::recovery::Recovery;
pub use slots::registry::{AttachGuard, Attached};
pub use tokio_util::sync::CancellationToken;
pub use vocabulary::budget::{Budget, Limit};
pub use vocabulary::check::Check;
pub use vocabulary::compaction::{Compaction, Overflow};
pub use vocabulary::content::Content;
pub use vocabulary::cost::{Cost, Price};
pub use vocabulary::error::{
    AgentError, BoxError, Cause, ErrorKind, ErrorRecord, Fault, Stage, Suppressed, SuppressedRecord,
};
pub use vocabulary::event::{
    Event, EventKind, ModelErrorRecord, Outcome, Payload, RecoveryAction, ToolResults,
};
pub use vocabulary::format::{ModelInput, ModelOutput};
pub use vocabulary::hook_kind::HookKind;
pub use vocabulary::media::Media;
pub use vocabulary::message::{
    AssistantMessage, HistoryError, Message, ToolCall, ToolResult, UserMessage,
};
pub use vocabulary::model::{
    AnyModel, Failover, Limiter, Model, ModelError, ModelErrorKind, Purpose, Reply, Request,
};
pub use vocabulary::name_table::UnknownName;
pub use vocabulary::retry::RetryPolicy;
pub use vocabulary::text::Name;
pub use vocabulary::tool::{
    FnTool, Knowledge, OutcomeUnknown, Tool, ToolAnnotations, ToolContext, ToolError, ToolFailure,
    ToolFailureKind, ToolSpec, Tools, UnknownCall,
};
pub use vocabulary::usage::Usage;

/// Names the feature in each item's docs, which rustdoc does by itself only on nightly.
macro_rules! with_feature {
    ($($feature:literal $(| $other:literal)* => $($module:ident::)+ {$($item:tt)*};)*) => {$(
        #[cfg(any(feature = $feature $(, feature = $other)*))]
        #[doc = concat!("**Feature `", $feature, $("` or `", $other,)* "`.**")]
        pub use $($module::)+ {$($item)*};
    )*};
}

with_feature! {
    "anthropic" => integrations::anthropic::{Anthropic};
    "drill" => durable::{Drill, DrillAnswer, DrillReport, DrillTrial};
    "durable" => durable::{
        Cursor, Durable, Erasure, FailureGroup, Filter, Intervention, InterventionKind, Listing, OnRetry,
        Page, PlannedCall, Progress, RetryPlan, RunState, RunSummary, Settlement, SettlementKind, Setup,
        Status, Store, StoreError, StoreErrorKind, Submission, UnsentPage, UnsettledCall, Update,
        UpdateKind, Updates, Worker
    };
    "durable" => vocabulary::approval::{AnswerKind, Approval};
    "extensions" => integrations::extension::{
        Extension,
        ExtensionBuilder,
        ExtensionError,
        ExtensionServer
    };
    "gemini" => integrations::gemini::{Gemini};
    "genai" => integrations::genai::{Genai};
    "hook-file" => integrations::hook_file::{HookFile, HookFileError};
    "journal" => integrations::journal::{Journal, replay::Replay, replay::ReplayError};
    "mcp" => integrations::mcp::{McpError, McpServer};
    "openai" => integrations::openai::{OpenAi};
    "openai" | "anthropic" | "gemini" => integrations::provider::wire::settings::{EnvError};
    "openai" | "anthropic" | "gemini" | "genai" => integrations::provider::options::{
        Dialect,
        ToolChoice
    };
}

/// For the macros' expansions and this project's other crates only. It can change in any release.
#[doc(hidden)]
pub mod __private {
    pub use std::boxed::Box;

    pub use agent_macros::{agent, listeners, tools};
    pub use schemars;

    // Older compilers refuse `use $crate as …`.
    pub use crate as root;
    pub use crate::__verbatim as verbatim;
    #[cfg(feature = "durable")]
    pub use crate::durable::store::faults::{Fate, with_faults};
    #[cfg(feature = "durable")]
    pub use crate::durable::store::processes::{NextWrite, Process, Processes};
    #[cfg(feature = "cli")]
    pub use crate::integrations::cli::{StoreCommand, agentctl, exit_code};
    pub use crate::macros::closures::*;
    pub use crate::macros::probe::*;
    pub use crate::macros::shaping::*;
    pub use crate::macros::skill::*;
    pub use crate::macros::tool::*;
    pub use crate::macros::{attributes, clauses};

    /// For `agent-temporal`.
    #[cfg(feature = "durable")]
    pub mod store {
        pub use crate::durable::left_unsettled;
        pub use crate::durable::store::backend::*;
        pub use crate::durable::store::filter::{Place, Placed, Query};
        pub use crate::durable::store::head::*;
        pub use crate::durable::store::note::Entry;
        pub use crate::durable::store::own_runtime;
        pub use crate::durable::store::page::*;
        pub use crate::durable::store::request::*;
        pub use crate::durable::store::unsettled::{CallRow, Settling};
        pub use crate::durable::store::whole::WholeRun;
        pub use crate::vocabulary::approval::{Millis, millis};
        pub use crate::vocabulary::error::StoredError;
        pub use crate::vocabulary::ids::new_id;
    }
}
