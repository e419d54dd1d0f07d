//! One run of an agent: the scope that it calls user code in, the turn loop, and the one exit.

mod call_ids;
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

use conversation::{Conversation, SharedHistory};
use exit::{Ended, Failure};
use scope::Scope;

use crate::vocabulary::sync::BoxFuture;

/// What an agent does between the start of a run and its exit.
pub(crate) trait Work<In, Out>: Send + Sync + 'static {
    fn perform(
        &self,
        input: In,
        scope: &Arc<Scope>,
        conversation: &mut Conversation,
    ) -> impl Future<Output = Result<Out, Failure>> + Send;
}

/// Work of any type, inside the exit. The two are one future, so a run boxes only that.
pub(crate) trait AnyWork<In, Out>: Send + Sync {
    fn start(
        self: Arc<Self>,
        scope: Arc<Scope>,
        history: Option<Arc<SharedHistory>>,
        input: In,
    ) -> BoxFuture<'static, Ended<Out>>;
}

impl<In: Send + 'static, Out: Send + 'static, W: Work<In, Out>> AnyWork<In, Out> for W {
    fn start(
        self: Arc<Self>,
        scope: Arc<Scope>,
        history: Option<Arc<SharedHistory>>,
        input: In,
    ) -> BoxFuture<'static, Ended<Out>> {
        Box::pin(exit::run(scope, self, history, input))
    }
}
