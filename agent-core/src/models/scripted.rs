//! A model that follows a script.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::vocabulary::content::Content;
use crate::vocabulary::message::Message;
use crate::vocabulary::model::{Model, ModelError, ModelErrorKind, Reply, Request};
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::ToolSpec;

type Respond = dyn Fn(Request<'_>) -> Result<Reply, ModelError> + Send + Sync;

#[derive(Clone)]
enum Step {
    Fixed(Result<Reply, ModelError>),
    Computed(Arc<Respond>),
    Stall,
}

/// A model for tests and offline demos. Each request takes the next step of the script, and fails
/// once there are none left. Clones share their place in the script and the requests that were
/// kept.
///
/// ```
/// # use agent_core::prelude::*;
/// let model = ScriptedModel::new().call("add", json!({"a": 1, "b": 2})).say("3");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ScriptedModel {
    steps: Vec<Step>,
    name: Option<Name>,
    repeat: bool,
    by_turn: bool,
    latency: Duration,
    calls: Arc<AtomicUsize>,
    kept: Option<Arc<Mutex<Vec<KeptRequest>>>>,
}

/// A request that a [`ScriptedModel`] got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeptRequest {
    /// The system prompt, with the description of a typed output.
    pub system: String,
    /// The history.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// The schema of a typed output.
    pub output_schema: Option<Value>,
}

impl ScriptedModel {
    /// An empty script.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Adds a step that answers with `text`.
    pub fn say(self, text: impl Into<Content>) -> Self {
        self.reply(Reply::text(text))
    }

    /// Adds a step that answers with `value` as JSON.
    pub fn say_json(self, value: impl Serialize) -> Self {
        match serde_json::to_string(&value) {
            Ok(json) => self.say(json),
            Err(error) => self.fail(ModelError::new(
                ModelErrorKind::MalformedReply,
                error.to_string(),
            )),
        }
    }

    /// Adds a step that calls one tool.
    pub fn call(self, tool: &str, arguments: Value) -> Self {
        self.reply(Reply::call(tool, arguments))
    }

    /// Adds a step that gives any reply: parallel calls, broken arguments, usage.
    pub fn reply(self, reply: Reply) -> Self {
        self.then(Step::Fixed(Ok(reply)))
    }

    /// Adds a step that replies from a closure.
    pub fn reply_with(
        self,
        respond: impl Fn(Request<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static,
    ) -> Self {
        self.then(Step::Computed(Arc::new(respond)))
    }

    /// Adds a step that fails. A retry takes the next step.
    pub fn fail(self, error: ModelError) -> Self {
        self.then(Step::Fixed(Err(error)))
    }

    /// Adds a step that never replies.
    pub fn stall(self) -> Self {
        self.then(Step::Stall)
    }

    /// Starts the script over when it runs out.
    pub fn repeat(self) -> Self {
        Self {
            repeat: true,
            ..self
        }
    }

    /// Gives each request the step of its turn, in place of the next one. Then runs do not share a
    /// place in the script, and a durable run goes on from its own after a restart. A retry gets
    /// the same step again.
    pub fn by_turn(self) -> Self {
        Self {
            by_turn: true,
            ..self
        }
    }

    /// Waits this long before every step.
    pub fn latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    /// Sets the model's name in events. It is `scripted` by default.
    pub fn named(self, name: impl Into<Name>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Keeps a copy of each request for [`requests`](Self::requests).
    pub fn keep_requests(self) -> Self {
        Self {
            kept: Some(Arc::default()),
            ..self
        }
    }

    /// The requests so far.
    ///
    /// # Panics
    ///
    /// Without [`keep_requests`](Self::keep_requests), since a test of an empty list could pass by
    /// mistake.
    #[track_caller]
    pub fn requests(&self) -> Vec<KeptRequest> {
        unpoisoned(
            self.kept
                .as_ref()
                .expect("call `keep_requests()` on the script first")
                .lock(),
        )
        .clone()
    }

    /// How many requests it has had.
    pub fn request_count(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }
}

impl ScriptedModel {
    /// A drill asks for some replies twice and restarts the agent, so a place in the script would be
    /// the wrong one. For a script of one step there is only one right answer.
    fn goes_by_turn(&self) -> Result<bool, ModelError> {
        #[cfg(feature = "drill")]
        if !self.by_turn && crate::run::probe::current().is_some() {
            let why = "a drill restarts the agent, and this script would lose its place; \
                add `.by_turn()` to the `ScriptedModel`";
            return match self.steps.len() {
                0 | 1 => Ok(true),
                _ => Err(ModelError::new(ModelErrorKind::BadRequest, why)),
            };
        }
        Ok(self.by_turn)
    }
}

impl Model for ScriptedModel {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let earlier = self.calls.fetch_add(1, Ordering::Relaxed);
        let count = if self.goes_by_turn()? {
            request.turn().saturating_sub(1) as usize
        } else {
            earlier
        };
        if let Some(kept) = &self.kept {
            unpoisoned(kept.lock()).push(KeptRequest {
                system: request.system().to_owned(),
                messages: request.messages().to_vec(),
                tools: request.tools().to_vec(),
                output_schema: request.output_schema().cloned(),
            });
        }
        if !self.latency.is_zero() {
            Box::pin(tokio::time::sleep(self.latency)).await;
        }
        match self.steps.get(if self.repeat {
            count % self.steps.len().max(1)
        } else {
            count
        }) {
            Some(Step::Fixed(result)) => result.clone(),
            Some(Step::Computed(respond)) => respond(request),
            Some(Step::Stall) => std::future::pending().await,
            None => Err(ModelError::new(
                ModelErrorKind::BadRequest,
                format!(
                    "the script has no step {}; add one, or call `repeat()`",
                    count + 1
                ),
            )),
        }
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("scripted")
    }

    fn provider(&self) -> &str {
        "scripted"
    }

    fn accepts(&self, _: &str) -> bool {
        true
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (steps, requests) = (self.steps.len(), self.request_count());
        f.debug_struct("ScriptedModel")
            .field("steps", &steps)
            .field("requests", &requests)
            .finish_non_exhaustive()
    }
}
