//! Runs that outlive their process.
//!
//! [`agent`] is what users call. A [`stretch`] is one worker's time at one run: it claims the run
//! from a [`store`], has the [`driver`] take the ordinary loop over its [`log`], and gives it back.

mod agent;
mod driver;
mod log;
mod outbox;
mod outside;
mod setup;
mod shutdown;
mod status;
#[allow(missing_docs, reason = "the back ends' seam is public, but hidden")]
pub(crate) mod store;
pub(crate) mod stretch;
mod worker;

pub use agent::{Durable, Progress};
pub use outbox::Page;
pub use setup::Setup;
pub use status::{RunState, Status};
pub use store::{Store, StoreError, StoreErrorKind};
pub use worker::Worker;
