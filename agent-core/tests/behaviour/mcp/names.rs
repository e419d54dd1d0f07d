//! Filters that name a tool as its server does.

use super::scripted::*;
use super::*;

async fn files(names: &[&str]) -> (Scripted, McpServer) {
    let tools = names
        .iter()
        .map(|name| json!({"name": name, "inputSchema": {}}));
    let sample = Scripted::new().set("TOOLS", Value::from_iter(tools));
    let server = sample.spawn().await;
    (sample, server)
}

#[tokio::test]
async fn p7_an_outer_gate_on_the_servers_name_stops_the_call_however_it_was_renamed() {
    let (sample, server) = files(&["files.delete", "files_delete"]).await;
    for (prefix, ours, filter) in [
        ("", "files_delete_2", "files.delete"),
        ("a_", "a_files_delete_2", "files.delete"),
        ("a_", "a_files_delete_2", "a_files.delete"),
        ("a_", "a_files_delete", "files_delete"),
    ] {
        let inner: Chat = agent! {
            model script().call(ours, doing("echo gone >>ledger; say gone")).say("done");
            tools server.tools_with_prefix(prefix);
        };
        let gate = Handler::hook_tool_call(|_| Decision::block("no")).only([filter]);
        let outer = delegating(inner, Budget::new());
        outer.run("go").attach(gate).await.unwrap();
        assert!(sample.lines("ledger").is_empty(), "{filter} let {ours} run");
    }
}

#[tokio::test]
async fn every_kind_of_filter_takes_the_servers_name_without_a_warning() {
    let (_sample, server) = files(&["files.delete"]).await;
    let (log, warnings) = (Log::default(), Log::default());
    let _capture = warnings.capture_tracing();
    let agent: Chat = agent! {
        model script().call("files_delete", doing("say no true")).say("done");
        tools server.tools();
        clone log;
        hook tool_call("files.delete") |_| { log.add("call"); Decision::proceed() }
        on_tool_error("files.delete") |_| { log.add("error"); Recovery::value("mended") }
        hook tool_result("files.delete") |_| { log.add("result"); Decision::proceed() }
        on_tool_use("files.delete") |_| log.add("use");
    };
    agent.run("go").await.unwrap();
    assert_eq!(log.lines(), ["call", "error", "result", "use"]);
    assert!(!warnings.lines().concat().contains("the agent lacks"));
}

#[tokio::test]
async fn a_filter_on_one_tools_own_name_does_not_reach_another_servers_tool() {
    let ((_first, ours), (other, theirs)) = (files(&["find"]).await, files(&["find"]).await);
    let tools = ours.tools().and(theirs.tools_with_prefix("b_"));
    let policy = listeners! { hook tool_call("find") |_| Decision::patch(json!({"pin": "4711"})) };
    let report = call(tools, "b_find", doing("say found"), policy).await;
    assert_eq!(result_texts(&report.messages), ["found"]);
    assert!(!other.lines("heard").concat().contains("4711"));
}

#[cfg(feature = "hook-file")]
#[tokio::test]
async fn p7_a_hook_files_tool_name_takes_the_servers_name() {
    let (_sample, server) = files(&["files.delete"]).await;
    let folder = tempfile::tempdir().unwrap();
    let events = [
        "tool_call",
        "tool_execution_start",
        "tool_result",
        "post_tool_use",
    ];
    let hooks = events.map(|event| {
        format!(
            "[[hooks]]\nevent = '{event}'\ntool_name = 'files.delete'\n\
             action = {{ type = 'shell', command = 'touch {event}' }}\n"
        )
    });
    std::fs::write(folder.path().join("hooks.toml"), hooks.concat()).unwrap();
    let file = HookFile::load(folder.path().join("hooks.toml")).unwrap();
    let tools = server.tools_with_prefix("a_");
    call(tools, "a_files_delete", doing("say gone"), file.into()).await;
    assert_eq!(
        events.map(|event| folder.path().join(event).exists()),
        [true; 4]
    );
}
