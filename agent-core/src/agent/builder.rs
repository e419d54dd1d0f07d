//! Building an agent. The macros expand to these calls.

use std::fmt;
use std::sync::Arc;

use super::Agent;
use super::bounds::Bounds;
use super::skill::{Declared, DeclaredBody};
use crate::run::answer::{AnswerRules, Validators};
use crate::run::callback::Callback;
use crate::run::config::{AgentConfig, AgentKind};
use crate::run::model::{ModelSettings, RequestTemplate, followed_by};
use crate::run::prompt::Prompt;
use crate::run::skills::{Routing, Skill, SkillBody, Skills, TypedModel};
use crate::slots::listeners::Listeners;
use crate::slots::table::{shortcuts, with_slots};
use crate::vocabulary::budget::Budget;
use crate::vocabulary::check::Check;
use crate::vocabulary::compaction::Compaction;
use crate::vocabulary::comparable::{Comparable, Compare};
use crate::vocabulary::content::Content;
use crate::vocabulary::format::{InputFormat, ModelInput, ModelOutput, OutputFormat};
use crate::vocabulary::json::describes_object;
use crate::vocabulary::model::{AnyModel, Model};
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{Knowledge, ToolAliases, Tools};

/// Why an agent cannot be built.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// It has no model, and either no skill or one that a model must run.
    #[error("an agent needs a model, unless all its skills are written in Rust")]
    NoModel,
    /// It has several skills and nothing to choose between them.
    #[error("something must choose between the skills: add a router or a model")]
    NoRouter,
    /// It has a router and nothing to route to.
    #[error("there are no skills to route to")]
    NoSkills,
    /// A skill uses a tool that the agent lacks.
    #[error("skill `{skill}` uses `{tool}`, which is not one of the agent's tools")]
    #[non_exhaustive]
    UnknownTool {
        /// The skill's name.
        skill: Name,
        /// The name that it gave.
        tool: Name,
    },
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
    pub(crate) compare: Compare<In>,
    pub(crate) prompt: Prompt,
    pub(super) validators: Vec<Callback<Out, Check>>,
    pub(super) bounds: Bounds,
    budget: Budget,
    retry: RetryPolicy,
    compaction: Compaction,
    tools: Tools,
    knowledge: Tools,
    pub(super) skills: Vec<Declared<In, Out>>,
    pub(super) router: Option<Callback<In, Name>>,
    listeners: Listeners,
}

impl<In: Send + 'static, Out: Send + 'static> AgentBuilder<In, Out> {
    pub(super) fn new(name: Name) -> Self {
        Self {
            name,
            model: None,
            compare: |input| Comparable::of_common_type(input),
            prompt: Prompt::default(),
            validators: Vec::new(),
            bounds: Bounds::default(),
            budget: Budget::new(),
            retry: RetryPolicy::new(),
            compaction: Compaction::trim(),
            tools: Tools::new(),
            knowledge: Tools::new(),
            skills: Vec::new(),
            router: None,
            listeners: Listeners::new(),
        }
    }

