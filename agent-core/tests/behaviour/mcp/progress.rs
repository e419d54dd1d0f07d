//! `notifications/progress`.

use super::scripted::*;
use super::*;

fn listening(log: &Log) -> Listeners {
    listeners! {
        clone log;
        on_event(tool_execution_update) |event| {
            log.add(payload(event)["text"].as_str().unwrap_or("(left out)"))
        };
    }
}

pub async fn updates_of(tools: Tools, tool: &str, arguments: Value) -> Vec<String> {
    let log = Log::default();
    let report = call(tools, tool, arguments, listening(&log)).await;
    report.result.unwrap();
    log.lines()
}

#[tokio::test]
async fn progress_becomes_events_in_order_up_to_the_answer() {
    let sample = Scripted::new();
    let code = r#"progress '"progress":1'; progress '"progress":2,"total":4'
        progress '"progress":2.5,"message":"copying"'
        token=99999 progress '"progress":3,"message":"of another call"'
        progress '"progress":4,"total":4,"message":"done"'; say hi"#;
    let updates = updates_of(sample.spawn().await.tools(), "act", doing(code)).await;
    assert_eq!(updates, ["1", "2/4", "copying", "4/4: done"]);
}

#[tokio::test]
async fn progress_is_heard_before_the_answer_and_does_not_extend_the_time_out() {
    let (sample, log) = (Scripted::new(), Log::default());
    let tools = sample.spawn().await.tools().timeout(secs(1));
    let code = r#"for n in $(seq 60); do progress '"progress":1'; sleep 0.05; done; say hi"#;
    let report = call(tools, "act", doing(code), listening(&log)).await;
    assert_has(report.result.unwrap_err(), "timed out");
    assert!(!log.lines().is_empty());
}

#[tokio::test]
async fn a_listener_that_falls_behind_loses_old_updates_and_holds_up_no_other_call() {
    let (sample, log, release) = (Scripted::new(), Log::default(), CancellationToken::new());
    let server = sample.spawn().await;
    let stuck = listeners! {
        clone log, release;
        on_event(tool_execution_update) async |event| {
            release.cancelled().await;
            log.add(&payload(event)["text"])
        };
    };
    let code = r#"for n in $(seq 2000); do progress '"progress":'$n; done; say hi; echo yes >sent"#;
    let neighbour = async {
        sample.await_line("sent", "yes").await;
        assert_eq!(act(&server, doing("say too")).await.unwrap(), "too");
        release.cancel();
    };
    let (report, ()) = tokio::join!(call(server.tools(), "act", doing(code), stuck), neighbour);
    report.result.unwrap();
    let heard = log.lines();
    assert!(heard.len() < 100, "{}", heard.len());
    assert_eq!(heard.last().unwrap(), r#""2000""#);
}
