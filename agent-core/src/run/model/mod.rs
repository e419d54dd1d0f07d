//! Asking the model: its hooks and retries, failover, compaction when the history overflows, and
//! leaving out what is stale when it is refused.

mod attempt;
mod billing;
mod call;
mod compaction;
mod dropped_calls;
mod failover;
mod limiting;
mod outside;
mod request_builder;
mod stale;
mod streaming;
mod template;
mod trim;

pub(super) use call::{Answered, ModelCall};
pub use request_builder::RequestBuilder;
pub(crate) use template::{RequestTemplate, followed_by};

use crate::vocabulary::compaction::Compaction;
use crate::vocabulary::model::AnyModel;
use crate::vocabulary::retry::RetryPolicy;

/// An agent's model, and how the run recovers from its failures.
pub(crate) struct ModelSettings {
    pub(crate) model: AnyModel,
    pub(crate) retry: RetryPolicy,
    pub(crate) compaction: Compaction,
}
