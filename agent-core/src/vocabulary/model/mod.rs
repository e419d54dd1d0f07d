//! What the loop asks of a model.

mod error;
mod failover;
mod reply;
mod request;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub use error::{ModelError, ModelErrorKind};
pub use failover::Failover;
pub(crate) use failover::Member;
pub use reply::Reply;
pub(crate) use request::{Instructions, ModelHost};
pub use request::{Purpose, Request};

use super::sync::BoxFuture;
use super::text::Name;

/// A language model: one request in, one reply out. The loop does the retries, time-outs and tools.
///
/// ```
/// use agent_core::prelude::*;
///
/// struct Echo;
///
/// impl Model for Echo {
///     async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
///         let last = request.messages().last();
///         let empty = || ModelError::new(ModelErrorKind::BadRequest, "no messages");
///         let last = last.ok_or_else(empty)?;
///         Ok(Reply::text(last.content()))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a model",
    label = "expected a model, such as `OpenAi::new(\"gpt-5.4-mini\")`",
    note = "if this is a `Result`, add `?`; a type of your own needs `impl Model`"
)]
pub trait Model: Send + Sync + 'static {
    /// Answers one request. The future is dropped if the run is cancelled or times out.
    fn complete(
        &self,
        request: Request<'_>,
    ) -> impl Future<Output = Result<Reply, ModelError>> + Send;

    /// The model's name, for events and spans.
    fn name(&self) -> &str {
        "model"
    }

    /// The provider's name, for spans.
    fn provider(&self) -> &str {
        "custom"
    }

    /// This model, with `fallback` to take over whenever it fails. They may be of different
    /// providers.
    fn or(self, fallback: impl Model) -> Failover
    where
        Self: Sized,
    {
        Failover::new(AnyModel::new(self), AnyModel::new(fallback))
    }
}

#[diagnostic::do_not_recommend]
impl<M: Model> Model for Arc<M> {
    fn complete(
        &self,
        request: Request<'_>,
    ) -> impl Future<Output = Result<Reply, ModelError>> + Send {
        M::complete(self, request)
    }

    fn name(&self) -> &str {
        M::name(self)
    }

    fn provider(&self) -> &str {
        M::provider(self)
    }
}

pub(crate) trait DynModel: Send + Sync {
    fn complete_boxed<'a>(
        &'a self,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>>;
}

impl<M: Model> DynModel for M {
    fn complete_boxed<'a>(
        &'a self,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(self.complete(request))
    }
}

/// A model of any type, for when the choice is made at run time. It is cheap to clone.
#[derive(Clone)]
pub struct AnyModel {
    model: Arc<dyn DynModel>,
    // Read once, so that no user code runs outside a guard.
    name: Name,
    provider: Name,
    pub(crate) failover: Option<Failover>,
}

impl AnyModel {
    /// Hides the type of `model`.
    pub fn new(model: impl Model) -> Self {
        let any: &dyn Any = &model;
        if let Some(hidden) = any.downcast_ref::<Self>() {
            return hidden.clone();
        }
        let (name, provider) = (model.name().into(), model.provider().into());
        Self {
            name,
            provider,
            failover: any.downcast_ref::<Failover>().cloned(),
            model: Arc::new(model),
        }
    }

    pub(crate) fn call<'a>(
        &'a self,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        self.model.complete_boxed(request)
    }
}

#[diagnostic::do_not_recommend]
impl Model for AnyModel {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        self.call(request).await
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn provider(&self) -> &str {
        &self.provider
    }
}

impl fmt::Debug for AnyModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyModel").field(&self.name()).finish()
    }
}
