//! What `prompt |run|`, `validate` and `check_bounds` clauses expand to.

use super::closures::{Outcome, Shareable, accept_only_itself, expected};
use super::probe::Expected;
use crate::agent::builder::AgentBuilder;
use crate::agent::skill::ModelSkill;
use crate::run::callback::RunContext;
use crate::run::prompt::Prompt;
use crate::vocabulary::check::Check;
use crate::vocabulary::content::Content;
use crate::vocabulary::sync::BoxFuture;

#[diagnostic::on_unimplemented(
    message = "a prompt must be text, not `{Self}`",
    label = "expected a `&str` or a `String`, bare or in `Ok`"
)]
pub trait PromptResult: Into<Content> {}

#[diagnostic::do_not_recommend]
impl<T: Into<Content>> PromptResult for T {}

pub fn prompt<Found: PromptResult>(
    returned: Outcome<Found>,
    _: Expected<String>,
) -> Outcome<Content> {
    returned.map(Into::into)
}

pub struct MadePrompt(Prompt);

/// An agent's builder, or a skill.
pub trait HasPrompt {
    fn with_made_prompt(self, prompt: MadePrompt) -> Self;
}

impl<In, Out> HasPrompt for AgentBuilder<In, Out> {
    fn with_made_prompt(mut self, prompt: MadePrompt) -> Self {
        self.prompt = prompt.0;
        self
    }
}

impl HasPrompt for ModelSkill {
    fn with_made_prompt(mut self, prompt: MadePrompt) -> Self {
        self.prompt = prompt.0;
        self
    }
}

pub struct PromptClause<Owner>(pub Owner);

type StartPrompt<F> =
    for<'a> fn(&'a F, Expected<String>, &'a RunContext) -> BoxFuture<'a, Outcome<Content>>;

impl<Owner: HasPrompt> PromptClause<Owner> {
    pub fn bind<F, R: 'static>(
        self,
        closure: F,
        adapt: fn(R, Expected<String>) -> Outcome<Content>,
    ) -> Owner
    where
        F: Fn(&RunContext) -> R + Shareable + 'static,
    {
        let prompt = Prompt::from_fn(move |run| adapt(closure(run), expected()));
        self.0.with_made_prompt(MadePrompt(prompt))
    }

    pub fn bind_async<F, R>(self, closure: F, start: StartPrompt<F>) -> Owner
    where
        F: AsyncFn(&RunContext) -> R + Shareable + 'static,
    {
        let prompt = Prompt::from_parts((closure, start), |(closure, start), (), run| {
            start(closure, expected(), run)
        });
        self.0.with_made_prompt(MadePrompt(prompt))
    }
}

#[diagnostic::on_unimplemented(
    message = "`validate` must return a `Check`, not `{Found}`",
    label = "expected `Check::pass()` or `Check::fail(reason)`, bare or in `Ok`",
    note = "the reason goes back to the model, and an `Err` ends the run"
)]
pub trait ValidatorResult<Found> {
    fn accept(found: Found) -> Self;
}

accept_only_itself!(ValidatorResult);

pub fn verdict<Found, T: ValidatorResult<Found>>(
    returned: Outcome<Found>,
    _: Expected<T>,
) -> Outcome<T> {
    returned.map(T::accept)
}

pub struct ValidateClause<In, Out>(pub AgentBuilder<In, Out>);

type StartValidator<F, Out> =
    for<'a> fn(&'a F, Expected<Check>, &'a Out) -> BoxFuture<'a, Outcome<Check>>;

impl<In: Send + 'static, Out: Send + 'static> ValidateClause<In, Out> {
    pub fn bind<F, R: 'static>(
        self,
        closure: F,
        adapt: fn(R, Expected<Check>) -> Outcome<Check>,
    ) -> AgentBuilder<In, Out>
    where
        F: Fn(&Out) -> R + Shareable + 'static,
    {
        self.0
            .validate(move |output| adapt(closure(output), expected()))
    }

    pub fn bind_async<F, R>(
        self,
        closure: F,
        start: StartValidator<F, Out>,
    ) -> AgentBuilder<In, Out>
    where
        F: AsyncFn(&Out) -> R + Shareable + 'static,
    {
        self.0
            .validator((closure, start), |(closure, start), output, _| {
                start(closure, expected(), output)
            })
    }
}

pub struct ValidateWithRunClause<In, Out>(pub AgentBuilder<In, Out>);

type StartValidatorWithRun<F, Out> =
    for<'a> fn(&'a F, Expected<Check>, &'a Out, &'a RunContext) -> BoxFuture<'a, Outcome<Check>>;

impl<In: Send + 'static, Out: Send + 'static> ValidateWithRunClause<In, Out> {
    pub fn bind<F, R: 'static>(
        self,
        closure: F,
        adapt: fn(R, Expected<Check>) -> Outcome<Check>,
    ) -> AgentBuilder<In, Out>
    where
        F: Fn(&Out, &RunContext) -> R + Shareable + 'static,
    {
        self.0
            .validate_with_run(move |output, run| adapt(closure(output, run), expected()))
    }

    pub fn bind_async<F, R>(
        self,
        closure: F,
        start: StartValidatorWithRun<F, Out>,
    ) -> AgentBuilder<In, Out>
    where
        F: AsyncFn(&Out, &RunContext) -> R + Shareable + 'static,
    {
        self.0
            .validator((closure, start), |(closure, start), output, run| {
                start(closure, expected(), output, run)
            })
    }
}

#[cfg(feature = "bounds")]
pub fn check_bounds<In: Send + 'static, Out: Send + 'static>(
    builder: AgentBuilder<In, Out>,
    (): (),
) -> AgentBuilder<In, Out> {
    builder.check_bounds()
}

/// Nothing implements it.
#[cfg(not(feature = "bounds"))]
#[diagnostic::on_unimplemented(
    message = "`check_bounds` needs the feature `bounds` of agent-core",
    label = "turn it on with `cargo add agent-core --features bounds`"
)]
pub trait BoundsFeature {}

#[cfg(not(feature = "bounds"))]
pub fn check_bounds<Builder>(builder: Builder, _: impl BoundsFeature) -> Builder {
    builder
}
