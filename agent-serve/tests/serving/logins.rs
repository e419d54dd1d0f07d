//! A login that cannot tell who has sent a request.

use agent_core::{BoxError, Store};
use agent_serve::{Chat, Console, Mcp, Operator, Visitor};
use axum::Router;
use axum::body::Body;
use axum::http::Request;
use tower::ServiceExt;

use crate::desk::triage;
use crate::site::whole;

async fn user_id() -> Result<u64, BoxError> {
    Err("db.internal is down".into())
}

#[tokio::test(start_paused = true)]
async fn a_login_that_fails_is_a_503_that_does_not_give_its_words() {
    let store = Store::memory();
    let visitor = async |_| Ok(Some(Visitor::new(user_id().await?)));
    let operator = async |_| Ok(Some(Operator::new(user_id().await?.to_string())));
    let app = Router::new()
        .nest("/chat", Chat::new(&triage(&store), visitor).router())
        .nest("/console", Console::new(&store, operator).router())
        .nest("/mcp", Mcp::new("desk", "1").router(visitor));
    for path in ["/chat/c1/messages", "/console", "/mcp"] {
        let request = Request::get(path).body(Body::empty()).unwrap();
        let (status, text) = whole(app.clone().oneshot(request).await.unwrap()).await;
        assert_eq!(status, 503, "{path}");
        assert!(text.contains("Try again") && !text.contains("db.internal"));
    }
}
