//! A chat, through its router and on a paused clock. `replica` runs the tests with the AI SDK's own client.

mod approvals;
mod refusals;
mod replies;
mod visitors;

use std::sync::Arc;

use agent_core::prelude::*;
use agent_core::{Content, Filter, RunState, Store, Value};
use agent_serve::Chat;
use axum::Router;
use axum::body::{Body, BodyDataStream};
use axum::http::{Request, StatusCode};
use axum::response::Response;
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use crate::desk::{SECRET, chat, desk};
use crate::site::{Site, assert_refused, whole};

impl Site {
    fn chat(&self) -> Chat<Content, String> {
        chat(&self.desk)
    }

    fn window(&self) -> Window {
        Window::on(self.chat().router())
    }
}

/// One visitor's window on one chat.
#[derive(Clone)]
struct Window {
    router: Router,
    user: &'static str,
    chat_id: &'static str,
}

impl Window {
    fn on(router: Router) -> Self {
        Self {
            router,
            user: "acme/ada",
            chat_id: "c1",
        }
    }

    fn of(&self, user: &'static str) -> Self {
        Self {
            user,
            ..self.clone()
        }
    }

    async fn request(&self, method: &str, path: &str, body: impl Into<Body>) -> Response {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("user", self.user);
        let request = request
            .header("content-type", "application/json")
            .body(body.into());
        self.router.clone().oneshot(request.unwrap()).await.unwrap()
    }

    async fn post(&self, trigger: &str, messages: Value) -> Response {
        let body = json!({"id": self.chat_id, "trigger": trigger, "messages": messages});
        self.request("POST", "/", body.to_string()).await
    }

    async fn submit(&self, message: Value) -> Response {
        self.post("submit-message", json!([message])).await
    }

    async fn send(&self, id: &str, text: &str) -> Response {
        self.submit(user_message(id, text)).await
    }

    async fn regenerate(&self, id: &str, text: &str) -> Response {
        self.post("regenerate-message", json!([user_message(id, text)]))
            .await
    }

    /// Answers approvals in the reply to the message with this id.
    async fn answer(&self, id: &str, answers: &[(&str, bool)]) -> Response {
        let part = |(id, approved): &(&str, bool)| json!({"type": "tool-x", "state": "approval-responded", "approval": {"id": id, "approved": approved}});
        let parts = Vec::from_iter(answers.iter().map(part));
        self.submit(json!({"id": format!("reply-{id}"), "role": "assistant", "parts": parts}))
            .await
    }

    async fn route(&self, method: &str, name: &str) -> Response {
        self.request(method, &format!("/{}/{name}", self.chat_id), ())
            .await
    }

    async fn messages(&self) -> Vec<Value> {
        let (status, body) = whole(self.route("GET", "messages").await).await;
        assert_eq!(status, StatusCode::OK, "{body}");
        serde_json::from_str(&body).unwrap()
    }
}

fn user_message(id: &str, text: &str) -> Value {
    json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]})
}

fn chunks_in(body: &str) -> Vec<Value> {
    let frames = body.lines().filter_map(|line| line.strip_prefix("data: "));
    frames
        .filter(|it| *it != "[DONE]")
        .map(|it| it.parse().unwrap())
        .collect()
}

/// All the chunks of a stream, none of which may have the secret.
async fn chunks(response: Response) -> Vec<Value> {
    let (status, body) = whole(response).await;
    assert_eq!(status, StatusCode::OK, "{body}");
    assert!(
        body.ends_with("data: [DONE]\n\n") && !body.contains(SECRET),
        "{body}"
    );
    chunks_in(&body)
}

/// What a stream that stays open has sent after a minute.
async fn sent_so_far(body: &mut BodyDataStream) -> String {
    let mut sent = String::new();
    let reading = async {
        while let Some(bytes) = body.next().await {
            sent += std::str::from_utf8(&bytes.unwrap()).unwrap();
        }
    };
    assert!(
        timeout(Duration::from_secs(60), reading).await.is_err(),
        "it has ended: {sent}"
    );
    assert!(!sent.contains(SECRET), "{sent}");
    sent
}

fn of_type<'a>(chunks: &'a [Value], name: &str) -> Vec<&'a Value> {
    chunks
        .iter()
        .filter(|chunk| chunk["type"] == name)
        .collect()
}

fn text(chunks: &[Value]) -> String {
    let deltas = of_type(chunks, "text-delta").into_iter();
    deltas
        .map(|chunk| chunk["delta"].as_str().unwrap())
        .collect()
}

/// The texts of a message's parts, with the type and state of each call.
fn outline(message: &Value) -> Vec<String> {
    let parts = message["parts"].as_array().unwrap().iter();
    let describe = |part: &Value| match part["type"].as_str().unwrap() {
        "step-start" => None,
        "text" => part["text"].as_str().map(str::to_owned),
        other => Some(format!(
            "{other} {}",
            part["state"].as_str().unwrap_or_default()
        )),
    };
    parts.filter_map(describe).collect()
}
