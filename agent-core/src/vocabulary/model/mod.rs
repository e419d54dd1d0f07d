//! What the loop asks of a model.

mod any;
mod error;
mod failover;
mod health;
mod limiter;
mod reply;
mod request;
pub(crate) mod size;

use std::sync::Arc;

pub use any::AnyModel;
pub use error::{ModelError, ModelErrorKind};
pub use failover::Failover;
pub(crate) use failover::Member;
pub use limiter::Limiter;
pub(crate) use limiter::{Joined, Permit};
pub use reply::Reply;
pub(crate) use request::{Instructions, ModelHost, Streamed};
pub use request::{Purpose, Request};

use super::cost::Price;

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

    /// Whether the model can be sent [`Media`](crate::Media) of this type, such as `image/png`. A
    /// request with any other fails before `complete` is called. It is false by default, so that a
    /// model which reads only text drops nothing in silence. A wrapper should forward it.
    fn accepts(&self, media_type: &str) -> bool {
        let _ = media_type;
        false
    }

    /// This model, with `fallback` to take over whenever it fails. They may be of different
    /// providers.
    fn or(self, fallback: impl Model) -> Failover
    where
        Self: Sized,
    {
        Failover::new(AnyModel::new(self), AnyModel::new(fallback))
    }

    /// This model at a price, so that [`Usage::cost`](crate::Usage::cost) is known and
    /// [`Budget::cost`](crate::Budget::cost) can be kept. On a [`Failover`] it is the price of each
    /// member that has none of its own.
    fn priced(self, price: Price) -> AnyModel
    where
        Self: Sized,
    {
        AnyModel::new(self).with_price(price)
    }

    /// This model, with each call waiting its turn at `limiter`. On a [`Failover`] it holds for
    /// each member. A call waits at several limiters from the last one given to the first, so give
    /// them to all models in the same order.
    fn limited(self, limiter: &Limiter) -> AnyModel
    where
        Self: Sized,
    {
        AnyModel::new(self).with_limiter(limiter)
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

    fn accepts(&self, media_type: &str) -> bool {
        M::accepts(self, media_type)
    }
}
