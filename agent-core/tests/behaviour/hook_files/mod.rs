//! Hook files, with real shells and loopback receivers.

#[cfg(feature = "cli")]
mod cli;
mod denials;
mod groups;
mod http;
mod loading;
mod rewrites;
mod shell;
mod storms;
mod syntax;

use agent_core::prelude::*;
use agent_core::{HookFileError, Value};

use crate::support::server::{Canned, Server};
use crate::support::*;

const SAMPLE: &str = include_str!("../../samples/hooks-v1.toml");
const NASTY: &str = "\"q\" 'a' $(touch pwned) `touch pwned`\n<!channel> & ; touch pwned";

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, contents: impl AsRef<[u8]>) -> std::path::PathBuf {
        let path = self.0.path().join("hooks.toml");
        std::fs::write(&path, contents).unwrap();
        path
    }

    fn load(&self, contents: impl AsRef<[u8]>) -> Result<HookFile, HookFileError> {
        HookFile::load(self.write(contents))
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

fn hook(event: &str, action: &str) -> String {
    format!("[[hooks]]\nevent = \"{event}\"\naction = {{ {action} }}\n")
}

fn shell(event: &str, command: &str) -> String {
    shell_with(event, command, "")
}

fn shell_with(event: &str, command: &str, more: &str) -> String {
    hook(
        event,
        &format!("type = \"shell\", command = {}{more}", json!(command)),
    )
}

fn adder(arguments: Value, log: &Log) -> Chat {
    with_tools(
        script().call("add", arguments).say("done").repeat(),
        Budget::new(),
        log,
    )
}

fn failing_with(message: &str) -> Chat {
    agent! { "triage"; model script().fail(ModelError::new(ModelErrorKind::Quota, message)) }
}

fn pager(url: &str, more: &str) -> HookFile {
    let action = format!("type = \"http\", url = \"{url}\"{more}");
    Folder::new().load(hook("error", &action)).unwrap()
}

fn empty(status: u16) -> Canned {
    Canned::new(status, "text/plain", "")
}

async fn fail_at_once(agent: &Chat, runs: usize) -> Vec<AgentError> {
    let runs: tokio::task::JoinSet<_> = (0..runs).map(|_| agent.run("go")).collect();
    runs.join_all()
        .await
        .into_iter()
        .map(Result::unwrap_err)
        .collect()
}
