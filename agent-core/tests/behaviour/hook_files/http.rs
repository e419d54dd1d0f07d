//! HTTP actions and pager formats.

use super::*;
use crate::support::server::{Received, dead_port};

const PATH: &str = "/services/T0AAAAAAA/hunterhunter";

fn status(status: u16) -> Canned {
    Canned::new(status, "text/plain", format!("about {PATH}")).header("retry-after-ms", "1")
}

fn http(event: &str, url: &str, more: &str) -> HookFile {
    Folder::new()
        .load(hook(
            event,
            &format!("type = \"http\", url = \"{url}{PATH}\"{more}"),
        ))
        .unwrap()
}

async fn page(
    message: &str,
    more: &str,
    replies: impl Into<Vec<Canned>>,
) -> (AgentError, Vec<Received>) {
    let server = Server::start(replies).await;
    let error = failing_with(message)
        .run("go")
        .session_id("s-1")
        .attach(http("error", &server.url, more))
        .await;
    (error.unwrap_err(), server.requests())
}

#[tokio::test]
async fn the_receiver_has_the_context_before_the_run_returns() {
    let (error, sent) = page(
        NASTY,
        ", method = \"put\", headers = { x-crate = \"<${env:CARGO_PKG_NAME}>\" }",
        [status(200)],
    )
    .await;
    let [sent] = &sent[..] else {
        panic!("expected one request")
    };
    let keys = ["session_id", "turn", "stage", "message"].map(|key| &sent.body[key]);
    assert_eq!(
        json!(keys),
        json!(["s-1", 1, "llm_call_failed", error.to_string()])
    );
    assert_eq!(
        (&*sent.method, &*sent.path, &*sent.headers["x-crate"]),
        ("PUT", PATH, "<agent-core>")
    );
}

#[tokio::test]
async fn only_429_and_5xx_are_retried_and_always_under_the_errors_id() {
    for (statuses, requests, failures) in [
        (&[429, 503, 202][..], 3, 0),
        (&[500], 3, 1),
        (&[400], 1, 1),
        (&[403], 1, 1),
    ] {
        let (error, sent) = page(
            "down",
            "",
            statuses.iter().copied().map(status).collect::<Vec<_>>(),
        )
        .await;
        assert_eq!((sent.len(), error.suppressed().len()), (requests, failures));
        assert!(
            sent.iter()
                .all(|request| request.headers["idempotency-key"] == error.id())
        );
    }
}

#[tokio::test]
async fn p11_a_webhooks_url_reaches_no_error() {
    let (url, _held) = dead_port();
    let hooks = http("error", &url, "");
    let unreachable = doomed().run("go").attach(&hooks).await.unwrap_err();
    assert_has(&unreachable.suppressed()[0], "failed on attempt 3");
    let (echoed, _) = page("down", "", [status(404)]).await;
    assert_has(&echoed.suppressed()[0], "404");
    let shown = format!("{hooks:?} {unreachable:?} {echoed:?}");
    assert!(
        !shown.contains("hunter") && !shown.contains("T0AAA") && !shown.contains(&url),
        "{shown}"
    );
}

#[tokio::test]
async fn slack_gets_text_that_cannot_mention_anyone_and_fits() {
    let (error, sent) = page(NASTY, ", format = \"slack\"", [status(200)]).await;
    let text = sent[0].body["text"].as_str().unwrap();
    assert_has(
        text,
        "$(touch pwned) `touch pwned` &lt;!channel&gt; &amp; ;",
    );
    assert!(text.starts_with("triage: llm_call_failed: ") && text.ends_with(error.id()));

    let (server, reason) = (Server::start([status(200)]).await, "<".repeat(9999));
    let run = doomed()
        .run("go")
        .hook_input(move |_| Decision::block(&reason));
    run.attach(http(
        "permission_denied",
        &server.url,
        ", format = \"slack\"",
    ))
    .await
    .unwrap_err();
    let text = server.requests()[0].body["text"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        text.len() <= 4000 && text.contains("&lt;…\nsession"),
        "{text}"
    );
}

#[tokio::test]
async fn pagerduty_gets_a_trigger_within_its_limits() {
    let (error, sent) = page(
        &"€".repeat(2000),
        ", format = \"pagerduty\", routing_key = \"R0UT1NG\"",
        [status(202)],
    )
    .await;
    let (body, payload) = (&sent[0].body, &sent[0].body["payload"]);
    assert_eq!(
        json!([body["routing_key"], body["event_action"], body["dedup_key"]]),
        json!(["R0UT1NG", "trigger", error.id()])
    );
    assert_eq!(
        json!([
            payload["source"],
            payload["severity"],
            payload["custom_details"]["turn"]
        ]),
        json!(["triage", "error", 1])
    );
    assert!((1000..=1024).contains(&payload["summary"].as_str().unwrap().len()));
}

#[tokio::test]
async fn at_a_gate_403_is_a_veto_and_any_other_failure_is_a_broken_hook() {
    for (code, executions, succeeds) in [(204, 1, true), (403, 0, true), (404, 0, false)] {
        let (server, log) = (Server::start([status(code)]).await, Log::default());
        let result = adder(one_and_two(), &log)
            .run("go")
            .attach(http("pre_tool_use", &server.url, ""))
            .await;
        assert_eq!((log.lines().len(), result.is_ok()), (executions, succeeds));
    }
}

#[cfg(feature = "durable")]
#[tokio::test]
async fn a_page_about_a_durable_run_links_to_the_console() {
    let (server, folder) = (
        Server::start([status(202), status(202)]).await,
        tempfile::tempdir().unwrap(),
    );
    let hooks = format!(
        "[[hooks]]\nevent = 'error'\naction = {{ type = 'http', url = '{}', format = 'pagerduty', \
         routing_key = 'k', console = 'https://desk.example/agents/' }}",
        server.url
    );
    std::fs::write(folder.path().join("hooks.toml"), hooks).unwrap();
    let agent = agent! { "desk": String -> String; model script() };
    agent.attach(agent_core::HookFile::load(folder.path().join("hooks.toml")).unwrap());
    let desk = agent.durable(&agent_core::Store::memory(), "desk");
    let error = desk.run("key", "go".to_owned()).await.unwrap_err();
    agent.drain().await;
    agent.run("go".to_owned()).await.unwrap_err();
    let [durable, plain] = &server.requests()[..] else {
        panic!("expected two pages")
    };
    let link = format!("https://desk.example/agents/find/{}", error.id());
    assert_eq!(durable.body["links"][0]["href"], link);
    assert!(plain.body.get("links").is_none());
}
