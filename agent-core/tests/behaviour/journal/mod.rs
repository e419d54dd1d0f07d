//! Writing a journal, and reading it back.

#[cfg(feature = "cli")]
mod cli;
#[cfg(unix)]
mod disk;
mod media;
mod replay;
mod shaped;

use std::io::Write;
use std::path::PathBuf;

use agent_core::Value;
use agent_core::prelude::*;

use crate::support::*;

const SAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/samples/journal-v1.jsonl"
);

struct Scratch {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            path: folder.path().join("runs.jsonl"),
            _folder: folder,
        }
    }

    fn journal(&self) -> Journal {
        Journal::append(&self.path).unwrap()
    }

    fn text(&self) -> String {
        std::fs::read_to_string(&self.path).unwrap()
    }

    fn add(&self, text: &str) {
        std::fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(&self.path)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    #[cfg(feature = "cli")]
    fn report(&self) -> String {
        let page = self.path.with_extension("html");
        let mut agentctl = std::process::Command::new(env!("CARGO_BIN_EXE_agentctl"));
        agentctl.arg("report").arg(&self.path).arg("-o").arg(&page);
        assert!(agentctl.output().unwrap().status.success());
        std::fs::read_to_string(page).unwrap()
    }

    fn events(&self) -> Vec<Event> {
        self.text()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }
}

/// Streams its answer, as a real model may.
struct Streaming(ScriptedModel);

impl Model for Streaming {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let reply = self.0.complete(request).await?;
        request.stream_text(reply.message().content().text()).await;
        Ok(reply.provider_data("here", json!("thinking of hunter2")))
    }
}

#[tokio::test]
async fn a_runs_lines_are_in_the_file_when_it_returns_each_with_a_version_and_a_time() {
    let (scratch, inner) = (Scratch::new(), doomed());
    let (outer, journal) = (inner.clone().named("outer"), scratch.journal());
    let (_on, mut events) = (
        [inner.attach(&journal), outer.attach(&journal)],
        outer.events(),
    );
    outer.run("go").await.unwrap_err();
    assert_eq!(kinds(&scratch.events()), kinds(&waiting(&mut events)));
    let first: Value = serde_json::from_str(scratch.text().lines().next().unwrap()).unwrap();
    assert!(
        first["version"] == 1 && humantime::parse_rfc3339(first["time"].as_str().unwrap()).is_ok()
    );
}

#[tokio::test]
async fn content_is_written_only_on_request_and_only_as_the_hooks_left_it() {
    for with_content in [false, true] {
        let scratch = Scratch::new();
        let agent: Chat = agent! {
            model Streaming(
                script().call("look", json!({"query": "the-argument"})).say("the-answer hunter2")
            );
            prompt "the-prompt";
            /// Look.
            tool look(query: String) -> String { query.replace("argument", "result hunter2") }
            hook input |input| Decision::patch(input.text().replace("hunter2", "***"));
            hook tool_result |result| Decision::patch(result.text().replace("hunter2", "***"));
            hook output |output| Decision::patch(output.text().replace("hunter2", "***"));
        };
        let journal = if with_content {
            scratch.journal().with_content()
        } else {
            scratch.journal()
        };
        agent
            .run("the-input hunter2")
            .attach(journal)
            .await
            .unwrap();
        let text = scratch.text();
        let found = ["prompt", "input", "argument", "result", "answer"]
            .map(|part| text.contains(&format!("the-{part}")));
        assert_eq!(
            (found, text.contains("hunter2")),
            ([with_content; 5], false),
            "{text}"
        );
        assert_eq!(scratch.events().len(), text.lines().count());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writers_with_their_own_handles_share_a_file_and_a_torn_line_costs_only_itself() {
    let scratch = Scratch::new();
    let writers = [(); 4].map(|()| scratch.journal().with_content());
    scratch.add(r#"{"version":1,"time":"2026-"#);
    let runs = writers.iter().cycle().take(40).map(|journal| {
        let agent: Chat = agent! { model script().say("x".repeat(50_000)) };
        tokio::spawn(agent.run("go").attach(journal))
    });
    for run in runs.collect::<Vec<_>>() {
        run.await.unwrap().unwrap();
    }
    assert_eq!(
        (scratch.events().len(), scratch.text().lines().count()),
        (200, 201)
    );
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn p2_a_full_disk_is_a_listeners_failure() {
    let agent: Chat = agent! { model script().say("hello") };
    let report = agent
        .run("go")
        .attach(Journal::append("/dev/full").unwrap())
        .report()
        .await;
    assert_eq!(report.result.unwrap(), "hello");
    assert_has(&report.suppressed[0], "the journal failed: No space left");
}

#[test]
#[cfg(unix)]
fn the_file_is_private_even_if_it_was_there_before() {
    let scratch = Scratch::new();
    scratch.add("");
    drop(scratch.journal());
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&scratch.path.metadata().unwrap()) & 0o777,
        0o600
    );
}

#[tokio::test]
#[cfg(unix)]
async fn a_lock_that_is_never_let_go_costs_one_wait_and_no_line() {
    let (scratch, start) = (Scratch::new(), std::time::Instant::now());
    let journal = scratch.journal();
    let holder = std::fs::File::open(&scratch.path).unwrap();
    holder.lock().unwrap();
    doomed().run("go").attach(journal).await.unwrap_err();
    assert_eq!(scratch.events().len(), 5);
    assert!(start.elapsed() < secs(8));
}

#[tokio::test]
async fn a_run_that_nobody_polls_holds_up_no_other_that_shares_its_journal() {
    let scratch = Scratch::new();
    let agent: Chat = agent! { model ScriptedModel::new().say("hi").repeat() };
    agent.attach(scratch.journal());
    let runs = crate::delivery::consume_with_a_run_each(&agent);
    assert_eq!(tokio::time::timeout(secs(20), runs).await.unwrap(), 16);
    assert_eq!(scratch.text().matches("agent_end").count(), 16);
}

#[tokio::test]
async fn streamed_text_leaves_no_line() {
    let scratch = Scratch::new();
    let agent: Chat = agent! { model Streaming(script().say("hello")) };
    agent
        .run("go")
        .attach(scratch.journal().with_content())
        .await
        .unwrap();
    assert_eq!(
        kinds(&scratch.events()),
        [
            "agent_start",
            "turn_start",
            "message_end",
            "turn_end",
            "agent_end"
        ]
    );
}
