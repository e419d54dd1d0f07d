//! A client that sends raw requests to a router.

use std::time::Duration;

use agent_serve::{Mcp, Visitor};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::request::{Builder, Parts};
use axum::http::{Request, StatusCode};
use serde_json::{Value, json};
use tower::ServiceExt;

pub const LATEST: &str = "2026-07-28";

/// It takes the header `authorization: Bearer TENANT/ID` at its word.
pub fn router(mcp: Mcp) -> Router {
    let login = |request: Parts| async move {
        let header = request.headers.get("authorization")?.to_str().ok()?;
        let (tenant, id) = header.strip_prefix("Bearer ")?.split_once('/')?;
        Some(Visitor::new(id).label("tenant", tenant))
    };
    Router::new().nest("/mcp", mcp.router(login))
}

/// Serves on loopback, and gives the endpoint's URL.
pub async fn listen(app: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

pub fn post() -> Builder {
    Request::post("/mcp")
        .header("host", "agents.example.com")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
}

pub async fn respond(app: &Router, request: Builder, body: String) -> (StatusCode, String) {
    let request = request.body(Body::from(body)).unwrap();
    let (head, body) = app.clone().oneshot(request).await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    (head.status, String::from_utf8(body.into()).unwrap())
}

#[derive(Clone)]
pub struct Client {
    app: Router,
    pub caller: &'static str,
    pub revision: &'static str,
    has_tasks: bool,
}

impl Client {
    pub fn of(mcp: Mcp) -> Self {
        Self {
            app: router(mcp),
            caller: "acme/ada",
            revision: LATEST,
            has_tasks: false,
        }
    }

    pub fn with_tasks(mut self) -> Self {
        self.has_tasks = true;
        self
    }

    pub fn called(&self, caller: &'static str) -> Self {
        Self {
            caller,
            ..self.clone()
        }
    }

    /// Gives the notifications, and last the response.
    pub async fn messages(&self, method: &str, mut params: Value) -> Vec<Value> {
        let mut request = post()
            .header("authorization", format!("Bearer {}", self.caller))
            .header("mcp-protocol-version", self.revision);
        if self.revision == LATEST {
            request = request.header("mcp-method", method);
            if let Some(name) = params["name"].as_str().or(params["taskId"].as_str()) {
                request = request.header("mcp-name", name);
            }
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = LATEST.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = match self.has_tasks {
                true => json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}),
                false => json!({}),
            };
        }
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let (status, text) = respond(&self.app, request, body.to_string()).await;
        let lines = text.lines().map(|line| line.trim_start_matches("data:"));
        let messages: Vec<_> = lines.flat_map(serde_json::from_str).collect();
        assert!(!messages.is_empty(), "{status}: {text}");
        messages
    }

    pub async fn request(&self, method: &str, params: Value) -> Value {
        self.messages(method, params).await.pop().unwrap()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let params = json!({"name": tool, "arguments": arguments});
        let mut response = self.request("tools/call", params).await;
        assert!(response["result"].is_object(), "{response}");
        response["result"].take()
    }

    pub async fn refund(&self, key: &str) -> Value {
        self.call("desk", json!({"key": key, "order": 7})).await
    }

    /// Sends a call, and closes the connection after a second.
    pub async fn hang_up_on(&self, tool: &str, arguments: Value) {
        let call = self.call(tool, arguments);
        let answer = tokio::time::timeout(Duration::from_secs(1), call).await;
        assert!(answer.is_err(), "{answer:?}");
    }

    pub async fn tools(&self) -> Value {
        self.request("tools/list", json!({})).await["result"]["tools"].take()
    }
}

pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

/// What a result says in place of an answer. No client can take such a result for one.
#[track_caller]
pub fn outcome(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    assert_eq!(result.get("structuredContent"), None);
    result["_meta"]["agent-serve/outcome"].as_str().unwrap()
}

#[track_caller]
pub fn assert_refunded(result: &Value) {
    assert_eq!(result["isError"], false, "{result}");
    assert_eq!(result["structuredContent"], json!({"output": "Refunded."}));
    assert_eq!(text(result), "Refunded.");
}

/// Under paused time, this lets everything happen that can.
pub async fn settle() {
    tokio::time::sleep(Duration::from_secs(10)).await;
}
