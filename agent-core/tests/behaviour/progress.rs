//! `ToolContext::progress`.

use std::sync::{Arc, Mutex};

use agent_core::prelude::*;

use crate::support::*;

const EXECUTION: [EventKind; 3] = [
    EventKind::ToolExecutionStart,
    EventKind::ToolExecutionUpdate,
    EventKind::ToolExecutionEnd,
];

fn copier() -> Chat {
    agent! {
        model script().call("copy", json!({})).say("done").repeat();
        /// Copy.
        tool copy(#[context] cx: &ToolContext) -> String {
            cx.progress("half of hunter2").await;
            "copied".to_owned()
        }
    }
}

async fn execution_events(agent: &Chat) -> Vec<Event> {
    let mut events = agent.events().only(EXECUTION);
    agent.run("go").await.unwrap();
    waiting(&mut events)
}

#[tokio::test(start_paused = true)]
async fn an_update_stands_between_the_start_and_the_end_and_names_its_call() {
    let events = execution_events(&copier()).await;
    assert_eq!(kinds(&events), EXECUTION.map(|kind| kind.as_str()));
    let (start, update) = (payload(&events[0]), payload(&events[1]));
    for field in ["tool", "call_id", "attempt"] {
        assert_eq!(update[field], start[field]);
    }
    assert_eq!(update["text"], "half of hunter2");
}

#[tokio::test(start_paused = true)]
async fn its_text_is_left_out_if_a_hook_covers_the_tool() {
    let agent = copier();
    agent.attach(listeners! { hook tool_result("copy") |_| Decision::proceed() });
    let events = execution_events(&agent).await;
    assert_eq!(events[1].kind(), EventKind::ToolExecutionUpdate);
    assert!(!json!(events).to_string().contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn a_context_that_outlives_its_attempt_makes_no_event() {
    let first = Arc::new(Mutex::new(None));
    let agent: Chat = agent! {
        model script().call("copy", json!({})).say("done");
        clone first;
        /// Copy.
        tool copy(#[context] cx: &ToolContext) -> Result<String, DbDown> {
            let first = first.lock().unwrap().get_or_insert(cx.clone()).clone();
            first.progress(format!("during {}", cx.attempt())).await;
            Err(DbDown)
        }
        on_tool_error |failure| match failure.attempt() {
            1 => Recovery::retry(1),
            _ => Recovery::value("mended"),
        };
    };
    let mut events = agent.events().only([EventKind::ToolExecutionUpdate]);
    agent.run("go").await.unwrap();
    let late = first.lock().unwrap().take().unwrap();
    late.progress("after the run").await;
    let texts: Vec<_> = waiting(&mut events).iter().map(payload).collect();
    assert_eq!(texts.len(), 1);
    assert_eq!(texts[0]["text"], "during 1");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn updates_from_another_thread_never_follow_the_end() {
    let log = Log::default();
    let agent: Chat = agent! {
        model script().call("copy", json!({})).say("done").repeat();
        clone log;
        /// Copy.
        tool copy(#[context] cx: &ToolContext) -> String {
            let (cx, (began, beginning)) = (cx.clone(), tokio::sync::oneshot::channel());
            tokio::spawn(async move {
                cx.progress("began").await;
                began.send(()).unwrap();
                for _ in 0..100 {
                    cx.progress("more").await;
                }
            });
            beginning.await.unwrap();
            "copied".to_owned()
        }
        on_event(tool_execution_start | tool_execution_update | tool_execution_end) |event| {
            std::thread::yield_now();
            log.add(event.kind().as_str().trim_start_matches("tool_execution_"))
        };
    };
    for _ in 0..100 {
        agent.run("go").await.unwrap();
    }
    let mut lines = log.lines();
    lines.dedup();
    assert_eq!(
        lines,
        ["start", "update", "end"]
            .map(String::from)
            .into_iter()
            .cycle()
            .take(300)
            .collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_tool_that_only_reports_progress_still_times_out() {
    let agent: Chat = agent! {
        model script().call("spin", json!({}));
        /// Spin.
        #[timeout(Duration::from_millis(20))]
        tool spin(#[context] cx: &ToolContext) -> String {
            loop {
                cx.progress("still here").await;
            }
        }
    };
    assert_has(agent.run("go").await.unwrap_err(), "timed out");
}

#[cfg(feature = "journal")]
#[tokio::test]
async fn updates_are_not_journalled() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal.jsonl");
    let agent = copier();
    agent.attach(Journal::append(&path).unwrap().with_content());
    assert_eq!(execution_events(&agent).await.len(), 3);
    let text = std::fs::read_to_string(path).unwrap();
    assert!(text.contains("tool_execution_end") && !text.contains("_update"));
}
