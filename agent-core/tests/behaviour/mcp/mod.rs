//! MCP tools.

mod annotations;
mod busy;
mod connecting;
mod failures;
mod http;
mod names;
mod one_effect;
mod progress;
mod real_servers;
mod restarts;
mod results;
mod scripted;
mod secrets;
mod sessions;
mod stopping;
mod unreadable;

use std::process::Command;

use agent_core::prelude::*;
use agent_core::{Report, Value};

use crate::support::*;

async fn sample_server() -> McpServer {
    let mut command = Command::new("sh");
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/samples/mcp-server.sh"
    ));
    McpServer::spawn(command).await.unwrap()
}

async fn call(tools: Tools, tool: &str, arguments: Value, policy: Listeners) -> Report<String> {
    let agent: Chat = agent! { model script().call(tool, arguments).say("done"); tools tools };
    agent.run("go").attach(policy).report().await
}

/// A call that hangs fails here, with "timed out".
async fn act(server: &McpServer, arguments: Value) -> Result<String, AgentError> {
    result_of(server.tools().timeout(secs(10)), "act", arguments).await
}

async fn result_of(tools: Tools, tool: &str, arguments: Value) -> Result<String, AgentError> {
    let report = call(tools, tool, arguments, Listeners::new()).await;
    report
        .result
        .map(|_| result_texts(&report.messages)[0].to_owned())
}

#[tokio::test]
async fn every_page_is_read_and_each_mapped_name_reaches_its_own_tool() {
    let (tools, zeros) = (sample_server().await.tools(), |count| "0".repeat(count));
    let mapped = [
        "files_read_2".to_owned(),
        "act".to_owned(),
        "files_read".to_owned(),
        zeros(64),
        zeros(62) + "_3",
    ];
    let real = [
        "files.read".to_owned(),
        "act".to_owned(),
        "files_read".to_owned(),
        zeros(100) + "a",
        zeros(100) + "b",
    ];
    assert_eq!(
        tools.specs().iter().map(ToolSpec::name).collect::<Vec<_>>(),
        mapped
    );
    for (mapped, real) in mapped.iter().zip(real) {
        assert_eq!(
            result_of(tools.clone(), mapped, json!({})).await.unwrap(),
            real
        );
    }
}

#[tokio::test]
async fn they_pass_hooks_recovery_and_listeners_like_local_tools() {
    let log = Log::default();
    let policy = listeners! {
        clone log;
        hook tool_call("act") |_| Decision::patch(json!({"do": "fail"}));
        on_tool_error |failure| { log.add(failure); Recovery::value("mended") }
        on_tool_use |used| log.add(used.content());
    };
    call(sample_server().await.tools(), "act", json!({}), policy)
        .await
        .result
        .unwrap();
    assert_eq!(
        log.lines(),
        ["tool `act` failed: MCP server `sh`: no such file", "mended"]
    );
}

#[tokio::test]
async fn a_server_that_stalls_or_dies_fails_the_call() {
    let tools = sample_server().await.tools();
    let hasty = tools.clone().timeout(Duration::from_millis(100));
    assert_has(
        result_of(hasty, "act", json!({"do": "stall"}))
            .await
            .unwrap_err(),
        "timed out",
    );
    let died = result_of(tools, "act", json!({"do": "die"})).await;
    assert_has(died.unwrap_err(), "failed: MCP server `sh`");
}

#[tokio::test]
async fn no_process_outlives_the_handle_or_a_shutdown() {
    for shut_down in [false, true] {
        let server = sample_server().await;
        let processes = result_of(server.tools(), "act", json!({"do": "pids"}))
            .await
            .unwrap();
        let kept = Some(server).filter(|_| shut_down);
        if let Some(server) = &kept {
            server.shutdown().await;
        }
        for process in processes.split(' ') {
            assert_ends(process).await;
        }
    }
}

#[tokio::test]
async fn a_server_that_cannot_start_or_is_none_says_so() {
    assert_has(
        McpServer::spawn(Command::new("./no-such-server"))
            .await
            .unwrap_err(),
        "`./no-such-server`: cannot start",
    );
    assert_has(
        McpServer::spawn(Command::new("true")).await.unwrap_err(),
        "no handshake",
    );
}
