//! The customer's page. A random cookie stands in for a login.

use agent_serve::Visitor;
use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

pub fn router() -> Router {
    let script = (
        [(header::CONTENT_TYPE, "text/javascript")],
        include_str!("chat.js"),
    );
    Router::new()
        .route("/", get(page))
        .route("/chat.js", get(script))
}

pub fn visitor(headers: &HeaderMap) -> Option<Visitor> {
    let cookies = headers.get(header::COOKIE)?.to_str().ok()?;
    let id = cookies
        .split("; ")
        .find_map(|it| it.strip_prefix("desk-customer="))?;
    Some(Visitor::new(id).label("shop", "lamps-and-mugs"))
}

async fn page(headers: HeaderMap) -> Result<Response, StatusCode> {
    let page = Html(include_str!("chat.html"));
    if visitor(&headers).is_some() {
        return Ok(page.into_response());
    }
    let id = getrandom::u64().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let cookie = format!("desk-customer={id:016x}; HttpOnly; SameSite=Lax");
    Ok(([(header::SET_COOKIE, cookie)], page).into_response())
}
