//! Gives a clause's closure its parameter type, and checks what it returns.

use std::marker::PhantomData;
use std::time::Duration;

use super::probe::Expected;
use crate::agent::Agent;
use crate::agent::builder::AgentBuilder;
use crate::slots::handler::{Handler, Slot};
use crate::vocabulary::error::BoxError;
use crate::vocabulary::format::{InputFormat, ModelInput, ModelOutput, OutputFormat};
use crate::vocabulary::model::Model;
use crate::vocabulary::sync::BoxFuture;

pub(super) type Outcome<T> = Result<T, BoxError>;

pub(super) fn expected<T>() -> Expected<T> {
    Expected(PhantomData)
}

#[diagnostic::on_unimplemented(
    message = "a listener cannot return `{Found}`",
    label = "a listener only looks, and returns `()` or `Result<(), E>`",
    note = "errors are always rethrown to the caller: a listener cannot swallow or replace one",
    note = "to mend a failed tool call, use `on_tool_error`; to drop this value, write `{{ …; }}`"
)]
pub trait ListenerResult<Found> {
    fn accept(found: Found) -> Self;
}

pub fn listener<Found, T: ListenerResult<Found>>(
    returned: Outcome<Found>,
    _: Expected<T>,
) -> Outcome<T> {
    returned.map(T::accept)
}

#[diagnostic::on_unimplemented(
    message = "`on_tool_error` must return a `Recovery`, not `{Found}`",
    label = "expected a `Recovery`, bare or in `Ok`",
    note = "use `Recovery::value(…)` to supply a result, or `Recovery::decline()` to only look"
)]
pub trait HandlerResult<Found> {
    fn accept(found: Found) -> Self;
}

pub fn recovery<Found, T: HandlerResult<Found>>(
    returned: Outcome<Found>,
    _: Expected<T>,
) -> Outcome<T> {
    returned.map(T::accept)
}

#[diagnostic::on_unimplemented(
    message = "this hook must return `{Self}`, not `{Found}`",
    label = "expected `Decision::proceed()`, `Decision::block(reason)` or `Decision::patch(…)`, \
             bare or in `Ok`",
    note = "a patch is `json!({{ … }})` for `tool_call`, a `RequestPatch` for `model_request`, \
            and text for the rest"
)]
pub trait HookResult<Found> {
    fn accept(found: Found) -> Self;
}

pub fn hook<Found, T: HookResult<Found>>(returned: Outcome<Found>, _: Expected<T>) -> Outcome<T> {
    returned.map(T::accept)
}

/// Each trait has this one implementation, so it both infers the value's type and words the error.
/// The expected type is given last, or the implementation would be picked before the value is seen,
/// leaving a plain mismatch.
macro_rules! accept_only_itself {
    ($($check:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T> $check<T> for T {
            fn accept(found: T) -> T {
                found
            }
        }
    )*};
}

pub(super) use accept_only_itself;

accept_only_itself!(ListenerResult, HandlerResult, HookResult);

/// One bound for two, so that an `Rc` is one error.
#[diagnostic::on_unimplemented(
    message = "this captures a value that cannot be shared between threads",
    label = "everything that it captures must be `Send` and `Sync`",
    note = "runs move between threads: use `Arc` for `Rc`, and a `Mutex` or an atomic for \
            `RefCell` and `Cell`"
)]
pub trait Shareable: Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync> Shareable for T {}

pub struct SlotClause<S>(PhantomData<S>);

pub fn slot<S: Slot>() -> SlotClause<S> {
    SlotClause(PhantomData)
}

type Start<F, S> = for<'a> fn(
    &'a F,
    Expected<<S as Slot>::Output>,
    &'a S,
) -> BoxFuture<'a, Outcome<<S as Slot>::Output>>;

impl<S: Slot> SlotClause<S> {
    #[track_caller]
    pub fn bind<F, R: 'static>(
        self,
        closure: F,
        adapt: fn(R, Expected<S::Output>) -> Outcome<S::Output>,
    ) -> Handler<S>
    where
        F: Fn(&S) -> R + Shareable + 'static,
    {
        Handler::from_sync(move |input| adapt(closure(input), expected()))
    }

    #[track_caller]
    pub fn bind_async<F, R>(self, closure: F, start: Start<F, S>) -> Handler<S>
    where
        F: AsyncFn(&S) -> R + Shareable + 'static,
    {
        Handler::from_async((closure, start), |(closure, start), input| {
            start(closure, expected(), input)
        })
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

/// `AgentBuilder::model` with its bounds taken apart, so that each is reported on the type that
/// misses it.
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
pub fn build<In: Send + 'static, Out: Send + 'static>(
    builder: AgentBuilder<In, Out>,
) -> Agent<In, Out> {
    match builder.build() {
        Ok(agent) => agent,
        Err(error) => panic!("{error}"),
    }
}
