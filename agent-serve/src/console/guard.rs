//! What every request passes: the login, the check of its origin, and the headers of its response.

use std::sync::Arc;

use axum::extract::{OriginalUri, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::Console;
use super::layout::{self, CONTENT_POLICY};
use super::problem::Problem;
use super::visit::Visit;
use crate::login::NoLogin;

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    // With `no-referrer`, a browser would not name the origin of the console's own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
];

pub(super) async fn admit(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = serve(&console, request, next).await;
    let headers = response.headers_mut();
    headers.insert(
        header::CONTENT_SECURITY_POLICY,
        HeaderValue::from_static(&CONTENT_POLICY),
    );
    headers.extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn serve(console: &Console, request: Request, next: Next) -> Response {
    let (mut request, body) = request.into_parts();
    let operator = match console.login.check(&request, |it| it.name.trim()).await {
        Ok(operator) => operator,
        Err(why) => return layout::bare(&no_login(why)),
    };
    let visit = Visit::new(console.store.clone(), operator, base_of(&request));
    if !request.method.is_safe() && !is_from_own_page(&request) {
        let text = "The console takes actions only from its own pages, and nothing was done.";
        return Problem::new(StatusCode::FORBIDDEN, "That came from another site", text)
            .page(&visit);
    }
    request.extensions.insert(visit.clone());
    let mut response = next.run(Request::from_parts(request, body)).await;
    match response.extensions_mut().remove::<Problem>() {
        Some(problem) => problem.page(&visit),
        None => response,
    }
}

fn no_login(why: NoLogin) -> Problem {
    match why {
        NoLogin::Stranger => Problem::new(
            StatusCode::UNAUTHORIZED,
            "Please sign in",
            "The console does not know who you are.",
        ),
        NoLogin::Failed => Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The login is down",
            "The console cannot check who you are, and nothing was done. Try again in a moment.",
        ),
    }
}

/// The path under which the console is nested.
fn base_of(request: &Parts) -> String {
    let whole = request
        .extensions
        .get::<OriginalUri>()
        .map_or("", |uri| uri.path());
    let base = whole.strip_suffix(request.uri.path()).unwrap_or(whole);
    // A link that began with two slashes would lead to another host.
    match base.trim_start_matches(['/', '\\']).trim_end_matches('/') {
        "" => String::new(),
        base => format!("/{base}"),
    }
}

/// A browser sends `Sec-Fetch-Site` only over HTTPS and to loopback, and `Origin` with every form.
fn is_from_own_page(request: &Parts) -> bool {
    let header = |name: &str| request.headers.get(name)?.to_str().ok();
    if let Some(site) = header("sec-fetch-site") {
        return site == "same-origin";
    }
    let origin = header("origin").and_then(|origin| origin.split_once("://"));
    let host = header("host").or(request.uri.authority().map(|it| it.as_str()));
    origin
        .zip(host)
        .is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
}
