//! A model of any type, with its price and its limiters.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::{Failover, Limiter, Model, ModelError, Reply, Request};
use crate::vocabulary::cost::Price;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

trait DynModel: Send + Sync {
    fn accepts_type(&self, media_type: &str) -> bool;

    fn complete_boxed<'a>(
        &'a self,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>>;
}

impl<M: Model> DynModel for M {
    fn accepts_type(&self, media_type: &str) -> bool {
        self.accepts(media_type)
    }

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
    terms: Option<Arc<Terms>>,
}

/// The run applies these, and not a wrapper around the model, so that a wait is no part of the
/// call's time-out. A failover has none itself: its members have.
#[derive(Clone, Default)]
struct Terms {
    price: Option<Price>,
    /// In the order that a call waits at them.
    limiters: Vec<Limiter>,
}

impl AnyModel {
    /// Hides the type of `model`.
    pub fn new(model: impl Model) -> Self {
        let any: &dyn Any = &model;
        let shared = any.downcast_ref::<Arc<Self>>().map(Arc::as_ref);
        if let Some(hidden) = any.downcast_ref::<Self>().or(shared) {
            return hidden.clone();
        }
        let shared = any.downcast_ref::<Arc<Failover>>().map(Arc::as_ref);
        let failover = any.downcast_ref::<Failover>().or(shared);
        let (name, provider) = (model.name().into(), model.provider().into());
        Self {
            name,
            provider,
            failover: failover.cloned(),
            terms: None,
            model: Arc::new(model),
        }
    }

    pub(super) fn with_price(self, price: Price) -> Self {
        match &self.failover {
            Some(chain) => Self::new(chain.map_models(|member| match member.price() {
                Some(_) => member,
                None => member.with_price(price),
            })),
            None => self.with_terms(|terms| terms.price = Some(price)),
        }
    }

    pub(super) fn with_limiter(self, limiter: &Limiter) -> Self {
        match &self.failover {
            Some(chain) => Self::new(chain.map_models(|member| member.with_limiter(limiter))),
            None => self.with_terms(|terms| {
                terms.limiters.retain(|earlier| !earlier.is(limiter));
                terms.limiters.insert(0, limiter.clone());
            }),
        }
    }

    fn with_terms(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(Arc::make_mut(self.terms.get_or_insert_default()));
        self
    }

    pub(crate) fn price(&self) -> Option<&Price> {
        self.terms.as_ref()?.price.as_ref()
    }

    pub(crate) fn limiters(&self) -> &[Limiter] {
        self.terms.as_ref().map_or(&[], |terms| &terms.limiters)
    }

    /// The name of this model, or of a member of it, if that has no price.
    pub(crate) fn unpriced(&self) -> Option<&Name> {
        match &self.failover {
            Some(chain) => chain
                .members
                .iter()
                .find_map(|member| member.model.unpriced()),
            None => self.price().is_none().then_some(&self.name),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.model, &other.model)
            && self.terms.as_ref().map(Arc::as_ptr) == other.terms.as_ref().map(Arc::as_ptr)
    }

    /// Calls the model itself, without its terms.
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
        match self.terms {
            Some(_) => request.host.call_on_terms(self, request).await,
            None => self.call(request).await,
        }
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn provider(&self) -> &str {
        &self.provider
    }

    fn accepts(&self, media_type: &str) -> bool {
        self.model.accepts_type(media_type)
    }
}

impl fmt::Debug for AnyModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyModel").field(&self.name()).finish()
    }
}
