//! One run of an agent: the scope that it calls user code in, the turn loop, and the one exit.

pub(crate) mod conversation;
pub(crate) mod exit;
pub(crate) mod format;
pub(crate) mod future;
pub(crate) mod join;
pub(crate) mod scope;
pub(crate) mod skills;
pub(crate) mod spans;
pub(crate) mod turn;

use std::sync::Arc;

use conversation::Conversation;
use exit::Failure;
use scope::Scope;

use crate::vocabulary::sync::BoxFuture;

/// What an agent does between the start of a run and its exit.
pub(crate) trait Work<In, Out>: Send + Sync {
    fn perform<'a>(
        &'a self,
        input: In,
        scope: &'a Arc<Scope>,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, Result<Out, Failure>>;
}
