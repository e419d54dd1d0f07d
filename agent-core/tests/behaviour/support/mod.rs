//! What several topics share.

#[cfg_attr(
    not(all(feature = "anthropic", feature = "gemini")),
    allow(dead_code, reason = "the providers' tests use all of it")
)]
pub mod server;

use std::sync::{Arc, Mutex};

use agent_core::prelude::*;
use agent_core::{Events, Media, ToolResult};

pub type Chat = Agent<&'static str, String>;

/// Lines that closures write and a test reads.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn add(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// Collects this thread's `tracing` output until the guard is dropped.
    pub fn capture_tracing(&self) -> tracing::subscriber::DefaultGuard {
        let log = self.clone();
        trace_to(
            tracing_subscriber::fmt()
                .with_writer(move || log.clone())
                .finish(),
        )
    }
}

/// Sends this thread's `tracing` output to `subscriber` until the guard is dropped.
pub fn trace_to(
    subscriber: impl tracing::Subscriber + Send + Sync,
) -> tracing::subscriber::DefaultGuard {
    // With one subscriber alive, tracing caches interest from whichever thread gets to a call site
    // first.
    static SECOND: std::sync::Once = std::sync::Once::new();
    SECOND.call_once(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap()
    });
    tracing::subscriber::set_default(subscriber)
}

pub fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
}

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.add(String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the database is down")]
pub struct DbDown;

pub fn script() -> ScriptedModel {
    ScriptedModel::new().keep_requests()
}

pub fn model_error(kind: ModelErrorKind) -> ModelError {
    ModelError::new(kind, format!("scripted {kind}"))
}

/// An agent whose every run fails with `llm_call_failed`.
pub fn doomed() -> Chat {
    agent! { model ScriptedModel::new().fail(model_error(ModelErrorKind::BadRequest)).repeat() }
}

/// An agent with the tools `add`, `broken` and `nap`, which log when they run.
pub fn with_tools(model: impl Model, budget: Budget, log: &Log) -> Chat {
    agent! {
        model model;
        budget budget;
        clone log;

        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 {
            log.add(format!("add {a} {b}"));
            a + b
        }

        /// Fail after a while.
        tool broken(after: Option<u64>) -> Result<(), DbDown> {
            log.add("broken");
            if let Some(seconds) = after {
                sleep(seconds).await;
            }
            Err(DbDown)
        }

        /// Wait.
        tool nap(seconds: u64) -> u64 {
            sleep(seconds).await;
            log.add(format!("napped {seconds}"));
            seconds
        }
    }
}

pub fn one_and_two() -> agent_core::Value {
    json!({"a": 1, "b": 2})
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub async fn sleep(seconds: u64) {
    tokio::time::sleep(secs(seconds)).await;
}

/// Logs the stage of each error that `agent` observes.
pub fn observed<In, Out>(agent: &Agent<In, Out>) -> Log {
    let log = Log::default();
    agent.attach(listeners! { clone log; on_error |e| log.add(e.stage()) });
    log
}

pub fn waiting(events: &mut Events) -> Vec<Event> {
    std::iter::from_fn(|| events.try_recv()).collect()
}

pub fn kinds(events: &[Event]) -> Vec<&'static str> {
    events.iter().map(|event| event.kind().as_str()).collect()
}

pub fn payload(event: &Event) -> agent_core::Value {
    json!(event)["payload"].take()
}

pub fn results(messages: &[Message]) -> Vec<&ToolResult> {
    messages
        .iter()
        .filter_map(|message| {
            if let Message::Tool(result) = message {
                Some(result)
            } else {
                None
            }
        })
        .collect()
}

pub fn result_texts(messages: &[Message]) -> Vec<&str> {
    results(messages)
        .into_iter()
        .map(|result| result.content().text())
        .collect()
}

pub fn suppressed(error: &AgentError) -> Vec<String> {
    error.suppressed().iter().map(ToString::to_string).collect()
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

/// Checks that each start has one end, in order, for every run among `events`.
#[track_caller]
pub fn assert_balanced(events: &[Event]) {
    let mut open = Vec::new();
    for event in events {
        let Some((subject, edge)) = event.kind().as_str().rsplit_once('_') else {
            continue;
        };
        let key = (event.run_id(), subject, payload(event)["call_id"].take());
        match edge {
            "start" => open.push(key),
            "end" if subject != "message" => {
                let place = open.iter().position(|start| *start == key);
                open.remove(place.unwrap_or_else(|| {
                    panic!("{key:?} ends without a start in {:?}", kinds(events))
                }));
                let early =
                    subject == "agent" && open.iter().any(|(run, ..)| *run == event.run_id());
                assert!(!early, "the run ended before {open:?}");
            }
            _ => {}
        }
    }
    assert!(open.is_empty(), "{open:?} never ended");
}

/// Waits for the process of this id to be gone, or to be a zombie that only its parent's exit keeps
/// listed.
#[cfg(all(feature = "__child", unix))]
pub async fn assert_ends(process: &str) {
    for _ in 0..200 {
        let state = std::process::Command::new("ps")
            .args(["-o", "stat=", "-p", process.trim()])
            .output()
            .unwrap()
            .stdout;
        if matches!(state.trim_ascii().first(), None | Some(b'Z')) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    panic!("process {process} is still running");
}

/// An agent whose one skill runs `inner`, and says "swallowed" in place of its error.
pub fn swallowing(inner: Chat, budget: Budget) -> Chat {
    agent! {
        "swallower";
        budget budget;
        /// Delegate.
        skill delegate async |text| inner.run(text).await.unwrap_or("swallowed".to_owned());
    }
}

/// An agent whose model calls a tool that runs `inner`, and then says "done".
pub fn delegating(inner: Chat, budget: Budget) -> Chat {
    agent! {
        "outer";
        model script().call("delegate", json!({})).say("done").repeat();
        budget budget;
        /// Delegate.
        tool delegate() -> Result<String, AgentError> { inner.run("go").await }
    }
}

/// Logs the whole seconds from now at which each of `agent`'s errors is paged.
pub fn paged_at<In, Out>(agent: &Agent<In, Out>) -> Log {
    let (log, start) = (Log::default(), tokio::time::Instant::now());
    agent.attach(listeners! { clone log; on_error |_| log.add(start.elapsed().as_secs()) });
    log
}

/// Reads a run's stream to its end.
pub async fn all_of(mut events: Events) -> Vec<Event> {
    let mut all = Vec::new();
    while let Some(event) = events.recv().await {
        all.push(event);
    }
    all
}

/// The base64 of `png()`.
pub const PNG_BASE64: &str = "iVBORw0KGgpwaXhlbHM=";

pub fn png() -> Media {
    Media::new(*b"\x89PNG\r\n\x1a\npixels", "image/png")
}

pub fn pdf() -> Media {
    Media::new(*b"%PDF-1.4 pages", "application/pdf")
}

/// An agent whose input may have media, and whose tool `look` gives `png()`.
pub fn looking(model: impl Model) -> Agent<Content, String> {
    agent! {
        model model;
        /// Take a screenshot.
        tool look() -> Media { png() }
    }
}
