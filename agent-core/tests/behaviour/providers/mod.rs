//! Providers, against loopback servers.

#[cfg(feature = "genai")]
mod adapter;
mod anthropic;
mod continuation;
mod every_wire;
mod failures;
mod foreign_schemas;
mod gemini;
mod histories;
mod hosted;
mod limits;
mod live;
mod media;
mod openai;
mod quirks;
mod reasoning;
mod recorded;
mod responses;
mod schemas;
mod stale;
mod stop_reasons;
mod streams;
mod usage;
mod wires;

use agent_core::prelude::*;
use agent_core::{ErrorKind, Report, Value};

use crate::support::server::{Canned, Server};
use crate::support::*;

const KEY: &str = "sk-proj-Zq81hTr0Lm44wXyA9b2C";

fn openai(server: &Server) -> OpenAi {
    OpenAi::new("m").base_url(format!("{}/v1", server.url))
}

fn claude(server: &Server) -> Anthropic {
    Anthropic::new("m").base_url(&server.url)
}

fn blocks(content: Value, stop_reason: &str) -> Canned {
    Canned::json(
        200,
        json!({"type": "message", "content": content, "stop_reason": stop_reason}),
    )
}

fn sse(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| {
            format!(
                "data: {}\n\n",
                event.as_str().map_or(event.to_string(), str::to_owned)
            )
        })
        .collect()
}

fn stream(body: impl Into<Vec<u8>>) -> Canned {
    Canned::new(200, "text/event-stream", body)
}

fn completion(message: Value, finish_reason: &str) -> Canned {
    Canned::json(
        200,
        json!({"choices": [{"message": message, "finish_reason": finish_reason}]}),
    )
}

fn says(text: &str) -> Canned {
    completion(json!({"content": text}), "stop")
}

fn calls_add() -> Canned {
    let call =
        json!({"id": "c1", "function": {"name": "add", "arguments": one_and_two().to_string()}});
    completion(json!({"content": null, "tool_calls": [call]}), "tool_calls")
}

fn quick_retries() -> RetryPolicy {
    RetryPolicy::new().backoff(Duration::ZERO, Duration::ZERO)
}

/// Runs an agent with the tool `add`, and checks that an error was observed once.
async fn run_on(model: impl Model, log: &Log) -> Report<String> {
    let agent: Chat = agent! {
        model model;
        retry quick_retries();
        clone log;
        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 { log.add(format!("add {a} {b}")); a + b }
    };
    let seen = observed(&agent);
    let report = agent.run("go").report().await;
    assert_eq!(seen.lines().len(), usize::from(report.result.is_err()));
    report
}

async fn failure_on(model: impl Model) -> AgentError {
    run_on(model, &Log::default()).await.result.unwrap_err()
}

#[track_caller]
fn model_failure(error: &AgentError) -> &ModelError {
    let ErrorKind::Model { error, .. } = error.kind() else {
        panic!("not a model's failure: {error}")
    };
    error
}
