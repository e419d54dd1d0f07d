use std::fmt;

use serde_json::Value;

use super::{AnyModel, Failover, ModelError, Reply};
use crate::vocabulary::content::Content;
use crate::vocabulary::message::Message;
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::run_info::{RunInfo, run_accessors};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::ToolSpec;
use crate::vocabulary::usage::Usage;

/// The system prompt, with and without the description of the output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Instructions {
    pub(crate) prompt: Content,
    pub(crate) system: Content,
}

impl Instructions {
    pub(crate) fn new(prompt: Content, output_schema: Option<&Value>) -> Self {
        let Some(schema) = output_schema else {
            return Self {
                system: prompt.clone(),
                prompt,
            };
        };
        let gap = if prompt.text().is_empty() { "" } else { "\n\n" };
        let system = format!(
            "{prompt}{gap}Give your final answer as JSON alone, fitting this schema:\n{schema}"
        );
        Self {
            prompt,
            system: system.into(),
        }
    }
}

name_table! {
    /// What a model is called for.
    Purpose, "a purpose" {
        /// A turn of the conversation.
        Turn = "turn",
        /// A turn that asks again for an answer that did not parse, or that a validator refused.
        Repair = "repair",
        /// The choice of a skill.
        Routing = "routing",
        /// A summary of earlier turns, for compaction.
        Summary = "summary",
    }
}

impl Purpose {
    /// Whether the reply is meant for the user, and not for the run itself.
    pub(crate) fn is_for_user(self) -> bool {
        matches!(self, Self::Turn | Self::Repair)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Streamed {
    Text,
    Reasoning,
}

/// What the run does for a model while it answers.
#[cfg_attr(
    not(feature = "__wire"),
    allow(dead_code, reason = "only the providers charge before a call ends")
)]
pub(crate) trait ModelHost: Sync {
    /// Gives what the model must wait for before it streams any more, if anything.
    fn stream(&self, kind: Streamed, delta: &str) -> Option<BoxFuture<'_, ()>>;

    /// Charges for one of several requests that a reply takes, and gives the usage with its cost.
    /// The reply or the error that follows must include it.
    fn charge_part(&self, usage: Usage, purpose: Purpose) -> Usage;

    /// Charges for a request that no reply or error will tell of, and gives the usage with its cost.
    fn charge(&self, usage: Usage, purpose: Purpose) -> Usage;

    /// Fails if the run allows the call no further request.
    fn check_budgets(&self) -> Result<(), ModelError>;

    fn fail_over<'a>(
        &'a self,
        failover: &'a Failover,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>>;

    /// For a priced or limited model that is inside one of the user's.
    fn call_on_terms<'a>(
        &'a self,
        model: &'a AnyModel,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>>;
}

/// What a [`Model`](crate::Model) is asked. It borrows the history, so it is free to copy.
///
/// [`builder`](Self::builder) makes one, and [`to_builder`](Self::to_builder) changes one.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(crate) run: &'a RunInfo,
    pub(crate) instructions: &'a Instructions,
    pub(crate) messages: &'a [Message],
    pub(crate) tools: &'a [ToolSpec],
    pub(crate) offers_tools: bool,
    /// Before the hooks narrowed them.
    #[cfg_attr(
        not(feature = "journal"),
        allow(dead_code, reason = "only a replay reads it")
    )]
    pub(crate) all_tools: &'a [Name],
    pub(crate) output_schema: Option<&'a Value>,
    pub(crate) first_turn: bool,
    pub(crate) purpose: Purpose,
    pub(crate) host: &'a dyn ModelHost,
}

impl<'a> Request<'a> {
    /// The system prompt to send: the agent's prompt, followed by a description of the output if it
    /// is typed.
    pub fn system(&self) -> &'a str {
        self.instructions.system.text()
    }

    /// The agent's prompt alone, for a provider that takes [`output_schema`](Self::output_schema)
    /// itself.
    pub fn prompt(&self) -> &'a str {
        self.instructions.prompt.text()
    }

    /// The history, oldest first.
    pub fn messages(&self) -> &'a [Message] {
        self.messages
    }

    /// The tools that the model may call. There are none while an answer that did not parse is
    /// being repaired.
    pub fn tools(&self) -> &'a [ToolSpec] {
        if self.offers_tools { self.tools } else { &[] }
    }

    /// The tools even when none may be called, for a provider that wants them declared whenever the
    /// history has calls.
    pub fn declared_tools(&self) -> &'a [ToolSpec] {
        self.tools
    }

    /// The JSON schema of the answer, or `None` for plain text. Any type but an object is asked for
    /// as `{"value": …}`.
    pub fn output_schema(&self) -> Option<&'a Value> {
        self.output_schema
    }

    /// Whether this is the first turn of its run, in a session too.
    pub fn is_first_turn(&self) -> bool {
        self.first_turn
    }

    /// Passes a piece of the reply to subscribers as a `message_update` event, and for a typed
    /// answer as `output_update`. The [`Reply`](crate::Reply) must still hold the whole text.
    ///
    /// An empty piece makes no event, and tells a [`Failover`] that the model is not silent.
    pub async fn stream_text(&self, delta: &str) {
        if let Some(delivery) = self.host.stream(Streamed::Text, delta) {
            delivery.await;
        }
    }

    /// Passes a piece of the model's reasoning to subscribers as a `reasoning_update` event.
    pub async fn stream_reasoning(&self, delta: &str) {
        if let Some(delivery) = self.host.stream(Streamed::Reasoning, delta) {
            delivery.await;
        }
    }

    run_accessors!();
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("system", &self.system())
            .field("messages", &self.messages)
            .field("tools", &self.tools())
            .finish_non_exhaustive()
    }
}
