//! A visitor's requests to a chat, one on each line. An `@` stands for the id of an open approval.

#![no_main]

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use agent_core::prelude::*;
use agent_core::{Content, Durable, Filter, Store};
use agent_core_fuzz::{lines, paused};
use agent_serve::{Chat, Visitor};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{self, StatusCode};
use tower::ServiceExt;

const SECRET: &str = "card 4111-77";

/// Each run asks the visitor for one call, and a manager for the next. No manager ever answers.
fn desk(store: &Store) -> Durable<Content, String> {
    let moved = Arc::new(Mutex::new(HashSet::new()));
    let model = ScriptedModel::new().reply_with(|request| {
        Ok(match request.messages().last() {
            Some(Message::Tool(_)) => Reply::call("refund", json!({})),
            _ => Reply::call("change_address", json!({})),
        })
    });
    agent! {
        "desk": Content -> String;
        model model.repeat();
        /// Change the address.
        tool change_address(#[context] cx: &ToolContext) -> &'static str {
            assert!(moved.lock().unwrap().insert(cx.idempotency_key()), "it ran twice");
            SECRET
        }
        /// Pay money back.
        tool refund() -> &'static str { unreachable!("no manager has approved it") }
        hook tool_call |_| Decision::ask("Is this right?");
    }
    .durable(store, "desk")
}

/// The text is empty for a stream that stays open.
async fn respond(chat: &Router, request: http::Request<Body>) -> (StatusCode, String) {
    let (head, body) = chat.clone().oneshot(request).await.unwrap().into_parts();
    let body = tokio::time::timeout(Duration::from_secs(1), to_bytes(body, usize::MAX)).await;
    let text = String::from_utf8(body.map(Result::unwrap).unwrap_or_default().into()).unwrap();
    assert!(!head.status.is_server_error(), "{text}");
    assert!(!text.contains(SECRET), "{text}");
    (head.status, text)
}

async fn check(data: &[u8]) {
    let store = Store::memory();
    let desk = desk(&store);
    tokio::spawn(desk.work().until(CancellationToken::new()));
    let chat = Chat::new(&desk, async |_| Some(Visitor::new("ada")));
    let chat: Router = chat.may_approve(["change_address"]).router();
    let runs = async || store.runs(Filter::new()).await.unwrap().items.len();

    for line in lines(data).take(6) {
        let approvals = store.approvals().await.unwrap();
        let id = approvals.last().map_or("none", |it| it.id());
        let body = Vec::from_iter(line.split(|byte| *byte == b'@')).join(id.as_bytes());
        let post = http::Request::post("/").header("content-type", "application/json");
        let before = runs().await;
        let (status, _) = respond(&chat, post.body(body.into()).unwrap()).await;
        assert!(runs().await <= before + usize::from(status.is_success()));
    }
    let reload = http::Request::get("/c/messages").body(Body::empty());
    let (_, messages) = respond(&chat, reload.unwrap()).await;
    assert!(messages.parse::<serde_json::Value>().unwrap().is_array());
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // A request can put the secret into its own chat.
    if !String::from_utf8_lossy(data).contains("4111") {
        paused(check(data));
    }
});
