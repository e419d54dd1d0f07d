//! A stdio server that dies is started again.

use agent_core::ToolFailureKind;
use tokio::time::Instant;

use super::scripted::*;
use super::*;

const CRASH: &str = "echo paid >>ledger; exit 1";

#[tokio::test]
async fn p17_the_call_in_flight_is_unknown_and_the_next_calls_share_one_new_process() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let error = act(&server, doing(CRASH)).await.unwrap_err();
    assert_eq!(error.unknown_calls().len(), 1);

    let calls = (0..5).map(|_| act(&server, doing("say hi")));
    for said in futures_util::future::join_all(calls).await {
        assert_eq!(said.unwrap(), "hi");
    }
    assert_eq!(sample.lines("ledger"), ["paid"]);
    assert_eq!(sample.lines("processes").len(), 2);
}

#[tokio::test]
async fn a_call_that_could_not_be_written_goes_to_a_new_process() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    let stop_reading = doing("exec <&-; say bye; exec sleep 60");
    act(&server, stop_reading).await.unwrap();
    assert_eq!(act(&server, doing("say hi")).await.unwrap(), "hi");
    assert_ends(&sample.lines("processes")[0]).await;
}

#[tokio::test]
async fn p17_a_restart_that_fails_leaves_no_call_unknown_and_the_next_one_waits() {
    let sample = Scripted::new().set("ON_START", "[ -e broken ] && exit 1");
    let server = sample.spawn().await;
    act(&server, doing(">broken; exit 1")).await.unwrap_err();

    let start = Instant::now();
    let error = act(&server, doing("say hi")).await.unwrap_err();
    assert_has(&error, "the call was not sent");
    assert_eq!(error.unknown_calls(), []);

    sample.remove("broken");
    assert_eq!(act(&server, doing("say hi")).await.unwrap(), "hi");
    assert!(start.elapsed() >= secs(1));
}

#[tokio::test]
async fn p17_a_call_that_times_out_during_a_restart_is_not_unknown_and_the_restart_goes_on() {
    let sample = Scripted::new().set("ON_START", "[ -e slow ] && await_file ready");
    let server = sample.spawn().await;
    act(&server, doing(">slow; exit 1")).await.unwrap_err();

    let hasty = server.tools().timeout(Duration::from_millis(100));
    let log = Log::default();
    let policy = listeners! {
        clone log;
        on_tool_error |failure| { log.add(failure.kind()); Recovery::decline() }
    };
    let report = call(hasty, "act", doing(CRASH), policy).await;
    assert_eq!(report.result.unwrap_err().unknown_calls(), []);
    assert_eq!(log.lines(), [ToolFailureKind::Error.to_string()]);

    sample.touch("ready");
    assert_eq!(act(&server, doing("say hi")).await.unwrap(), "hi");
    assert_eq!(sample.lines("processes").len(), 2);
    assert!(sample.lines("ledger").is_empty());
}

#[tokio::test]
async fn a_server_that_was_shut_down_is_not_started_again() {
    let sample = Scripted::new();
    let server = sample.spawn().await;
    server.shutdown().await;
    let error = act(&server, doing("say hi")).await.unwrap_err();
    assert_eq!(error.unknown_calls(), []);
    assert_eq!(sample.lines("processes").len(), 1);
}
