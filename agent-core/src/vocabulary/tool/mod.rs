//! What the loop asks of a tool.

mod aliases;
mod annotations;
mod failure;
mod function;
mod knowledge;
mod made;
mod progress;
mod set;
mod unknown;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use aliases::ToolAliases;
pub use annotations::ToolAnnotations;
pub use failure::{ToolError, ToolFailure, ToolFailureKind};
pub use function::FnTool;
pub(crate) use function::{Call, ToolBody, content_of};
pub use knowledge::Knowledge;
pub(crate) use made::{CallKey, CallOutcome, MadeCall};
pub(crate) use progress::{Progress, ProgressSink};
use serde_json::Value;
pub(crate) use set::DynTool;
pub(crate) use set::InnerAgent;
pub use set::Tools;
pub(crate) use unknown::Unsent;
pub use unknown::{OutcomeUnknown, UnknownCall};

use super::content::Content;
use super::json::{ArgumentCheck, Reader, check_bounds, find_stray_key, has_bounds};
use super::message::Message;
use super::run_info::{RunInfo, run_accessors};
use super::schema::{parses_as, schema_of};
use super::text::Name;

/// Something that a model can call. Most tools come from a `tool` clause or a [`FnTool`]; implement
/// this for one whose schema is known only at run time.
pub trait Tool: Send + Sync + 'static {
    /// The name, description and schema. It is read once, when the agent is built.
    fn spec(&self) -> ToolSpec;

    /// Runs the tool on a JSON object. The future is dropped if the run is cancelled or the tool
    /// times out.
    fn call(
        &self,
        arguments: &Value,
        cx: &ToolContext,
    ) -> impl Future<Output = Result<Content, ToolError>> + Send;
}

/// What a tool's author has said about running it a second time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Repetition {
    Harmful,
    /// A second run does no harm if it has the first one's idempotency key.
    Idempotent,
    Harmless,
}

/// How a tool is described to the model, and how the run treats it.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub(crate) name: Name,
    /// What its MCP server or its extension calls it.
    pub(crate) aliases: Vec<Name>,
    description: Content,
    parameters: Arc<Value>,
    annotations: ToolAnnotations,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_knowledge: bool,
    pub(crate) is_sequential: bool,
    pub(crate) finishes: bool,
    pub(crate) repetition: Repetition,
    /// The tool does nothing but run one agent.
    pub(crate) is_agent: bool,
    pub(crate) max_output: Option<usize>,
    /// Whether arguments parse as the Rust types behind the schema. The tool's body checks this too.
    argument_type: Option<ArgumentCheck>,
    /// Whether arguments meet all that the schema states. The tool's body does not check this.
    argument_bounds: Option<ArgumentCheck>,
    has_bounds: bool,
}

impl ToolSpec {
    pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

