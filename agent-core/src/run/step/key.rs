//! Where in its run a step stands.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::run::state::RunState;

/// The name of a step within its run. A key does not depend on the order in which parallel steps
/// happen to run. Turns count from 1, and calls and members from 0. Keys are part of a stored
/// format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Key {
    Start,
    Input,
    Route,
    Prompt,
    /// A skill written in Rust.
    Skill,
    /// A turn's model call and its reply.
    Turn(u32),
    /// A turn's round of compaction.
    Compaction(u32, u32),
    Call(u32, usize),
    /// The handlers of a call's failed attempt.
    Recovery(u32, usize, u32),
    /// The listeners of a call's result.
    Listeners(u32, usize),
    /// The `output` hooks, for the result of a tool that finishes.
    Answer(u32),
    /// Parsing and validating a turn's answer.
    Check(u32),
    /// A member of a composed agent, by its place or its round.
    Member(usize),
    Spent,
    End,
    /// The listeners of the run's error.
    Page,
    /// The mark that the count of repairs started again after this turn.
    Repairs(u32),
}

/// One attempt at a step.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) key: Key,
    pub(crate) attempt: u32,
}

impl From<Key> for Path {
    fn from(key: Key) -> Self {
        Self { key, attempt: 1 }
    }
}

impl Path {
    pub(crate) fn current_turn(run: &RunState) -> Self {
        Key::Turn(run.lineage.turn()).into()
    }

    pub(crate) fn next_attempt(self) -> Self {
        Self {
            attempt: self.attempt.saturating_add(1),
            ..self
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, attempt {}", self.key, self.attempt)
    }
}
