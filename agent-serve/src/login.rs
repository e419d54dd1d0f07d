//! Asking the user's code who has sent a request.

use std::sync::Arc;

use agent_core::BoxError;
use axum::http::request::Parts;
use futures_util::future::BoxFuture;

/// What a login gives: an `Option` of the person, or a `Result` of that.
#[diagnostic::on_unimplemented(
    message = "a login must give an `Option<{Who}>`, not `{Self}`",
    label = "expected an `Option<{Who}>`, or a `Result<Option<{Who}>, BoxError>`",
    note = "give `Some(…)` for somebody you know and `None` for a stranger"
)]
pub trait IntoLogin<Who> {
    #[doc(hidden)]
    fn into_login(self) -> Result<Option<Who>, BoxError>;
}

#[diagnostic::do_not_recommend]
impl<Who> IntoLogin<Who> for Option<Who> {
    fn into_login(self) -> Result<Self, BoxError> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<Who> IntoLogin<Who> for Result<Option<Who>, BoxError> {
    fn into_login(self) -> Self {
        self
    }
}

/// Why a request is not let in.
pub(crate) enum NoLogin {
    Stranger,
    /// The user's code has failed, and that has been logged.
    Failed,
}

type Check<Who> = dyn Fn(Parts) -> BoxFuture<'static, Result<Option<Who>, BoxError>> + Send + Sync;

/// The closure that a service is made with.
pub(crate) struct Login<Who>(Arc<Check<Who>>);

impl<Who> Login<Who> {
    pub(crate) fn new<Fut>(check: impl Fn(Parts) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output: IntoLogin<Who>> + Send + 'static,
    {
        Self(Arc::new(move |request| {
            let checking = check(request);
            Box::pin(async move { checking.await.into_login() })
        }))
    }

    /// Somebody with no name counts as a stranger, since all such people would be taken for one.
    pub(crate) async fn check(
        &self,
        request: &Parts,
        name: fn(&Who) -> &str,
    ) -> Result<Who, NoLogin> {
        match (self.0)(request.clone()).await {
            Ok(who) => who
                .filter(|who| !name(who).is_empty())
                .ok_or(NoLogin::Stranger),
            Err(error) => {
                tracing::error!(%error, "the login has failed");
                Err(NoLogin::Failed)
            }
        }
    }
}

impl<Who> Clone for Login<Who> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