    /// `parameters` is the JSON schema of an object. The name must match `[A-Za-z0-9_-]{1,64}`.
    pub fn new(name: impl Into<Name>, description: impl Into<Content>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            description: description.into(),
            argument_type: None,
            argument_bounds: None,
            has_bounds: has_bounds(&parameters),
            parameters: Arc::new(parameters),
            annotations: ToolAnnotations::default(),
            timeout: Some(Self::DEFAULT_TIMEOUT),
            is_knowledge: false,
            is_sequential: false,
            finishes: false,
            repetition: Repetition::Harmful,
            is_agent: false,
            max_output: None,
        }
    }

    /// Time for one execution, or `None` for no limit. 10 minutes by default.
    #[must_use]
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self {
            timeout: timeout.into(),
            ..self
        }
    }

    /// Runs the tool alone: after the calls before it in a reply, and before those after it. Other
    /// runs of the agent may still call it at the same time.
    #[must_use]
    pub fn sequential(self) -> Self {
        Self {
            is_sequential: true,
            ..self
        }
    }

    /// Makes the tool's result the run's answer, so that the model is not asked again.
    ///
    /// The result passes the `tool_result` and `output` hooks before it is stored, and is parsed and validated as an
    /// answer is. If it cannot be used, the model gets that as the call's error, and it counts as a
    /// repair. A blocked or failed call finishes nothing.
    ///
    /// The finishing calls of one reply run one at a time, and none starts once one has given the
    /// answer. The reply's other calls all run.
    #[must_use]
    pub fn finishes(self) -> Self {
        Self {
            finishes: true,
            ..self
        }
    }

    /// Says that the tool does no harm however it is repeated, as a look-up does. It may then start
    /// again after a time-out, a panic or a crash. In a durable run, the agents that it runs can
    /// wait for a person.
    #[must_use]
    pub fn repeatable(self) -> Self {
        Self {
            repetition: Repetition::Harmless,
            ..self
        }
    }

    /// Says that the tool hands its [idempotency key](ToolContext::idempotency_key) to whatever it
    /// changes. A call may then start again under the same key, even if its outcome is unknown.
    ///
    /// A new key would be a new effect, so nothing makes such a call again under another key.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self {
            repetition: Repetition::Idempotent,
            ..self
        }
    }

    /// Cuts a result of more than this many bytes, after the `tool_result` hooks. It keeps its head
    /// and its tail, and says between them how much went.
    #[must_use]
    pub fn max_output(self, bytes: usize) -> Self {
        Self {
            max_output: Some(bytes),
            ..self
        }
    }

    /// Sets what the tool claims about its effects. Hooks see it, and the model does not.
    #[must_use]
    pub fn with_annotations(self, annotations: ToolAnnotations) -> Self {
        Self {
            annotations,
            ..self
        }
    }

    /// What the tool claims about its effects.
    pub fn annotations(&self) -> ToolAnnotations {
        self.annotations
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tool is for.
    pub fn description(&self) -> &str {
        self.description.text()
    }

    /// The JSON schema of the arguments.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// The spec of a tool whose arguments are an `Args`.
    pub fn of<Args: schemars::JsonSchema + serde::de::DeserializeOwned + 'static>(
        name: impl Into<Name>,
        description: impl Into<Content>,
    ) -> Self {
        Self::new(name, description, schema_of::<Args>())
            .typed(ArgumentCheck::new(parses_as::<Args>))
    }

    /// Checks arguments as a run does before it calls the tool: that they parse, have no key that
    /// nothing reads, and keep to the schema's ranges and lengths.
    ///
    /// # Errors
    ///
    /// The error says what is wrong and where, in words for the caller.
    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        let reason = |error: ToolError| error.fault.cause().map(ToString::to_string);
        self.check_schema(arguments, arguments)
            .and_then(|()| self.check_type(arguments))
            .map_err(|error| reason(error).unwrap_or_default())
    }

    /// For a schema that is made from Rust types, with whether arguments parse as those.
    pub(crate) fn typed(self, parses: ArgumentCheck) -> Self {
        Self {
            argument_type: Some(parses),
            ..self
        }
    }

    /// Holds arguments to `check` before the tool's body starts.
    pub(crate) fn bounded(self, check: ArgumentCheck) -> Self {
        Self {
            argument_bounds: Some(check),
            ..self
        }
    }

    /// Refuses arguments that the tool's body would refuse. It runs the user's `Deserialize`.
    pub(crate) fn check_type(&self, arguments: &Value) -> Result<(), ToolError> {
        let check = self.argument_type.as_ref();
        check
            .map_or(Ok(()), |check| check.run(arguments))
            .map_err(ToolError::bad_arguments)
    }

    /// Refuses wrong arguments that the tool's body would take: those outside the schema's bounds,
    /// and those with a key that the model `asked` with and nothing reads. It runs the user's
    /// `Deserialize`.
    pub(crate) fn check_schema(&self, arguments: &Value, asked: &Value) -> Result<(), ToolError> {
        let typed = self.argument_type.as_ref();
        if let Some(reason) = find_stray_key(arguments, asked, &self.parameters, typed) {
            return Err(ToolError::bad_arguments(reason));
        }
        if let Some(check) = &self.argument_bounds {
            check.run(arguments).map_err(ToolError::bad_arguments)?;
        }
        if self.has_bounds {
            let reader = typed.map_or(Reader::Unknown, |_| Reader::TypeOfAllKeys);
            check_bounds(arguments, &self.parameters, reader).map_err(ToolError::bad_arguments)?;
        }
        Ok(())
    }
}

/// What a tool knows of the run that called it. The model does not see it.
#[derive(Clone, Debug)]
pub struct ToolContext {
    pub(crate) run: RunInfo,
    pub(crate) call_id: Name,
    pub(crate) key: CallKey,
    pub(crate) attempt: u32,
    /// `None` if nobody wants it.
    pub(crate) progress: Option<Progress>,
    /// Where an MCP tool leaves its `structuredContent`.
    pub(crate) structured: OnceLock<Arc<Value>>,
    /// An MCP tool sets it while it waits for its server to start again.
    pub(crate) unsent: Unsent,
    /// `None` outside an agent's loop.
    pub(crate) earlier: Option<Earlier>,
}

/// The start of a history, up to a reply.
#[derive(Clone)]
pub(crate) struct Earlier {
    pub(crate) history: Arc<Vec<Message>>,
    pub(crate) reply_at: usize,
}

// A tool that logs its context must not log the conversation.
impl fmt::Debug for Earlier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} messages", self.reply_at)
    }
}

impl ToolContext {
    /// The id of the call, the same on every attempt.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// A key for a service that must not do the same thing twice. It is unique to this call, and
    /// the same in every attempt, after a crash too.
    pub fn idempotency_key(&self) -> String {
        self.key.to_string()
    }

    /// Which attempt at the call this is, from 1. A start after a crash has the number of the attempt that
    /// was cut off.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The history before the reply that made this call. Every call in it has its result, so it can
    /// go to another agent's [`Run::history`](crate::Run::history).
    pub fn messages(&self) -> &[Message] {
        self.earlier
            .as_ref()
            .map_or(&[], |earlier| &earlier.history[..earlier.reply_at])
    }

    /// Says how the work is going, as a `tool_execution_update` event. The model is not told, and
    /// the tool's time-out runs on.
    ///
    /// It makes no event once this attempt has ended, or if nobody listened for the event when the
    /// attempt began. It waits for no async listener.
    pub async fn progress(&self, text: impl AsRef<str>) {
        self.report_progress(text.as_ref());
        // A loop that awaits only this must still let its time-out and the listeners run.
        tokio::task::coop::consume_budget().await;
    }

    pub(crate) fn report_progress(&self, text: &str) {
        if let Some(progress) = &self.progress
            && let Some(sink) = progress.sink.upgrade()
        {
            sink.report(progress, self, text);
        }
    }

    run_accessors!();
}
