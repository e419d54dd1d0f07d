//! How much a run may spend.

use std::fmt;
use std::time::Duration;

use super::cost::Cost;

/// The limits of one run.
///
/// The turns, tool calls, tokens, cost and time that you set include those of nested agents. A run
/// that returns `Ok` stayed within them.
///
/// ```
/// # use agent_core::prelude::*;
/// let budget = Budget::new().turns(8).tokens(20_000).time(Duration::from_secs(30));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Budget {
    pub(crate) turns: Option<u32>,
    pub(crate) tool_calls: Option<u32>,
    pub(crate) tokens: Option<u64>,
    pub(crate) cost: Option<Cost>,
    pub(crate) time: Option<Duration>,
    pub(crate) tool_attempts: Option<u32>,
    pub(crate) parallel_tools: Option<usize>,
    pub(crate) repairs: Option<u32>,
    pub(crate) depth: Option<u32>,
    /// `Duration::MAX` if it was set to no limit, so that any other setting is tighter.
    pub(crate) model_timeout: Option<Duration>,
}

impl Budget {
    /// The limit on an agent's own turns when none is set. Nested agents each have their own.
    pub(crate) const DEFAULT_TURNS: u32 = 25;
    pub(crate) const DEFAULT_TOOL_ATTEMPTS: u32 = 8;
    pub(crate) const DEFAULT_PARALLEL_TOOLS: usize = 8;
    pub(crate) const DEFAULT_REPAIRS: u32 = 2;
    pub(crate) const DEFAULT_DEPTH: u32 = 32;
    pub(crate) const DEFAULT_MODEL_TIMEOUT: Duration = Duration::from_secs(600);

    /// The defaults, which each method names.
    pub const fn new() -> Self {
        Self {
            turns: None,
            tool_calls: None,
            tokens: None,
            cost: None,
            time: None,
            tool_attempts: None,
            parallel_tools: None,
            repairs: None,
            depth: None,
            model_timeout: None,
        }
    }

    /// Model calls, not counting retries. By default each agent gets 25 of its own.
    pub const fn turns(self, turns: u32) -> Self {
        Self {
            turns: Some(turns),
            ..self
        }
    }

    /// Tool calls that the model asks for. If a reply's calls would pass the limit, none runs. No
    /// limit by default.
    pub const fn tool_calls(self, calls: u32) -> Self {
        Self {
            tool_calls: Some(calls),
            ..self
        }
    }

    /// Input and output tokens together, checked after each reply. No limit by default.
    pub const fn tokens(self, tokens: u64) -> Self {
        Self {
            tokens: Some(tokens),
            ..self
        }
    }

    /// Money, checked after each reply. No limit by default.
    ///
    /// Every model that the run may ask needs a [`Price`](crate::Price), in nested agents too. One
    /// that has none fails the run before it is asked.
    // A `const fn` cannot call a trait, so the hint is a comment, which rustc prints with its error.
    pub const fn cost(self, cost: Cost /* such as Cost::dollars(0.50) */) -> Self {
        Self {
            cost: Some(cost),
            ..self
        }
    }

    /// Time from the start of the run. It interrupts a model call, a tool or a wait. No limit by
    /// default.
    pub const fn time(self, time: Duration) -> Self {
        Self {
            time: Some(time),
            ..self
        }
    }

    /// Attempts at one tool call, whatever the recovery handlers ask. 8 by default, and at least 1.
    pub const fn tool_attempts(self, attempts: u32) -> Self {
        Self {
            tool_attempts: Some(if attempts == 0 { 1 } else { attempts }),
            ..self
        }
    }

    /// Tools that run at once. 8 by default, and at least 1.
    pub const fn parallel_tools(self, tools: usize) -> Self {
        Self {
            parallel_tools: Some(if tools == 0 { 1 } else { tools }),
            ..self
        }
    }

    /// Times that the model is asked again when its answer does not parse, or a validator refuses
    /// it. 2 by default.
    pub const fn repairs(self, repairs: u32) -> Self {
        Self {
            repairs: Some(repairs),
            ..self
        }
    }

    /// Agents within agents, the outermost included, whose setting counts. 32 by default. Passing
    /// it ends the outermost run, whatever the tools between make of the error.
    ///
    /// Each level takes stack, most of all in a debug build. Past the default, give the runtime's
    /// threads more.
    pub const fn depth(self, depth: u32) -> Self {
        Self {
            depth: Some(depth),
            ..self
        }
    }

    /// Time for one attempt at a model call, or `None` for no limit. 10 minutes by default.
    pub fn model_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self {
            model_timeout: Some(timeout.into().unwrap_or(Duration::MAX)),
            ..self
        }
    }
}

impl Budget {
    /// For each limit, the tighter of those that are set.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            turns: tighter(self.turns, other.turns),
            tool_calls: tighter(self.tool_calls, other.tool_calls),
            tokens: tighter(self.tokens, other.tokens),
            cost: tighter(self.cost, other.cost),
            time: tighter(self.time, other.time),
            tool_attempts: tighter(self.tool_attempts, other.tool_attempts),
            parallel_tools: tighter(self.parallel_tools, other.parallel_tools),
            repairs: tighter(self.repairs, other.repairs),
            depth: tighter(self.depth, other.depth),
            model_timeout: tighter(self.model_timeout, other.model_timeout),
        }
    }
}

/// `None` is no limit.
fn tighter<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

/// The part of a [`Budget`] that ran out, with its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// [`Budget::turns`]
    Turns(u32),
    /// [`Budget::tool_calls`]
    ToolCalls(u32),
    /// [`Budget::tokens`]
    Tokens(u64),
    /// [`Budget::time`]
    Time(Duration),
    /// [`Budget::depth`]
    Depth(u32),
    /// The bound of [`Agent::repeat_until`](crate::Agent::repeat_until).
    Rounds(u32),
    /// [`Budget::cost`]
    Cost(Cost),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (setting, size): (&str, &dyn fmt::Debug) = match self {
            Self::Turns(size) => ("turns", size),
            Self::ToolCalls(size) => ("tool_calls", size),
            Self::Tokens(size) => ("tokens", size),
            Self::Cost(size) => ("cost", size),
            Self::Time(size) => ("time", size),
            Self::Depth(size) => ("depth", size),
            Self::Rounds(size) => return write!(f, "rounds ({size}); raise it in `repeat_until`"),
        };
        write!(
            f,
            "{} ({size:?}); raise it with `Budget::{setting}`",
            setting.replace('_', " ")
        )
    }
}
