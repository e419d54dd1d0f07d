//! Requests that users make or change.

use std::borrow::Cow;
use std::fmt;

use serde_json::Value;

use super::outside::OutsideAnyRun;
use crate::vocabulary::content::Content;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::{Instructions, ModelHost, Purpose, Request};
use crate::vocabulary::run_info::RunInfo;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::ToolSpec;

/// The parts of a [`Request`], which [`build`](Self::build) lends to a model.
///
/// [`Request::builder`] starts from nothing, to test a [`Model`](crate::Model) with no agent.
/// [`Request::to_builder`] starts from a request, so that a model around another can pass on a
/// changed one.
///
/// ```
/// use agent_core::prelude::*;
///
/// struct InFrench<M>(M);
///
/// impl<M: Model> Model for InFrench<M> {
///     async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
///         let prompt = format!("{} Answer in French.", request.prompt());
///         self.0.complete(request.to_builder().prompt(prompt).build()).await
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ModelError> {
/// let inner = ScriptedModel::new().say("Bonjour.").keep_requests();
/// let request = Request::builder().prompt("Be brief.").messages([Message::user("Hello.")]);
/// InFrench(inner.clone()).complete(request.build()).await?;
/// assert_eq!(inner.requests()[0].system, "Be brief. Answer in French.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct RequestBuilder<'a> {
    run: RunInfo,
    instructions: Instructions,
    messages: Cow<'a, [Message]>,
    tools: Cow<'a, [ToolSpec]>,
    offers_tools: bool,
    all_tools: &'a [Name],
    output_schema: Option<Cow<'a, Value>>,
    first_turn: bool,
    purpose: Purpose,
    host: &'a dyn ModelHost,
}

impl<'a> Request<'a> {
    /// Starts an empty request for a first turn, which belongs to no run. Nothing hears what the
    /// model streams, and no budget is charged. Failovers, prices and limiters work as in a run.
    pub fn builder() -> RequestBuilder<'a> {
        RequestBuilder {
            run: RunInfo {
                turn: 1,
                ..RunInfo::default()
            },
            instructions: Instructions::default(),
            messages: Cow::default(),
            tools: Cow::default(),
            offers_tools: true,
            all_tools: &[],
            output_schema: None,
            first_turn: true,
            purpose: Purpose::Turn,
            host: &OutsideAnyRun,
        }
    }

    /// Starts a changed request of the same run, which streams and is charged as this one is. The
    /// run's own history does not change, and its `model_request` hooks do not see the changes.
    pub fn to_builder(self) -> RequestBuilder<'a> {
        RequestBuilder {
            run: self.run.clone(),
            instructions: self.instructions.clone(),
            messages: self.messages.into(),
            tools: self.tools.into(),
            offers_tools: self.offers_tools,
            all_tools: self.all_tools,
            output_schema: self.output_schema.map(Cow::Borrowed),
            first_turn: self.first_turn,
            purpose: self.purpose,
            host: self.host,
        }
    }
}

impl RequestBuilder<'_> {
    /// Replaces the prompt. [`Request::system`] still adds the description of a typed output.
    pub fn prompt(mut self, prompt: impl Into<Content>) -> Self {
        self.instructions = Instructions::new(prompt.into(), self.output_schema.as_deref());
        self
    }

    /// Replaces the history.
    pub fn messages(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.messages = messages.into_iter().collect();
        self
    }

    /// Replaces the tools that the model is told of. This hides a tool and does not forbid it: use
    /// a hook for that.
    pub fn tools(mut self, tools: impl IntoIterator<Item = ToolSpec>) -> Self {
        self.tools = tools.into_iter().collect();
        self
    }

    /// Replaces the JSON schema of the answer. `None` asks for plain text.
    pub fn output_schema(mut self, schema: Option<Value>) -> Self {
        self.instructions = Instructions::new(self.instructions.prompt, schema.as_ref());
        self.output_schema = schema.map(Cow::Owned);
        self
    }

    /// Adds a value for [`Request::context`], in place of any of the same type.
    pub fn context(mut self, value: impl std::any::Any + Send + Sync) -> Self {
        self.run.context = self.run.context.with(std::sync::Arc::new(value));
        self
    }

    /// The request, which borrows these parts.
    pub fn build(&self) -> Request<'_> {
        Request {
            run: &self.run,
            instructions: &self.instructions,
            messages: &self.messages,
            tools: &self.tools,
            offers_tools: self.offers_tools,
            all_tools: self.all_tools,
            output_schema: self.output_schema.as_deref(),
            first_turn: self.first_turn,
            purpose: self.purpose,
            host: self.host,
        }
    }
}

impl fmt::Debug for RequestBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RequestBuilder")
            .field(&self.build())
            .finish()
    }
}
