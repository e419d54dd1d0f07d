//! Building an agent. The macros expand to these calls.

use std::fmt;
use std::sync::Arc;

use super::Agent;
use crate::run::Work;
use crate::run::conversation::Conversation;
use crate::run::exit::Failure;
use crate::run::format::{InputFormat, ModelInput, ModelOutput, OutputFormat};
use crate::run::scope::{Profile, Scope};
use crate::run::turn::{Brief, Driver, admit_input, converse};
use crate::slots::listeners::Listeners;
use crate::slots::table::{shortcuts, with_slots};
use crate::vocabulary::budget::Budget;
use crate::vocabulary::compaction::Compaction;
use crate::vocabulary::model::{AnyModel, Instructions, Model};
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::{Content, Name};
use crate::vocabulary::tool::Tools;

/// Why an agent cannot be built.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// It has nothing to answer with.
    #[error("an agent needs a model or a skill")]
    NoModel,
    /// Two of its tools, skills or pieces of knowledge share this name.
    #[error("the name `{0}` is used twice; rename one or leave it out")]
    DuplicateName(Name),
    /// Providers would refuse this name.
    #[error("`{0}` cannot name a tool: use 1 to 64 ASCII letters, digits, `_` and `-`")]
    InvalidName(Name),
    /// The arguments of this tool are not described as a JSON object.
    #[error("the arguments of tool `{0}` must be an object: use a struct with named fields")]
    ArgumentsNotAnObject(Name),
}

/// Builds an [`Agent`] without the macro. A setting that is given twice keeps the later value.
///
/// ```
/// # use agent_core::prelude::*;
/// let agent: Agent<String, String> = Agent::builder("greeter")
///     .model(ScriptedModel::new().say("Hello!"))
///     .prompt("Be brief.")
///     .on_error(|e| eprintln!("{e}"))
///     .build()?;
/// # Ok::<(), BoxError>(())
/// ```
#[must_use]
pub struct AgentBuilder<In, Out> {
    name: Name,
    model: Option<(AnyModel, InputFormat<In>, OutputFormat<Out>)>,
    prompt: Content,
    budget: Budget,
    retry: RetryPolicy,
    compaction: Compaction,
    tools: Tools,
    listeners: Listeners,
}

impl<In: Send + 'static, Out: Send + 'static> AgentBuilder<In, Out> {
    pub(super) fn new(name: Name) -> Self {
        Self {
            name,
            model: None,
            prompt: Content::default(),
            budget: Budget::new(),
            retry: RetryPolicy::new(),
            compaction: Compaction::trim(),
            tools: Tools::new(),
            listeners: Listeners::new(),
        }
    }

    /// Sets the model. `In` must be `Serialize`, and `Out` `Deserialize + JsonSchema`; strings pass as plain text.
    pub fn model(self, model: impl Model) -> Self
    where
        In: ModelInput,
        Out: ModelOutput,
    {
        self.model_with_formats(model, InputFormat::new(), OutputFormat::new())
    }

    pub(crate) fn model_with_formats(
        self,
        model: impl Model,
        input: InputFormat<In>,
        output: OutputFormat<Out>,
    ) -> Self {
        Self { model: Some((AnyModel::new(model), input, output)), ..self }
    }

    /// Sets the system prompt.
    pub fn prompt(self, prompt: impl Into<Content>) -> Self {
        Self { prompt: prompt.into(), ..self }
    }

    /// Sets the limits of each run.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Sets how failed model calls are repeated.
    pub fn retry(self, retry: RetryPolicy) -> Self {
        Self { retry, ..self }
    }

    /// Sets how the history shrinks when it overflows the model's context.
    pub fn compaction(self, compaction: Compaction) -> Self {
        Self { compaction, ..self }
    }

    /// Adds one tool or several.
    pub fn tools(self, tools: impl Into<Tools>) -> Self {
        Self { tools: self.tools.and(tools), ..self }
    }

    /// Adds listeners, handlers and hooks.
    pub fn attach(self, listeners: impl Into<Listeners>) -> Self {
        Self { listeners: self.listeners.attach(listeners), ..self }
    }

    with_slots!(shortcuts, [] => Self);

    /// Freezes the agent.
    pub fn build(self) -> Result<Agent<In, Out>, BuildError> {
        let (model, input, output) = self.model.ok_or(BuildError::NoModel)?;
        check_tools(&self.tools)?;
        let own_tools = self.tools.specs.iter().map(|spec| spec.name.clone());
        let tool_names = own_tools.chain(self.tools.nested.iter().cloned()).collect();
        let brief = Brief { instructions: Instructions::new(self.prompt, output.schema.as_ref()), tools: self.tools };
        let work = Arc::new(Prompted {
            driver: Driver { model, retry: self.retry, compaction: self.compaction },
            brief,
            input,
            output,
        });
        let agent = Agent { profile: Arc::new(Profile { tool_names, ..Profile::new(self.name, self.budget) }), work };
        agent.attach(self.listeners);
        Ok(agent)
    }
}

fn check_tools(tools: &Tools) -> Result<(), BuildError> {
    for (place, spec) in tools.specs.iter().enumerate() {
        let name = spec.name.clone();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(allowed) {
            return Err(BuildError::InvalidName(name));
        }
        if spec.parameters()["type"] != "object" {
            return Err(BuildError::ArgumentsNotAnObject(name));
        }
        if tools.specs[..place].iter().any(|earlier| earlier.name == name) {
            return Err(BuildError::DuplicateName(name));
        }
    }
    Ok(())
}

struct Prompted<In, Out> {
    driver: Driver,
    brief: Brief,
    input: InputFormat<In>,
    output: OutputFormat<Out>,
}

impl<In: Send + 'static, Out: Send + 'static> Work<In, Out> for Prompted<In, Out> {
    fn perform<'a>(
        &'a self,
        input: In,
        scope: &'a Arc<Scope>,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, Result<Out, Failure>> {
        let text = self.input.write(&input).map_err(Failure::from);
        Box::pin(async move {
            let text = admit_input(scope, text?).await?;
            converse(scope, conversation, &self.driver, &self.brief, &self.output, text).await
        })
    }
}

impl<In, Out> fmt::Debug for AgentBuilder<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").field("name", &self.name).field("tools", &self.tools).finish_non_exhaustive()
    }
}
