//! One closure for one slot, with its filter and options.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use super::hook_inputs::{Pending, PendingCall, PendingOutput, PendingResult};
use super::notices::ToolUse;
use super::returns::{HookReturn, ListenerReturn, RecoveryReturn};
use super::table::with_slots;
use crate::vocabulary::error::{AgentError, BoxError, Stage};
use crate::vocabulary::event::{Event, EventKind};
use crate::vocabulary::ids::Id;
use crate::vocabulary::panics::Contained;
use crate::vocabulary::run_info::ContextValue;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::ToolFailure;

/// A slot, known by the type that its handlers are shown.
pub trait Slot: Clone + Send + Sync + 'static {
    type Output: Send + 'static;
    const METHOD: &'static str;
    const TIMEOUT: Duration;
    const REACH: Reach;
}

/// Which other agents' runs a slot's handlers take part in.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Own,
    /// The members of a composed agent, which has no model or tools of its own.
    Members,
    Nested,
}

pub(crate) type Returned<S> = Result<<S as Slot>::Output, BoxError>;

type SyncCall<S> = dyn Fn(&S) -> Returned<S> + Send + Sync;

pub(crate) enum Call<S: Slot> {
    Sync(Box<SyncCall<S>>),
    Async(Box<dyn AsyncCall<S>>),
}

pub(crate) trait AsyncCall<S: Slot>: Send + Sync {
    fn call<'a>(&'a self, input: &'a S) -> BoxFuture<'a, Returned<S>>;
}

pub(crate) type Start<F, S> = for<'a> fn(&'a F, &'a S) -> BoxFuture<'a, Returned<S>>;

/// A closure, and a function that knows its concrete type well enough to prove that its future is
/// `Send`.
impl<S: Slot, F: Send + Sync> AsyncCall<S> for (F, Start<F, S>) {
    fn call<'a>(&'a self, input: &'a S) -> BoxFuture<'a, Returned<S>> {
        (self.1)(&self.0, input)
    }
}

/// A listener, recovery handler or hook with options, ready to attach. `S` is what it is shown.
///
/// ```
/// # use agent_core::prelude::*;
/// let gate = Handler::hook_tool_call(|_| Decision::block("not today"))
///     .only(["bash"])
///     .last()
///     .named("bash gate");
/// let policy = Listeners::new().attach(gate);
/// ```
#[must_use = "a handler does nothing until it is attached"]
pub struct Handler<S: Slot> {
    pub(crate) id: Id,
    pub(crate) call: Contained<Call<S>>,
    pub(crate) name: Name,
    pub(crate) filter: Option<Vec<Name>>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) fail_open: bool,
    pub(crate) last: bool,
    pub(crate) allows_streaming: bool,
    /// The sender that it pages through, if a durable agent is to give that its stored pages. This
    /// layer cannot name the type.
    pub(crate) sender: Option<ContextValue>,
}

impl<S: Slot> Handler<S> {
    #[track_caller]
    pub(crate) fn from_sync(call: impl Fn(&S) -> Returned<S> + Send + Sync + 'static) -> Self {
        Self::new(Call::Sync(Box::new(call)))
    }

    #[track_caller]
    pub(crate) fn from_async<F: Send + Sync + 'static>(closure: F, start: Start<F, S>) -> Self {
        Self::new(Call::Async(Box::new((closure, start))))
    }

    #[track_caller]
    fn new(call: Call<S>) -> Self {
        let place = Location::caller();
        let name = format!(
            "{} at {}:{}",
            S::METHOD.replace("hook_", "hook "),
            place.file(),
            place.line()
        )
        .into();
        Self {
            id: Id::next(),
            call: Contained::new(call),
            name,
            filter: None,
            timeout: Some(S::TIMEOUT),
            fail_open: false,
            last: false,
            allows_streaming: false,
            sender: None,
        }
    }

    /// Names it in errors and events. By default the name is its slot, file and line.
    pub fn named(self, name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Time for one call of an async closure, or `None` for no limit. A synchronous closure cannot
    /// be timed out.
    ///
    /// The defaults are 30 s for a listener, 10 min for `on_tool_error`, 60 s for `tool_call` and 5
    /// s for other hooks.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self {
            timeout: timeout.into(),
            ..self
        }
    }

    fn filtered(self, names: impl Iterator<Item = Name>) -> Self {
        Self {
            filter: Some(names.collect()),
            ..self
        }
    }

    pub(crate) fn matches(&self, key: &str) -> bool {
        self.filter
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| name == key))
    }

    pub(crate) fn is_async(&self) -> bool {
        matches!(*self.call, Call::Async(_))
    }
}

