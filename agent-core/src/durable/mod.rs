//! Runs that outlive their process.
//!
//! [`agent`] is what users call. A [`stretch`] is one worker's time at one run: it claims the run
//! from a [`store`], has the [`driver`] take the ordinary loop over its [`log`], and gives it back.
//! People list, answer and mend runs through the [`operator`], and watch them through [`follow`].

mod agent;
mod digest;
#[cfg(feature = "drill")]
mod drill;
mod driver;
mod follow;
mod log;
mod operator;
mod outbox;
mod outside;
#[cfg(feature = "postgres")]
pub mod postgres;
mod setup;
mod shutdown;
mod status;
#[allow(missing_docs, reason = "the back ends' seam is public, but hidden")]
pub(crate) mod store;
mod stretch;
mod submission;
mod update;
mod worker;

pub use agent::{Durable, Progress};
#[cfg(feature = "drill")]
pub use drill::{Drill, DrillAnswer, DrillReport, DrillTrial};
pub use follow::Updates;
pub use log::{OnRetry, PlannedCall, left_unsettled};
pub use operator::{Erasure, FailureGroup, RetryPlan, RunSummary, UnsentPage};
pub use outbox::Page;
pub use setup::Setup;
pub use status::{RunState, Status};
pub use store::filter::{Cursor, Filter, Listing};
pub use store::intervention::{Intervention, InterventionKind};
pub use store::unsettled::{Settlement, SettlementKind, UnsettledCall};
pub use store::{Store, StoreError, StoreErrorKind};
pub use submission::Submission;
pub use update::{Update, UpdateKind};
pub use worker::Worker;
