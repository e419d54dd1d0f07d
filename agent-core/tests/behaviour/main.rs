//! The library's behaviour, through its public API. Tests named `p1_…` to `p11_…` hold the promises.

mod budgets;
mod bus;
mod errors;
mod hooks;
mod listeners;
mod output;
#[cfg(feature = "openai")]
mod providers;
mod recovery;
mod stopping;
mod support;
mod tools;