impl<S: Pending> Handler<S> {
    /// If this hook errs, panics or times out, the run goes on as if it had proceeded, and the
    /// failure is suppressed.
    pub fn fail_open(self) -> Self {
        Self {
            fail_open: true,
            ..self
        }
    }

    /// Runs this hook after all others, so that what it approves is what runs. It must not patch.
    pub fn last(self) -> Self {
        Self { last: true, ..self }
    }
}

impl Handler<PendingOutput> {
    /// Lets a model's text stream to subscribers before this hook has seen it. Without this, the
    /// text is held back until the whole reply has passed the `output` hooks.
    pub fn allow_streaming(self) -> Self {
        Self {
            allows_streaming: true,
            ..self
        }
    }
}

impl Handler<AgentError> {
    /// Limits it to these stages.
    pub fn only(self, stages: impl IntoIterator<Item = Stage>) -> Self {
        self.filtered(stages.into_iter().map(|stage| stage.as_str().into()))
    }
}

impl Handler<Event> {
    /// Limits it to these kinds. Events that nobody wants are not built.
    pub fn only(self, kinds: impl IntoIterator<Item = EventKind>) -> Self {
        self.filtered(kinds.into_iter().map(|kind| kind.as_str().into()))
    }
}

macro_rules! filtered_by_tool {
    ($($input:ty),*) => {$(
        impl Handler<$input> {
            /// Limits it to these tools. A tool of an MCP server or an extension goes by its owner's
            /// name too. A name that matches no tool logs a warning when it is attached.
            pub fn only(self, tools: impl IntoIterator<Item = impl Into<Name>>) -> Self {
                self.filtered(tools.into_iter().map(Into::into))
            }
        }
    )*};
}

filtered_by_tool!(ToolUse, ToolFailure, PendingCall, PendingResult);

macro_rules! constructors {
    ([] $(
        $(#[$doc:meta])* $method:ident, $method_async:ident:
        $input:ty => $output:ty, $returns:ident $(<$patch:ty>)?, $timeout:literal, $reach:ident;
    )*) => {$(
        impl Slot for $input {
            type Output = $output;
            const METHOD: &'static str = stringify!($method);
            const TIMEOUT: Duration = Duration::from_secs($timeout);
            const REACH: Reach = Reach::$reach;
        }

        impl Handler<$input> {
            $(#[$doc])*
            #[track_caller]
            pub fn $method<R: $returns $(<$patch>)?>(
                handler: impl Fn(&$input) -> R + Send + Sync + 'static
            ) -> Self {
                Self::from_sync(move |input| handler(input).into_result())
            }

            #[doc = concat!("[`", stringify!($method), "`](Self::", stringify!($method), ")")]
            /// for an async closure.
            #[track_caller]
            pub fn $method_async<Fut>(
                handler: impl Fn($input) -> Fut + Send + Sync + 'static
            ) -> Self
            where
                Fut: Future<Output: $returns $(<$patch>)?> + Send,
            {
                Self::from_async(handler, |handler, input| {
                    Box::pin(async move { handler(input.clone()).await.into_result() })
                })
            }
        }
    )*};
}

with_slots!(constructors);

impl<S: Slot> fmt::Debug for Handler<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handler")
            .field("name", &self.name)
            .field("only", &self.filter)
            .finish_non_exhaustive()
    }
}
