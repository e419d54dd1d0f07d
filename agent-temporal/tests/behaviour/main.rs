//! The store's behaviour on a real server: `scripts/temporal start`, then
//! `eval "$(scripts/temporal env)"`.

mod connecting;
mod durable;
mod executions;
#[cfg(unix)]
mod figures;
mod limits;
mod memos;
#[cfg(feature = "cli")]
mod operators;
#[cfg(unix)]
mod outages;
mod server;
#[path = "../../../agent-core/tests/behaviour/support/mod.rs"]
#[allow(dead_code, reason = "agent-core's tests use all of it")]
mod support;
mod upgrades;
mod workflows;
