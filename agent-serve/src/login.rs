//! Asking the user's code who has sent a request.

use std::sync::Arc;

use axum::http::request::Parts;
use futures_util::future::BoxFuture;

/// The closure that a service is made with. It gives `None` for a stranger.
pub(crate) struct Login<Who>(Arc<dyn Fn(Parts) -> BoxFuture<'static, Option<Who>> + Send + Sync>);

impl<Who> Login<Who> {
    pub(crate) fn new<Fut>(check: impl Fn(Parts) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Option<Who>> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(check(request))))
    }

    pub(crate) async fn check(&self, request: &Parts) -> Option<Who> {
        (self.0)(request.clone()).await
    }
}

impl<Who> Clone for Login<Who> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
