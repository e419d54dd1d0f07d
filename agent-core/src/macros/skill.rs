//! What `skill`, `route` and `knowledge` clauses expand to.

use std::ops::Deref;

use super::closures::{Outcome, Shareable, accept_only_itself, expected};
use super::probe::Expected;
use crate::agent::builder::AgentBuilder;
use crate::run::rust_skill::Recorded;
use crate::vocabulary::comparable::Comparable;
use crate::vocabulary::content::Content;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::Knowledge;

#[diagnostic::on_unimplemented(
    message = "this skill returns `{Found}`, but the agent's output is `{Self}`",
    label = "expected `{Self}`, bare or in `Ok`"
)]
pub trait SkillResult<Found> {
    fn accept(found: Found) -> Self;
}

accept_only_itself!(SkillResult);

pub fn skill<Found, Out: SkillResult<Found>>(
    returned: Outcome<Found>,
    _: Expected<Out>,
) -> Outcome<Out> {
    returned.map(Out::accept)
}

#[diagnostic::on_unimplemented(
    message = "`route` must return a skill's name, not `{Self}`",
    label = "expected a `&str` or a `String`, bare or in `Ok`"
)]
pub trait RouteResult: Into<Name> {}

#[diagnostic::do_not_recommend]
impl<T: Into<Name>> RouteResult for T {}

pub fn route<Found: RouteResult>(returned: Outcome<Found>, _: Expected<String>) -> Outcome<Name> {
    returned.map(Into::into)
}

#[diagnostic::on_unimplemented(
    message = "knowledge must be text, not `{Self}`",
    label = "expected a `&str` or a `String`, bare or in `Ok`"
)]
pub trait KnowledgeResult: Into<Content> {}

#[diagnostic::do_not_recommend]
impl<T: Into<Content>> KnowledgeResult for T {}

pub fn knowledge<Found: KnowledgeResult>(
    returned: Outcome<Found>,
    _: Expected<String>,
) -> Outcome<Content> {
    returned.map(Into::into)
}

pub fn text() -> Expected<String> {
    expected()
}

pub struct SkillClause<In, Out>(
    pub AgentBuilder<In, Out>,
    pub &'static str,
    pub &'static str,
);

type StartSkill<F, In, Out> = for<'a> fn(&'a F, Expected<Out>, In) -> BoxFuture<'a, Outcome<Out>>;

impl<In: Send + 'static, Out: Send + 'static> SkillClause<In, Out> {
    pub fn bind<F, R: 'static>(
        self,
        closure: F,
        adapt: fn(R, Expected<Out>) -> Outcome<Out>,
    ) -> AgentBuilder<In, Out>
    where
        F: Fn(In) -> R + Shareable + 'static,
    {
        self.0.skill_fn(self.1, self.2, move |input| {
            adapt(closure(input), expected())
        })
    }

    pub fn bind_async<F, R>(
        self,
        closure: F,
        start: StartSkill<F, In, Out>,
    ) -> AgentBuilder<In, Out>
    where
        F: AsyncFn(In) -> R + Shareable + 'static,
    {
        self.0.rust_skill(
            self.1,
            self.2,
            (closure, start),
            |(closure, start), input| start(closure, expected(), input),
        )
    }
}

/// Lets a durable run compare an agent's inputs if they are `Serialize`, without requiring that.
/// Method lookup takes this type's `compare_in` where it applies, and otherwise that of `Opaque`.
pub struct InputProbe<In>(Expected<In>);

pub struct Opaque;

pub fn input_probe<In, Out>(_: &AgentBuilder<In, Out>) -> InputProbe<In> {
    InputProbe(expected())
}

impl<In: serde::Serialize + 'static> InputProbe<In> {
    pub fn compare_in<Out>(&self, mut builder: AgentBuilder<In, Out>) -> AgentBuilder<In, Out> {
        builder.compare = Comparable::of;
        builder
    }
}

impl<In> Deref for InputProbe<In> {
    type Target = Opaque;

    fn deref(&self) -> &Opaque {
        &Opaque
    }
}

impl Opaque {
    pub fn compare_in<In, Out>(&self, builder: AgentBuilder<In, Out>) -> AgentBuilder<In, Out> {
        builder
    }
}

pub struct RouteClause<In, Out>(pub AgentBuilder<In, Out>);

type StartRoute<F, In> =
    for<'a> fn(&'a F, Expected<String>, &'a In) -> BoxFuture<'a, Outcome<Name>>;

impl<In: Send + 'static, Out: Send + 'static> RouteClause<In, Out> {
    pub fn bind<F, R: 'static>(
        self,
        closure: F,
        adapt: fn(R, Expected<String>) -> Outcome<Name>,
    ) -> AgentBuilder<In, Out>
    where
        F: Fn(&In) -> R + Shareable + 'static,
    {
        self.0.route(move |input| adapt(closure(input), expected()))
    }

    pub fn bind_async<F, R>(self, closure: F, start: StartRoute<F, In>) -> AgentBuilder<In, Out>
    where
        F: AsyncFn(&In) -> R + Shareable + 'static,
    {
        self.0
            .router((closure, start), |(closure, start), input, _| {
                start(closure, expected(), input)
            })
    }
}

pub struct KnowledgeClause(pub &'static str, pub &'static str);

type StartKnowledge<F> = for<'a> fn(&'a F, Expected<String>) -> BoxFuture<'a, Outcome<Content>>;

impl KnowledgeClause {
    pub fn bind<F, R: 'static>(
        self,
        closure: F,
        adapt: fn(R, Expected<String>) -> Outcome<Content>,
    ) -> Knowledge
    where
        F: Fn() -> R + Shareable + 'static,
    {
        Knowledge::new(self.0, self.1, move || adapt(closure(), expected()))
    }

    pub fn bind_async<F, R>(self, closure: F, start: StartKnowledge<F>) -> Knowledge
    where
        F: AsyncFn() -> R + Shareable + 'static,
    {
        Knowledge::from_parts(
            self.0,
            self.1,
            (closure, start),
            |(closure, start), _, _| Box::pin(async { Ok(start(closure, expected()).await?) }),
        )
    }
}

#[diagnostic::on_unimplemented(
    message = "`#[recorded]` cannot store `{Self}`",
    label = "the agent's output must be `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to `{Self}`"
)]
pub trait StorableOutput: Sized {
    fn recorded() -> Recorded<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: serde::Serialize + serde::de::DeserializeOwned> StorableOutput for T {
    fn recorded() -> Recorded<Self> {
        Recorded::new()
    }
}

pub fn storable<Out: StorableOutput>() -> Recorded<Out> {
    Out::recorded()
}

pub fn recorded<In: Send + 'static, Out: Send + 'static>(
    builder: AgentBuilder<In, Out>,
    how: Recorded<Out>,
) -> AgentBuilder<In, Out> {
    builder.with_last_skill(|skill| skill.recorded = Some(how))
}
