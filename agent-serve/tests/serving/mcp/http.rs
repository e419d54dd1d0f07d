use agent_core::prelude::*;
use axum::http::StatusCode;

use super::agents::{Desk, server};
use super::client::{Client, assert_refunded, listen, post, respond, router};

const LIST: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#;

#[tokio::test]
async fn a_stranger_is_told_nothing() {
    let app = router(Desk::new().server());
    for request in [post(), post().header("authorization", "Bearer acme/")] {
        let (status, text) = respond(&app, request, LIST.into()).await;
        assert_eq!(status, StatusCode::UNAUTHORIZED);
        assert!(!text.contains("desk"));
    }
}

#[tokio::test]
async fn a_web_page_is_refused_unless_its_origin_is_allowed() {
    let allowing = || server().allow_origin("https://app.example.com:443");
    for (mcp, origin, expected) in [
        (server(), "https://agents.example.com", 403),
        (allowing(), "https://other.example.com", 403),
        (allowing(), "https://app.example.com", 200),
    ] {
        let request = post().header("authorization", "Bearer acme/ada");
        let request = request.header("origin", origin);
        let (status, _) = respond(&router(mcp), request, LIST.into()).await;
        assert_eq!(status, expected, "{origin}");
    }
}

#[tokio::test]
async fn a_body_that_is_too_large_too_deep_or_not_json_is_refused() {
    let app = router(server().max_body(10_000));
    for (body, expected, cause) in [
        (" ".repeat(10_001), 413, "10000 bytes"),
        ("[".repeat(9000), 400, "Parse error"),
        ("hello".to_owned(), 400, "Parse error"),
    ] {
        let request = post().header("authorization", "Bearer acme/ada");
        let (status, text) = respond(&app, request, body).await;
        assert_eq!(status, expected, "{text}");
        assert!(text.contains(cause), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_of_an_older_revision_can_greet_one_replica_and_call_another() {
    let desk = Desk::new().with_worker();
    for revision in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let [mut first, mut second] = [(); 2].map(|()| Client::of(desk.server()));
        (first.revision, second.revision) = (revision, revision);
        let client = json!({"name": "old", "version": "1"});
        let hello = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});

        let greeting = &first.request("initialize", hello).await["result"];

        assert_eq!(greeting["protocolVersion"], revision);
        assert_eq!(greeting["serverInfo"]["name"], "support");
        assert_refunded(&second.refund("t-88").await);
    }
    assert_eq!(desk.paid(), 1);
}

#[tokio::test]
async fn one_of_our_agents_calls_another() {
    let desk = Desk::paying_for(Duration::ZERO).with_worker();
    let url = listen(router(desk.server())).await;
    let login = [("authorization", "Bearer acme/ada")];
    let remote = McpServer::connect_with_headers(&url, &login).await.unwrap();
    let claim = json!({"key": "t-88", "order": 7});
    let model = ScriptedModel::new().call("desk", claim.clone());
    let model = model.call("desk", claim).say("Done.").keep_requests();
    let caller = agent! { "caller": &str -> String; model model.clone(); tools remote.tools(); };

    caller.run("Refund it.").await.unwrap();

    let history = json!(model.requests()[2].messages).to_string();
    assert_eq!(history.matches("Refunded.").count(), 2, "{history}");
    assert_eq!(desk.paid(), 1);
}
