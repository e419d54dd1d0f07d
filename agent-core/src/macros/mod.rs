//! The macros, and what their expansions call. The wrappers pass `$crate` along, so a renamed
//! dependency works.

pub mod attributes;
pub mod clauses;
pub(crate) mod closures;
pub(crate) mod probe;
pub(crate) mod shaping;
pub(crate) mod skill;
pub(crate) mod tool;

/// Declares an [`Agent`](crate::Agent).
///
/// ```
/// use agent_core::prelude::*;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let calculator = agent! {
///     "calculator": &'static str -> i64;
///     model ScriptedModel::new().call("add", json!({"a": 1, "b": 2})).say("3");
///     prompt "Use the tools for arithmetic.";
///
///     /// Add two numbers.
///     tool add(a: i64, b: i64) -> i64 { a + b }
///
///     on_error |e| eprintln!("{}: {e}", e.stage());
/// };
/// assert_eq!(calculator.run("What is 1 + 2?").await?, 3);
/// # Ok(()) }
/// ```
///
/// After the optional header, clauses come in any order and end in `;`: `model`, `prompt`,
/// `budget`, `retry`, `compaction`, `check_bounds`, `clone`, `tool`, `tools`, `skill`, `knowledge`,
/// `route`, `validate`, `hook` and the `on_*` listeners. The manual's grammar page describes each,
/// as does hovering over its keyword.
///
/// # Panics
///
/// With a [`BuildError`](crate::BuildError) for the few mistakes that it cannot see, such as two
/// tools of one name from `tools EXPR`. [`Agent::builder`](crate::Agent::builder) returns the error
/// instead.
#[macro_export]
macro_rules! agent {
    ($($block:tt)*) => { $crate::__private::agent! { $crate $($block)* } };
}

/// Declares [`Listeners`](crate::Listeners) that fit any agent, from `clone`, `on_*` and `hook`
/// clauses.
///
/// ```
/// # use agent_core::prelude::*;
/// let operations = listeners! {
///     on_error(llm_call_failed) |e| eprintln!("{e}");
///     on_tool_error("search") |_| Recovery::retry(2);
/// };
/// ```
#[macro_export]
macro_rules! listeners {
    ($($block:tt)*) => { $crate::__private::listeners! { $crate $($block)* } };
}

/// Declares [`Tools`](crate::Tools) to share between agents, from `clone`, `tool` and `tools`
/// clauses.
///
/// ```
/// # use agent_core::prelude::*;
/// let arithmetic = tools! {
///     /// Add two numbers.
///     tool add(a: i64, b: i64) -> i64 { a + b }
/// };
/// assert_eq!(arithmetic.specs()[0].description(), "Add two numbers.");
/// ```
#[macro_export]
macro_rules! tools {
    ($($block:tt)*) => { $crate::__private::tools! { $crate $($block)* } };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __verbatim {
    ($tokens:tt) => {
        $tokens
    };
}
