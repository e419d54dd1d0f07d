//! The handshake over stdio, with servers of each revision and temper.

use super::scripted::*;
use super::*;

/// How often the server was started before it served a call.
async fn starts_needed(sample: Scripted) -> usize {
    let server = sample.spawn().await;
    assert_eq!(act(&server, doing("say hi")).await.unwrap(), "hi");
    let processes = sample.lines("processes");
    for process in &processes[..processes.len() - 1] {
        assert_ends(process).await;
    }
    processes.len()
}

#[tokio::test]
async fn a_server_that_takes_only_initialize_first_is_started_again() {
    for on_discover in [
        "exit 1",
        "exit 0",
        "unknown; exit 1",
        "unknown; ON_INITIALIZE=unknown",
        "result '{}'",
        "refuse -32020 'not initialized'",
    ] {
        let sample = Scripted::new().set("ON_DISCOVER", on_discover);
        assert_eq!(starts_needed(sample).await, 2, "{on_discover}");
    }
}

#[tokio::test]
#[ignore = "takes about ten seconds"]
async fn a_server_that_refuses_or_ignores_the_first_request_is_started_once() {
    for on_discover in [
        "unknown".to_owned(),
        "id=null; refuse -32600 'not initialized'".to_owned(),
        printing(r#"{"jsonrpc":"2.0","id":ID,"error":"what?"}"#),
        ":".to_owned(),
    ] {
        let sample = Scripted::new().set("ON_DISCOVER", &on_discover);
        assert_eq!(starts_needed(sample).await, 1, "{on_discover}");
    }
}

#[tokio::test]
async fn a_server_without_initialize_is_never_sent_one() {
    let sample = Scripted::new()
        .set("ON_DISCOVER", "discovered")
        .set("ON_INITIALIZE", "exit 1");
    assert_eq!(starts_needed(sample).await, 1);
}

#[tokio::test]
async fn a_server_without_initialize_connects_though_it_misses_the_first_probe() {
    let sample = Scripted::new()
        .set("ON_DISCOVER", "[ -e warm ] && discovered || unknown; >warm")
        .set("ON_INITIALIZE", "unknown");
    assert_eq!(starts_needed(sample).await, 3);
}

#[tokio::test]
async fn a_server_that_refuses_every_greeting_is_quoted() {
    let sample = Scripted::new().set("ON_INITIALIZE", "refuse -32000 'the licence ran out'");
    let error = McpServer::spawn(sample.command()).await.unwrap_err();
    assert_has(error, "the licence ran out");
}

#[tokio::test]
async fn a_launcher_may_exit_and_leave_the_server_at_work() {
    let launch = r#"exec 3<&0; ON_START='sleep 0.2' sh "$0" <&3 & exit 0"#;
    let server = Scripted::new().set("ON_START", launch);
    assert_eq!(
        act(&server.spawn().await, doing("say hi")).await.unwrap(),
        "hi"
    );
}
