//! HTTP sessions that expire, and requests that a server refuses before it does any work.

use super::http::{KEY, connect, serve};
use super::*;
use crate::support::server::{Canned, Ending, Received, Server};

fn is(request: &Received, method: &str) -> bool {
    request.body["method"] == method
}

fn count(server: &Server, method: &str) -> usize {
    let requests = server.requests();
    requests.iter().filter(|sent| is(sent, method)).count()
}

/// A server that answers calls with `refusal` until it has begun this many sessions.
async fn refusing_until(sessions: usize, refusal: Canned) -> Server {
    let mut begun = 0;
    Server::answering(move |request| {
        begun += usize::from(is(request, "initialize"));
        match is(request, "tools/call") && begun < sessions {
            true => refusal.clone(),
            false => serve(request),
        }
    })
    .await
}

#[tokio::test]
async fn a_call_that_finds_its_session_expired_is_sent_in_a_new_one() {
    let words = "Bad Request: No valid session ID provided";
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": words}});
    for expiry in [
        Canned::new(404, "text/plain", ""),
        Canned::json(400, error),
        Canned::new(400, "text/plain", words),
    ] {
        let server = refusing_until(2, expiry).await;
        let mcp = connect(&server).await.unwrap();
        assert_eq!(act(&mcp, json!({})).await.unwrap(), "hi");
        assert_eq!(count(&server, "tools/call"), 2);
    }
}

#[tokio::test]
async fn p17_a_call_is_unknown_only_if_the_server_may_have_taken_it() {
    let bare = |status| Canned::new(status, "text/plain", "no");
    let cut = Canned::new(200, "text/event-stream", ": working\n\n").ending(Ending::Cut);
    for (refusal, sent, unknown) in [
        (bare(404), 2, 0),
        (bare(401), 1, 0),
        (bare(401).header("www-authenticate", "Bearer"), 1, 0),
        (bare(403), 1, 0),
        (bare(429), 1, 0),
        (bare(502), 1, 1),
        (cut, 1, 1),
    ] {
        let server = refusing_until(usize::MAX, refusal).await;
        let mcp = connect(&server).await.unwrap();
        let error = act(&mcp, json!({})).await.unwrap_err();
        assert_eq!(
            (count(&server, "tools/call"), error.unknown_calls().len()),
            (sent, unknown),
            "{error}"
        );
    }
}

#[tokio::test]
async fn p17_a_call_whose_session_expires_while_it_runs_is_unknown() {
    let server = Server::answering(|request| match request.headers.get("last-event-id") {
        Some(_) => Canned::new(404, "text/plain", ""),
        None if is(request, "tools/call") => {
            Canned::new(200, "text/event-stream", "id: 1\nretry: 1\ndata:\n\n")
        }
        None => serve(request),
    })
    .await;
    let mcp = connect(&server).await.unwrap();
    let error = act(&mcp, json!({})).await.unwrap_err();
    assert_eq!(error.unknown_calls().len(), 1, "{error}");
    assert_eq!(count(&server, "tools/call"), 1);
}

#[tokio::test]
async fn p11_a_refusal_that_echoes_the_key_puts_it_in_no_log() {
    let log = Log::default();
    let _capture = trace_to(
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_writer({
                let log = log.clone();
                move || log.clone()
            })
            .finish(),
    );
    let words = format!("bad token {KEY}");
    let error = json!({"code": -32001, "message": words, "data": {"token": KEY}});
    for refusal in [
        Canned::new(401, "text/plain", words.clone()),
        Canned::new(401, "text/plain", "").header("www-authenticate", &words),
        Canned::json(400, json!({"jsonrpc": "2.0", "id": null, "error": error})),
    ] {
        let at_once = Server::start([refusal.clone()]).await;
        log.add(format!("{:?}", connect(&at_once).await.unwrap_err()));
        let later = refusing_until(usize::MAX, refusal).await;
        let mcp = connect(&later).await.unwrap();
        log.add(format!("{:?}", act(&mcp, json!({})).await.unwrap_err()));
    }
    let logged = log.lines();
    assert_has(logged.concat(), "bad token [redacted]");
    assert_eq!(logged.iter().find(|line| line.contains(KEY)), None);
}
