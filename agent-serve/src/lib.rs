//! Serves agents.

mod login;
mod visitor;

pub use visitor::Visitor;
