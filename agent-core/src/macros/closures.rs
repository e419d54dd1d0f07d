//! Gives a clause's closure its parameter type, and checks what it returns.

use std::marker::PhantomData;
use std::time::Duration;

use super::probe::Expected;
use crate::agent::Agent;
use crate::agent::builder::AgentBuilder;
use crate::run::format::{InputFormat, ModelInput, ModelOutput, OutputFormat};
use crate::slots::handler::{Handler, Slot};
use crate::vocabulary::error::BoxError;
use crate::vocabulary::model::Model;
use crate::vocabulary::sync::BoxFuture;

pub(super) type Outcome<T> = Result<T, BoxError>;

pub(super) fn expected<T>() -> Expected<T> {
    Expected(PhantomData)
}

/// A trait with one implementation, so that it both infers the value's type and words the error. The expected type is
/// given last, or the one implementation would be picked before the value is seen, leaving a plain mismatch.
macro_rules! acceptor {
    ($(#[$meta:meta])* $function:ident, $check:ident) => {
        $(#[$meta])*
        pub trait $check<Found> {
            fn accept(found: Found) -> Self;
        }

        #[diagnostic::do_not_recommend]
        impl<T> $check<T> for T {
            fn accept(found: Self) -> Self {
                found
            }
        }

        pub fn $function<Found, T: $check<Found>>(returned: Outcome<Found>, _: Expected<T>) -> Outcome<T> {
            returned.map(T::accept)
        }
    };
}

acceptor! {
    #[diagnostic::on_unimplemented(
        message = "a listener cannot return `{Found}`",
        label = "a listener only looks, and returns `()` or `Result<(), E>`",
        note = "errors are always rethrown to the caller: a listener cannot swallow or replace one",
        note = "to mend a failed tool call, use `on_tool_error`; to drop this value, write `{{ …; }}`"
    )]
    listener, ListenerResult
}

acceptor! {
    #[diagnostic::on_unimplemented(
        message = "`on_tool_error` must return a `Recovery`, not `{Found}`",
        label = "expected a `Recovery`, bare or in `Ok`",
        note = "use `Recovery::value(…)` to supply a result, or `Recovery::decline()` to only look"
    )]
    recovery, HandlerResult
}

acceptor! {
    #[diagnostic::on_unimplemented(
        message = "a hook must return a `Decision`, not `{Found}`",
        label = "expected a `Decision`, bare or in `Ok`",
        note = "end it with `Decision::proceed()`, `Decision::block(reason)` or `Decision::patch(…)`"
    )]
    hook, HookResult
}

pub struct SlotClause<S>(PhantomData<S>);

pub fn slot<S: Slot>() -> SlotClause<S> {
    SlotClause(PhantomData)
}

type Start<F, S> =
    for<'a> fn(&'a F, Expected<<S as Slot>::Output>, &'a S) -> BoxFuture<'a, Outcome<<S as Slot>::Output>>;

impl<S: Slot> SlotClause<S> {
    #[track_caller]
    pub fn bind<F, R: 'static>(self, closure: F, adapt: fn(R, Expected<S::Output>) -> Outcome<S::Output>) -> Handler<S>
    where
        F: Fn(&S) -> R + Send + Sync + 'static,
    {
        Handler::from_sync(move |input| adapt(closure(input), expected()))
    }

    #[track_caller]
    pub fn bind_async<F, R>(self, closure: F, start: Start<F, S>) -> Handler<S>
    where
        F: AsyncFn(&S) -> R + Send + Sync + 'static,
    {
        Handler::from_async((closure, start), |(closure, start), input| start(closure, expected(), input))
    }
}

pub struct Input<In>(InputFormat<In>);
pub struct Output<Out>(OutputFormat<Out>);

pub fn input<In: ModelInput>() -> Input<In> {
    Input(InputFormat::new())
}

pub fn output<Out: ModelOutput>() -> Output<Out> {
    Output(OutputFormat::new())
}

/// `AgentBuilder::model` with its bounds taken apart, so that each is reported on the type that misses it.
pub fn model<In: Send + 'static, Out: Send + 'static>(
    builder: AgentBuilder<In, Out>,
    model: impl Model,
    input: Input<In>,
    output: Output<Out>,
) -> AgentBuilder<In, Out> {
    builder.model_with_formats(model, input.0, output.0)
}

/// A plain parameter, so that `#[timeout(5)]` is a plain type mismatch.
pub fn timeout(timeout: Duration) -> Duration {
    timeout
}

#[track_caller]
pub fn build<In: Send + 'static, Out: Send + 'static>(builder: AgentBuilder<In, Out>) -> Agent<In, Out> {
    match builder.build() {
        Ok(agent) => agent,
        Err(error) => panic!("{error}"),
    }
}
