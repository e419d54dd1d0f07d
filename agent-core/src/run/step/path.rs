//! Where in its run a step stands.

use std::fmt;

use crate::run::state::RunState;

/// A path does not depend on the order in which parallel steps happen to run.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) turn: u32,
    part: Part,
    pub(crate) attempt: u32,
}

#[derive(Clone, Copy)]
enum Part {
    /// The turn itself and its model call.
    Main,
    /// A tool call, by its place in the reply.
    Call(usize),
    /// A round of compaction.
    Compaction(u32),
    /// A member of a composed agent, by its place or its round.
    Member(usize),
}

impl Path {
    pub(crate) fn turn(turn: u32) -> Self {
        Self {
            turn,
            part: Part::Main,
            attempt: 1,
        }
    }

    pub(crate) fn current_turn(run: &RunState) -> Self {
        Self::turn(run.lineage.turn())
    }

    pub(crate) fn member(place: usize) -> Self {
        Self::turn(0).part(Part::Member(place))
    }

    pub(crate) fn call(self, place: usize) -> Self {
        self.part(Part::Call(place))
    }

    pub(crate) fn compaction(self, round: u32) -> Self {
        self.part(Part::Compaction(round))
    }

    fn part(self, part: Part) -> Self {
        Self {
            part,
            ..Self::turn(self.turn)
        }
    }

    /// Where the step's outcome is recorded, whichever attempt gave it.
    pub(crate) fn outcome(self) -> String {
        let whole = self.to_string();
        whole
            .rsplit_once('/')
            .map_or(&*whole, |(step, _)| step)
            .to_owned()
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
        write!(f, "turn:{}", self.turn)?;
        match self.part {
            Part::Main => {}
            Part::Call(place) => write!(f, "/call:{place}")?,
            Part::Compaction(round) => write!(f, "/compaction:{round}")?,
            Part::Member(place) => write!(f, "/member:{place}")?,
        }
        write!(f, "/attempt:{}", self.attempt)
    }
}
