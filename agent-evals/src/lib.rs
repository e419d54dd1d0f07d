//! Scores an agent on your cases, and tells a regression from chance.
//!
//! ```
//! use agent_core::prelude::*;
//! use agent_evals::{Case, Eval};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
//! let adder = agent! { "adder": &str -> i64; model ScriptedModel::new().say_json(3).repeat() };
//! let cases = [Case::new("small", "1 + 2", 3), Case::new("large", "10 + 20", 30)];
//! let eval = Eval::new(cases).score("sum", |sum: &i64, expected: &i64| sum == expected);
//!
//! let results = eval.run(&adder).await?;
//! assert_eq!(results.pass_rate(), 0.5);
//! # Ok(()) }
//! ```
//!
//! Start at [`Eval`], or at the page "Evals" in the guide of `agent-core`.

mod cases;
mod results;
mod running;
mod score;
mod statistics;
mod text;

pub use cases::{Case, FileError};
pub use results::{CaseResult, Change, Comparison, Conclusion, Results, Trial};
pub use running::{Answered, Call, Eval, EvalError, EvalProgress, Evaluation};
pub use score::{IntoScore, Score};
