//! Declaring skills, and who chooses between them.

use super::builder::AgentBuilder;
use crate::run::callback::{Callback, Start};
use crate::run::prompt::Prompt;
use crate::run::rust_skill::{Recorded, RustSkill, StartSkill};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::BoxError;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{Knowledge, Tools};

/// A skill that the agent's model runs, with only the tools that it [`uses`](Self::uses).
#[derive(Clone, Debug)]
#[must_use]
pub struct ModelSkill {
    name: Name,
    description: Content,
    pub(crate) prompt: Prompt,
    pub(super) uses: Vec<Name>,
    pub(super) knowledge: Tools,
}

impl ModelSkill {
    /// The description is what a model reads when it chooses a skill.
    pub fn new(name: impl Into<Name>, description: impl Into<Content>) -> Self {
        let (name, description) = (name.into(), description.into());
        Self {
            name,
            description,
            prompt: Prompt::default(),
            uses: Vec::new(),
            knowledge: Tools::new(),
        }
    }

    /// Sets the skill's prompt, which follows the agent's.
    pub fn prompt(self, prompt: impl Into<Content>) -> Self {
        Self {
            prompt: Prompt::Fixed(prompt.into()),
            ..self
        }
    }

    /// Lets the skill call these of the agent's tools.
    pub fn uses(mut self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        self.uses.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Adds knowledge for this skill alone. It has the agent's too.
    pub fn knowledge(self, knowledge: Knowledge) -> Self {
        Self {
            knowledge: self.knowledge.and(knowledge.0),
            ..self
        }
    }
}

pub(super) struct Declared<In, Out> {
    pub(super) name: Name,
    pub(super) description: Content,
    pub(super) body: DeclaredBody<In, Out>,
}

pub(super) enum DeclaredBody<In, Out> {
    Rust(RustSkill<In, Out>),
    Model(ModelSkill),
}

impl<In: Send + 'static, Out: Send + 'static> AgentBuilder<In, Out> {
    /// Adds a skill that the model runs.
    pub fn skill(mut self, skill: ModelSkill) -> Self {
        let (name, description) = (skill.name.clone(), skill.description.clone());
        self.skills.push(Declared {
            name,
            description,
            body: DeclaredBody::Model(skill),
        });
        self
    }

    /// Adds a skill written in Rust. It needs no model and no serde, and passes no hook.
    pub fn skill_fn(
        self,
        name: &str,
        description: &str,
        run: impl Fn(In) -> Result<Out, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.skill_async(name, description, move |input| {
            std::future::ready(run(input))
        })
    }

    /// [`skill_fn`](Self::skill_fn) for an async closure.
    pub fn skill_async<Fut>(
        self,
        name: &str,
        description: &str,
        run: impl Fn(In) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Out, BoxError>> + Send,
    {
        self.rust_skill(name, description, run, |run, input| {
            Box::pin(async { run(input).await })
        })
    }

    /// Says that running the Rust skill that was just added twice does no harm. A durable run then
    /// starts it again whenever it resumes, and the agents that it runs are durable too.
    pub fn skill_repeatable(self) -> Self {
        self.with_last_skill(|skill| skill.is_repeatable = true)
    }

    /// Stores the output of the Rust skill that was just added, so that a durable run does not run
    /// it again once it has finished.
    pub fn skill_recorded(self) -> Self
    where
        Out: serde::Serialize + serde::de::DeserializeOwned,
    {
        self.with_last_skill(|skill| skill.recorded = Some(Recorded::new()))
    }

    pub(crate) fn with_last_skill(mut self, change: impl FnOnce(&mut RustSkill<In, Out>)) -> Self {
        if let Some(Declared {
            body: DeclaredBody::Rust(skill),
            ..
        }) = self.skills.last_mut()
        {
            change(skill);
        }
        self
    }

    /// Picks the skill for each input, by name. Without a router: the only skill, else the model
    /// picks.
    pub fn route<N: Into<Name>>(
        self,
        route: impl Fn(&In) -> Result<N, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.router(route, |route, input, _| {
            Box::pin(std::future::ready(route(input).map(Into::into)))
        })
    }

    /// [`route`](Self::route) for an async closure, which gets a clone of the input.
    pub fn route_async<N, Fut>(self, route: impl Fn(In) -> Fut + Send + Sync + 'static) -> Self
    where
        In: Clone,
        N: Into<Name>,
        Fut: Future<Output = Result<N, BoxError>> + Send,
    {
        self.router(route, |route, input, _| {
            let input = input.clone();
            Box::pin(async { route(input).await.map(Into::into) })
        })
    }

    pub(crate) fn rust_skill<F: Send + Sync + 'static>(
        mut self,
        name: &str,
        description: &str,
        closure: F,
        start: StartSkill<F, In, Out>,
    ) -> Self {
        let body = DeclaredBody::Rust(RustSkill::new(closure, start));
        self.skills.push(Declared {
            name: name.into(),
            description: description.into(),
            body,
        });
        self
    }

    pub(crate) fn router<F: Send + Sync + 'static>(
        mut self,
        closure: F,
        start: Start<F, In, Name>,
    ) -> Self {
        self.router = Some(Callback::new(closure, start, None));
        self
    }
}
