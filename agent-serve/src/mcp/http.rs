//! Serving over streamable HTTP.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::Mcp;
use super::handler::Handler;
use crate::Visitor;
use crate::login::{IntoLogin, Login, NoLogin};

type Service = StreamableHttpService<Handler, NeverSessionManager>;

impl Mcp {
    /// A router that serves streamable HTTP at its root, as in `Router::new().nest("/mcp", router)`.
    ///
    /// `login` says who has sent each request. It gives an `Option`, in which `None` is a 401, or a
    /// `Result<Option<_>, BoxError>`, whose error is logged and is a 503.
    ///
    /// A caller sees only its own keys and tasks. The router keeps no sessions, so any replica can
    /// serve any request.
    pub fn router<S, Fut>(self, login: impl Fn(Parts) -> Fut + Send + Sync + 'static) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
        Fut: Future<Output: IntoLogin<Visitor>> + Send + 'static,
    {
        // A browser names its page's origin in every POST. So the check of origins also stops a page that
        // has pointed its own host name at this server, and the server need not know its host names.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .disable_allowed_hosts()
            .with_allowed_origins(self.origins.clone())
            .enforce_origin_validation()
            .with_max_request_body_bytes(self.limits.body_bytes);
        let handler = Handler {
            server: Arc::new(self),
            sole_caller: None,
        };
        let service = Service::new(move || Ok(handler.clone()), Arc::default(), config);
        let (service, login) = (Arc::new(service), Login::new(login));
        Router::new().route("/", any(move |request| serve(service, login, request)))
    }
}

async fn serve(service: Arc<Service>, login: Login<Visitor>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let caller = match login.check(&parts, Visitor::id).await {
        Ok(caller) => caller,
        Err(NoLogin::Stranger) => {
            let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
            let text = "The server does not know who is calling.";
            return (StatusCode::UNAUTHORIZED, challenge, text).into_response();
        }
        Err(NoLogin::Failed) => {
            let text = "The server cannot check who is calling. Try again in a moment.";
            return (StatusCode::SERVICE_UNAVAILABLE, text).into_response();
        }
    };
    parts.extensions.insert(caller);
    let request = Request::from_parts(parts, body);
    service.handle(request).await.into_response()
}
