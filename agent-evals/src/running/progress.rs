//! How far an eval has come.

use std::fmt;
use std::time::{Duration, Instant};

use agent_core::Cost;

const PRINT_EVERY: Duration = Duration::from_secs(5);

/// How far an eval has come. It prints as one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EvalProgress {
    /// The trials that are scored, those from before a kill included.
    pub done: usize,
    /// How many of them passed.
    pub passed: usize,
    /// The trials of the whole eval.
    pub total: usize,
    /// What the agent and the judges have spent on models that have a price.
    pub cost: Cost,
}

impl fmt::Display for EvalProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {} trials, {} passed",
            self.done, self.total, self.passed
        )?;
        if self.cost > Cost::default() {
            write!(f, ", {:.4} spent", self.cost)?;
        }
        Ok(())
    }
}

/// Prints a line now and then, so that a short eval prints nothing and a log stays readable.
pub(super) fn printer() -> impl FnMut(EvalProgress) {
    let mut printed = Instant::now();
    move |progress| {
        if printed.elapsed() >= PRINT_EVERY {
            eprintln!("eval: {progress}");
            printed = Instant::now();
        }
    }
}
