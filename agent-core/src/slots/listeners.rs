//! A set of handlers for any slots.

use std::fmt;
use std::sync::Arc;

use super::handler::{Handler, Slot};
use super::table::{shortcuts, with_slots};
use crate::vocabulary::event::EventKind;
#[cfg(feature = "extensions")]
use crate::vocabulary::hook_kind::HookKind;
use crate::vocabulary::run_info::ContextValue;
use crate::vocabulary::text::Name;

/// Every tool that a filter on this agent could match.
pub(crate) struct KnownTools {
    pub(crate) agent: Name,
    pub(crate) tools: Vec<Name>,
}

/// Where a slot's handlers are kept.
pub(crate) trait Stored: Slot {
    /// Its place among the slots, below [`SLOT_COUNT`].
    const INDEX: usize;
    const BIT: u64 = slot_bit(Self::INDEX);
    fn handlers(listeners: &Listeners) -> &[Arc<Handler<Self>>];
}

/// An interest mask has a bit for each kind of event, and above those one for each slot.
pub(super) const fn slot_bit(index: usize) -> u64 {
    1 << (EventKind::ALL.len() + index)
}

pub(crate) const fn event_bit(kind: EventKind) -> u64 {
    1 << kind as u32
}

macro_rules! storage {
    ([] $(
        $(#[$doc:meta])* $method:ident, $method_async:ident:
        $input:ty => $output:ty, $returns:ident $(<$patch:ty>)?, $timeout:literal, $reach:ident;
    )*) => {
        /// Listeners, recovery handlers and hooks that fit any agent. Clones share the closures.
        ///
        /// It is made by [`listeners!`](crate::listeners), or with the methods below.
        #[derive(Clone, Default)]
        #[must_use = "listeners do nothing until they are attached"]
        pub struct Listeners {
            $($method: Vec<Arc<Handler<$input>>>,)*
        }

        #[allow(non_camel_case_types, reason = "the variants only number the slots")]
        enum Position {
            $($method,)*
        }

        pub(super) const SLOT_COUNT: usize = [$(Position::$method),*].len();

        $(
            impl Stored for $input {
                const INDEX: usize = Position::$method as usize;

                fn handlers(listeners: &Listeners) -> &[Arc<Handler<Self>>] {
                    &listeners.$method
                }
            }

            impl From<Handler<$input>> for Listeners {
                fn from(handler: Handler<$input>) -> Self {
                    Self { $method: vec![Arc::new(handler)], ..Self::default() }
                }
            }
        )*

        impl Listeners {
            fn extend(&mut self, more: Self) {
                $(self.$method.extend(more.$method);)*
            }

            fn slots_in_use(&self) -> u64 {
                0 $(| if self.$method.is_empty() { 0 } else { <$input>::BIT })*
            }
        }

        impl fmt::Debug for Listeners {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_list()
                    $(.entries(self.$method.iter().map(|handler| &handler.name)))*
                    .finish()
            }
        }
    };
}

with_slots!(storage);

impl Listeners {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a [`Handler`] or another set, after what is here.
    pub fn attach(mut self, more: impl Into<Listeners>) -> Self {
        self.extend(more.into());
        self
    }

    with_slots!(shortcuts, [] => Self);

    /// One bit for each slot in use, and one for each kind of event that is listened to.
    pub(super) fn interest(&self) -> u64 {
        let mut mask = self.slots_in_use();
        for kind in EventKind::ALL {
            if self
                .on_event
                .iter()
                .any(|listener| listener.matches(kind.as_str()))
            {
                mask |= event_bit(*kind);
            }
        }
        mask
    }

    /// The senders that its listeners page through.
    pub(crate) fn senders(&self) -> impl Iterator<Item = ContextValue> {
        let of_errors = self.on_error.iter().map(|listener| &listener.sender);
        let of_events = self.on_event.iter().map(|listener| &listener.sender);
        of_errors.chain(of_events).flatten().cloned()
    }

    /// Whether there is a hook of this kind, whatever its filter.
    #[cfg(feature = "extensions")]
    pub(crate) fn has_hook(&self, kind: HookKind) -> bool {
        match kind {
            HookKind::Input => !self.hook_input.is_empty(),
            HookKind::ModelRequest => !self.hook_model_request.is_empty(),
            HookKind::ToolCall => !self.hook_tool_call.is_empty(),
            HookKind::ToolResult => !self.hook_tool_result.is_empty(),
            HookKind::Output => !self.hook_output.is_empty(),
        }
    }

    /// Whether an `on_event` listener wants events of this kind.
    #[cfg(feature = "extensions")]
    pub(crate) fn listens_to(&self, kind: EventKind) -> bool {
        self.interest() & event_bit(kind) != 0
    }

    /// A gate with a misspelt filter guards nothing, so say so.
    pub(crate) fn warn_of_unknown_tools(&self, KnownTools { agent, tools }: &KnownTools) {
        fn check<S: Slot>(handlers: &[Arc<Handler<S>>], agent: &str, tools: &[Name]) {
            for handler in handlers {
                for tool in handler
                    .filter
                    .iter()
                    .flatten()
                    .filter(|tool| !tools.contains(tool))
                {
                    tracing::warn!(
                        agent,
                        handler = ?handler.name,
                        ?tool,
                        "a filter names a tool that the agent lacks"
                    );
                }
            }
        }
        check(&self.on_tool_use, agent, tools);
        check(&self.on_tool_error, agent, tools);
        check(&self.hook_tool_call, agent, tools);
        check(&self.hook_tool_result, agent, tools);
    }
}

impl From<&Listeners> for Listeners {
    fn from(listeners: &Listeners) -> Self {
        listeners.clone()
    }
}
