//! What people do to the runs in a store, from any process and with no agent at hand.

mod answering;
mod failures;
mod finding;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod opening;
mod pages;
mod removing;

pub use failures::{FailureGroup, RetryPlan};
pub use finding::RunSummary;
pub use pages::UnsentPage;
pub use removing::Erasure;
