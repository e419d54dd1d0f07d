//! Tests with a server in a process of its own. That process is this binary, which runs one test as the
//! server when `FOLDER` is set.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use agent_core::{Store, prelude::*};
use agent_serve::{Mcp, Visitor};
use tokio::io::AsyncWriteExt;

use super::agents::{ask_a_person, broken, refunds, server};
use super::client::{listen, router};

const FOLDER: &str = "MCP_SERVER_FOLDER";
const SERVER_TEST: &str = "mcp::stdio::our_own_client_calls_a_server_that_it_has_started";

/// The test harness prints to standard output too, and `grep` keeps that from the client.
fn server_command() -> Vec<String> {
    let script = r#""$0" --exact "$1" --quiet | grep --line-buffered '^{'"#;
    let binary = std::env::current_exe().unwrap().display().to_string();
    (["sh", "-c", script, &binary, SERVER_TEST].map(str::to_owned)).into()
}

fn server_in(folder: &Path) -> Command {
    let words = server_command();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env(FOLDER, folder);
    command
}

fn appender(file: PathBuf) -> impl Fn(String) + Send + Sync + 'static {
    move |line| {
        let file = fs::File::options().create(true).append(true).open(&file);
        let line = format!("{line}\n");
        file.unwrap().write_all(line.as_bytes()).unwrap();
    }
}

fn lines(folder: &Path, file: &str) -> Vec<String> {
    let text = fs::read_to_string(folder.join(file)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// A server whose payments and pages go to files in `folder`, and which approves once it has a file `approve`.
fn support(folder: &Path) -> Mcp {
    let store = Store::sqlite(folder.join("agents.db")).unwrap();
    let store = store.lease(Duration::from_secs(2));
    let paying = |time| refunds(time, appender(folder.join("payments")));

    let desk = paying(Duration::ZERO).durable(&store, "desk");
    desk.agent().attach(ask_a_person());
    tokio::spawn(desk.work().until(CancellationToken::new()));
    tokio::spawn(approve_when(folder.join("approve"), store));

    let (slow, page) = (paying(Duration::MAX), appender(folder.join("pages")));
    let slow = slow.named("slow");
    slow.on_error(move |error: &AgentError| page(json!(error).to_string()));
    server()
        .durable(&desk, "Refunds an order, if a person agrees.")
        .agent(
            &paying(Duration::from_millis(100)).named("quick"),
            "Refunds.",
        )
        .agent(&slow, "Never ends.")
        .agent(&broken("broken"), "Fails.")
}

async fn appearance_of(file: &Path) {
    while !file.exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn approve_when(file: PathBuf, store: Store) {
    appearance_of(&file).await;
    for approval in store.approvals().await.unwrap() {
        store.approve(approval.id(), "manager").await.unwrap();
    }
}

#[tokio::test]
async fn our_own_client_calls_a_server_that_it_has_started() {
    if let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) {
        fs::write(folder.join("pid"), std::process::id().to_string()).unwrap();
        let shutdown = CancellationToken::new();
        let mcp = support(&folder).until(shutdown.clone());
        tokio::spawn(async move {
            appearance_of(&folder.join("stop")).await;
            shutdown.cancel();
        });
        return mcp.stdio(Visitor::new("local")).await.unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let remote = McpServer::spawn(server_in(folder.path())).await.unwrap();
    let model = (ScriptedModel::new().call("quick", json!({"order": 7})))
        .call("desk", json!({"key": "t-88", "order": 7}));
    let caller = agent! { "caller": &str -> String; model model; tools remote.tools(); };

    let error = caller.run("Refund both.").await.unwrap_err();

    assert!(format!("{error:#}").contains("approval of a person"));
    assert_eq!(lines(folder.path(), "payments").len(), 1);
    remote.shutdown().await;
}

#[tokio::test]
async fn a_payment_that_the_client_cuts_off_is_paged_before_the_process_ends() {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "slow", "arguments": {"order": 7}, "_meta": meta});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});

    let cut_off_by = async |last_words: String| {
        let folder = tempfile::tempdir().unwrap();
        let mut command = tokio::process::Command::from(server_in(folder.path()));
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut child = command.spawn().unwrap();
        let (mut input, call) = (child.stdin.take().unwrap(), format!("{call}\n"));
        input.write_all(call.as_bytes()).await.unwrap();
        while lines(folder.path(), "payments").is_empty() {
            assert_eq!(child.try_wait().unwrap(), None);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        input.write_all(last_words.as_bytes()).await.unwrap();
        drop(input);
        child.wait().await.unwrap();

        let pages = lines(folder.path(), "pages");
        assert_eq!(pages.len(), 1);
        assert!(pages[0].contains(&lines(folder.path(), "payments")[0]));
    };
    tokio::join!(cut_off_by(format!("{cancel}\n")), cut_off_by(String::new()));
}

#[tokio::test]
async fn the_process_ends_at_a_shutdown_while_its_input_is_open() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = tokio::process::Command::from(server_in(folder.path()));
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let _input = child.stdin.take();
    appearance_of(&folder.path().join("agents.db")).await;

    fs::write(folder.path().join("stop"), "").unwrap();

    let ended = tokio::time::timeout(Duration::from_secs(20), child.wait()).await;
    assert!(ended.is_ok());
}

async fn python_client(folder: &Path, arguments: Vec<String>) {
    let python = std::env::var_os("MCP_PYTHON").expect("scripts/mcp-clients sets MCP_PYTHON");
    let mut command = tokio::process::Command::new(python);
    command.args(["-c", include_str!("official_client.py")]);
    command.args(arguments).env(FOLDER, folder);
    assert!(command.status().await.unwrap().success());
}

#[tokio::test]
#[ignore = "needs the official Python client, from scripts/mcp-clients"]
async fn the_official_client_calls_over_http_and_stdio() {
    for mode in ["auto", "legacy"] {
        let [http, stdio] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let url = listen(router(support(http.path()))).await;
        for (folder, server) in [(&http, vec![url]), (&stdio, server_command())] {
            python_client(folder.path(), [vec![mode.to_owned()], server].concat()).await;
            assert_eq!(lines(folder.path(), "payments").len(), 2);
        }
    }
}

#[tokio::test]
#[ignore = "needs the official Python client, from scripts/mcp-clients"]
async fn the_official_clients_task_outlives_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = [vec!["kill".to_owned()], server_command()].concat();
    python_client(folder.path(), arguments).await;
    assert_eq!(lines(folder.path(), "payments").len(), 1);
}
