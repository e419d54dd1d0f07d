//! Setting an eval up, and running it.

mod answered;
mod error;
mod eval;
mod evaluation;
mod progress;
mod refusals;
mod resume;
mod spending;
mod tally;
mod trial;

pub use answered::{Answered, Call};
pub use error::EvalError;
pub use eval::Eval;
pub use evaluation::Evaluation;
pub use progress::EvalProgress;
