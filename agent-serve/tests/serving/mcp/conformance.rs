//! The official conformance suite, which calls tools by fixed names.

use std::sync::atomic::{AtomicU64, Ordering};

use agent_core::{Store, Value, prelude::*};
use agent_serve::Visitor;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::{Router, middleware};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents::server;
use super::client::listen;

/// Each revision has the scenarios that apply to a server of tools which answer with text and ask nothing.
const SCENARIOS: [(Option<&str>, &[&str]); 3] = [
    (
        Some("2026-07-28"),
        &[
            "server-stateless",
            "server-sse-multiple-streams",
            "dns-rebinding-protection",
            "http-header-validation",
            "caching",
            "tools-list",
            "tools-call-simple-text",
            "tools-call-error",
            "tools-call-with-progress",
        ],
    ),
    (
        Some("2025-11-25"),
        &[
            "server-initialize",
            "ping",
            "dns-rebinding-protection",
            "tools-list",
            "tools-call-simple-text",
            "tools-call-error",
            "tools-call-with-progress",
        ],
    ),
    (
        None,
        &[
            "tasks-lifecycle",
            "tasks-capability-negotiation",
            "tasks-wire-fields",
            "tasks-request-state-removal",
            "tasks-request-headers",
            "tasks-dispatch-and-envelope",
        ],
    ),
];

/// The checks within those that do not apply. The suite fails if one of them passes, or any other does not.
const NOT_APPLICABLE: &str = "
server:
  # The server has no prompts or resources.
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
  # No agent needs a capability of its client.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  # A run that fails is a result with `isError`, and never a protocol error.
  - tasks-lifecycle:sep-2663-tasks-get-status-failed
  # This needs a task that asks its caller for input.
  - tasks-dispatch-and-envelope:tasks-result-type-complete-on-non-task-responses
";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Guest {
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Job {
    seconds: u64,
    label: Option<String>,
}

fn answering(name: &str, model: ScriptedModel) -> Agent<Nothing, String> {
    let agent = agent! {
        "any": Nothing -> String;
        model model.by_turn();
        /// Takes a moment.
        tool step() { tokio::time::sleep(Duration::from_millis(50)).await }
    };
    agent.named(name)
}

async fn fixtures() -> String {
    let greet = agent! {
        "greet": Guest -> String;
        /// Greets a guest.
        skill greet |guest| format!("Hello, {}!", guest.name);
    };
    let store = Store::memory();
    let slow = agent! {
        "slow": Job -> String;
        model ScriptedModel::new().say("Done.").by_turn();
        // A cancellation ends a hook at once, where a tool would get longer than the suite waits.
        #[timeout(none)]
        hook input async |input| {
            tokio::time::sleep(*input.context::<Duration>().unwrap()).await;
            Decision::proceed()
        };
    }
    .durable(&store, "slow_compute")
    .prepare(|setup, job| setup.context(Duration::from_secs(job.seconds)));
    let failing = || ScriptedModel::new().fail(ModelError::new(ModelErrorKind::Quota, "no credit"));
    let failing_job = answering("job", failing()).durable(&store, "failing_job");
    tokio::spawn(slow.work().until(CancellationToken::new()));
    tokio::spawn(failing_job.work().until(CancellationToken::new()));

    let stepping = ScriptedModel::new().call("step", json!({}));
    let stepping = stepping.call("step", json!({})).say("Done.");
    let simple = answering("test_simple_text", ScriptedModel::new().say("Some text."));
    let mcp = server()
        .agent(&simple, "Answers.")
        .agent(&simple.clone().named("test_logging_tool"), "Answers.")
        .agent(
            &simple.clone().named("test_streaming_elicitation"),
            "Answers.",
        )
        .agent(&answering("test_error_handling", failing()), "Fails.")
        .agent(&answering("test_tool_with_progress", stepping), "Steps.")
        .agent(&greet, "Greets.")
        .durable(&slow, "Sleeps.")
        .durable(&failing_job, "Fails.")
        .allow_origin("http://127.0.0.1:*");
    let router = mcp.router(|_| async { Some(Visitor::new("suite")) });
    let app = Router::new().nest("/mcp", router);
    listen(app.layer(middleware::map_request(with_key))).await
}

/// The suite's calls have fixed arguments, so each call of a durable agent is given a key here.
async fn with_key(request: Request) -> Request {
    static KEYS: AtomicU64 = AtomicU64::new(0);
    let (head, body) = request.into_parts();
    let mut body = to_bytes(body, usize::MAX).await.unwrap();
    let mut message: Value = serde_json::from_slice(&body).unwrap_or_default();
    if let Some("slow_compute" | "failing_job") = message["params"]["name"].as_str() {
        let key = KEYS.fetch_add(1, Ordering::Relaxed).to_string();
        message["params"]["arguments"]["key"] = key.into();
        body = message.to_string().into();
    }
    Request::from_parts(head, Body::from(body))
}

#[tokio::test]
#[ignore = "needs Node 22 and the conformance suite, from scripts/mcp-clients"]
async fn the_scenarios_for_a_server_of_tools_pass() {
    let variable = |name| std::env::var_os(name).expect("scripts/mcp-clients sets the variable");
    let (url, folder) = (fixtures().await, tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("baseline.yml"), NOT_APPLICABLE).unwrap();

    for (revision, scenarios) in SCENARIOS {
        for scenario in scenarios {
            let mut suite = tokio::process::Command::new(variable("MCP_NODE"));
            suite.arg(variable("MCP_CONFORMANCE")).current_dir(&folder);
            suite.args(["server", "--url", &url, "--scenario", scenario]);
            suite.args(["--expected-failures", "baseline.yml"]);
            suite.args(revision.iter().flat_map(|it| ["--spec-version", it]));
            let output = suite.output().await.unwrap();

            let report = String::from_utf8_lossy(&output.stdout);
            let tally = report.lines().find(|line| line.starts_with("Passed: "));
            println!("{scenario} {revision:?}: {tally:?}");
            assert!(output.status.success(), "{scenario}: {report}");
            assert!(tally.is_some_and(|it| !it.starts_with("Passed: 0/")));
        }
    }
}
