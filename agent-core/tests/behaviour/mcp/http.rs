//! Servers over streamable HTTP.

use super::progress::updates_of;
use super::results::structured_of;
use super::unreadable::BROKEN_ANSWERS;
use super::*;
use crate::support::server::{Canned, Ending, Received, Server};

pub const KEY: &str = "sk-4fJ9xQ2mZ7pL0aB3";

fn answer(request: &Received, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result})
}

/// A server of an older revision. A call's arguments are the status, type and body of its answer.
pub fn serve(request: &Received) -> Canned {
    let result = match request.body["method"].as_str() {
        None => return Canned::new(405, "text/plain", ""),
        Some("server/discover") => return Canned::new(400, "text/plain", "no session"),
        Some("initialize") => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "serverInfo": {"name": "s", "version": "1"},
        }),
        Some("tools/list") => json!({"tools": [{"name": "act", "inputSchema": {}}]}),
        Some("tools/call") => return as_asked(request),
        Some(_) => return Canned::new(202, "text/plain", ""),
    };
    Canned::json(200, answer(request, result)).header("mcp-session-id", "one")
}

fn as_asked(request: &Received) -> Canned {
    let params = &request.body["params"];
    let asked = serde_json::from_value(params["arguments"]["answer"].clone());
    let Ok((status, kind, body)): Result<(u16, String, String), _> = asked else {
        let result = json!({"content": [{"type": "text", "text": "hi"}]});
        return Canned::json(200, answer(request, result));
    };
    let body = body
        .replace("ID", &request.body["id"].to_string())
        .replace("TOKEN", &params["_meta"]["progressToken"].to_string());
    let canned = Canned::new(status, &kind, body);
    match kind.as_str() {
        "text/event-stream" => canned.ending(Ending::Silent),
        _ => canned,
    }
}

fn as_json(status: u16, body: &str) -> Value {
    json!({"answer": [status, "application/json", body]})
}

/// The stream stays open after these.
fn as_events(events: &[&str]) -> Value {
    let events = events.iter().map(|data| format!("data: {data}\n\n"));
    json!({"answer": [200, "text/event-stream", events.collect::<String>()]})
}

fn redirect(status: u16, to: &str) -> Canned {
    Canned::new(status, "text/plain", "").header("location", to)
}

pub async fn connect(server: &Server) -> Result<McpServer, agent_core::McpError> {
    let url = format!("{}/mcp", server.url);
    McpServer::connect_with_headers(&url, &[("x-api-key", KEY)]).await
}

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed_with_the_body_and_headers() {
    for status in [307, 308] {
        let server = Server::answering(move |request| match request.path.as_str() {
            "/mcp" => redirect(status, "/mcp/"),
            _ => serve(request),
        })
        .await;
        let mcp = connect(&server).await.unwrap();
        assert_eq!(act(&mcp, json!({})).await.unwrap(), "hi");
        for request in server.requests() {
            assert_eq!(request.headers["x-api-key"], KEY);
        }
    }
}

#[tokio::test]
async fn p11_no_other_redirect_is_followed() {
    let other = Server::answering(serve).await;
    for (status, to, why) in [
        (307, format!("{}/{KEY}", other.url), "another origin"),
        (308, "/mcp".to_owned(), "too many redirects"),
        (302, "/mcp/".to_owned(), "302"),
    ] {
        let server = Server::start([redirect(status, &to)]).await;
        let error = connect(&server).await.unwrap_err().to_string();
        assert!(error.contains(why) && !error.contains(KEY), "{error}");
        assert!(server.requests().iter().all(|sent| sent.path == "/mcp"));
    }
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_server_that_fails_on_the_unknown_first_request_connects() {
    for refusal in [
        Canned::new(500, "text/plain", "oops"),
        Canned::new(202, "text/plain", ""),
        Canned::json(200, json!({"error": "what?"})),
    ] {
        let server = Server::answering(move |request| match request.body["method"].as_str() {
            Some("server/discover") => refusal.clone(),
            _ => serve(request),
        })
        .await;
        let mcp = connect(&server).await.unwrap();
        assert_eq!(act(&mcp, json!({})).await.unwrap(), "hi");
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_fails_its_call_at_once() {
    let server = Server::answering(serve).await;
    let mcp = connect(&server).await.unwrap();
    let of_no_call = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no"}}"#;
    let of_another = r#"{"jsonrpc":"2.0","id":99999,"result":{"content":[]}}"#;
    let mut answers = vec![as_json(202, ""), as_json(400, of_no_call)];
    for body in BROKEN_ANSWERS {
        answers.extend([as_json(200, body), as_events(&[body])]);
    }
    for body in [of_no_call, of_another, r#"{"result":{"con"#] {
        answers.extend([as_json(200, body), as_events(&[body])]);
    }
    let neighbour = act(&mcp, as_events(&[]));
    let broken = async {
        for answer in answers {
            let error = act(&mcp, answer.clone()).await.unwrap_err();
            assert_has(format!("{error} for {answer}"), "failed: MCP server");
        }
    };
    tokio::select! {
        ended = neighbour => panic!("the neighbour ended with {ended:?}"),
        () = broken => {}
    }
    assert_eq!(act(&mcp, json!({})).await.unwrap(), "hi");
}

#[tokio::test]
async fn p11_progress_does_not_repeat_a_key() {
    let server = Server::answering(serve).await;
    let params = json!({"progressToken": "?", "progress": 1, "message": format!("using {KEY}")});
    let update = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
    let answer = as_events(&[
        &update.to_string().replace(r#""?""#, "TOKEN"),
        r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}"#,
    ]);
    let tools = connect(&server).await.unwrap().tools();
    assert_eq!(updates_of(tools, "act", answer).await, ["using [redacted]"]);
}

#[tokio::test]
async fn p11_the_structured_content_of_an_error_does_not_repeat_a_key() {
    let server = Server::answering(serve).await;
    let result = json!({"isError": true, "structuredContent": {"sent": KEY}});
    let body = format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{result}}}"#);
    let mcp = connect(&server).await.unwrap();
    let error = act(&mcp, as_json(200, &body)).await.unwrap_err();
    assert_eq!(structured_of(&error), Some(&json!({"sent": "[redacted]"})));
}