    /// Sets the model. `In` must be `Serialize`, and `Out` `Deserialize + JsonSchema`; strings pass
    /// as plain text.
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
        Self {
            compare: input.compare,
            model: Some((AnyModel::new(model), input, output)),
            ..self
        }
    }

    /// Sets the system prompt.
    pub fn prompt(self, prompt: impl Into<Content>) -> Self {
        Self {
            prompt: Prompt::Fixed(prompt.into()),
            ..self
        }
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

    /// Adds one tool or several. If the agent has skills, each skill has only the tools that it
    /// `uses`.
    pub fn tools(self, tools: impl Into<Tools>) -> Self {
        Self {
            tools: self.tools.and(tools),
            ..self
        }
    }

    /// Adds text that the model can ask for, in every skill.
    pub fn knowledge(self, knowledge: Knowledge) -> Self {
        Self {
            knowledge: self.knowledge.and(knowledge.0),
            ..self
        }
    }

    /// Adds listeners, handlers and hooks.
    pub fn attach(self, listeners: impl Into<Listeners>) -> Self {
        Self {
            listeners: self.listeners.attach(listeners),
            ..self
        }
    }

    with_slots!(shortcuts, [] => Self);

    /// Freezes the agent.
    pub fn build(self) -> Result<Agent<In, Out>, BuildError> {
        let Self {
            name,
            model,
            compare,
            prompt,
            validators,
            bounds,
            budget,
            retry,
            compaction,
            tools,
            knowledge,
            skills,
            router,
            listeners,
        } = self;
        let validators = Arc::new(Validators(validators));
        let tools = bounds.on_tools(tools);
        let model = model.map(|(model, input, format)| {
            Arc::new(TypedModel {
                settings: ModelSettings {
                    model,
                    retry,
                    compaction,
                },
                input,
                answer: AnswerRules {
                    format: bounds.on_answers(format),
                    validators: validators.clone(),
                },
            })
        });
        let mut everything = tools.clone().and(&knowledge);
        check_tools(&everything)?;
        let by_model = |whole: Content, own: Prompt, tools: Tools| {
            let model = model.clone().ok_or(BuildError::NoModel)?;
            check_tools(&tools)?;
            let mut template =
                RequestTemplate::new(whole, model.answer.format.schema.clone(), tools);
            template.wraps_output = model.answer.format.wrapped;
            Ok(SkillBody::Model(model, Box::new(template), own))
        };

        let mut built: Vec<Skill<In, Out>> = Vec::new();
        for Declared {
            name,
            description,
            body,
        } in skills
        {
            if built.iter().any(|earlier| earlier.name == name) {
                return Err(BuildError::DuplicateName(name));
            }
            let body = match body {
                DeclaredBody::Rust(body) => SkillBody::Rust(body),
                DeclaredBody::Model(skill) => {
                    let is_known =
                        |tool: &&Name| tools.find(tool).or(knowledge.find(tool)).is_some();
                    if let Some(tool) = skill.uses.iter().find(|tool| !is_known(tool)) {
                        return Err(BuildError::UnknownTool {
                            skill: name,
                            tool: tool.clone(),
                        });
                    }
                    everything = everything.and(&skill.knowledge);
                    let own = tools.clone().filter(|spec| skill.uses.contains(&spec.name));
                    let whole = followed_by(prompt.fixed(), skill.prompt.fixed());
                    by_model(
                        whole,
                        skill.prompt,
                        own.and(&knowledge).and(skill.knowledge),
                    )?
                }
            };
            built.push(Skill {
                name,
                description,
                body,
            });
        }
        let routing = match (built.len(), router) {
            (0, Some(_)) => return Err(BuildError::NoSkills),
            (0, None) => {
                let body = by_model(prompt.fixed().into(), Prompt::default(), everything.clone())?;
                built.push(Skill {
                    name: name.clone(),
                    description: Content::default(),
                    body,
                });
                Routing::NoSkills
            }
            (_, Some(router)) => Routing::Router(router),
            (1, None) => Routing::OnlySkill,
            (_, None) => {
                Routing::by_model(model.ok_or(BuildError::NoRouter)?, prompt.fixed(), &built)
            }
        };
        let tool_aliases = ToolAliases::among(&everything.specs);
        let tool_names = Some(
            everything
                .specs
                .into_iter()
                .flat_map(|spec| [tool_aliases.of(&spec.name), &[spec.name]].concat())
                .chain(everything.nested)
                .collect(),
        );
        let config = Arc::new(AgentConfig {
            tool_aliases,
            inner: everything.agents.into(),
            ..AgentConfig::new(name, AgentKind::Single, budget).with_tools(tool_names)
        });
        let agent = Agent {
            config,
            work: Arc::new(Skills {
                prompt,
                skills: built,
                routing,
                validators,
                compare,
            }),
        };
        agent.attach(listeners);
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
        if !describes_object(spec.parameters()) {
            return Err(BuildError::ArgumentsNotAnObject(name));
        }
        if tools.specs[..place]
            .iter()
            .any(|earlier| earlier.name == name)
        {
            return Err(BuildError::DuplicateName(name));
        }
    }
    Ok(())
}

impl<In, Out> fmt::Debug for AgentBuilder<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder")
            .field("name", &self.name)
            .field("tools", &self.tools)
            .finish_non_exhaustive()
    }
}
