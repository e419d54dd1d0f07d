//! The web page for the people who approve and who are on call.
//!
//! Every request passes the `guard`, which makes its `Visit`. A screen reads the store only through that,
//! so it cannot reach a run that is hidden from the operator.

mod guard;
mod layout;
mod operator;
mod problem;
mod screens;
mod visit;

use std::fmt;
use std::sync::Arc;

use agent_core::Store;
use axum::Router;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
pub use operator::Operator;

use crate::login::{IntoLogin, Login};

/// **Feature `console`.** A web page with one inbox for a store's approvals, unknown outcomes, failures and
/// unsent pages, and with each run's steps. The manual's page `docs/console.md` shows it.
///
/// It needs no agent and does no work on runs, so a worker must go on with those that it has mended. The
/// store must be in memory, on SQLite or on Postgres.
///
/// ```
/// use agent_core::Store;
/// use agent_serve::{Console, Operator};
/// use axum::http::request::Parts;
/// # async fn staff_member(_: &axum::http::HeaderMap) -> Option<String> { None }
///
/// let console = Console::new(&Store::memory(), async |request: Parts| {
///     Some(Operator::new(staff_member(&request.headers).await?).may_approve().may_mend())
/// });
/// let app: axum::Router = axum::Router::new().nest("/agents", console.router());
/// ```
#[must_use = "nothing is served until its `router` is mounted"]
pub struct Console {
    store: Store,
    login: Login<Operator>,
}

impl Console {
    /// `login` says who has sent a request and what they may do. It gives an `Option`, in which `None` is a 401, or a
    /// `Result<Option<_>, BoxError>`, whose error is logged and is a 503.
    pub fn new<Fut>(store: &Store, login: impl Fn(Parts) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output: IntoLogin<Operator>> + Send + 'static,
    {
        let (store, login) = (store.clone(), Login::new(login));
        Self { store, login }
    }

    /// The routes, to be nested under any path.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        screens::router().route_layer(from_fn_with_state(Arc::new(self), guard::admit))
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console")
            .field("store", &self.store)
            .finish_non_exhaustive()
    }
}
